import json
import shutil
import statistics
import subprocess
from pathlib import Path

import pytest
from filelock import FileLock

from good_plugins.cli import main
from good_plugins.config.files import as_flags
from good_plugins.config.resolving import load_config
from good_plugins.errors import InputError, PluginError
from good_plugins.runs.location import run_dir
from good_plugins.runs.record import read_record
from good_plugins.studies.execution import Executor
from good_plugins.studies.planning import plan
from good_plugins.studies.sweep import rank, records, sweep
from good_plugins.studies.workers import Job, run_jobs
from good_plugins.training.running import train
from tests.helpers import CLI, SMALL, config_path, small_run, wait_until

pytestmark = pytest.mark.usefixtures("storage")
FLAGS = as_flags(SMALL)
SET = ["--set", *(f"{name}={value}" for name, value in SMALL.items())]


@pytest.mark.parametrize(("dataset", "pick"), [("GOODCBAS", max), ("GOODZINC", min)])
def test_a_sweep_selects_on_validation_alone_and_skips_what_is_finished(dataset, pick, capsys, storage):
    path = config_path("ERM", dataset)
    command = ["sweep", path, "--grid", "lr=1e-6,0.02,0.1", "--rounds", "1", "2", *SET, "--out", "won"]
    main(command)
    candidates = plan(path, [{"lr": ["1e-6", "0.02", "0.1"]}], FLAGS, [1, 2])
    for split in ("id_val", "val"):
        means = [statistics.fmean(record.selected[split][split] for record in records(each)) for each in candidates]
        winner = candidates[means.index(pick(means))]
        assert rank(candidates, split)[0][0] is winner
    for each in candidates:
        for file in (run_dir(run) / "result.json" for run in each.runs):
            record = json.loads(file.read_text())
            for epoch in record["epochs"]:
                epoch["splits"]["test"]["score"] = float((each is winner) == (pick is min))
            file.write_text(json.dumps(record))
    main(command)
    assert "6 runs, 6 of them already finished" in capsys.readouterr().out
    assert run_dir(load_config(path.replace("configs", "won"), exp_round=1)) == run_dir(winner.runs[0])


def test_a_failed_run_is_shown_with_its_log_and_the_others_finish():
    plans = {"cia": plan(config_path("CIA"), [{"lr": ["1e30", "0.01"]}], FLAGS, [1])}
    with pytest.raises(PluginError, match=r"(?s)1 of 2 runs failed.*console\.txt.*Lower --lr"):
        sweep(plans, "val", Path("won"), Executor())
    assert load_config(config_path("CIA").replace("configs", "won")).train.lr == 0.01


def test_winners_for_one_split_and_algorithm_do_not_overwrite_each_other():
    configs = [config_path(name) for name in ("CIA", "CIA_standardised", "ERM")]
    fixed = ["--rounds", "1", *SET, "ood_alg=CIA", "--out", "won"]
    main(["sweep", *configs, "--grid", "ood_param=0.5,2", *fixed])
    written = {path.stem: load_config(str(path)).options.align_on for path in Path("won").rglob("*.yaml")}
    assert written == {"CIA": "output", "CIA_standardised": "standardised", "CIA_2": "output"}


def test_the_default_grid_is_the_papers_and_a_huge_one_is_refused():
    assert len(plan(config_path("CIA_LRA"), None, {}, [1])) == 6 * 5
    assert len(plan(config_path("CIA_LRA"), None, {"hops": ["2"]}, [1])) == 6
    with pytest.raises(InputError, match="limit is 20000"):
        plan(config_path("CIA"), [{key: list("0123456789") for key in "abcdefgh"}], {}, [1])


def sweep_of(algorithm, *words, dataset="GOODCBAS"):
    main(["sweep", config_path(algorithm, dataset), "--rounds", "1", "--out", "won", *SET, *words])


def test_a_second_sweep_keeps_the_first_winner_and_its_edits():
    winner = Path(config_path("CIA").replace("configs", "won"))
    for _ in range(2):
        sweep_of("CIA", "--grid", "ood_param=0.5,2")
    assert list(winner.parent.iterdir()) == [winner]
    winner.write_text(edited := winner.read_text() + "# mine\n")
    sweep_of("CIA", "--grid", "ood_param=0.5,2")
    assert (winner.read_text(), winner.with_stem("CIA_2").exists()) == (edited, True)


