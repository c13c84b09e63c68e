import csv
import itertools
import math
import shutil
from pathlib import Path

import pytest

from good_plugins.cli import main
from good_plugins.config.files import as_flags
from good_plugins.config.resolving import load_config
from good_plugins.errors import InputError, PluginError
from good_plugins.host.installation import host_version, locate
from good_plugins.reports import command
from good_plugins.reports.summary import read_summary, summary_text
from good_plugins.runs.record import read_record
from good_plugins.studies import dispatching, local
from good_plugins.studies.compare import Comparison
from good_plugins.studies.contestants import Rules, enter
from good_plugins.studies.lineup import line_up, split_name
from good_plugins.studies.spaces import Between, draws, parse_values
from good_plugins.studies.workers import Job
from good_plugins.training.running import train
from tests.helpers import SMALL, config_path, needs_1_1_1, small_run

pytestmark = pytest.mark.usefixtures("storage")
SPLIT = "GCN/GOODCBAS/color/covariate"
SET = ["--set", *(f"{name}={value}" for name, value in SMALL.items())]
BASE = locate(config_path("ERM"))
MINE = """
from good_plugins import Losses, Method, Options, option, register_method

class Shrinking(Options):
    shrink: float = option(0.1, between=(1e-3, 1.0))

@register_method
class Mine(Method):
    options_type = Shrinking

    def losses(self, batch, epoch):
        output = self.run(batch)
        return Losses({"task": self.task.loss(output.logits, batch), "norm": self.options.shrink * output.h.norm()})
"""


@pytest.fixture
def trained(monkeypatch):
    """The runs that are trained, here in this process, and with no figure: both save most of the time."""
    folders = []

    def run_here(orders, executor):
        for order in orders:
            folders.append(order.folder)
            try:
                local._carry_out(order)
            except PluginError:
                yield Job(print, (), order.folder), 1

    monkeypatch.setattr(dispatching, "run_here", run_here)
    monkeypatch.setattr(command, "_save_scores", lambda *_: None)
    monkeypatch.setattr(command, "_SUFFIXES", {"csv": "csv"})
    return folders


def compare(*words, split=SPLIT):
    main(["compare", split, "--out", "out", "--rounds", "2", "3", "--no_published", *SET, *words])
    return {line["method"]: line for line in csv.DictReader(Path("out/table.csv").read_text().splitlines())}


def test_trials_are_spread_over_a_range_and_a_small_space_is_used_up():
    first = list(itertools.islice(draws({"a": Between(1e-4, 1.0), "b": Between(2, 5)}, 0), 8))
    assert sorted(math.floor(math.log10(float(each["a"]))) for each in first[:4]) == [-4, -3, -2, -1]
    assert sorted(each["b"] for each in first) == sorted("2345" * 2)
    assert next(draws({"a": Between(1e-4, 1.0), "b": Between(2, 5)}, 1)) != first[0]
    assert sorted("".join(each.values()) for each in draws({"a": ["x", "y"], "b": ["1"]}, 0)) == ["x1", "y1"]
    assert parse_values("lr", "1e-3..0.1") == Between(0.001, 0.1)


def test_every_method_tries_the_same_optimisers_and_more_trials_extend_the_earlier_ones():
    def trials(method, count):
        return [each.runs[0] for each in enter(BASE, method, Rules(count, searches_optimiser=True)).trials]

    def optimisers(runs):
        return [(run.train.lr, run.train.weight_decay, run.model.dropout_rate) for run in runs]

    erm, lra = trials("ERM", 6), trials("cia-lra", 6)
    assert optimisers(erm) == optimisers(lra) == optimisers(trials("IRM", 6))
    assert (len(set(optimisers(erm))), optimisers(erm)[0]) == (6, (0.003, 0, 0.5))
    assert trials("CIA_LRA", 3) == lra[:3]


def test_a_learning_rate_at_the_end_of_its_range_is_a_round_number():
    rates = [each.runs[0].train.lr for each in enter(BASE, "ERM", Rules(24, searches_optimiser=True)).trials]
    assert min(rates) == 0.0003


def test_methods_with_small_grids_get_as_many_trials_as_the_others():
    assert {len(enter(BASE, name, Rules(9)).trials) for name in ("CIA", "GroupDRO", "CIA_LRA")} == {9}


