"""The one table behind ``configs/``. ``make configs`` writes the files."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from good_plugins.config.shipped import PAPER, TUNED_COMMENTS
from good_plugins.data.catalog import DATASETS, DatasetFacts
from good_plugins.methods import METHODS

TUNED_FILE = Path(__file__).with_name("tuned.json")
# Ends the name of a config that leaves GOOD's optimiser settings for those that suit ERM best.
TUNED_OPTIMISER = "_tuned_optimiser"
# Ends the name of a config of one of the paper's methods with our ``align_on``.
STANDARDISED = "_standardised"
SUFFIXES = (STANDARDISED, TUNED_OPTIMISER)
# What a split gets where it was not tuned: the winners on the real graphs and molecules of docs/results.md.
_LOCAL_DEFAULT = {"ood_param": 0.053, "hops": 7, "mask": "off", "weight_smoothing": 1.0}
_DEFAULTS: dict[tuple[str, str], dict[str, Any]] = {
    ("node", "CIA"): {"ood_param": 0.014},
    ("node", "CIA_LRA"): _LOCAL_DEFAULT,
    ("node", "CIA_LRA_PL"): _LOCAL_DEFAULT | {"pseudo_start": 3},
    ("graph", "IDG"): {
        "ood_param": 0.02,
        "keep_ratio": 0.67,
        "warmup": 9,
        "keep_nodes": True,
        "score_scale": 2.0,
        "selection_noise": 1.0,
        "weighted_readout": True,
        "extractor_dropout": False,
    },
}
# A paper gives a range for these, so another value is no departure from it.
_SEARCHED_IN_THE_PAPERS = ("ood_param", "hops", "edits")
_OUR_METHODS = ("CIA_LRA_PL",)
BACKBONES = {"node": ("GCN", "GAT"), "graph": ("GIN", "vGIN")}
ALGORITHMS = {"node": ("ERM", "CIA", "CIA_LRA", "CIA_LRA_PL", "EERM_CIA"), "graph": ("ERM", "CIA", "IDG")}

MODEL = {"dim_hidden": 300, "dropout_rate": 0.5, "global_pool": "mean"}
_NODE = {"max_epoch": 100, "lr": 0.001, "mile_stones": [150], "train_bs": 4096, "num_steps": 10}
_GRAPH = {"max_epoch": 200, "lr": 0.001, "mile_stones": [150], "train_bs": 32}
_LONG_NO_SHIFT = {"max_epoch": 250, "mile_stones": [190]}
# GOOD 1.1.1's final ERM configs, as changes to the two lines above; a later matching row wins.
_TRAINING: list[tuple[str, dict[str, Any]]] = [
    ("GOODCBAS", {"max_epoch": 200, "lr": 0.003, "mile_stones": [200], "train_bs": 1000}),
    ("GOODTwitch", {"train_bs": 2048}),
    ("GOODArxiv", {"num_steps": 100}),
    ("GOODCMNIST", {"max_epoch": 500, "mile_stones": [300], "train_bs": 128, "model_layer": 5}),
    ("GOODHIV", {"max_epoch": 300}),
    ("GOODHIV/scaffold/no_shift", _LONG_NO_SHIFT),
    ("GOODHIV/size/no_shift", _LONG_NO_SHIFT),
    ("GOODHIV/size/covariate", {"max_epoch": 200}),
    ("GOODPCBA", {"model_layer": 5}),
    ("GOODSST2/length/concept", {"max_epoch": 300}),
    ("GOODSST2/length/no_shift", {"max_epoch": 250, "mile_stones": [200]}),
    ("CIAToy", {"max_epoch": 150, "lr": 0.01, "model_layer": 1}),
]
# Splits for which GOOD has no final config; they take a similar split's settings.
NOT_IN_GOOD: tuple[str, ...] = (
    "GOODTwitter",
    "LBAPcore",
    "CIAToy",
    "CSBMOOD",
    "GOODHIV/size/no_shift",
    "GOODMotif/basis/no_shift",
)
NOT_IN_GOOD += ("GOODPCBA/size/no_shift", "GOODZINC/size/no_shift")
# Appendix C.1 of the CIA paper.
_GAT_LEARNING_RATES = {"GOODArxiv": 0.01, "GOODCora": 0.001, "GOODCBAS": 0.003, "GOODWebKB": 0.1}
_GCN_MASKS = [
    ("GOODCora", "minmax"),
    ("GOODArxiv", "minmax"),
    ("GOODArxiv/time/concept", "sigmoid"),
    ("GOODWebKB", "minmax"),
    ("GOODWebKB/university/covariate", "sigmoid_then_minmax"),
]


@cache
def _tuned() -> dict[str, dict[str, Any]]:
    """The winners of the sweeps in docs/results.md, by config."""
    return json.loads(TUNED_FILE.read_text())


@dataclass(frozen=True)
class Entry:
    backbone: str
    facts: DatasetFacts
    domain: str
    shift: str
    algorithm: str
    suffix: str = ""

    @property
    def split(self) -> str:
        return f"{self.facts.name}/{self.domain}/{self.shift}"

    @property
    def name(self) -> str:
        return f"{self.backbone}/{self.split}/{self.algorithm}{self.suffix}"

    @property
    def tuned(self) -> dict[str, Any]:
        return _tuned().get(replace(self, algorithm="ERM").name if self.suffix == TUNED_OPTIMISER else self.name, {})

    @property
    def default(self) -> dict[str, Any]:
        return _DEFAULTS.get((self.facts.level, self.algorithm), {})

    @property
    def chosen(self) -> dict[str, Any]:
        """The options that validation chose, on this split or on others."""
        return {} if self.suffix == PAPER else self.tuned or self.default

    def departures(self, options: dict[str, Any]) -> list[str]:
        paper = METHODS[self.algorithm].options_type(**self.paper_options()).model_dump()
        changed = [name for name, value in options.items() if value != paper[name]]
        return [name for name in changed if name not in _SEARCHED_IN_THE_PAPERS and self.algorithm not in _OUR_METHODS]

    def training(self) -> dict[str, Any]:
        settings = {"model_layer": 3} | (_NODE if self.facts.level == "node" else _GRAPH)
        for prefix, changes in _TRAINING:
            settings |= changes if self.split.startswith(prefix) else {}
        if self.backbone == "GAT":
            settings["lr"] = _GAT_LEARNING_RATES.get(self.facts.name, settings["lr"])
        return settings

    def paper_options(self) -> dict[str, Any]:
        """Where they differ by backbone or dataset; the methods' own defaults are the rest."""
        options: dict[str, Any] = {}
        if self.algorithm.startswith("CIA_LRA"):
            options |= {"hops": 4, "mask": "sigmoid", "mask_lr": 0.0001}
            if self.backbone == "GCN":
                options["mask_lr"] = 0.1 if self.facts.name == "GOODWebKB" else 0.001
                for prefix, mask in _GCN_MASKS:
                    options["mask"] = mask if self.split.startswith(prefix) else options["mask"]
        if self.algorithm == "CIA_LRA_PL":
            options["pseudo_start"] = self.training()["max_epoch"] // 10
        return options


def entries() -> Iterator[Entry]:
    for facts in DATASETS.values():
        one_class = facts.kind in ("multi-class", "binary")
        algorithms = [name for name in ALGORITHMS[facts.level] if one_class or "CIA" not in name]
        for backbone in BACKBONES[facts.level]:
            for domain in facts.domains:
                for shift in facts.shifts:
                    for algorithm in algorithms:
                        yield (entry := Entry(backbone, facts, domain, shift, algorithm))
                        twins = (replace(entry, suffix=suffix) for suffix in SUFFIXES)
                        yield from (twin for twin in twins if twin.tuned)
                        if entry.departures(entry.default):
                            yield replace(entry, suffix=PAPER)


def _yaml(comment: str, include: str | None, **sections: Any) -> str:
    def line(key: str, value: Any) -> str:
        text = f"{value:.10f}".rstrip("0") + "0" * (value % 1 == 0) if isinstance(value, float) else value
        return f'{key}: "off"' if value == "off" else f"{key}: {text}"

    lines = [f"# {comment}", *([f"includes: [{include}]"] if include else [])]
    for name, content in sections.items():
        if not isinstance(content, dict):
            lines.append(line(name, content))
        elif content:
            lines += [f"{name}:", *(f"  {line(*item)}" for item in content.items())]
    return "\n".join(lines) + "\n"


def _split_file(entry: Entry) -> str:
    train = entry.training()
    source = "GOOD has no final config for this split." if entry.split.startswith(NOT_IN_GOOD) else "GOOD's settings."
    if entry.backbone == "GAT" and entry.facts.name in _GAT_LEARNING_RATES:
        source += " The learning rate is the CIA paper's for GAT."
    dataset = {"dataset_name": entry.facts.name, "domain": entry.domain, "shift_type": entry.shift}
    model = {"model_layer": train.pop("model_layer")}
    return _yaml(source, "../../../base.yaml", dataset=dataset, model=model, train=train)


def _method_comment(entry: Entry) -> str:
    if entry.algorithm == "ERM":
        return "Plain ERM has no method options."
    if not entry.chosen:
        return "Not tuned: the paper's defaults."
    origin = TUNED_COMMENTS[0] if entry.tuned else "Not tuned on this split: the default, chosen on other graphs"
    departures = ", ".join(entry.departures(entry.chosen))
    return (
        f"{origin}, by OOD validation (docs/results.md)."
        + f"\n# It departs from the paper in: {departures}." * bool(departures)
    )


def _method_file(entry: Entry, weight: float) -> str:
    ood = {"ood_alg": entry.algorithm, "ood_param": weight} | entry.paper_options() | entry.chosen
    return _yaml(_method_comment(entry), "base.yaml", ood=ood)


def _optimiser_file(entry: Entry) -> str:
    train = dict(entry.tuned)
    model = {name: train.pop(name) for name in train.keys() & {"dropout_rate"}}
    comment = f"{TUNED_COMMENTS[1]} (docs/results.md). Compare it with its namesakes, not the leaderboard."
    return _yaml(comment, f"{entry.algorithm}.yaml", model=model, train=train)


def files() -> dict[str, str]:
    """Every file under ``configs/``. Each backbone's folder stands alone, since goodtl copies it as a whole."""
    result = {}
    for entry in entries():
        if entry.suffix == TUNED_OPTIMISER:
            result[f"{entry.name}.yaml"] = _optimiser_file(entry)
            continue
        model = {"model_name": entry.backbone} | MODEL
        result[f"{entry.backbone}/base.yaml"] = _yaml("GOOD's settings.", None, pipeline="PluginPipeline", model=model)
        result[f"{entry.backbone}/{entry.split}/base.yaml"] = _split_file(entry)
        options = METHODS[entry.algorithm].options_type
        result[f"{entry.name}.yaml"] = _method_file(entry, options.model_fields["ood_param"].default)
        sweep, grid = f"sweeps/{entry.algorithm}", options.default_grid()
        result[f"{sweep}/base.yaml"] = _yaml("The default grid, for goodtl.", None, exp_round=[1, 2, 3], **grid)
        result[f"{sweep}/{entry.split}/base.yaml"] = "includes: [../../../base.yaml]\n"
    return result


if __name__ == "__main__":
    for relative, text in files().items():
        path = Path("configs", relative)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
