import csv
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from good_plugins.errors import InputError
from good_plugins.reports.figures import run_figures, save_drawings
from good_plugins.reports.paper import paper_tables
from good_plugins.reports.paper_formats import render_paper
from good_plugins.reports.results import Cell, Entry
from good_plugins.reports.rows import build_rows
from good_plugins.reports.summary import read_summary, update_summary
from tests.helpers import shell
from tests.reports.test_report import CBAS, results

WEBKB = Cell("GOODWebKB", "university", "concept", "GCN")
AWKWARD = "=<b>|\\input{x}_$y$\n%"


def two_splits():
    runs = results("ERM", [0.80, 0.81, 0.82]) + results("ERM", [0.30, 0.31, 0.32], cell=WEBKB)
    runs += results("CIA", [0.90, 0.91, 0.92], 0.6, ood_param=1) + results("CIA", [0.99] * 3, 0.4, ood_param=2)
    runs += results("CIA", [0.10, 0.11, 0.12], cell=WEBKB) + results("IRM", [0.7, 0.8, 0.99], marks=("transductive",))
    return runs + results("LEAK", [1, 1, 1], marks=("all labels",))


def shown(line):
    return [score and (score.text, score.bold, score.arrow) for score in line.scores]


def test_a_cell_has_the_setting_that_validation_chose_and_marks_what_is_beyond_noise():
    (table,) = paper_tables(two_splits())
    lines = {line.label: line for line in table.measured}
    assert shown(lines["ERM"]) == [("81.00 ± 0.82", False, ""), ("31.00 ± 0.82", True, ""), ("56.00", True, "")]
    assert shown(lines["CIA"]) == [("91.00 ± 0.82", True, "↑"), ("11.00 ± 0.82", False, "↓"), ("51.00", False, "")]
    assert shown(lines["IRM"]) == [("83.00 ± 12.03", False, ""), None, None]
    assert shown(lines["LEAK (all labels)"])[0][1] is False
    assert table.footnotes[lines["IRM"].scores[0].notes[0]].startswith("transductive")
    (published,) = table.published.values()
    assert [score.mean for score in published[0].scores] == pytest.approx([82.14, 27.52, 54.83])


def test_other_budgets_backbones_and_directions_are_kept_apart():
    zinc = Cell("GOODZINC", "size", "concept", "vGIN")
    runs = results("ERM", [0.5], max_epoch=5) + results("CIA", [0.6], max_epoch=9)
    runs += results("ERM", [0.5], cell=CBAS._replace(backbone="GAT"))
    runs += results("ERM", [0.2], cell=zinc) + results("IDG", [0.1], cell=zinc)
    gat, gcn, errors = paper_tables(runs, published=False)
    assert (len(gat.columns), [column.conditions for column in gcn.columns]) == (1, ["max_epoch=5", "max_epoch=9"])
    assert [shown(line) for line in errors.measured] == [[("0.2000", False, "")], [("0.1000", True, "")]]


def test_names_stay_text_in_every_format():
    tables = paper_tables(results(AWKWARD, [0.5], cell=CBAS._replace(dataset=AWKWARD), marks=(AWKWARD,)))
    assert "<b>|" not in render_paper(tables, "html")
    assert "\\input{" not in render_paper(tables, "latex")
    assert render_paper(tables, "markdown").count(r"=\<b\>\|\\input") == 3
    assert next(csv.DictReader(render_paper(tables, "csv").splitlines(keepends=True)))["dataset"] == "'" + AWKWARD


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_and_fits_the_page(tmp_path):
    wide = [run for n in range(12) for run in results(AWKWARD, [0.5, 0.6], cell=CBAS._replace(domain=f"d{n}"))]
    body = render_paper(paper_tables(two_splits() + wide), "latex")
    page = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}" + f"\n{body}" + r"\end{document}"
    (tmp_path / "page.tex").write_text(page)
    done = shell("pdflatex", "-halt-on-error", "-interaction=nonstopmode", "page.tex", cwd=tmp_path)
    assert (done.returncode, "Overfull" in done.stdout) == (0, False), done.stdout


