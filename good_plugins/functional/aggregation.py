"""The sparse matrices by which GCN, GAT and GIN layers collect messages. Messages flow from source to target."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu, pad
from torch_geometric.utils import softmax

from .patterns import Groups, Pattern
from .sparse import SparseMatrix
from .stamps import Stamp


class Edges:
    """A graph's edges, with the structures derived from them shared between layers, encoders and evaluations."""

    def __init__(self, index: Tensor, num_nodes: int) -> None:
        self.index, self.num_nodes, self.stamp = index, num_nodes, Stamp(index)
        self._derived: dict[tuple[Any, ...], tuple[Stamp, Any]] = {}

    def derived[DerivedT](self, build: Callable[..., DerivedT], *inputs: Any) -> DerivedT:
        """``build(self, *inputs)``, which is kept for as long as the inputs stay as they are."""
        tensors = [each for each in inputs if isinstance(each, Tensor)]
        if any(tensor.requires_grad for tensor in tensors):
            return build(self, *inputs)
        key = (build, *(Tensor if isinstance(each, Tensor) else each for each in inputs))
        if key not in self._derived or not self._derived[key][0].holds_for(*tensors):
            self._derived[key] = Stamp(*tensors), build(self, *inputs)
        return self._derived[key][1]

    @cached_property
    def pattern(self) -> Pattern:
        return Pattern(self.index[1], self.index[0], (self.num_nodes, self.num_nodes))

    @cached_property
    def looped(self) -> Pattern:
        """The edges, followed by one self-loop per node."""
        nodes = torch.arange(self.num_nodes, device=self.index.device)
        source, target = torch.cat([self.index, nodes.expand(2, -1)], 1)
        return Pattern(target, source, (self.num_nodes, self.num_nodes))

    @cached_property
    def in_force(self) -> Tensor:
        """Per entry of ``looped``: false for a stored self-loop, which the added one replaces."""
        return pad(self.index[0] != self.index[1], (0, self.num_nodes), value=True)

    @cached_property
    def weight_source(self) -> Tensor:
        """Per entry of ``looped``, the edge whose weight it has. For a loop that was not stored it is past the end."""
        count = self.index.size(1)
        edges = torch.arange(count, device=self.index.device)
        loops = edges.masked_fill(self.in_force[:count], -1)
        last = edges.new_full((self.num_nodes,), -1).scatter_reduce_(0, self.index[0].long(), loops, "amax")
        return torch.cat([edges, last % (count + 1)])

    @cached_property
    def incidence(self) -> Pattern:
        """[nodes, edges]: sums per-edge messages into their targets."""
        return Groups(self.index[1], self.num_nodes)


def gcn_adjacency(edges: Edges, weight: Tensor) -> SparseMatrix:
    """D^-1/2 (A + I) D^-1/2 as in PyG's ``gcn_norm``: a stored self-loop keeps its weight."""
    pattern = edges.looped
    values = pad(weight, (0, 1), value=1).index_select(0, edges.weight_source) * edges.in_force
    degree = values.new_zeros(edges.num_nodes).index_add(0, pattern.row, values)
    scale = degree.clamp(min=1e-12).rsqrt() * (degree > 0)
    return SparseMatrix(pattern, scale.index_select(0, pattern.row) * values * scale.index_select(0, pattern.col))


def attention_edge_feature(edges: Edges, weight: Tensor) -> Tensor:
    """A value per entry of ``edges.looped``. As in PyG's GATConv, a loop gets the mean of its node's edges."""
    counted, target = edges.in_force[: len(weight)].to(weight.dtype), edges.index[1]
    total, count = (
        weight.new_zeros(edges.num_nodes).index_add(0, target, part) for part in (weight * counted, counted)
    )
    return torch.cat([weight, total / count.clamp(min=1)])


def attention_adjacency(edges: Edges, source_score: Tensor, target_score: Tensor, edge_score: Tensor) -> SparseMatrix:
    """α_ij = softmax over j of LeakyReLU(source_score_j + target_score_i + edge_score_ij)."""
    pattern = edges.looped
    score = source_score.index_select(0, pattern.col) + target_score.index_select(0, pattern.row) + edge_score
    score = leaky_relu(score, 0.2).where(edges.in_force, -torch.inf)
    return SparseMatrix(pattern, softmax(score, pattern.row, num_nodes=edges.num_nodes))
