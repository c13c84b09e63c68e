"""What the installed configs say. ``tools/config_table.py`` writes them."""

import functools
from pathlib import Path
from typing import Any

from ..errors import unknown
from ..host.installation import bundled_configs
from .files import read_config

# The first line of a config whose options were tuned begins with one of these.
TUNED_COMMENTS = ("Tuned here", "The settings that suit ERM best")
# Ends the name of a config with a method's form and settings as in its paper.
PAPER = "_paper"
# Splits that were never tuned, and so have each method's default.
UNTUNED = {"node": "CSBMOOD/feature/covariate", "graph": "GOODTwitter/length/covariate"}


def is_tuned(path: Path) -> bool:
    return path.read_text(errors="replace")[2:].startswith(TUNED_COMMENTS)


def listing(filters: list[str], only_tuned: bool) -> list[str]:
    """The paths of the shipped configs, and of those in ``./configs``, that have every filter word as a part."""
    files = {
        path.relative_to(root): path
        for root in (bundled_configs(), Path("configs"))
        for path in root.glob("*/*/*/*/*.yaml")
    }
    paths = sorted(path for path in files if path.stem != "base")
    parts = {path: path.with_suffix("").parts for path in paths}
    words = {
        path: {part.lower().replace("-", "_").removeprefix(prefix) for part in parts[path] for prefix in ("", "good")}
        for path in paths
    }
    wanted = {word.lower().replace("-", "_") for word in filters}
    for word in wanted.difference(*words.values()):
        raise unknown("filter", word, set().union(*parts.values()))
    tuned = {path: is_tuned(files[path]) for path in paths if wanted <= words[path]}
    return [f"configs/{path}" + "  # tuned" * marked for path, marked in tuned.items() if marked or not only_tuned]


@functools.cache
def usual_settings(dataset: str, domain: str, shift: str, backbone: str) -> dict[str, Any]:
    """The model and training settings that published scores on a split were made with. Empty if it has none."""
    for name in (backbone, "GCN", "GIN"):
        if (path := bundled_configs() / name / dataset / domain / shift / "base.yaml").is_file():
            config = read_config(path)
            return {"weight_decay": 0} | config["model"] | config["train"]
    return {}
