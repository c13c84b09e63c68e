"""Errors that reach the user as one message and an exit code, without a traceback."""

import difflib
from collections.abc import Iterable


class PluginError(Exception):
    exit_code = 1


class InputError(PluginError, ValueError):
    """A config, flag or file that cannot be used."""

    exit_code = 2


def unknown(kind: str, name: object, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among ``choices``, with the nearest one."""
    by_lower = {choice.lower(): choice for choice in choices}
    typed = str(name).lower()

    def likeness(choice: str) -> float:
        # The second ratio ignores order, so swapped letters count for less than other ones.
        matcher = difflib.SequenceMatcher(None, choice, typed)
        return matcher.ratio() + matcher.quick_ratio()

    hint = f" Did you mean '{by_lower[max(by_lower, key=likeness)]}'?" if by_lower else ""
    listing = f" Choices: {', '.join(by_lower.values())}." if 1 < len(by_lower) <= 16 else ""
    return InputError(f"Unknown {kind} '{name}'.{hint}{listing}")
