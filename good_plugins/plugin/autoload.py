"""Attaches the plugin when GOOD is imported. Every interpreter runs this file: it imports next to nothing.

``prepare`` and ``register`` are also what a GOOD with plugin discovery calls through the ``good.plugins`` group.
"""

import os

from .watcher import ImportWatcher

SWITCH = "GOOD_PLUGINS"


def mode() -> str:
    """``on``, ``off``, or ``entry-point`` for no import hook."""
    value = os.environ.get(SWITCH, "").lower()
    return "off" if value in ("0", "off", "no", "false") else value if value == "entry-point" else "on"


def watch_for_host() -> None:
    if mode() == "on":
        ImportWatcher("GOOD", register, before=prepare).start()


def prepare() -> None:
    """To be called before GOOD imports its datasets and models."""
    if mode() != "off":
        from ..process import silence_torchscript_warning

        silence_torchscript_warning()
        from ..host.compatibility import fix_imports

        fix_imports()


def register() -> None:
    """To be called once GOOD is imported."""
    if mode() != "off":
        from .attach import attach

        attach()
