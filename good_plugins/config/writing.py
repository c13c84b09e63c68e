"""Configs for a dataset that a user has added, after the shipped ones of a dataset that was never tuned."""

import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from ..data.catalog import DatasetFacts
from ..host.installation import bundled_configs
from ..methods import METHODS
from .files import parse_yaml
from .shipped import PAPER, UNTUNED


def yaml_text(comment: str, content: dict[str, Any]) -> str:
    text = io.StringIO()
    YAML().dump(content, text)
    return f"# {comment}\n{text.getvalue()}"


def config_texts(facts: DatasetFacts, domain: str, shift: str, environments: int, root: Path | None) -> dict[Path, str]:
    """By their paths under ``configs/``. A method that the data does not suit gets none."""
    shipped, template, split = bundled_configs(), UNTUNED[facts.level], Path(facts.name, domain, shift)
    dataset = {"dataset_name": facts.name, "domain": domain, "shift_type": shift} | (
        {"dataset_root": str(root)} if root else {}
    )
    texts = {}
    for path in shipped.glob(f"*/{template}/*.yaml"):
        backbone, method = Path(path.relative_to(shipped).parts[0]), METHODS.get(path.stem.removesuffix(PAPER))
        if method is None:
            comment = f"GOOD's usual settings for a {facts.level} task."
            texts[backbone / split / path.name] = yaml_text(comment, parse_yaml(path) | {"dataset": dataset})
            texts[backbone / path.name] = (shipped / backbone / path.name).read_text()
        elif facts.kind in method.kinds and (environments > 1 or not method.needs_environments):
            texts[backbone / split / path.name] = path.read_text()
            grid = Path("sweeps", method.name)
            texts[grid / "base.yaml"] = (shipped / grid / "base.yaml").read_text()
            texts[grid / split / "base.yaml"] = (shipped / grid / template / "base.yaml").read_text()
    return texts