def test_a_search_does_not_start_from_a_config_that_was_tuned_before():
    tuned, searched = (enter(BASE, "CIA_LRA", Rules(count)).trials for count in (0, 4))
    assert tuned[0].runs[0].options == load_config(config_path("CIA_LRA")).options
    assert searched[0].runs[0].options == load_config(config_path("CIA_LRA", "CSBMOOD")).options
    assert {each.runs[0].train.lr for each in searched} == {0.003}


def test_workers_run_a_users_method_and_the_table_is_written_in_every_form(capsys):
    Path("mine.py").write_text(MINE)
    table = compare("--methods", "ERM", "Mine", "--module", "mine.py", "--trials", "2", "--rounds", "2")
    assert {name: line["rounds"] for name, line in table.items()} == {"ERM": "1", "Mine": "1"}
    assert "GOOD's protocol" in capsys.readouterr().out
    written = {path.name for path in Path("out").iterdir()}
    assert {"table.md", "table.tex", "table.html", "scores.png", "scores.pdf", "scores.svg"} <= written
    assert f"shrink={load_config(f'out/configs/{SPLIT}/Mine.yaml').options.shrink}" == table["Mine"]["setting"]


def test_trials_see_no_test_split_and_their_winner_runs_on_fresh_rounds(trained):
    split, search = "GIN/GOODZINC/scaffold/covariate", ["--protocol", "optimiser", "--trials", "4"]
    table = compare("--methods", "ERM", *search, "--trial_set", "dim_hidden=4", split=split)
    *trials, second, third = map(read_record, trained)
    assert {split for record in trials for epoch in record.epochs for split in epoch.splits} == {"id_val", "val"}
    assert [(record.seed, record.settings["dim_hidden"]) for record in (trials[0], second, third)] == [
        (110, 4),
        (207, 8),
        (304, 8),
    ]
    best = min(trials, key=lambda record: record.selected["val"]["val"])
    assert best not in (trials[0], max(trials, key=lambda record: record.selected["val"]["val"]))
    assert second.settings["lr"] == best.settings["lr"]
    assert float(table["ERM"]["mean"]) == pytest.approx(
        0.5 * sum(each.selected["val"]["test"] for each in (second, third))
    )
    assert "4 trials per method in round 1 at dim_hidden=4" in table["ERM"]["notes"]
    assert not load_config(f"out/configs/{split}/ERM.yaml").train.validation_only


def test_one_setting_is_the_best_on_the_mean_of_the_splits(trained):
    words = ["--methods", "ERM:lr=0.001,0.01,0.1", "--rounds", "2"]
    compare(*words, split="GCN/GOODCBAS")
    summary, scores = Path("out/summary.csv"), {"concept": (0.9, 0.8, 0.1), "covariate": (0.1, 0.8, 0.9)}
    trials = [each for each in read_summary(summary) if each.is_trial]
    for each in trials:
        each.selected["val"]["val"] = scores[each.cell.shift][(0.001, 0.01, 0.1).index(each.identity.settings["lr"])]
    summary.write_text(summary_text(trials))
    for flags, chosen in (([], [0.001, 0.1]), (["--one_setting"], [0.01, 0.01])):
        for folder in trained:
            shutil.rmtree(folder, ignore_errors=True)
        compare(*words, *flags, split="GCN/GOODCBAS")
        assert [each.identity.settings["lr"] for each in read_summary(summary) if each.entries] == chosen
    assert "one setting for all splits" in Path("out/table.csv").read_text()


def test_one_setting_is_refused_where_the_splits_have_different_trials():
    rules = Rules(3, searches_optimiser=True, one_setting=True)
    with pytest.raises(InputError, match="same trials on every split"):
        Comparison(line_up(["GCN/GOODCBAS", "GCN/GOODWebKB"], ["ERM"], None, rules), rules, Path("runs.csv"))


@pytest.mark.parametrize(("algorithm", "dataset"), [("CIA_LRA_PL", "GOODCBAS"), ("IDG", "GOODMotif")])
def test_leaving_out_the_test_splits_does_not_change_training(algorithm, dataset):
    whole, trial = (train(small_run(algorithm, dataset, validation_only=flag)) for flag in (False, True))
    assert [epoch.splits["val"] for epoch in whole.epochs] == [epoch.splits["val"] for epoch in trial.epochs]


