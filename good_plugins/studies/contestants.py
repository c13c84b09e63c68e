"""A method on a split: the config that it starts from, and the settings that its trials take."""

import contextlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..config.files import Flags, flag_words, read_config
from ..config.run_config import RunConfig
from ..config.schema import PIPELINE
from ..config.shipped import UNTUNED, is_tuned
from ..config.stock import resolve_either
from ..errors import InputError
from ..host import algorithms
from ..host.connection import host
from ..host.installation import bundled_configs
from ..host.stock_algorithms import STOCK, require_in_host
from ..host.stock_loop import STOCK_PIPELINE
from ..methods import METHODS
from ..naming import fold, named
from ..runs.location import run_dir
from .planning import Candidate, as_text, candidate_for, declared_grid, refuse_seeds
from .spaces import Between, Space, draws, parse_values
from .splits import BASE_CONFIG

MAX_TRIALS = 1000
_TRIAL_FLAGS = {"validation_only": ["true"]}


class Unavailable(InputError):
    """The host has no such method."""


class Unsuitable(InputError):
    """The method is not made for this split."""


@dataclass(frozen=True)
class Rules:
    """What holds for every method alike. ``select`` is the validation split that chooses."""

    trials: int = 8
    searches_optimiser: bool = False
    trial_rounds: Sequence[int] = (1,)
    rounds: Sequence[int] = (4, 5, 6)
    fixed: Flags = field(default_factory=dict)
    fixed_in_trials: Flags = field(default_factory=dict)
    select: str = "val"
    seed: int = 0
    # Whether a method gets one setting for all splits, chosen on their mean.
    one_setting: bool = False

    def __post_init__(self) -> None:
        refuse_seeds(self.fixed | self.fixed_in_trials)
        for name in {"ood_alg", "pipeline", "validation_only"} & (self.fixed | self.fixed_in_trials).keys():
            raise InputError(f"A comparison sets {name} itself for each of its runs.")
        if self.trials > MAX_TRIALS:
            raise InputError(f"The limit is {MAX_TRIALS} trials.")
        if self.searches_optimiser and self.trials < 2:
            raise InputError("Searching the optimiser needs at least 2 trials.")
        if self.trials > 1 and (both := set(self.rounds) & set(self.trial_rounds)):
            raise InputError(f"Round {min(both)} is in --rounds and in --trial_rounds. Winners need fresh rounds.")


@dataclass(frozen=True)
class Contestant:
    """``trials`` has one setting where there is nothing to choose, and that one is then not tried."""

    label: str
    path: Path
    file: dict[str, Any]
    fixed: Flags
    trials: list[Candidate]

    def on_fresh_rounds(self, trial: Candidate, rules: Rules) -> Candidate:
        return candidate_for(self.file, self.fixed, trial.choice, rules.rounds)


def _parse_method(text: str) -> tuple[str, Space]:
    """``NAME:OPTION=VALUES:OPTION=VALUES``."""
    name, *parts = text.split(":")
    if not all(all(part.partition("=")) for part in parts):
        raise InputError(f"Expected a method as NAME or NAME:OPTION=VALUE, not '{text}'.")
    space = {key: parse_values(key, values) for key, _, values in (part.partition("=") for part in parts)}
    refuse_seeds(space)
    return name, space


def _choosing(name: str, erm: RunConfig) -> Flags:
    """The flags that put a method in the place of a split's ERM."""
    if fold(name) not in map(fold, METHODS):
        try:
            require_in_host(name)
            name = named("method", name, dict.fromkeys([*METHODS, *host().register.ood_algs]))
        except InputError as error:
            raise Unavailable(str(error)) from error
    name, backbone = named("method", name, [*host().register.ood_algs, *METHODS]), erm.model.model_name
    if name in METHODS and erm.facts:
        try:
            METHODS[name].check_task(erm.facts.level, erm.facts.kind)
        except InputError as error:
            raise Unsuitable(str(error)) from error
    on_stock_loop = name not in METHODS and name in STOCK and algorithms.facts_of(name).needs_own_model
    if on_stock_loop and STOCK[name].model.format(backbone) not in host().register.models:
        raise Unsuitable(f"GOOD has no model for {name} on {backbone}.")
    return {"ood_alg": [name], "pipeline": [STOCK_PIPELINE if on_stock_loop else PIPELINE]}


