"""A fair comparison: the same search for every method, then the winners on fresh rounds, then the table."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from tabulate import tabulate

from ..config.files import Flags
from ..config.run_config import RunConfig
from ..errors import InputError, PluginError
from ..host.loading import Provenance, Source
from ..reports.results import ALL_LABELS, Entry, Result, describe_rounds, from_record, run_key
from ..reports.summary import read_summary, update_summary
from ..runs.location import run_dir
from .contestants import Contestant, Rules
from .dispatching import identities, runs_of, train_missing
from .execution import Executor
from .lineup import is_here
from .local import finished_record
from .planning import MAX_RUNS, Candidate
from .winners import best_first, write_winner


def _words(flags: Flags, run: RunConfig) -> str:
    """Of the flags that bear on the result."""
    return " ".join(f"{name}={' '.join(words)}" for name, words in sorted(flags.items()) if name in run.settings())


def _protocol(rules: Rules) -> str:
    if rules.trials < 2:
        return "No search: each config runs as it stands"
    if rules.searches_optimiser:
        return "Optimiser protocol: learning rate, weight decay and dropout are searched for every method alike"
    return "GOOD's protocol: the optimiser is fixed, and each method searches its own options"


class Comparison:
    """A run counts as finished if the storage has it, or if the summary has it from any machine."""

    def __init__(self, contestants: list[Contestant], rules: Rules, summary: Path) -> None:
        self.contestants, self.rules, self.summary = contestants, rules, summary
        self.summarised = {result.key: result for result in (read_summary(summary) if summary.exists() else ())}
        self._data: dict[Source, Provenance] = {}
        self._tried: dict[int, dict[str, list[Result]]] = {}
        for each in contestants:
            if len({tuple(trial.setting for trial in other.trials) for other in self._choosing_with(each)}) > 1:
                raise InputError(
                    f"--one_setting needs the same trials on every split, and those of {each.label} follow the splits'"
                    " configs. Give the options in which these differ a space after its name, as in NAME:lr=0.001..0.1."
                )
        self.trials = [trial for each in contestants if len(each.trials) > 1 for trial in each.trials]
        if (size := len(self.trials) * len(rules.trial_rounds)) > MAX_RUNS:
            raise InputError(f"This comparison has {size} trial runs; the limit is {MAX_RUNS}.")

    def _result(self, run: RunConfig) -> Result | None:
        folder = run_dir(run)
        key = run_key(identities({folder: run}, self._data)[folder], run.general.save_tag or "")
        stored = (record := finished_record(folder)) and from_record(record, folder)
        return stored if stored and stored.key == key else self.summarised.get(key)

    def _results(self, candidates: Iterable[Candidate]) -> list[Result]:
        return list(filter(None, (self._result(run) for each in candidates for run in each.runs)))

    def _complete(self, candidate: Candidate) -> list[Result]:
        """Empty unless every round has finished: a mean of the rounds that survived would flatter a method."""
        results = self._results([candidate])
        return results if len(results) == len(candidate.runs) else []

    def _train(self, candidates: list[Candidate], executor: Executor, out: Path) -> PluginError | None:
        runs = runs_of(candidates)
        wanted = identities(runs, self._data)
        done = {folder for folder, run in runs.items() if self._result(run)}
        try:
            return train_missing(candidates, wanted, executor, out, done)
        finally:
            update_summary(self.summary, self._results(candidates))

    def _finished(self, contestant: Contestant) -> dict[str, list[Result]]:
        """Its trials' runs, by their settings."""
        if id(contestant) not in self._tried:
            found = {trial.setting: self._complete(trial) for trial in contestant.trials}
            self._tried[id(contestant)] = {setting: results for setting, results in found.items() if results}
        return self._tried[id(contestant)]

    def _validation(self, results: list[Result]) -> list[float]:
        """Higher is better, so that splits with different metrics can be averaged."""
        select = self.rules.select
        if select not in results[0].selected:
            raise InputError(f"{'/'.join(results[0].cell[:3])} has no ID validation set to select on.")
        return [result.selected[select][select] * (-1 if result.lower_is_better else 1) for result in results]

    def _winner(self, contestant: Contestant) -> tuple[Candidate | None, str]:
        """With a remark where its search was not the usual one."""
        trials = contestant.trials
        if len(trials) == 1:
            return trials[0], "nothing to search" * (self.rules.trials > 1)
        splits = list(map(self._finished, self._choosing_with(contestant)))
        finished = [trial for trial in trials if all(trial.setting in split for split in splits)]
        if not finished:
            return None, ""
        validated = [
            (trial, [score for split in splits for score in self._validation(split[trial.setting])])
            for trial in finished
            if ALL_LABELS not in splits[0][trial.setting][0].marks
        ]
        if not validated:
            return finished[0], "its trials read held-out labels, so the first setting stands unranked"
        remarks = [f"its space has only {len(trials)} settings"] * (len(trials) < self.rules.trials)
        remarks += [f"{len(trials) - len(finished)} of its trials failed"] * (len(finished) < len(trials))
        return best_first(validated, lower_is_better=False)[0][0], ", and ".join(remarks)

    def _choosing_with(self, contestant: Contestant) -> list[Contestant]:
        """Those whose validation scores choose its setting."""
        if not self.rules.one_setting:
            return [contestant]
        return [each for each in self.contestants if each.label == contestant.label]

    def _entry(self, contestant: Contestant, final: Candidate, remark: str) -> Entry:
        rules, run = self.rules, final.runs[0]
        reduced = _words(rules.fixed_in_trials, run)
        search = f"{rules.trials} trials per method in {describe_rounds(rules.trial_rounds)}"
        search += f" at {reduced}" * bool(reduced) + ", one setting for all splits" * rules.one_setting
        notes = (search * (rules.trials > 1), remark)
        return Entry(
            contestant.label,
            _protocol(rules),
            rules.select,
            _words(rules.fixed, run),
            final.setting,
            tuple(filter(None, notes)),
        )

    def count(self) -> str:
        """Trains and fetches nothing."""
        rules, absent, by_method = self.rules, {}, defaultdict[str, np.ndarray](lambda: np.zeros(4, int))
        for each in self.contestants:
            trials, run = each.trials if len(each.trials) > 1 else [], each.trials[0].runs[0]
            counts, done = (len(runs_of(trials)), len(set(rules.rounds))), 0
            if not is_here(run):
                absent[run.dataset.dataset_name] = True
            elif (done := len(self._results(trials))) == counts[0] and (winner := self._winner(each)[0]):
                done += len(self._results([each.on_fresh_rounds(winner, rules)]))
            by_method[each.label] += np.array([1, *counts, done])
        _, tried, final, done = sum(by_method.values(), np.zeros(4, int))
        lines = [[label, *numbers] for label, numbers in by_method.items()]
        table = tabulate(lines, ["method", "splits", "trial runs", "final runs", "finished"])
        total = f"{tried + final} runs: {tried} in trials and {final} on fresh rounds. {done} are finished already."
        fetched = f"\nThis data would be fetched first, and is left out of a preset if that fails: {', '.join(absent)}."
        return f"{_protocol(rules)}.\n{table}\n{total}" + fetched * bool(absent)

    def run(self, executor: Executor, out: Path) -> tuple[list[Result], list[PluginError]]:
        """The winners' runs, each marked with its place in the table, and what failed."""
        print(f"{_protocol(self.rules)}.", flush=True)
        self._warn_of_other_data()
        failures = []
        if self.trials:
            print("Trials: ", end="")
            failures.append(self._train(self.trials, executor, out))
        chosen = [(each, *self._winner(each)) for each in self.contestants]
        finals = [(each, each.on_fresh_rounds(won, self.rules), remark) for each, won, remark in chosen if won]
        print("Fresh rounds: ", end="")
        failures.append(self._train([final for _, final, _ in finals], executor, out))
        entered = []
        for contestant, final, remark in finals:
            entry = self._entry(contestant, final, remark)
            entered += (results := [replace(result, entries=(entry,)) for result in self._complete(final)])
            if results and len(contestant.trials) > 1 and ALL_LABELS not in results[0].marks:
                comment = f"Chosen on validation by good-plugins compare: {entry.notes[0]}."
                write_winner(final.runs[0], comment, str(contestant.path), out / "configs")
        update_summary(self.summary, entered)
        return entered, list(filter(None, failures))

    def _warn_of_other_data(self) -> None:
        firsts = {run_dir(run := each.trials[0].runs[0]): run for each in self.contestants}
        here = {
            (each.settings["dataset_name"], each.settings["domain"], each.settings["shift_type"]): each.data
            for each in identities(firsts, self._data).values()
        }
        there = {(result.cell[:3], result.identity.data) for result in self.summarised.values()}
        for split in sorted({split for split, _ in there if split in here and (split, here[split]) not in there}):
            print(f"WARNING: {self.summary} has runs of {'/'.join(split)} on other data than is here; none is used.")
