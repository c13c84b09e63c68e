"""The table for a paper: a row per method, a column per split, and in each cell the setting that validation chose."""

import itertools
import statistics
import sys
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from string import ascii_lowercase
from typing import NamedTuple

from .results import ALL_LABELS, OPTIMISER, OURS, OWN_OPTIMISER, Cell, Result, describe_rounds
from .rows import ALWAYS_SHOWN, OTHER_ERM, Row, build_rows, difference, grouped, published_rows, scores_of

ABOVE, BELOW = "↑", "↓"
_CHOSEN_FROM_STORED = "Each method's stored setting with the best validation score"
_LONGEST_SETTINGS = 30
# A paper's reader has not seen the docs.
_SPELLED_OUT = {
    ALL_LABELS: "training reads held-out labels, so this is no measure of generalisation",
    "held-out features": "training uses the features of held-out nodes beyond message passing",
    "transductive": "transductive: training uses its own predictions for held-out nodes",
    "test-time adaptation": "the model is adapted to the held-out inputs before it predicts",
    "reduced budget": "a smaller model or less training than in GOOD's settings",
    "larger budget": "a larger model or more training than in GOOD's settings",
    OWN_OPTIMISER: "other optimiser settings than GOOD's",
}


class Column(NamedTuple):
    """``conditions`` is what its scores share besides the data, in the words of the flags."""

    cell: Cell
    data: str
    conditions: str


@dataclass
class Score:
    """``notes`` are a cell's own while the table is built, and then the letters of its footnotes."""

    mean: float
    std: float | None = None
    digits: int = 2
    bold: bool = False
    arrow: str = ""
    notes: list[str] = field(default_factory=list)
    row: Row | None = None

    @property
    def text(self) -> str:
        return f"{self.mean:.{self.digits}f}" + (f" ± {self.std:.{self.digits}f}" if self.std is not None else "")


@dataclass
class Line:
    """A score per column, and the mean last if the table has one."""

    label: str
    scores: list[Score | None]
    notes: list[str] = field(default_factory=list)


@dataclass
class Heading:
    dataset: str
    split: str
    notes: list[str] = field(default_factory=list)


@dataclass
class Table:
    """``published`` has a block of lines per source. ``footnotes`` are by their letters."""

    title: str
    protocol: str
    columns: list[Column]
    headings: list[Heading]
    measured: list[Line]
    published: dict[str, list[Line]]
    legend: str = ""
    footnotes: dict[str, str] = field(default_factory=dict)

    @property
    def blocks(self) -> dict[str, list[Line]]:
        return {"": self.measured} | self.published


class _Placed(NamedTuple):
    protocol: str
    label: str
    column: Column
    row: Row


def _hyphenated(label: str) -> str:
    name, colon, settings = label.partition(":")
    return name.replace("_", "-") + colon + settings


def _shortened(label: str, labels: list[str]) -> tuple[str, list[str]]:
    """Long settings go to a note, unless they are what tells two rows apart."""
    name, _, settings = label.partition(":")
    if len(settings) > _LONGEST_SETTINGS and sum(other.partition(":")[0] == name for other in labels) == 1:
        return _hyphenated(name), [f"with {settings.replace(':', ' ')}"]
    return _hyphenated(label), []


def _entered(results: list[Result]) -> Iterator[_Placed]:
    """The winners of ``compare``."""
    pairs = [(result, entry) for result in results for entry in result.entries]
    for same in grouped(pairs, lambda pair: (pair[1], pair[0].group)).values():
        (first, entry), runs = same[0], [result for result, _ in same]
        (row,) = build_rows(runs, entry.rule, published=False)
        # The title says that the optimiser was searched.
        said = OWN_OPTIMISER if entry.protocol.startswith("Optimiser") else None
        row.setting, row.notes = entry.setting, tuple(note for note in (*entry.notes, *row.notes) if note != said)
        yield _Placed(entry.protocol, entry.label, Column(first.cell, first.identity.data, entry.conditions), row)


