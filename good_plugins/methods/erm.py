"""Empirical risk minimisation: the task loss alone."""

from torch_geometric.data import Data

from ..nn.encoder import Graph
from ..options import Options, option
from .base import Losses, Method


class ERMOptions(Options):
    ood_param: float = option(-1.0, "Unused; GOOD's configs give −1.", ge=-1, le=-1)


class ERM(Method[ERMOptions]):
    name = "ERM"
    options_type = ERMOptions

    def losses(self, batch: Data, epoch: int) -> Losses:
        return Losses({"task": self.task.loss(self.network.run(Graph.of(batch)).logits, batch)})
