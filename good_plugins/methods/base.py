"""What a training loop needs from a method, and what a method may declare."""

import contextlib
import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch_geometric.data import Data

from ..data.catalog import HeldOutUse, TargetKind
from ..errors import InputError, check_choices
from ..functional.alignment import fresh_generator
from ..functional.stamps import Stamp
from ..functional.transfer import to_device
from ..nn import Architecture, Network, Output
from ..nn.encoder import Between, Graph
from ..options import Options
from . import state


def known(y: Tensor) -> Tensor:
    """Where a label is present. Withheld and missing labels are −1, or NaN in floats."""
    return ~y.isnan() if y.is_floating_point() else y >= 0


def labelled_rows(y: Tensor) -> Tensor:
    """Which rows have at least one label."""
    return known(y).view(len(y), -1).any(1)


def class_labels(y: Tensor) -> Tensor:
    """Single-label targets, including binary floats of shape [N, 1], as integers with −1 for unknown."""
    return y.nan_to_num(-1).long().view(-1)


def node_weights(batch: Data) -> Tensor:
    """GraphSAINT's, in the shape of ``y``. Several targets of a node share its weight."""
    y = batch.y
    return batch.node_norm if y.dim() == 1 else (batch.node_norm[:, None] / y.size(1)).expand_as(y)


def environment_loss(logits: Tensor, batch: Data) -> Tensor:
    """The mean cross-entropy of guesses at the environment, over the rows that have one."""
    total = cross_entropy(logits, batch.env_id, ignore_index=-1, reduction="sum")
    return total / (batch.env_id >= 0).sum().clamp(min=1)


def adam(parameters: Iterable[Any], **settings: Any) -> torch.optim.Adam:
    return torch.optim.Adam(parameters, fused=True, **settings)


@dataclass(frozen=True)
class Task:
    """``train`` is the graph of a node task with held-out labels withheld, or the packed training graphs."""

    level: Literal["node", "graph"]
    kind: TargetKind
    loss_function: Callable[..., Tensor]
    train: Data
    # GOOD's name for it.
    metric: str = "Accuracy"

    def __post_init__(self) -> None:
        check_choices(self)

    @cached_property
    def num_environments(self) -> int:
        """Of the training data. In batches they are numbered from 0, and −1 stands for none."""
        environments = self.train.get("env_id")
        return 0 if environments is None else len(environments[environments >= 0].unique())

    def loss(self, logits: Tensor, batch: Data) -> Tensor:
        """The mean loss over training labels, or their sum under GraphSAINT's node weights if the batch has them."""
        mask = known(batch.y)
        each = self.loss_function(logits, batch.y.masked_fill(~mask, 0), reduction="none") * mask
        if "node_norm" in batch:
            return (each * node_weights(batch)).sum()
        return each.sum() / mask.sum().clamp(min=1)


class Losses(NamedTuple):
    """The loss is the sum of ``terms``: the one named ``task``, and penalties.

    ``pairs`` counts a penalty's pairs while one is in force. The record gets each epoch's mean of the terms and of
    the ``statistics``, which are not trained on.
    """

    terms: dict[str, Tensor]
    pairs: int | None = None
    statistics: Mapping[str, Tensor | float] = MappingProxyType({})

    def total(self) -> Tensor:
        return torch.stack(list(self.terms.values())).sum()


def checked(losses: object, method: str) -> Losses:
    if not (isinstance(losses, Losses) and isinstance(losses.terms, dict) and losses.terms):
        raise InputError(f'{method} must return Losses({{"task": ..., ...}}), not {type(losses).__name__}.')
    for name, term in losses.terms.items():
        if not isinstance(term, Tensor) or term.dim():
            raise InputError(f"The loss term '{name}' of {method} must be a tensor with one value and no dimensions.")
    return losses


def require_environments(method: str, level: str, count: int) -> None:
    if count < 2:
        found, other = "only one" if count else "no env_id", "CIA_LRA" if level == "node" else "IDG"
        raise InputError(f"{method} works across environments, and the training data has {found}. {other} needs none.")


@dataclass(frozen=True)
class Prepared:
    """What ``prepare`` gave, and for what."""

    value: Any
    epoch: int
    stamp: Stamp

    @staticmethod
    def inputs(batch: Data) -> list[Tensor | None]:
        return [batch.get(key) for key in ("edge_index", "y", "env_id")]


@dataclass
class Clock:
    """Set by the training loop. A method that has read it would train differently in a run of another length."""

    progress: float = 0.0
    was_read: bool = False


