import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.utils import from_smiles as pygs_from_smiles
from torch_geometric.utils import is_undirected

from good_plugins import add_dataset
from good_plugins.cli import main
from good_plugins.config.resolving import load_config
from good_plugins.data import molecules
from good_plugins.data.molecules import from_smiles
from good_plugins.errors import InputError
from good_plugins.host.connection import host
from good_plugins.reports.collecting import collect
from good_plugins.reports.rows import build_rows
from tests.helpers import CLI, GOODTG, SMALL, arguments, goodtg_here, shell, small_settings, stock_config
from tests.own_files import add, graph_list, molecule_table, trained, write_network

pytestmark = pytest.mark.usefixtures("storage")
NETWORK = {"nodes": "nodes.csv", "edges": "edges.csv", "features": "x.npz", "label": "topic"}


def loaded(name="Mine", shift="covariate"):
    return load_config(str(min(Path("configs").glob(f"*/{name}/*/{shift}/ERM.yaml")))).source.load()


def test_every_command_knows_an_added_dataset_in_a_new_process(storage, capsys):
    (storage / "datasets").unlink()
    write_network()
    main(["data", "add", "Papers", *arguments("", **NETWORK)[2:], "--domain", "degree", "language"])
    printed = capsys.readouterr().out
    assert all(part in printed for part in ("20 have no label", "language concept", "environment 2", "art: "))
    config = "configs/GAT/Papers/language/covariate/CIA.yaml"
    assert "(data: added)" in shell(GOODTG, *arguments(config, **small_settings("CIA"))).stdout
    small = ["--set", *(f"{name}={value}" for name, value in SMALL.items()), "train_bs=60"]
    assert shell(*CLI, "sweep", config, "--grid", "--rounds", "1", *small).returncode == 0
    main(["list", "papers"])
    assert len(capsys.readouterr().out.splitlines()) == 2 * 2 * 3 * 6  # backbones, domains, shifts, methods
    main(["data"])
    assert capsys.readouterr().out.count("added") == 6
    assert [row.notes for row in build_rows(collect([storage]))] == [(), ()]
    with pytest.raises(SystemExit, match="0"):
        main(["audit", config, *small])


def test_goods_own_loop_trains_on_it(monkeypatch, keep_goods_logger_out):
    write_network()
    add(**NETWORK)
    del host().register.datasets["Mine"]
    flags = {"dataset_name": "Mine", "domain": "degree", "dataset_root": "data", "ckpt_dir": "run"}
    goodtg_here(arguments(stock_config(Path("stock.yaml"), "GOODCBAS", "GCN"), **flags), monkeypatch)
    assert torch.load("run/last.ckpt")["epoch"] == 1


@pytest.mark.parametrize(
    ("label", "kind", "metric", "methods"),
    [
        ("toxic", "binary", "ROC-AUC", {"ERM", "CIA", "IDG", "IDG_paper"}),
        ("colour", "multi-class", "ACCURACY", {"ERM", "CIA", "IDG", "IDG_paper"}),
        (["task 1", "task 2"], "multi-task", "AVERAGE PRECISION", {"ERM", "IDG", "IDG_paper"}),
        ("logP", "regression", "MAE", {"ERM", "IDG", "IDG_paper"}),
    ],
)
def test_molecules_of_every_kind_train(label, kind, metric, methods):
    paths = add(molecules=molecule_table(), label=label, domain=["scaffold", "size", "year"])
    assert {path.stem for path in paths} == methods
    assert len(paths) == 2 * 3 * 3 * len(methods)
    record = trained("IDG", max_epoch=1, train_bs=64)[1]
    assert (record.shape.kind, record.metric) == (kind, metric)


def test_stored_molecules_are_the_tables_and_unreadable_rows_are_named(capsys):
    table = molecule_table()
    table.loc[[3, 7], "SMILES"] = ["C1CC", ""]
    table.to_csv("molecules.csv.gz", index=False)
    add(molecules="molecules.csv.gz", label="toxic", domain="year")
    named = capsys.readouterr().err
    assert all(part in named for part in ("2 of 240 rows", "line 5: the SMILES 'C1CC'", "line 9"))
    splits, _ = host().register.datasets["Mine"].load("data", "year", "covariate")
    table = table.drop([3, 7])
    for graph in splits["test"]:
        row = table.iloc[int(graph.idx)]
        assert (row.year, graph.y.item()) == (2011, row.toxic)
        assert all(torch.equal(graph[key], from_smiles(row.SMILES)[key]) for key in ("x", "edge_index", "edge_attr"))


