import hashlib
import os
import random
import re
import shutil
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import torch

from good_plugins.cli import main
from good_plugins.data.archives import DatasetFolder, import_archive, staging
from good_plugins.data.catalog import STORED
from good_plugins.data.molecule_codes import ATOM_SIZES, BOND_SIZES
from good_plugins.data.molecules import from_smiles
from good_plugins.errors import InputError, PluginError
from good_plugins.host.connection import host
from good_plugins.host.generation import _molecules
from good_plugins.host.processed import read_processed
from good_plugins.training.running import train
from good_plugins.training.trainer import Trainer
from tests.helpers import CLI, GOODTG, arguments, config_path, shell, small_run, small_settings
from tests.tiny_data import write_dataset

REVISION = "29cf40c24604cefaf95f9bd8eb055608ad09da86"
pytestmark = pytest.mark.usefixtures("storage")


@pytest.fixture
def archive(tiny_root, tmp_path):
    return Path(shutil.make_archive(tmp_path / "GOODCBAS", "zip", tiny_root, "GOODCBAS"))


@pytest.fixture
def mirror(archive):
    """A hub on loopback that has the one archive. Yields a client's environment and the downloads made."""
    content, downloads = archive.read_bytes(), []

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            found = self.path == f"/datasets/citrinegui/GOOD/resolve/{REVISION}/GOODCBAS.zip"
            self.send_response(200 if found else 404)
            self.send_header("Content-Length", len(content) * found)
            self.send_header("ETag", hashlib.sha1(content).hexdigest())
            self.send_header("X-Repo-Commit", REVISION)
            self.end_headers()
            return found

        def do_GET(self):
            if self.do_HEAD():
                downloads.append(self.path)
                self.wfile.write(content)

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_OFFLINE": "0", "HF_HOME": "hub"}
    # The user's own timeouts, token and cache are meant for another hub.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    yield (
        inherited | hub | {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1", "HF_HUB_DISABLE_TELEMETRY": "1"},
        downloads,
    )
    server.shutdown()


def test_a_run_downloads_what_is_missing(mirror):
    argv = arguments(config_path("ERM"), **small_settings("ERM", dataset_root="fetched"))
    done = shell(GOODTG, *argv, env=mirror[0])
    assert "(data: official)" in done.stdout, done.stderr
    assert {path.name for path in Path("fetched").iterdir()} - {".GOODCBAS.lock"} == {"GOODCBAS"}


def test_a_machine_without_the_network_finds_the_zip_in_the_hubs_cache(mirror):
    for root, offline in (("first", "0"), ("second", "1")):
        done = shell(
            *CLI, "data", "fetch", "GOODCBAS", "--dataset_root", root, env=mirror[0] | {"HF_HUB_OFFLINE": offline}
        )
        assert done.stdout.count("official") == 3, done.stderr
        assert re.search(r"Unpacking [\d.]+kB into", done.stderr)
    assert len(mirror[1]) == 1


def test_only_the_domain_that_is_asked_for_is_unpacked(monkeypatch):
    for domain in STORED["GOODCora"].domains:
        write_dataset(Path("both"), "GOODCora", domain)
    archive = shutil.make_archive("GOODCora", "zip", "both")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: archive)
    main(["data", "fetch", "GOODCora", "--domain", "degree", "--dataset_root", "fetched"])
    main(["data", "import", archive, "--domain", "word", "--dataset_root", "imported"])
    assert [path.name for root in ("fetched", "imported") for path in Path(root, "GOODCora").iterdir()] == [
        "degree",
        "word",
    ]


def test_the_next_run_removes_what_a_killed_one_staged_and_spares_a_live_one(tiny_root):
    shutil.copytree(tiny_root / "GOODCBAS", "own/GOODCBAS")
    Path("own/.GOODHIV-abcd1234/processed").mkdir(parents=True)
    with staging(Path("own"), "GOODCora") as live:
        Path("own/.GOODMotif-abcd1234").mkdir()
        Trainer(small_run("ERM", dataset_root="own"))
        assert [path.name for path in Path("own").glob(".*-*")] == [live.name]