def test_another_machine_goes_on_from_the_summary_alone(trained, storage, capsys):
    words = ["--methods", "ERM", "CIA:ood_param=0.01..10", "IRM", "--summary", "kept/runs.csv", "--trials"]
    first = compare(*words, "2")
    shutil.rmtree(storage / "checkpoints")
    trained.clear()
    assert (compare(*words, "2"), trained) == (first, [])
    main(["compare", SPLIT, "--rounds", "2", "3", *SET, *words, "3", "--dry_run"])
    assert "12 runs: 6 in trials and 6 on fresh rounds. 6 are finished already." in capsys.readouterr().out
    assert not trained
    later = compare(*words, "3")
    assert sum("round1" in folder.parts for folder in trained) == 2
    main(["report", "kept/runs.csv", "--paper", "--no_published", "--format", "csv", "--out", "again.csv"])
    assert Path("again.csv").read_text() == Path("out/table.csv").read_text()
    assert "3 trials" in later["IRM"]["notes"]


def test_summarised_runs_on_other_data_are_not_used(trained, storage, capsys):
    compare("--methods", "ERM")
    summary = Path("out/summary.csv")
    summary.write_text(summary.read_text().replace(read_summary(summary)[0].identity.data, "other"))
    shutil.rmtree(storage / "checkpoints")
    compare("--methods", "ERM")
    assert (len(trained), len(read_summary(summary))) == (4, 4)
    assert "on other data than is here" in capsys.readouterr().out


def test_a_failed_trial_is_named_and_one_that_reads_all_labels_cannot_win(trained, capfd):
    with pytest.raises(SystemExit, match="1"):
        compare("--methods", "ERM:lr=1e30,0.01", "CIA:ood_param=0:label_scope=all,train", "--seed", "1")
    erm, cia = csv.DictReader(Path("out/table.csv").read_text().splitlines())
    assert (erm["setting"], "1 of its trials failed" in erm["notes"]) == ("lr=0.01", True)
    # Both score the same, and the first of equals wins.
    assert (read_record(trained[2]).labels_seen, cia["setting"]) == ("all", "label_scope=train")
    assert "1 of 4 runs failed" in capfd.readouterr().err


@needs_1_1_1
def test_a_method_that_only_goods_loop_has_takes_part_under_the_same_settings(trained):
    main(["compare", "GIN/GOODMotif/basis/covariate", "--methods", "GSAT", "--trials", "2", "--rounds", "2", *SET])
    trial, _, final = map(read_record, trained)
    assert (set(trial.epochs[0].splits), final.settings["model_name"]) == ({"id_val", "val"}, "GSATGIN")
    assert (final.settings["dim_hidden"], "test" in final.selected["val"]) == (8, True)


def test_a_preset_leaves_out_by_name_what_is_lacking(tiny_root, capsys):
    shutil.copytree(tiny_root / "GOODHIV", "own/GOODHIV")
    contestants = line_up([], [], "idg", Rules(0, fixed=as_flags({"dataset_root": "own"})))
    assert {split_name(each.trials[0].runs[0]) for each in contestants} <= {"vGIN/GOODHIV/scaffold/covariate"}
    labels, said = {each.label for each in contestants}, capsys.readouterr().out
    assert {"ERM", "IRM", "IDG_paper"} <= labels
    assert ("GSAT" in labels) == (host_version() == "1.1.1") == ("Left out GSAT: GSAT is not in GOOD" not in said)
    assert all(f"Left out {name}" in said for name in ("EQuAD", "GIN/GOODMotif/size", "vGIN/DrugOOD-EC50/assay"))


@pytest.mark.parametrize(
    ("splits", "method", "rules", "named"),
    [
        ([SPLIT], "CIAA", {}, "Did you mean 'CIA'"),
        (["GCM/GOODCBAS"], "ERM", {}, "Did you mean 'GCN'"),
        ([SPLIT], "IDG", {}, "Nothing is left"),
        ([SPLIT], "CIA:ood_param", {}, "NAME:OPTION=VALUE"),
        ([SPLIT], "CIA:ood_param=1..0.1", {}, "lower first"),
        ([SPLIT], "CIA:ood_param=1,2", {"trials": 0}, "at least 2 trials"),
        ([SPLIT], "ERM", {"rounds": [1, 2]}, "fresh rounds"),
        ([SPLIT], "ERM", {"fixed": {"exp_round": ["1"]}}, "--rounds"),
        ([], "ERM", {}, "Give splits"),
    ],
)
def test_bad_requests_are_named(splits, method, rules, named):
    with pytest.raises(InputError, match=named):
        line_up(splits, [method], None, Rules(**rules))