def test_long_settings_leave_a_label_for_a_footnote_unless_they_tell_rows_apart():
    space = "ood_param=0.01..10:penalty_start=1..5"
    labels = [f"CIA_LRA:{space}", f"CIA:{space}", "CIA", "IRM:ood_param=1"]
    runs = [
        replace(run, entries=(Entry(label, "a protocol", "val", "", "", ()),))
        for label in labels
        for run in results(label.partition(":")[0], [0.5], label=label)
    ]
    (table,) = paper_tables(runs, published=False)
    assert [line.label for line in table.measured] == ["CIA-LRA", *labels[1:]]
    assert table.footnotes[table.measured[0].scores[0].notes[0]] == "with ood_param=0.01..10 penalty_start=1..5"


def test_rewriting_a_summary_changes_no_earlier_line(tmp_path):
    run = replace(results("CIA", [0.5])[0], selected={"val": {"epoch": 14, "val": 1.0, "test": 0.5}})
    update_summary(path := tmp_path / "runs.csv", [run])
    first = path.read_text()
    update_summary(path, [])
    assert path.read_text() == first
    assert next(csv.DictReader(first.splitlines()))["at_val.epoch"] == "14"


def test_a_summary_gives_back_every_value_and_a_new_winner_takes_the_place_of_the_old(tmp_path):
    path, entry = tmp_path / "runs.csv", Entry("CIA", "a protocol", "val", "", "", ("a note",))
    odd = {"a": AWKWARD, "b": "1e3", "c": "", "d": None, "e": [1, "x"], "f": 1.0, "g": "-x"}
    old, new = (replace(results("CIA", [1 / 3], data="12e45", ood_param=n, **odd)[0], entries=(entry,)) for n in (1, 2))
    update_summary(path, [old])
    update_summary(path, [new])
    update_summary(path, [replace(new, entries=())])
    assert [(each.key, each.selected, each.entries) for each in read_summary(path)] == [
        (old.key, old.selected, ()),
        (new.key, new.selected, (entry,)),
    ]
    assert not any(cell.startswith(("=", "-")) for line in csv.reader(path.read_text().splitlines()) for cell in line)


@pytest.mark.parametrize(
    ("spoil", "named"),
    [
        (lambda text: "smiles,label\nCCO,1\n", "first column"),
        (lambda text: text[:-30], "Line 2: it has another number of columns"),
        (lambda text: text.replace("0.25", "high"), "Line 2: test: Input should be a valid number"),
        (lambda text: text.replace("\n1,", "\n9,"), "format 9"),
    ],
)
def test_a_file_that_is_no_whole_summary_is_refused_and_kept(spoil, named, tmp_path):
    update_summary(path := tmp_path / "runs.csv", results("ERM", [0.25]))
    path.write_text(spoilt := spoil(path.read_text()))
    with pytest.raises(InputError, match=named):
        update_summary(path, results("CIA", [0.5]))
    assert path.read_text() == spoilt


def test_figures_have_whole_epochs_a_colour_bar_and_missing_cells(tmp_path):
    runs = [run for n, lr in ((1, 1), (2, 1), (2, 2)) for run in results("../CIA", [0.5], n / 4, ood_param=n, lr=lr)]
    curves, heat = run_figures(build_rows(runs, published=False))
    assert all(float(tick).is_integer() for tick in curves.figure.axes[0].get_xticks())
    assert np.ma.count_masked(heat.figure.axes[0].collections[0].get_array()) == 1
    assert heat.figure.axes[1].get_ylabel() == "validation accuracy (%)"
    written = save_drawings([heat], tmp_path)
    assert {path.parent for path in written} == {Path(tmp_path)}
    assert [path.read_bytes()[:4] for path in written] == [b"\x89PNG", b"%PDF", b"<?xm"]
