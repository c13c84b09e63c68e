"""Turning what can stop a command into one short message and an exit code."""

import contextlib
import errno
import signal
import sys
from collections.abc import Iterator
from typing import NoReturn

from ..errors import PluginError

# GOOD's exit code for running out of memory.
OUT_OF_MEMORY = 88


class _Terminated(KeyboardInterrupt):
    pass


def _terminate(*_: object) -> NoReturn:
    raise _Terminated


def _leave(message: str, code: int) -> NoReturn:
    # GOOD's logger may have replaced sys.stderr.
    print(message, file=sys.__stderr__, flush=True)
    sys.exit(code)


@contextlib.contextmanager
def short_errors() -> Iterator[None]:
    """For GOOD's own code. It forks worker pools, which must not inherit a handler for the signal that ends them."""
    try:
        yield
    except PluginError as error:
        _leave(f"ERROR: {error}", error.exit_code)


@contextlib.contextmanager
def short_failures(resume: str = "", lower: str = "the batch size or the width") -> Iterator[None]:
    """``resume`` says how to go on after a stop; ``lower`` names what to lower when memory runs out."""
    previous = signal.signal(signal.SIGTERM, _terminate)
    try:
        with short_errors():
            yield
    except KeyboardInterrupt as stop:
        _leave(f"Stopped. {resume}", 128 + (signal.SIGTERM if isinstance(stop, _Terminated) else signal.SIGINT))
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        advice = f" The disk or quota is full; what was saved before is whole. {resume}" if full else ""
        _leave(f"ERROR: {error}.{advice}", 1)
    except (RuntimeError, MemoryError) as error:
        signs = ("out of memory", "allocate memory", "bad_alloc")
        if isinstance(error, RuntimeError) and not any(sign in str(error) for sign in signs):
            raise
        _leave(f"ERROR: Out of memory. Lower {lower}.", OUT_OF_MEMORY)
    finally:
        signal.signal(signal.SIGTERM, previous)
