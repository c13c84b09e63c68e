"""The docs' tables and the shipped defaults follow from the committed runs."""

import re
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
def test_the_tables_are_those_of_the_summary(page, summary, capsys):
    main(["report", str(SUMMARIES / summary), "--paper", "--no_published", "--format", "markdown"])
    tables = re.findall(r"(?:^\|.*\n){3,}", capsys.readouterr().out, re.MULTILINE)
    assert tables
    for table in tables:
        assert table in (REPOSITORY / page).read_text()


@pytest.mark.parametrize(
    ("split", "method", "summary", "splits"),
    [
        *(("GCN/GOODCora/word/concept", method, "real_graphs.csv", 10) for method in ("CIA", "CIA_LRA", "CIA_LRA_PL")),
        ("vGIN/GOODHIV/scaffold/concept", "IDG", "molecules.csv", 2),
        ("GIN/GOODMotif/size/covariate", "IDG", "motif.csv", 2),
    ],
)
def test_a_config_is_the_trial_with_the_best_mean_validation_score(split, method, summary, splits):
    shipped = load_config(f"configs/{split}/{method}.yaml").options.identifying()
    trials = [run for run in read_summary(SUMMARIES / summary) if run.is_trial and run.algorithm == method]
    settings = grouped(trials, lambda run: tuple(run.identity.settings.get(name) for name in sorted(run.options)))
    assert {len(runs) for runs in settings.values()} == {splits}
    best = max(settings.values(), key=lambda runs: statistics.fmean(run.selected["val"]["val"] for run in runs))
    assert {name: best[0].identity.settings[name] for name in best[0].options - {"ood_alg"}} == shipped
