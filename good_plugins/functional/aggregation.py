"""The sparse matrices by which GCN, GAT and GIN layers collect messages. Messages flow from source to target."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu
from torch_geometric.utils import softmax

from .sparse import Pattern, SparseMatrix


@dataclass(eq=False)
class Edges:
    """A graph's edges, with the structures derived from them shared between layers and encoders."""

    index: Tensor
    num_nodes: int

    @cached_property
    def pattern(self) -> Pattern:
        return Pattern(self.index[1], self.index[0], (self.num_nodes, self.num_nodes))

    @cached_property
    def proper(self) -> Tensor:
        """The positions of the edges that are not self-loops."""
        return (self.index[0] != self.index[1]).nonzero().view(-1)

    @cached_property
    def looped(self) -> Pattern:
        """The proper edges, followed by one self-loop per node."""
        nodes = torch.arange(self.num_nodes, device=self.index.device)
        source, target = (torch.cat([end.index_select(0, self.proper), nodes]) for end in self.index)
        return Pattern(target, source, self.pattern.shape)

    @cached_property
    def incidence(self) -> Pattern:
        """[nodes, edges]: sums per-edge messages into their targets."""
        edges = torch.arange(self.index.size(1), device=self.index.device)
        return Pattern(self.index[1], edges, (self.num_nodes, len(edges)))


def gcn_adjacency(edges: Edges, weight: Tensor) -> SparseMatrix:
    """D^-1/2 (A + I) D^-1/2 as in PyG's ``gcn_norm``: a stored self-loop keeps its weight."""
    loop_weight = weight.new_ones(edges.num_nodes)
    if len(edges.proper) < len(weight):
        stored = edges.index[0] == edges.index[1]
        loop_weight = loop_weight.index_put((edges.index[0, stored],), weight[stored])
    pattern = edges.looped
    values = torch.cat([weight.index_select(0, edges.proper), loop_weight])
    degree = values.new_zeros(edges.num_nodes).index_add(0, pattern.row, values)
    scale = degree.clamp(min=1e-12).rsqrt() * (degree > 0)
    return SparseMatrix(pattern, scale.index_select(0, pattern.row) * values * scale.index_select(0, pattern.col))


def attention_edge_feature(edges: Edges, weight: Tensor) -> Tensor:
    """A value per entry of ``edges.looped``. As in PyG's GATConv, a loop gets the mean of its node's edges."""
    weight = weight.index_select(0, edges.proper)
    target = edges.looped.row[: len(weight)]
    total = weight.new_zeros(edges.num_nodes).index_add(0, target, weight)
    return torch.cat([weight, total / (edges.looped.by_row.pointer.diff() - 1).clamp(min=1)])


def attention_adjacency(edges: Edges, source_score: Tensor, target_score: Tensor, edge_score: Tensor) -> SparseMatrix:
    """α_ij = softmax over j of LeakyReLU(source_score_j + target_score_i + edge_score_ij)."""
    pattern = edges.looped
    score = source_score.index_select(0, pattern.col) + target_score.index_select(0, pattern.row) + edge_score
    return SparseMatrix(pattern, softmax(leaky_relu(score, 0.2), pattern.row, num_nodes=edges.num_nodes))
