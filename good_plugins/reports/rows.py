"""Rows of a results table: means over rounds, differences from ERM, and the published scores."""

import csv
import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path

from scipy import stats

from ..errors import InputError
from .results import ALL_LABELS, LOGGED, OURS, STOCK_LOOP, Cell, Result, left_out, origin_marks

# A run has this setting only when it leaves the paper's form, whose name its row would otherwise bear alone.
ALWAYS_SHOWN = ("align_on",)
OTHER_ERM = "its ERM has another schedule or backbone"


@dataclass
class Row:
    """Scores are in percent, except errors. ``versus_erm`` is a difference of means with its 95% interval."""

    cell: Cell
    algorithm: str
    source: str
    metric: str
    mean: float
    std: float | None
    selection: str
    rounds: int | None = None
    validation: float | None = None
    setting: str = ""
    versus_erm: tuple[float, float | None, float | None] | None = None
    baseline: str = ""
    notes: tuple[str, ...] = ()
    runs: list[Result] = field(default_factory=list)

    @property
    def rule(self) -> str:
        return "id_val" if self.selection.startswith("ID") else "val"

    @property
    def lower_is_better(self) -> bool:
        return self.metric.upper() in ("MAE", "RMSE")


def grouped[T, K: Hashable](items: list[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def scores_of(runs: list[Result], rule: str, split: str) -> list[float]:
    scale = 1 if runs[0].lower_is_better else 100
    return [scale * run.selected[rule][split] for run in runs if split in run.selected[rule]]


def difference(ours: list[float], erm: list[float]) -> tuple[float, float | None, float | None]:
    """Welch's interval. One round gives none."""
    gap = statistics.fmean(ours) - statistics.fmean(erm)
    if min(len(ours), len(erm)) < 2:
        return gap, None, None
    shares = [(statistics.variance(scores) / len(scores), len(scores) - 1) for scores in (ours, erm)]
    variance = sum(share for share, _ in shares)
    freedom = variance**2 / sum(share**2 / count for share, count in shares) if variance else 1
    margin = float(stats.t.ppf(0.975, freedom)) * variance**0.5
    return gap, gap - margin, gap + margin


def validation_order(row: Row) -> float:
    return (row.validation or 0) * (1 if row.lower_is_better else -1)


def _varying(runs: list[Result]) -> set[str]:
    names = {name for run in runs for name in run.shown}
    return {name for name in names if len({repr(run.shown.get(name)) for run in runs}) > 1}


def _name_settings(rows: list[Row]) -> None:
    """Each row shows the conditions that vary in its table, and the options that vary within its algorithm."""
    for table in grouped(rows, lambda row: (row.cell, row.source == LOGGED)).values():
        in_table = _varying([row.runs[0] for row in table])
        for peers in grouped(table, lambda row: (row.source, row.algorithm)).values():
            among_peers = _varying([row.runs[0] for row in peers]).union(ALWAYS_SHOWN)
            for row in peers:
                run = row.runs[0]
                names = among_peers | (in_table & run.conditions.keys())
                row.setting = " ".join(f"{name}={value}" for name, value in run.shown.items() if name in names)
                row.notes += ("one of several versions of the code",) * bool(among_peers & run.versions.keys())


def _same_tag(row: Row, erms: list[Row]) -> Row | None:
    """Of repeats under several tags, that with the row's own, or none."""
    by_tag = {erm.runs[0].tag: erm for erm in erms}
    return by_tag.get(row.runs[0].tag) or by_tag.get("") or (erms[0] if len(by_tag) == 1 else None)


def _compare_with_erm(rows: list[Row], rule: str) -> None:
    """With ERM under the same conditions: ours, or for a run on GOOD's loop first of all that loop's.

    GOOD's configs give a method a schedule or a backbone of its own. Then the ERM of that width on the same data with
    the best validation score stands in, if possible one on the same backbone.
    """

    def conditions(row: Row) -> Hashable:
        return row.cell, repr(sorted(row.runs[0].conditions.items()))

    def data_and_width(row: Row) -> Hashable:
        return row.cell[:3], *map(row.runs[0].conditions.get, ("data", "dim_hidden", "metric revision"))

    erms = sorted((row for row in rows if row.algorithm == "ERM"), key=validation_order)
    alike, near = grouped(erms, lambda erm: (erm.source, conditions(erm))), grouped(erms, data_and_width)
    for row in (row for row in rows if row.algorithm != "ERM"):
        erm = _same_tag(row, alike[row.source, conditions(row)] or alike[OURS, conditions(row)])
        if not erm and row.source == STOCK_LOOP and (others := near[data_and_width(row)]):
            erm = next((other for other in others if other.cell == row.cell), others[0])
            row.notes += (OTHER_ERM,)
        if erm:
            row.versus_erm = difference(scores_of(row.runs, rule, "test"), scores_of(erm.runs, rule, "test"))
            elsewhere = f" on {erm.cell.backbone}" * (erm.cell != row.cell) + f" ({erm.source})" * (
                erm.source != row.source
            )
            row.baseline = f"ERM {erm.setting}".rstrip() + elsewhere


def published_rows(cells: dict[Cell, str]) -> list[Row]:
    """``cells`` gives the name under which a table's data was published, where that is another than its own."""
    rows = []
    for path in sorted(Path(__file__).with_name("published").glob("*.csv")):
        for line in csv.DictReader(path.read_text(encoding="utf-8").splitlines()):
            theirs, algorithm = Cell(*(line[key] for key in Cell._fields)), line["algorithm"].replace("-", "_")
            own_name = theirs._replace(dataset=theirs.dataset.replace("DrugOOD-IC50", "LBAPcore"))
            # Papers say GIN also where GOOD's config for the split has a virtual node.
            alike = (own_name, own_name._replace(backbone=own_name.backbone.replace("GIN", "vGIN")))
            for cell in (cell for cell, name in cells.items() if cell in alike or theirs[:3] == (name, *cell[1:3])):
                source, _, runs = line["source"].removesuffix(" runs)").rpartition(" (")
                std = float(line["std"]) if line["std"] else None
                row = Row(
                    cell, algorithm, source, line["metric"], float(line["mean"]), std, "OOD validation", int(runs)
                )
                other_backbone = f"on {theirs.backbone}" * (theirs.backbone != cell.backbone)
                row.notes = tuple(filter(None, (line.get("note"), other_backbone)))
                rows.append(row)
    return rows


def build_rows(results: list[Result], rule: str = "val", published: bool = True) -> list[Row]:
    """Within a table our rows are ordered by validation score; those that read all labels are not ranked."""
    for result in (result for result in results if rule not in result.selected):
        left_out(result.path, "it has no ID validation set")
    groups = grouped([result for result in results if rule in result.selected], lambda result: result.group)
    if not groups:
        raise InputError("None of these runs has an ID validation set.")
    rows = []
    for runs in groups.values():
        first, test, validation = runs[0], scores_of(runs, rule, "test"), scores_of(runs, rule, rule)
        selection = "ID validation" if rule == "id_val" else "OOD validation"
        std = statistics.pstdev(test) if len(test) > 1 else None
        row = Row(first.cell, first.algorithm, first.source, first.metric, statistics.fmean(test), std, selection)
        row.rounds, row.notes, row.runs = len(runs), (*origin_marks(runs), *first.marks), runs
        row.validation = statistics.fmean(validation) if validation else None
        rows.append(row)
    _name_settings(rows)
    _compare_with_erm([row for row in rows if row.source != LOGGED], rule)
    rows.sort(key=lambda row: (ALL_LABELS in row.notes, validation_order(row)))
    if published and rule == "val":
        rows += published_rows({row.cell: row.runs[0].published_as for row in rows})
    return sorted(rows, key=lambda row: row.cell)
