"""The docs' tables and the shipped defaults follow from the committed runs."""

import statistics

import pytest

from good_plugins.cli import main
from good_plugins.config.resolving import load_config
from good_plugins.reports.rows import grouped
from good_plugins.reports.summary import read_summary
from tests.helpers import REPOSITORY

SUMMARIES = REPOSITORY / "docs" / "results"


@pytest.mark.parametrize(
    ("page", "summary"),
    [("README.md", "real_graphs.csv"), *(("docs/results.md", path.name) for path in sorted(SUMMARIES.glob("*.csv")))],
)
def test_the_table_is_that_of_the_summary(page, summary, capsys):
    main(["report", str(SUMMARIES / summary), "--paper", "--no_published", "--format", "markdown"])
    table = [line for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
    assert len(table) > 2
    assert "\n".join(table) in (REPOSITORY / page).read_text()


@pytest.mark.parametrize(
    ("untuned", "method", "summary", "splits"),
    [
        *(("GCN/GOODCora/word", method, "real_graphs.csv", 10) for method in ("CIA", "CIA_LRA", "CIA_LRA_PL")),
        ("vGIN/GOODHIV/scaffold", "IDG", "molecules.csv", 2),
    ],
)
def test_a_default_is_the_trial_with_the_best_mean_validation_score(untuned, method, summary, splits):
    default = load_config(f"configs/{untuned}/concept/{method}.yaml").options.identifying()
    trials = [run for run in read_summary(SUMMARIES / summary) if run.is_trial and run.algorithm == method]
    settings = grouped(trials, lambda run: tuple(run.identity.settings.get(name) for name in sorted(run.options)))
    assert {len(runs) for runs in settings.values()} == {splits}
    best = max(settings.values(), key=lambda runs: statistics.fmean(run.selected["val"]["val"] for run in runs))
    assert {name: best[0].identity.settings[name] for name in best[0].options - {"ood_alg"}} == default