def test_rounds_on_other_data_are_refused_before_anything_is_trained(tiny_root, capfd, storage):
    folder = shutil.copytree(tiny_root / "GOODCBAS", Path("own/GOODCBAS")) / "color" / "processed"
    train(small_run("ERM", dataset_root="own", exp_round=1))
    shutil.copy(folder / "concept.pt", folder / "covariate.pt")
    with pytest.raises(SystemExit, match="2"):
        sweep_of("ERM", "dataset_root=own", "--rounds", "1", "2")
    assert "data fingerprint" in capfd.readouterr().err
    assert len(list(storage.rglob("result.json"))) == 1


def test_settings_that_read_all_labels_are_never_ranked(capsys):
    sweep_of("CIA", "--grid", "label_scope=all,train")
    assert "Not ranked, since it trains on held-out labels: label_scope=all" in capsys.readouterr().out
    assert Path(config_path("CIA").replace("configs", "won")).read_text().startswith("# Best of 1 settings")
    assert load_config(config_path("CIA").replace("configs", "won")).options.label_scope == "train"


def test_each_dataset_of_a_grid_has_its_own_winner():
    sweep_of("ERM", "--grid", "shift_type=concept,covariate", "lr=0.1,0.01")
    assert sorted(path.parent.name for path in Path("won").rglob("*.yaml")) == ["concept", "covariate"]


@pytest.mark.parametrize(
    ("grid", "fixed", "named"),
    [
        ({"random_seed": ["1", "2"]}, {}, "--rounds"),
        ({"exp_round": ["1", "2"]}, {}, "--rounds"),
        ({}, {"random_seed": ["7"]}, "--rounds"),
        ({}, {"overwrite": ["true"]}, "cannot overwrite"),
        ({"val_bs": ["1", "2"]}, {}, "val_bs does not affect"),
        ({"save_tag": ["a", "b"]}, {}, "save_tag does not affect"),
        ({"ckpt_dir": ["a", "b"]}, {}, "drop ckpt_dir"),
    ],
)
def test_what_a_sweep_would_ignore_is_refused(grid, fixed, named):
    with pytest.raises(InputError, match=named):
        plan(config_path("ERM"), [grid], fixed, [1])


WITH_TEXT = """
from good_plugins import Options, option, register_method
from good_plugins.methods import METHODS

class TextOptions(Options):
    formula: str = option("a")

@register_method
class WithText(METHODS["ERM"]):
    options_type = TextOptions
"""


@pytest.mark.parametrize("flag", ["--set", "--grid"])
def test_text_keeps_its_spaces_and_a_list_is_parted_at_them(flag, storage):
    Path("with_text.py").write_text(WITH_TEXT)
    sweep_of("ERM", "ood_alg=WithText", "--module", "with_text.py", flag, "formula=a  + b", "mile_stones=1 2")
    (result,) = storage.rglob("result.json")
    config = read_record(result.parent).config
    assert (config["ood"]["formula"], config["train"]["mile_stones"]) == ("a  + b", [1, 2])


def test_a_sweep_rebuilds_a_lost_record():
    record = train(run := small_run("ERM", exp_round=1))
    (run_dir(run) / "result.json").write_text("")
    sweep_of("ERM")
    assert read_record(run_dir(run)) == record


def test_the_workers_of_a_killed_sweep_end_and_their_console_is_kept(storage):
    command = [*CLI, "sweep", config_path("ERM"), "--rounds", "1", *SET, "max_epoch=100000"]
    folder = run_dir(small_run("ERM", exp_round=1, max_epoch=100000))
    console = folder / "console.txt"
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: console.exists() and "Epoch 1:" in console.read_text())
        finally:
            process.kill()
    with FileLock(folder / ".lock", timeout=30):
        before = console.read_text()
    assert [code for _, code in run_jobs([Job(print, ("more",), console)], 1, [""])] == [0]
    assert console.read_text().startswith(before)
    assert console.read_text().endswith("more\n")


def test_a_sweep_over_a_datasets_options():
    sweep_of("ERM", "--grid", "csbm_nodes=100,200", dataset="CSBMOOD")
    assert not list(Path("won").rglob("*.yaml"))
    assert len(list(Path("storage").rglob("result.json"))) == 2