class Method[OptionsT: Options]:
    """An epoch is one pass over the batches per stage: ``enter(stage)``, then ``update`` per batch.

    Whatever a method keeps in its attributes is moved to the device, saved and restored with it.
    """

    name: ClassVar[str] = "This method"
    options_type: ClassVar[type[Options]] = Options
    levels: ClassVar[tuple[str, ...]] = ("node", "graph")
    kinds: ClassVar[tuple[TargetKind, ...]] = ("multi-class", "binary", "multi-task", "regression")
    needs_environments: ClassVar[bool] = False
    # What it uses of held-out nodes beyond message passing. Reports mark each use.
    held_out: ClassVar[tuple[HeldOutUse, ...]] = ()
    # Whether an epoch is one step on the subgraph induced by the training nodes.
    full_batch: ClassVar[bool] = False
    # Whether ``predict`` is kept for the selected checkpoints, while the plain network scores each epoch.
    predicts_once: ClassVar[bool] = False
    # Raised by a change to the product that changes this method's scores, to keep earlier runs apart.
    revision: ClassVar[int] = 1
    # Attributes that are not saved, because ``setup`` builds them again.
    transient: ClassVar[tuple[str, ...]] = ()
    # The flags that lower the memory of a step.
    memory_flags: ClassVar[str] = "--train_bs or --dim_hidden"
    stages: tuple[str, ...] = ("train",)
    first_selectable_epoch: int = 0

    def __init__(self, network: Network, options: OptionsT, task: Task) -> None:
        self.check_task(task.level, task.kind)
        self.check_environments(task.level, task.num_environments)
        self.network, self.options, self.task = network, options, task
        self.clock = Clock()
        self.setup()

    @classmethod
    def check_task(cls, level: str, kind: str) -> None:
        if level not in cls.levels:
            raise InputError(f"{cls.name} is for {cls.levels[0]}-level tasks, and this dataset is {level}-level.")
        if kind not in cls.kinds:
            raise InputError(f"{cls.name} is for {' or '.join(cls.kinds)} targets, and this dataset has {kind} ones.")

    @classmethod
    def check_environments(cls, level: str, count: int) -> None:
        if cls.needs_environments:
            require_environments(cls.name, level, count)

    @classmethod
    def held_out_uses(cls, options: OptionsT) -> tuple[HeldOutUse, ...]:
        """``held_out``, for a method in which that depends on the options."""
        return cls.held_out

    @classmethod
    def build_network(cls, architecture: Architecture, options: OptionsT) -> Network:
        return Network(architecture)

    def setup(self) -> None:
        """The place to create modules, optimisers and other state."""

    @property
    def progress(self) -> float:
        """The share of the run's steps that lie before this one."""
        self.clock.was_read = True
        return self.clock.progress

    def run(self, batch: Data, between: Between | None = None) -> Output:
        """The network's output. ``between(depth, h)`` replaces the input of each layer after the first."""
        with self.network.encoder.between_layers(between) if between else contextlib.nullcontext():
            return self.network.run(Graph.of(batch))

    def prepare(self, batch: Data, epoch: int, rng: np.random.Generator) -> Any:
        """What a step needs that follows from the batch's edges and labels alone, such as pairs or a permutation.

        It runs ahead of the step, on the CPU and on another thread. So it changes nothing, reads nothing that training
        changes, and draws from ``rng`` alone. The tensors in its result reach the device with the batch.
        """

    def prepared(self, batch: Data, epoch: int) -> Any:
        """The result of ``prepare``. For a batch that was not prepared, or has changed since, it runs now."""
        ready = batch.get("prepared")
        if isinstance(ready, Prepared) and ready.epoch == epoch and ready.stamp.holds_for(*Prepared.inputs(batch)):
            return ready.value
        device = batch.edge_index.device
        on_host = batch if device.type == "cpu" else copy.copy(batch).cpu(*set(batch.keys()) - {"x"})
        return to_device(self.prepare(on_host, epoch, fresh_generator()), device)

    def prepare_batch(self, batch: Data, epoch: int | None, rng: np.random.Generator) -> None:
        """Adds all that the host can work out ahead of the step. With no epoch, that is the structure alone."""
        graph = Graph.of(batch)
        self.network.prepare(graph)
        batch.structure = graph.edges
        if epoch is not None:
            batch.prepared = Prepared(self.prepare(batch, epoch, rng), epoch, Stamp(*Prepared.inputs(batch)))

    def losses(self, batch: Data, epoch: int) -> Losses:
        raise NotImplementedError

    def update(self, batch: Data, epoch: int, optimizer: torch.optim.Optimizer) -> Losses:
        """One training step. ``optimizer`` holds the ``parameter_groups``, and follows the config's schedule."""
        losses = checked(self.losses(batch, epoch), self.name)
        optimizer.zero_grad()
        losses.total().backward()
        optimizer.step()
        return losses

    def predict(self, batch: Data) -> Output:
        """For evaluation, without gradients or held-out labels. What it changes in the weights is undone."""
        return self.run(batch)

    @property
    def has_own_prediction(self) -> bool:
        return type(self).predict is not Method.predict

    def parameter_groups(self) -> list[dict[str, Any]]:
        """The network's parameters and the method's own, except those that an optimiser of its own holds."""
        parts = list(self.parts())
        optimizers = [part for part in parts if isinstance(part, torch.optim.Optimizer)]
        taken = {weight for optimizer in optimizers for group in optimizer.param_groups for weight in group["params"]}
        weights = [weight for module in self.modules() for weight in module.parameters()]
        weights += [part for part in parts if isinstance(part, nn.Parameter)]
        return [{"params": [weight for weight in dict.fromkeys(weights) if weight not in taken]}]

    def modules(self) -> list[nn.Module]:
        return [self.network, *(part for part in self.parts() if isinstance(part, nn.Module))]

    def enter(self, stage: str) -> None:
        for module in self.modules():
            module.train()

    def observe(self, logits: Tensor) -> None:
        """Receives the whole graph's logits after each evaluation of a node task, before more batches are prepared."""

    @property
    def observes(self) -> bool:
        return type(self).observe is not Method.observe

    def notes(self) -> dict[str, Any]:
        """Facts about this run for its record."""
        return {}

    def to(self, device: torch.device) -> None:
        self.network.to(device)
        vars(self).update(state.moved(self._attributes(), device))

    def state_dict(self) -> dict[str, Any]:
        """What must be saved beside the network and its optimiser to resume."""
        return {name: state.captured(value, f"{self.name}.{name}") for name, value in self._attributes().items()}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        device = next(self.network.parameters()).device
        for name, value in saved.items():
            vars(self)[name] = state.restored(vars(self).get(name), value, device)

    def _attributes(self) -> dict[str, Any]:
        given = ("network", "options", "task", "clock", *self.transient)
        return {name: value for name, value in vars(self).items() if name not in given}

    def parts(self) -> Iterator[object]:
        """The values of its attributes, also those within containers."""
        return state.leaves(self._attributes())