def _chosen_from_stored(results: list[Result], rule: str) -> Iterator[_Placed]:
    """Runs on other data or with another budget get a column of their own."""

    def budget(row: Row) -> dict[str, str]:
        conditions = row.runs[0].conditions
        return {name: str(value) for name, value in conditions.items() if name not in (*OPTIMISER, "data")}

    rows = build_rows(results, rule, published=False)
    sources = grouped(rows, lambda row: row.algorithm)
    for in_cell in grouped(rows, lambda row: row.cell).values():
        shared = set.intersection(*(set(budget(row).items()) for row in in_cell))

        def place(row: Row, shared: set[tuple[str, str]] = shared) -> tuple[str, Column]:
            own_source = row.source != OURS and len({other.source for other in sources[row.algorithm]}) > 1
            label = row.algorithm + f" ({row.source})" * own_source + f" ({ALL_LABELS})" * (ALL_LABELS in row.notes)
            conditions = " ".join(map("=".join, sorted(budget(row).items() - shared)))
            return label, Column(row.cell, row.runs[0].identity.data, conditions)

        for settings in grouped(in_cell, place).values():
            row = settings[0]
            row.notes += (f"the best of {len(settings)} settings",) * (len(settings) > 1)
            row.notes += tuple(f"{name}={value}" for name, value in row.runs[0].shown.items() if name in ALWAYS_SHOWN)
            yield _Placed(_CHOSEN_FROM_STORED, *place(row), row)


def _score(row: Row) -> Score:
    # That note is about the ERM of the report by split, which may be another than this table's.
    notes = [note for note in row.notes if note != OTHER_ERM]
    if row.runs:
        rounds = [run.round for run in row.runs]
        notes += [f"{len(rounds)} runs" if not all(rounds) else f"scores of {describe_rounds(rounds)}"]
        notes += [f"from {row.source}"] * (row.source != OURS)
    return Score(row.mean, row.std, 4 if row.lower_is_better else 2, notes=notes, row=row)


def _mark_differences(cells: list[Score]) -> None:
    """Those whose 95% interval leaves out zero."""
    rows = [score.row for score in cells if score.row]
    if erm := next((row for row in rows if row.algorithm == "ERM"), None):
        for score, row in zip(cells, rows, strict=True):
            row.versus_erm = None
            if row is not erm:
                row.versus_erm = difference(*(scores_of(each.runs, erm.rule, "test") for each in (row, erm)))
                _, low, high = row.versus_erm
                score.arrow = "" if low is None or high is None else ABOVE * (low > 0) + BELOW * (high < 0)


def _mark_best(lines: list[Line], place: int, lower_is_better: bool) -> None:
    def is_fair(line: Line) -> bool:
        scores = [line.scores[place]] if getattr(line.scores[place], "row", None) else line.scores
        return not any(score and ALL_LABELS in score.notes for score in scores)

    ranked = [score for line in lines if (score := line.scores[place]) and is_fair(line)]
    best = (min if lower_is_better else max)((round(score.mean, score.digits) for score in ranked), default=None)
    for score in ranked:
        score.bold = round(score.mean, score.digits) == best


def _add_mean(line: Line) -> None:
    """Only over all splits, since means over different ones cannot be compared."""
    scores = list(filter(None, line.scores))
    mean = Score(statistics.fmean(score.mean for score in scores), digits=scores[0].digits)
    line.scores.append(mean if len(scores) == len(line.scores) else None)


def _published(columns: list[Column], rows: list[Row]) -> dict[str, list[Line]]:
    blocks = {}
    found = published_rows({row.cell: row.runs[0].published_as for row in rows})
    for source, from_source in grouped(found, lambda row: f"{row.source} ({row.rounds} runs)").items():
        blocks[source] = [
            Line(_hyphenated(name), [next((_score(row) for row in own if row.cell == c.cell), None) for c in columns])
            for name, own in grouped(from_source, lambda row: row.algorithm).items()
        ]
    return blocks


def _headings(columns: list[Column]) -> list[Heading]:
    several_backbones = len({column.cell.backbone for column in columns}) > 1
    twins = Counter((column.cell, column.conditions) for column in columns)
    return [
        Heading(
            (cell.dataset.removeprefix("GOOD") or cell.dataset) + f" ({cell.backbone})" * several_backbones,
            f"{cell.domain} {cell.shift.replace('_', ' ')}",
            [f"data with the fingerprint {data[:8] or 'unknown'}"] * (twins[cell, conditions] > 1),
        )
        for cell, data, conditions in columns
    ]


def _lift(scores: list[Score | None]) -> list[str]:
    """Takes from some cells the notes that they all have."""
    cells = [score for score in scores if score and score.row]
    common = [note for note in cells[0].notes if all(note in cell.notes for cell in cells)] if cells else []
    for cell in cells:
        cell.notes = [note for note in cell.notes if note not in common]
    return common


