"""What all backbones share: GOOD's frame of convolution, batch norm, ReLU and dropout."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from torch import Tensor, nn
from torch_geometric.data import Data

from ..functional.aggregation import Edges
from ..functional.dense import dropout, linear
from ..functional.sparse import Features


@dataclass(frozen=True)
class Architecture:
    """``atom_sizes`` and ``bond_sizes`` are the vocabulary sizes of a molecule's integer features."""

    backbone: Literal["GCN", "GAT", "GIN", "vGIN"]
    features: int
    outputs: int
    width: int = 300
    layers: int = 3
    dropout: float = 0.5
    pool: Literal["mean", "max"] = "mean"
    atom_sizes: tuple[int, ...] = ()
    bond_sizes: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Graph:
    """An encoder's input. It has no place for labels."""

    x: Features
    edges: Edges
    edge_weight: Tensor | None = None
    edge_attr: Tensor | None = None
    batch: Tensor | None = None
    num_graphs: int = 1
    # Each node's weight in the readout.
    node_weight: Tensor | None = None

    @classmethod
    def of(cls, data: Data) -> Graph:
        """``edge_norm``, where GraphSAINT left one, is the edge weight."""
        batch = data.get("batch")
        num_graphs = 1 if batch is None else len(data.ptr) - 1
        edges = Edges(data.edge_index, len(data.x))
        return cls(data.x, edges, data.get("edge_norm"), data.get("edge_attr"), batch, num_graphs)

    def graph_of_node(self) -> Tensor:
        return self.edges.index.new_zeros(len(self.x)) if self.batch is None else self.batch


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class Encoder(nn.Module):
    """Maps a ``Graph`` to one vector per node. ``make_conv`` builds a layer from its input width."""

    def __init__(self, architecture: Architecture, inputs: int, make_conv: Callable[[int], nn.Module]) -> None:
        super().__init__()
        self.architecture = architecture
        width, later = architecture.width, range(architecture.layers - 1)
        self.batch_norm1 = nn.BatchNorm1d(width)
        self.batch_norms = nn.ModuleList(nn.BatchNorm1d(width) for _ in later)
        self.conv1 = make_conv(inputs)
        self.convs = nn.ModuleList(make_conv(width) for _ in later)

    def layer(self, depth: int, x: Features, *structure: object) -> Tensor:
        conv, norm = (self.convs[depth - 1], self.batch_norms[depth - 1]) if depth else (self.conv1, self.batch_norm1)
        h = norm(conv(x, *structure))
        # As in GOOD, the last layer has no ReLU unless it is the only one.
        if depth == 0 or depth < len(self.convs):
            h = h.relu_()
        return h

    def drop(self, h: Tensor) -> Tensor:
        return dropout(h, self.architecture.dropout, self.training)

    def embed(self, graph: Graph) -> Tensor:
        """The output before the last dropout."""
        raise NotImplementedError

    def forward(self, graph: Graph) -> Tensor:
        return self.drop(self.embed(graph))

    def readout(self, h: Tensor, graph: Graph) -> Tensor:
        return h
