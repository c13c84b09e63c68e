"""Settings of the whole process, which change no result."""

import ctypes
import platform
import sys
import warnings

_TORCHSCRIPT = "`torch.jit.script` is"


def silence_torchscript_warning() -> None:
    """PyG draws it as it is imported, and users can do nothing about it."""
    warnings.filterwarnings("ignore", _TORCHSCRIPT, FutureWarning)
    # multiprocessing starts its workers with these options.
    if (option := f"ignore:{_TORCHSCRIPT}:FutureWarning") not in sys.warnoptions:
        sys.warnoptions.append(option)


def keep_freed_memory() -> None:
    """For a process that only trains on the CPU. glibc would return each step's tensors, to be faulted in again."""
    in_notebook = hasattr(sys, "ps1")
    if platform.libc_ver()[0] == "glibc" and not in_notebook:
        # One arena for all threads: the others give memory back whatever the settings.
        trim_threshold, most_mapped_blocks, most_arenas = -1, -4, -8
        for setting, value in ((trim_threshold, -1), (most_mapped_blocks, 0), (most_arenas, 1)):
            ctypes.CDLL(None).mallopt(setting, value)
