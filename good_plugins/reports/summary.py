"""A CSV file with a line per run: all that tables and ``compare`` need, without the run's folder."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import TypeAdapter, ValidationError

from ..errors import InputError
from ..files import write_atomically
from ..spreadsheet import inert
from .results import CELL_KEYS, Result

_FORMAT = 1
# Columns of settings, and of the scores at the epoch that a validation split selects, as in "at_val.test".
_SETTING, _OPTION, _SCORE = "set.", "option.", "at_"
_NAMING = (*CELL_KEYS, "ood_alg")
_OF_RESULT = ("round", "metric", "lower_is_better", "source", "origin", "own_marks", "tag", "published_as", "entries")
_OF_IDENTITY = ("seed", "data", "code", "revisions", "continued")
_RESULT = TypeAdapter(Result)


def _decoded(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _encoded(value: object) -> str:
    """JSON, or bare text where that reads back the same and no spreadsheet would run it."""
    bare = isinstance(value, str) and value.isprintable() and value and value == _decoded(value) == inert(value)
    return str(value) if bare else json.dumps(value, separators=(",", ":"))


def _line(result: Result) -> dict[str, str]:
    settings = dict(result.identity.settings)
    values = {"format": _FORMAT} | {key: settings.pop(key) for key in _NAMING}
    facts = {key: getattr(result, key) for key in _OF_RESULT}
    facts |= {key: getattr(result.identity, key) for key in _OF_IDENTITY}
    for rule, at in result.selected.items():
        values |= {f"{_SCORE}{rule}.{key}": int(each) if key == "epoch" else each for key, each in at.items()}
    values |= {key: value for key, value in facts.items() if value not in ("", (), {}) or key in ("round", "data")}
    values |= {(_OPTION if key in result.options else _SETTING) + key: value for key, value in settings.items()}
    return {key: _encoded(value) for key, value in values.items()}


def summary_text(results: Iterable[Result]) -> str:
    lines, text = list(map(_line, results)), io.StringIO()
    columns = dict.fromkeys(["format", *(key for line in lines for key in line)])
    order = sorted(columns, key=lambda key: (key.startswith(_OPTION), key.startswith(_SETTING)))
    writer = csv.DictWriter(text, order, lineterminator="\n")
    writer.writeheader()
    writer.writerows(lines)
    return text.getvalue()


def _result(line: dict[str, str], path: Path) -> Result:
    values = {key: _decoded(text) for key, text in line.items() if text}
    if values["format"] != _FORMAT:
        raise ValueError(f"it has format {values['format']}, and this release reads {_FORMAT}")

    def under(prefix: str) -> dict[str, Any]:
        return {key.removeprefix(prefix): value for key, value in values.items() if key.startswith(prefix)}

    settings = {key: str(values[key]) for key in _NAMING} | under(_SETTING) | under(_OPTION)
    identity = {key: values[key] for key in _OF_IDENTITY if key in values} | {"settings": settings}
    selected = {rule: at for rule in ("val", "id_val") if (at := under(f"{_SCORE}{rule}."))}
    for split in ("val", *["test"] * (not settings.get("validation_only"))):
        if split not in selected.get("val", ()):
            raise KeyError(f"{_SCORE}val.{split}")
    facts = {key: values[key] for key in _OF_RESULT if key in values}
    parts = {"path": path, "identity": identity, "options": ["ood_alg", *under(_OPTION)], "selected": selected}
    return _RESULT.validate_python(facts | parts)


def read_summary(path: Path) -> list[Result]:
    """A file that is not whole is refused, so that rewriting it loses nothing."""
    reader = csv.DictReader(io.StringIO(path.read_bytes().decode("utf-8-sig", "replace")), strict=True)
    try:
        if (reader.fieldnames or ["format"])[0] != "format":
            raise ValueError("its first column is not 'format'")
        results = []
        for line in reader:
            if None in line or None in line.values():
                raise ValueError("it has another number of columns than the first")
            results.append(_result(line, path))
    except (KeyError, ValueError, csv.Error) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        if isinstance(error, ValidationError):
            reason = f"{error.errors()[0]['loc'][-1]}: {error.errors()[0]['msg']}"
        raise InputError(f"{path} is not a summary of runs. Line {reader.line_num}: {reason}.") from error
    return results


def update_summary(path: Path, results: Sequence[Result]) -> None:
    """Adds runs. One that has a place in a table takes that place from the runs that had it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    taken = {result.place(entry) for result in results for entry in result.entries}
    with FileLock(path.with_name(f".{path.name}.lock")):
        kept = {
            old.key: replace(old, entries=tuple(entry for entry in old.entries if old.place(entry) not in taken))
            for old in (read_summary(path) if path.exists() else ())
        }
        for result in results:
            # It moves to the end, so the table's rows come in the order in which they were entered.
            earlier = kept.pop(result.key, None) if result.entries else kept.get(result.key)
            kept[result.key] = replace(
                result, entries=tuple(dict.fromkeys(getattr(earlier, "entries", ()) + result.entries))
            )
        write_atomically(path, summary_text(kept.values()).encode())
