"""The rule by which a setting wins, and the winner as a config file."""

import itertools
import re
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

from ..config.run_config import RunConfig
from ..config.schema import PIPELINE
from ..config.stock import StockRun
from ..config.writing import yaml_text
from ..files import write_atomically


def best_first[T](validated: Sequence[tuple[T, list[float]]], lower_is_better: bool) -> list[tuple[T, float]]:
    """Each setting with the mean of its validation scores. Ties keep their order."""
    means = [(setting, statistics.fmean(scores)) for setting, scores in validated]
    return sorted(means, key=lambda each: round(each[1], 9), reverse=not lower_is_better)


def _config_text(run: RunConfig, comment: str) -> bytes:
    """A config that stands alone."""
    if isinstance(run, StockRun):
        return yaml_text(comment, run.for_goodtg(exp_round=None, save_tag=None, ckpt_root=None)).encode()
    config: dict[str, Any] = {"pipeline": PIPELINE} | ({"modules": run.general.modules} if run.general.modules else {})
    for name in ("dataset", "model", "train"):
        config[name] = getattr(run, name).model_dump(exclude_unset=True, exclude={"tr_ctn", "validation_only"})
    config["model"] |= run.backbone_options.model_dump(mode="json")
    config["ood"] = run.as_dict()["ood"]
    return yaml_text(comment, config).encode()


def write_winner(run: RunConfig, comment: str, source: str, out: Path) -> Path:
    """At the usual relative path under ``out``. If another file is there, the name gets a number."""
    dataset, stem, content = run.dataset, Path(source).stem, _config_text(run, comment)
    # GOOD's own configs lie under their dataset.
    backbone = "" if isinstance(run, StockRun) else run.model.model_name
    folder = out / backbone / dataset.dataset_name / dataset.domain / dataset.shift_type
    folder.mkdir(parents=True, exist_ok=True)
    # A variant keeps its name, such as CIA_standardised or CIGAv1. CIA_LRA is no variant of CIA.
    name = stem if re.fullmatch(rf"{re.escape(run.algorithm)}(v\d)?(_[a-z]+)*", stem) else run.algorithm
    paths = (folder / f"{name}{f'_{number}' * (number > 1)}.yaml" for number in itertools.count(1))
    with FileLock(out / ".lock"):
        path = next(path for path in paths if not path.exists() or path.read_bytes() == content)
        write_atomically(path, content)
    return path
