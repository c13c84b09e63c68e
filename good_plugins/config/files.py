"""Reading YAML configs with their includes, and splitting a command line into flags."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from ..errors import InputError, unknown
from ..host.installation import host_version, locate
from ..naming import fold

Flags = dict[str, list[str]]


def split_flags(argv: list[str]) -> Flags:
    """Each ``--name`` with the words after it. Words before any flag come under the empty name."""
    flags: Flags = {}
    name = ""
    for word in argv:
        if word.startswith("--") or word == "-h":
            name, equals, value = ("--help" if word == "-h" else word)[2:].partition("=")
            flags[name] = [*(flags.get(name, []) if name == "module" else []), *[value] * bool(equals)]
        else:
            flags.setdefault(name, []).append(word)
    return flags


def as_flags(values: dict[str, Any]) -> Flags:
    return {name: list(map(str, value if isinstance(value, list) else [value])) for name, value in values.items()}


class Parted(list[str]):
    """A value split at its spaces, as a list needs it. An option of one value takes the ``whole``."""

    def __init__(self, whole: str) -> None:
        super().__init__(whole.split())
        self.whole = whole


def flag_words(name: str, text: str) -> list[str]:
    """The words of ``NAME=VALUE`` in a sweep. Paths and names stay whole for GOOD's own parser too."""
    return [text] if name.endswith(("_root", "_dir", "_tag", "_file", "_from", "module")) else Parted(text)


def join_flags(flags: Flags) -> list[str]:
    return [word for name, words in flags.items() for word in [f"--{name}"] * bool(name) + words]


def parse_yaml(source: Path | str) -> Any:
    try:
        return YAML(typ="safe", pure=True).load(source)
    except (YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or " ".join(str(error).split())
        raise InputError(f"{source}{where} is not valid YAML: {problem}") from error


def _not_found(path: Path, kind: str) -> InputError:
    if {"GOOD_configs", "final_configs"} & set(path.parts) and host_version() == "0.1.0":
        return InputError(
            f"The {kind} {path} does not exist. GOOD 0.1.0, which is installed, comes without configs, and without "
            "SRGNN, DIR, GSAT, CIGA and GIL. GOOD 1.1.1 is needed: install it from github.com/divelab/GOOD."
        )
    absent = next((part for part in reversed([path, *path.parents]) if not part.exists()), None)
    if absent is None or not absent.parent.is_dir():
        return InputError(f"{path} is not a YAML file.")
    beside = sorted(entry.name for entry in absent.parent.iterdir() if entry.is_dir() or entry.suffix == ".yaml")
    return InputError(f"The {kind} {path} does not exist. {unknown('name', absent.name, beside)}")


def _changes_algorithm(base: dict[str, Any], top: dict[str, Any]) -> bool:
    return "ood_alg" in base and "ood_alg" in top and fold(base["ood_alg"]) != fold(top["ood_alg"])


def merge(base: dict[str, Any], top: dict[str, Any]) -> dict[str, Any]:
    """Options meant for one algorithm are not handed to another. Modules add up."""
    merged = dict(base)
    for key, value in top.items():
        # A section whose keys are all commented out reads as null.
        if isinstance(base.get(key), dict) and isinstance(value, dict | None):
            value = value if value and _changes_algorithm(base[key], value) else {**base[key], **(value or {})}
        merged[key] = [*base.get(key, []), *value] if key == "modules" else value
    return merged


def located_module(name: str, beside: Path) -> str:
    """The file or package that a name or a path means in that folder. Any other name is left to Python's search."""
    if name.endswith(".py") or "/" in name:
        return str((beside / Path(name).expanduser()).resolve())
    path = beside.joinpath(*name.split("."))
    found = [place for place in (path / "__init__.py", Path(f"{path}.py")) if name and place.is_file()]
    return str(found[0].resolve()) if found else name


def _names(own: dict[str, Any], key: str, path: Path) -> list[str]:
    names = own.pop(key, None) or []
    names = [names] if isinstance(names, str) else names
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(f"'{key}' in {path} must be a list of paths.")
    return names


def _included(name: str, beside: Path) -> Path:
    installed = Path(name).parts[:1] == ("configs",) and not (beside / name).exists()
    return locate(name) if installed else beside / name


def read_config(path: Path, including: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A file's keys over those of its ``includes``, which lie relative to it or among the shipped configs."""
    path = path.resolve()
    if path in including:
        raise InputError(f"Cyclic include: {' -> '.join(map(str, (*including, path)))}")
    if not path.is_file():
        raise _not_found(path, f"include of {including[-1]}," if including else "config")
    own = parse_yaml(path) or {}
    if not isinstance(own, dict):
        raise InputError(f"{path} must hold keys and values.")
    includes = _names(own, "includes", path)
    if modules := _names(own, "modules", path):
        own["modules"] = [located_module(name, path.parent) for name in modules]
    config: dict[str, Any] = {}
    for name in includes:
        config = merge(config, read_config(_included(name, path.parent), (*including, path)))
    return merge(config, own)
