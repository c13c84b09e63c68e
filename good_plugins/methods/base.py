"""What a training loop needs from a method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch_geometric.data import Data

from ..errors import InputError
from ..nn import Architecture, Network
from ..options import Options

TargetKind = Literal["multi-class", "binary", "multi-task", "regression"]
OptionsT = TypeVar("OptionsT", bound=Options)


def known(y: Tensor) -> Tensor:
    """Where a label is present. Withheld and missing labels are −1, or NaN in floats."""
    return ~y.isnan() if y.is_floating_point() else y >= 0


def class_labels(y: Tensor) -> Tensor:
    """Single-label targets, including binary floats of shape [N, 1], as integers with −1 for unknown."""
    return y.nan_to_num(-1).long().view(-1)


def adam(parameters: Iterable[Any], **settings: Any) -> torch.optim.Adam:
    return torch.optim.Adam(parameters, fused=torch.__version__ >= "2.4", **settings)


@dataclass(frozen=True)
class Task:
    """``train`` is the graph of a node task with held-out labels withheld, or the packed training graphs."""

    level: Literal["node", "graph"]
    kind: TargetKind
    loss_function: Callable[..., Tensor]
    train: Data

    def loss(self, logits: Tensor, batch: Data) -> Tensor:
        """The mean loss over training labels, or their sum under GraphSAINT's node weights if the batch has them."""
        mask = known(batch.y)
        each = self.loss_function(logits, batch.y.masked_fill(~mask, 0), reduction="none") * mask
        if "node_norm" in batch:
            return (each * batch.node_norm.view_as(each)).sum()
        return each.sum() / mask.sum().clamp(min=1)


class Losses(NamedTuple):
    """The loss is the sum of ``terms``. ``pairs`` counts a penalty's pairs while one is in force."""

    terms: dict[str, Tensor]
    pairs: int | None = None

    def total(self) -> Tensor:
        return torch.stack(list(self.terms.values())).sum()


class Method(ABC, Generic[OptionsT]):
    """An epoch is one pass over the batches per stage: ``enter(stage)``, then a step on ``losses`` per batch."""

    name: ClassVar[str]
    options_type: ClassVar[type[Options]]
    levels: ClassVar[tuple[str, ...]] = ("node", "graph")
    kinds: ClassVar[tuple[TargetKind, ...]] = ("multi-class", "binary", "multi-task", "regression")
    # Whether an epoch is one step on the subgraph induced by the training nodes.
    full_batch: ClassVar[bool] = False
    stages: tuple[str, ...] = ("train",)

    def __init__(self, network: Network, options: OptionsT, task: Task) -> None:
        self.check_task(task.level, task.kind)
        self.network, self.options, self.task = network, options, task

    @classmethod
    def check_task(cls, level: str, kind: str) -> None:
        if level not in cls.levels:
            raise InputError(f"{cls.name} is for {cls.levels[0]}-level tasks, and this dataset is {level}-level.")
        if kind not in cls.kinds:
            raise InputError(f"{cls.name} pairs examples by their one class, and this dataset has {kind} targets.")

    @classmethod
    def build_network(cls, architecture: Architecture, options: OptionsT) -> Network:
        return Network(architecture)

    @abstractmethod
    def losses(self, batch: Data, epoch: int) -> Losses: ...

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": list(self.network.parameters())}]

    def enter(self, stage: str) -> None:
        self.network.train()

    def observe(self, logits: Tensor) -> None:
        """Receives the whole graph's logits after each evaluation of a node task."""

    def notes(self) -> dict[str, Any]:
        """Facts about this run for its record."""
        return {}

    def state_dict(self) -> dict[str, Any]:
        """What must be saved beside the network and its optimiser to resume."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass
