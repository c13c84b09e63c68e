"""goodtg, which prints its peak memory as it ends, also when it is told to end.

It is run through Python, since the script on the PATH may belong to a release that a checkout shadows.
"""

import atexit
import json
import resource
import signal
import sys
from importlib import import_module

from good_plugins.host.installation import host_version

_MARK = "Peak gigabytes: "


def _report() -> None:
    cuda = sys.modules["torch"].cuda
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    device = cuda.max_memory_allocated() / 1e9 if cuda.is_initialized() else None
    print(_MARK + json.dumps({"memory": peak / 1e9, "device_memory": device}), file=sys.__stdout__, flush=True)


def peaks_in(printed: str) -> dict[str, float]:
    return json.loads(printed.rpartition(_MARK)[2].splitlines()[0])


def goodtg() -> None:
    atexit.register(_report)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    import_module(f"GOOD.kernel.{'main' if host_version() == '1.1.1' else 'pipeline'}").main()


if __name__ == "__main__":
    goodtg()