def test_every_form_of_the_features_and_the_edges_gives_the_same_graph():
    write_network()
    edges = pd.read_csv("edges.csv")
    edges.to_csv("plain.txt", sep=" ", header=False, index=False)
    pd.concat([edges, edges])[["target", "source"]].to_csv("twice.csv", sep=";")
    add("Sparse", **NETWORK)
    forms = [{"features": "x.npy", "edges": "plain.txt"}, {"features": "features.csv", "edges": "twice.csv"}]
    forms += [{"features": None, "nodes": "wide.csv"}, {"features": [f"f{n}" for n in range(40)], "nodes": "wide.csv"}]
    expected = loaded("Sparse").graph
    assert expected["x"].is_sparse
    assert is_undirected(expected.edge_index)
    assert torch.load("data/Sparse/degree/processed/concept.pt")[0].x.is_sparse
    for number, form in enumerate(forms):
        add(f"Form{number}", **NETWORK | form)
        assert all(
            torch.equal(value.to_dense(), expected[key].to_dense())
            for key, value in loaded(f"Form{number}").graph
            if key != "num_nodes"
        )
    add("Directed", **NETWORK, directed=True)
    assert loaded("Directed").graph.edge_index.size(1) == len(edges.drop_duplicates())


@pytest.mark.parametrize(
    ("file", "edit", "message"),
    [
        ("edges.csv", lambda text: text + "n-001,ghost\n", "line 602: target is 'ghost'"),
        ("nodes.csv", lambda text: text + "n-001,art,de\n", "line 202: id is 'n-001', which an earlier row has too"),
        ("nodes.csv", lambda text: text + "new,art,de\n", r"shape \[200, 40\], and nodes.csv has 201 nodes"),
        ("x.npz", lambda text: "text", "scipy.sparse.save_npz"),
    ],
)
def test_a_bad_network_is_refused_and_leaves_nothing(file, edit, message):
    write_network()
    Path(file).write_text(edit(Path(file).read_text(errors="replace")))
    with pytest.raises(InputError, match=message):
        add(**NETWORK)
    assert not Path("data/Mine").exists() and not Path("configs").exists()


def test_held_out_domains_can_be_named():
    language = write_network().language.to_numpy()
    add(**NETWORK, domain="language", val_domains="NA", test_domains=["de", "fr"])
    graph = loaded().graph
    assert [set(language[graph[f"{name}_mask"]]) for name in ("train", "val", "test")] == [
        {"en", "es"},
        {"NA"},
        {"de", "fr"},
    ]
    with pytest.raises(InputError, match="Did you mean 'de'"):
        add("Other", **NETWORK, domain="language", test_domains="DE")


@pytest.mark.parametrize("env_column", [None, "year"])
def test_a_users_own_split_and_environments_are_kept(env_column):
    table = molecule_table().assign(fold=np.repeat(["Train", "valid", "test", ""], [150, 40, 30, 20]))
    paths = add(molecules=table, label="toxic", split_column="fold", env_column=env_column)
    assert {(path.parts[3], path.parts[4]) for path in paths} == {("fold", "covariate")}
    assert any(path.stem == "CIA" for path in paths) == bool(env_column)
    graphs = loaded().graphs
    assert {name: len(each) for name, each in graphs.items()} == {"train": 150, "val": 40, "test": 30}
    assert graphs["train"].data.env_id.tolist() == [n % 12 if env_column else -1 for n in range(150)]
    assert trained(max_epoch=1)[1].selected.keys() == {"val"}


def test_a_shift_that_the_data_cannot_support_is_left_out_with_the_reason(capsys):
    paths = add(molecules=molecule_table(), label="logP", domain="toxic")
    assert "toxic covariate is left out: training, validation and test each need a value" in capsys.readouterr().out
    with pytest.raises(InputError, match="no covariate split by toxic: training"):
        load_config(str(paths[0]), shift_type="covariate")


@pytest.mark.parametrize("name", ["Mine", "mine", "GOODHIV", "generated", "../up"])
def test_a_taken_name_replaces_nothing(name):
    config = add(molecules=molecule_table(), label="toxic")[0]
    before = {path: path.read_bytes() for path in [config, *Path("data").rglob("*.*")]}
    with pytest.raises(InputError, match="name"):
        add(name, molecules=molecule_table(99), label="colour")
    assert {path: path.read_bytes() for path in before} == before


def test_the_splits_are_seeded():
    for name, seed in (("A", 1), ("B", 1), ("C", 2)):
        add(name, molecules=molecule_table(), label="toxic", seed=seed)
    first, again, other = (loaded(name, "concept").fingerprint for name in "ABC")
    assert first == again != other