def test_parallel_fetches_download_once(mirror):
    command = [sys.executable, "-m", "good_plugins.cli", "data", "fetch", "GOODCBAS", "--dataset_root", "fetched"]
    processes = [subprocess.Popen(command, env=mirror[0], stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert [process.communicate()[0].count("official") for process in processes] == [3, 3, 3]
    assert len(mirror[1]) == 1


@pytest.mark.parametrize(
    ("dataset", "offers_generation"), [("GOODCBAS", True), ("GOODMotif", True), ("GOODCora", False)]
)
def test_offline_the_error_names_the_folder_and_nothing_is_generated(dataset, offers_generation):
    folder = DatasetFolder(Path("empty").absolute(), STORED[dataset], STORED[dataset].domains[0])
    folder.path.mkdir(parents=True)
    with pytest.raises(PluginError) as error:
        Trainer(small_run("ERM", dataset, dataset_root="empty"))
    assert str(folder.path) in str(error.value)
    assert ("--generate" in str(error.value)) == offers_generation
    assert not list(Path("empty").rglob("*.pt"))


def test_an_imported_zip_stays_inside_its_folder_and_is_listed(archive, tiny_root, capsys):
    with zipfile.ZipFile(archive, "a") as zipped:
        for name in ("../outside.txt", "GOODCBAS/../../outside.txt", "__MACOSX/._GOODCBAS"):
            zipped.writestr(name, "x")
    main(["data", "import", str(archive), "--dataset_root", "deep/root"])
    assert {path.parent for path in Path("deep").rglob("*.*") if path.suffix != ".lock"} == {
        Path("deep/root/GOODCBAS/color/processed")
    }
    fingerprint = DatasetFolder(tiny_root, STORED["GOODCBAS"], "color").fingerprint("concept")
    assert ["GOODCBAS", "color", "concept", "imported", fingerprint] in map(
        str.split, capsys.readouterr().out.splitlines()
    )


def test_a_damaged_zip_leaves_nothing(archive):
    content = bytearray(archive.read_bytes())
    content[len(content) // 2] ^= 0xFF
    for damaged in (content, content[:-200]):
        archive.write_bytes(damaged)
        with pytest.raises(InputError, match="not a whole zip"):
            import_archive(archive, Path("root"))
        assert not list(Path("root").rglob("*.pt"))


def test_truncated_and_missing_files_are_named(tiny_root):
    folder = shutil.copytree(tiny_root / "GOODCBAS", Path("own/GOODCBAS")) / "color" / "processed"
    (folder / "covariate.pt").write_bytes((folder / "covariate.pt").read_bytes()[:-100])
    with pytest.raises(InputError, match=r"covariate\.pt is truncated"):
        Trainer(small_run("ERM", dataset_root="own"))
    (folder / "concept.pt").unlink()
    with pytest.raises(InputError, match=r"lacks concept\.pt"):
        Trainer(small_run("ERM", dataset_root="own"))


def test_generated_data_is_the_same_in_every_round_and_never_taken_for_official():
    first, second = (train(small_run("ERM", generate=True, exp_round=n, dataset_root=f"root{n}")) for n in (1, 2))
    assert first.data == second.data
    assert first.data["origin"] == "generated"
    with pytest.raises(PluginError, match="--generate"):
        Trainer(small_run("ERM", dataset_root="root1"))


def test_motif_generates_once_with_a_progress_bar(monkeypatch, capsys):
    motif = host().register.datasets["GOODMotif"]
    monkeypatch.setattr(motif, "num_data", property(lambda self: 60, lambda self, value: None), raising=False)
    state = random.getstate()
    for generates in (True, False):
        dataset, _ = motif.load("root", "basis", "covariate", generate=True)
        assert ("180/180" in capsys.readouterr().err) == generates
        assert dataset["test"][0].edge_gt.any()
    assert random.getstate() == state


def test_molecules_are_generated_in_goods_vocabulary():
    from GOOD.utils import data as host_data

    for smiles in ("c1ccccc1C#N", "C/C=C/[C@H](N)O", "C/C=C\\C", "[Na+]", "[CH3].C[N+](C)(C)C"):
        ours, theirs = from_smiles(smiles), host_data.from_smiles(smiles)[0]
        assert torch.equal(ours.x, theirs.x)
        assert torch.equal(ours.edge_attr, theirs.edge_attr)
        assert torch.equal(ours.edge_index, theirs.edge_index)
    assert tuple(tuple(map(len, maps.values())) for maps in (host_data.x_map, host_data.e_map)) == (
        ATOM_SIZES,
        BOND_SIZES,
    )


def test_generation_uses_the_tables_other_or_names_the_molecule_that_it_skips(capsys):
    odd = ["Br[Pd@SP1](Br)(N)N", "N->[Pt](Cl)Cl", "[U+7]", "not a molecule"]
    table = Path("root/hiv/raw/HIV.csv")
    table.parent.mkdir(parents=True)
    table.write_text("\n".join(["smiles,activity,HIV_active", *(f"{smiles},CI,1" for smiles in odd)]))
    square_planar, dative = _molecules("root", "HIV")
    assert square_planar.x[1, [1, 6]].tolist() == [3, 7]
    assert dative.edge_attr[0, 0] == 0
    skipped = capsys.readouterr().err
    assert "[U+7] (HIV.csv, line 4): GOOD's tables lack the charge 7" in skipped
    assert "not a molecule (HIV.csv, line 5)" in skipped


@pytest.mark.parametrize(("dataset", "reason"), [("GOODArxiv", "OGB has changed"), ("LBAPcore", "not published")])
def test_a_generator_that_cannot_work_says_why(dataset, reason):
    with pytest.raises(InputError, match=reason):
        Trainer(small_run("ERM", dataset, generate=True, dataset_root="root"))


def test_idg_trains_on_real_hiv_molecules(real_data):
    table = real_data("hiv") / "hiv" / "raw" / "HIV.csv"
    header, *rows = filter(None, table.read_text().splitlines())
    active, inactive = ([row for row in rows if row.endswith(label)] for label in "10")
    table.write_text("\n".join([header, *active[::3], *inactive[::100]]) + "\n")
    record = train(small_run("IDG", "GOODHIV", "vGIN", generate=True, dataset_root="real", train_bs=32, dim_hidden=32))
    assert record.epochs[-1].splits["train"]["score"] > 0.55


@pytest.mark.parametrize("name", STORED)
def test_the_reader_gives_goods_meta_information(name, tiny_root):
    dataset_class, facts = host().register.datasets[name], STORED[name]
    if not hasattr(dataset_class, "process"):
        pytest.skip(f"GOOD {host().version} has no {name} to compare with")
    from good_plugins.host.compatibility import defaultdict_as_dict

    theirs, their_meta = dataset_class.load(str(tiny_root), facts.domains[0], "covariate")
    with defaultdict_as_dict():
        _, meta = read_processed(DatasetFolder(tiny_root, facts, facts.domains[0]), "covariate")
    shared = meta.keys() & their_meta.keys()
    assert {key: meta[key] for key in shared} == {key: their_meta[key] for key in shared}
    described = theirs if isinstance(theirs, dict) else vars(theirs)
    assert (described["metric"], described["task"]) == (facts.metric, facts.task)


@pytest.mark.parametrize("algorithm", ["CIA", "IRM", "VREx", "GroupDRO"])
def test_a_method_across_environments_refuses_a_single_one(algorithm, tiny_root):
    path = shutil.copytree(tiny_root / "GOODCora", Path("own/GOODCora")) / "word" / "processed" / "covariate.pt"
    graph, _ = torch.load(path)
    graph.env_id.clamp_(max=0)
    torch.save((graph, None), path)
    with pytest.raises(InputError, match="has only one"):
        Trainer(small_run(algorithm, "GOODCora", dataset_root="own"))