def _starting_point(base: Path, name: str, erm: RunConfig, searching: bool) -> tuple[Path, dict[str, Any], Flags]:
    """A search passes over a config that was tuned before, which would have had more trials than the others."""
    if fold(name) == fold(erm.algorithm):
        return base, read_config(base), {}
    beside = base.parent.glob("*.yaml") if base.name == BASE_CONFIG else ()
    own = next((path for path in beside if fold(path.stem) == fold(name) != "base"), None)
    if own and not (searching and is_tuned(own) and fold(name) in map(fold, METHODS)):
        return own, read_config(own), {}
    if own and erm.facts:
        for untuned in bundled_configs().glob(f"{erm.model.model_name}/{UNTUNED[erm.facts.level]}/{own.name}"):
            return base, read_config(base) | {"ood": read_config(untuned)["ood"]}, {}
    flags = _choosing(name, erm)
    return base, read_config(base) | {"pipeline": flags.pop("pipeline")[0]}, flags


def _optimiser_space(erm: RunConfig) -> Space:
    return {
        "lr": Between(*(float(f"{erm.train.lr * factor:.12g}") for factor in (0.1, 10))),
        "weight_decay": ["0", "1e-05", "0.0001", "0.001"],
        "dropout_rate": ["0", "0.1", "0.3", "0.5"],
    }


def _values(run: RunConfig) -> dict[str, Any]:
    values = run.settings() | run.options.model_dump(mode="json") | run.backbone_options.model_dump(mode="json")
    return values | {f"extra_param.{place}": value for place, value in enumerate(values.get("extra_param") or ())}


def _declared_space(run: RunConfig, fixed: Flags) -> Space:
    """A grid of positive real numbers stands for its range, or a method with three weights would get three trials."""
    space: Space = {}
    for name, grid in declared_grid(run, fixed).items():
        ends = [0.0]
        if isinstance(_values(run).get(name), float):
            with contextlib.suppress(ValueError):
                ends = sorted(map(float, grid))
        space[name] = Between(ends[0], ends[-1]) if 0 < ends[0] < ends[-1] else grid
    ranges = run.options.default_ranges() | run.backbone_options.default_ranges()
    return space | {name: Between(*ends) for name, ends in ranges.items() if name not in fixed}


def enter(base: Path, method: str, rules: Rules) -> Contestant:
    """The first trial is the config as it stands, unless the method was given with a space of its own."""
    (name, own), erm = _parse_method(method), resolve_either(read_config(base), rules.fixed)
    path, file, fixed = _starting_point(base, name, erm, rules.trials > 1)
    single = {key: values[0] for key, values in own.items() if isinstance(values, list) and len(values) == 1}
    fixed |= rules.fixed | {key: flag_words(key, value) for key, value in single.items()}
    own = {key: values for key, values in own.items() if key not in single}
    if own and rules.trials < 2:
        raise InputError(f"{method} asks for a search, which needs at least 2 trials.")
    run = resolve_either(file, fixed)
    # The optimiser's coordinates come first, so every method tries the same values.
    shared = {key: each for key, each in _optimiser_space(erm).items() if key not in rules.fixed}
    space = (shared if rules.searches_optimiser else {}) | _declared_space(run, fixed) | own
    drawn = ({key: each[key] for key in each if key not in single} for each in draws(space, rules.seed))
    configured = _values(run)
    first = [] if own else [{key: as_text(configured[key]) for key in space if key in configured.keys() - single}]
    trials: dict[Path, Candidate] = {}
    for choice in itertools.chain(first, drawn):
        trial = candidate_for(file, fixed | rules.fixed_in_trials | _TRIAL_FLAGS, choice, rules.trial_rounds)
        trials.setdefault(run_dir(trial.runs[0]), trial)
        if len(trials) >= rules.trials:
            break
    label = run.algorithm if fold(name) == fold(run.algorithm) else path.stem
    return Contestant(label + method.removeprefix(name), path, file, fixed, list(trials.values()))