def test_pyg_graphs_from_python_and_from_a_file():
    torch.save(graph_list(), "graphs.pt")
    add("FromPython", graphs=graph_list(), domain="site")
    add(graphs="graphs.pt", domain="site")
    assert loaded().fingerprint == loaded("FromPython").fingerprint
    assert trained("CIA")[1].shape.outputs == 3


def test_pyg_molecules_are_built_anew_in_goods_numbering():
    table = molecule_table().replace("CC1CCO1", "c1ccccc1O")
    add("Table", molecules=table, label="toxic", domain="size")
    graphs = [pygs_from_smiles(row.SMILES).update({"y": torch.tensor([row.toxic])}) for row in table.itertuples()]
    add(graphs=graphs, domain="size")
    assert loaded().fingerprint == loaded("Table").fingerprint


def test_one_pyg_graph_keeps_its_masks_unless_a_domain_is_named():
    place = torch.arange(300)
    masks = {f"{name}_mask": place // 90 == n for n, name in enumerate(("train", "val", "test"))}
    graph = Data(
        x=torch.rand(300, 4), edge_index=torch.randint(300, (2, 900)), y=place % 4 - 1, year=place // 30, **masks
    )
    add(graphs=graph)
    assert torch.equal(loaded().graph.val_mask, graph.val_mask & (graph.y >= 0))
    assert torch.equal(loaded().graph.y, graph.y)
    add("ByYear", graphs=graph, domain="year")
    assert set(graph.year[loaded("ByYear").graph.test_mask].tolist()) == {8, 9}


def test_drugood_keeps_its_splits_and_stands_beside_the_papers_rows(storage):
    rows = [
        {"smiles": row.SMILES, "cls_label": int(row.toxic), "domain_id": 7 * (row.year % 3)}
        for row in molecule_table().itertuples()
    ]
    cuts = {
        "train": slice(100),
        "iid_val": slice(100, 120),
        "iid_test": slice(120, 150),
        "ood_val": slice(150, 190),
        "ood_test": slice(190, None),
    }
    config = {
        "path": {"task": {"subset": "lbap_core_ec50_assay"}, "source_root": "chembl_29.db"},
        "domain": {"domain_name": "assay"},
    }
    Path("assay.json").write_text(json.dumps({"cfg": config, "split": {name: rows[cut] for name, cut in cuts.items()}}))
    add(drugood="assay.json")
    assert [len(each) for each in loaded().graphs.values()] == [100, 20, 30, 40, 50]
    assert trained("CIA")[1].shape.environments == 3
    shutil.rmtree("data")
    ours, *published = build_rows(collect([storage]))
    assert {"ChEMBL 29, not 30", "GOOD's molecule features, not DrugOOD's", "reduced budget"} <= set(ours.notes)
    assert {row.algorithm: row.mean for row in published}["ERM"] == 67.39


def test_the_real_dblp_has_no_empty_split_by_degree(real_data):
    folder = real_data("dblp") / "dblp"
    add(nodes=folder / "nodes.csv", edges=folder / "edges.csv", features=folder / "features.npz", label="area")
    graph = loaded().graph
    assert graph.edge_index[0].bincount()[graph.test_mask].unique().tolist() == [1]
    assert graph.val_mask.sum() > 2000


def test_worker_processes_give_the_same_molecules(monkeypatch):
    smiles = [*molecule_table(40).SMILES, "C1CC"]
    alone = molecules.featurise_all(smiles, True)
    monkeypatch.setattr(molecules, "_MOLECULES_PER_WORKER", 1)
    shared = molecules.featurise_all(smiles, True)
    assert (shared[1:], shared[0].data.x.tolist()) == (alone[1:], alone[0].data.x.tolist())


def test_the_label_never_becomes_a_feature():
    table = write_network().assign(topic=np.arange(200) % 3)
    table.to_csv("nodes.csv", index=False)
    table[["id", "topic"]].assign(weight=1.5).to_csv("both.csv", index=False)
    add(**NETWORK | {"features": "both.csv"})
    assert loaded().features == 1
    with pytest.raises(InputError, match="topic is the label"):
        add("Other", **NETWORK | {"features": "topic"})


def test_configs_that_point_to_other_data_are_not_taken_over():
    add(molecules=molecule_table(), label="toxic")
    with pytest.raises(InputError, match="for other data"):
        add_dataset("Mine", molecules=molecule_table(), label="colour", dataset_root="elsewhere")
    assert not Path("elsewhere/Mine").exists()