def _place_notes(table: Table) -> list[str]:
    """Each note stands once, as high as it holds. Returns those that hold for every measured score."""
    general = _lift([score for line in table.measured for score in line.scores])
    lines = [line for block in table.blocks.values() for line in block]
    for line in lines:
        line.notes = _lift(line.scores) if sum(bool(score and score.row) for score in line.scores) > 1 else []
    for place, heading in enumerate(table.headings):
        heading.notes += _lift([line.scores[place] for line in table.measured]) if len(table.measured) > 1 else []
    letters = map(
        "".join, (word for size in itertools.count(1) for word in itertools.product(*[ascii_lowercase] * size))
    )
    known: dict[str, str] = {}
    parts: list[Heading | Line | Score] = [*table.headings]
    for line in lines:
        parts += [line, *filter(None, line.scores)]
    for part in parts:
        for note in (note for note in part.notes if note not in known):
            known[note] = next(letters)
        part.notes = sorted(known[note] for note in part.notes)
    table.footnotes = {letter: _SPELLED_OUT.get(note, note) for note, letter in known.items()}
    return [_SPELLED_OUT.get(note, note) for note in general]


def _table(placed: list[_Placed], published: bool) -> Table:
    columns, rows = list(dict.fromkeys(each.column for each in placed)), [each.row for each in placed]
    metrics = dict.fromkeys(row.metric.lower() if row.metric == "ACCURACY" else row.metric for row in rows)
    cells = {(each.label, each.column): _score(each.row) for each in placed}
    labels = sorted(dict.fromkeys(each.label for each in placed), key=lambda label: label != "ERM")
    short = {label: _shortened(label, labels) for label in labels}
    for (label, column), score in cells.items():
        score.notes += short[label][1]
        score.notes += [column.conditions] * bool(column.conditions)
        score.notes += [getattr(score.row, "metric", "").replace("ACCURACY", "accuracy")] * (len(metrics) > 1)
    measured = [Line(short[label][0], [cells.get((label, column)) for column in columns]) for label in labels]
    backbones, lower, selection = (
        dict.fromkeys(row.cell.backbone for row in rows),
        rows[0].lower_is_better,
        rows[0].selection,
    )
    title = f"OOD test {' or '.join(metrics)} {'(lower is better)' if lower else 'in percent'} on "
    title += f"{' and '.join(backbones)}, selected on {selection}. {placed[0].protocol}."
    others = _published(columns, rows) if published and rows[0].rule == "val" else {}
    table = Table(title, placed[0].protocol, columns, _headings(columns), measured, others)
    for place in range(len(columns)):
        _mark_differences(list(filter(None, (line.scores[place] for line in measured))))
    if len(columns) > 1:
        table.headings.append(Heading("", "Mean"))
        for line in (line for block in table.blocks.values() for line in block):
            _add_mean(line)
    for place in range(len(table.headings)):
        _mark_best(measured, place, lower)
    general = _place_notes(table)
    table.legend = (
        "Mean ± standard deviation over rounds. Bold is the best measured score that reads no held-out label."
    )
    table.legend += (
        f" {ABOVE} and {BELOW} mark a score above or below ERM's beyond noise: the 95% Welch interval of the"
    )
    table.legend += " difference leaves out zero, without correction for the number of comparisons."
    table.legend += f" For all measured scores: {'; '.join(general)}." * bool(general)
    return table


def paper_tables(results: list[Result], rule: str = "val", published: bool = True) -> list[Table]:
    """A table per protocol, and per backbone where a split has several. Errors and percentages are kept apart."""
    placed = list(_entered(results))
    if placed and (others := sum(not result.entries for result in results)):
        print(f"{others} runs are no winners of a comparison, and are not in its table.", file=sys.stderr)
    placed = placed or list(_chosen_from_stored(results, rule))
    tables = []
    for alike in grouped(placed, lambda each: (each.protocol, each.row.selection, each.row.lower_is_better)).values():
        cells = {each.column.cell for each in alike}
        apart = len({cell[:3] for cell in cells}) < len(cells)

        def backbone(each: _Placed, apart: bool = apart) -> Hashable:
            return apart and each.column.cell.backbone

        tables += [_table(part, published) for part in grouped(alike, backbone).values()]
    return tables
