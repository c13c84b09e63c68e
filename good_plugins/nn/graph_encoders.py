"""GIN and virtual-node GIN, for plain graphs and molecules. Edge weights scale the messages."""

from itertools import accumulate

import torch
from torch import Tensor, nn
from torch_geometric.nn import global_max_pool

from ..functional.sparse import Pattern, SparseMatrix
from .encoder import Architecture, Encoder, Graph, Linear


def _embeddings(name: str, sizes: tuple[int, ...], width: int) -> nn.ModuleDict:
    tables = [nn.Embedding(size, width) for size in sizes]
    for table in tables:
        nn.init.xavier_uniform_(table.weight)
    return nn.ModuleDict({name: nn.ModuleList(tables)})


def _lookup(codes: Tensor, sizes: tuple[int, ...]) -> SparseMatrix:
    """Times the stacked tables, this sums one row of each table per row of ``codes``."""
    *starts, total = accumulate(sizes, initial=0)
    row = torch.arange(len(codes), device=codes.device).repeat_interleave(len(sizes))
    return SparseMatrix(Pattern(row, (codes + codes.new_tensor(starts)).view(-1), (len(codes), total), True))


def _sum_per_graph(graph: Graph) -> SparseMatrix:
    owner = graph.graph_of_node()
    nodes = torch.arange(len(owner), device=owner.device)
    return SparseMatrix(Pattern(owner, nodes, (graph.num_graphs, len(owner)), rows_sorted=True))


def _perceptron(inputs: int, width: int) -> list[nn.Module]:
    return [Linear(inputs, 2 * width), nn.BatchNorm1d(2 * width), nn.ReLU(inplace=True), Linear(2 * width, width)]


class GINLayer(nn.Module):
    """MLP(x_i + Σ_j w_ij m_ij), where m_ij is x_j, or ReLU(x_j + bond_ij) in a molecule."""

    def __init__(self, inputs: int, architecture: Architecture) -> None:
        super().__init__()
        # GOOD's checkpoints hold this constant, and spell the bond encoder this way.
        self.register_buffer("eps", torch.zeros(1))
        self.nn = nn.Sequential(*_perceptron(inputs, architecture.width))
        if architecture.bond_sizes:
            self.bone_encoder = _embeddings("bond_embedding_list", architecture.bond_sizes, inputs)

    def forward(self, x: Tensor, collect: SparseMatrix, source_and_bond: SparseMatrix | None) -> Tensor:
        messages = x
        if source_and_bond is not None:
            messages = (source_and_bond @ torch.cat([x, *self.bone_encoder.parameters()])).relu_()
        return self.nn((collect @ messages).add_(x))


class GraphEncoder(Encoder):
    def __init__(self, architecture: Architecture) -> None:
        width = architecture.width
        inputs = width if architecture.atom_sizes else architecture.features
        super().__init__(architecture, inputs, lambda inputs: GINLayer(inputs, architecture))
        if architecture.atom_sizes:
            self.atom_encoder = _embeddings("atom_embedding_list", architecture.atom_sizes, width)
        if architecture.backbone == "vGIN":
            self.virtual_node_embedding = nn.Embedding(1, width)
            self.virtual_mlp = nn.Sequential(
                *_perceptron(width, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(architecture.dropout)
            )

    def embed(self, graph: Graph) -> Tensor:
        architecture, x, edges = self.architecture, graph.x, graph.edges
        structure: tuple[SparseMatrix, SparseMatrix | None] = (SparseMatrix(edges.pattern, graph.edge_weight), None)
        if architecture.atom_sizes:
            assert isinstance(x, Tensor) and graph.edge_attr is not None
            x = _lookup(x, architecture.atom_sizes) @ torch.cat(list(self.atom_encoder.parameters()))
            codes = torch.cat([edges.index[0, :, None], graph.edge_attr], 1)
            source_and_bond = _lookup(codes, (len(x), *architecture.bond_sizes))
            structure = (SparseMatrix(edges.incidence, graph.edge_weight), source_and_bond)
        h = self.layer(0, x, *structure)
        virtual = None
        if architecture.backbone == "vGIN":
            virtual = self.virtual_node_embedding.weight.expand(graph.num_graphs, -1)
        for depth in range(1, architecture.layers):
            h = self.drop(h)
            if virtual is not None:
                if depth > 1:
                    virtual = self.virtual_mlp(_sum_per_graph(graph) @ h + virtual)
                h = h + virtual.index_select(0, graph.graph_of_node())
            h = self.layer(depth, h, *structure)
        return h

    def readout(self, h: Tensor, graph: Graph) -> Tensor:
        weight = graph.node_weight
        if self.architecture.pool == "max":
            return global_max_pool(
                h if weight is None else h * weight[:, None], graph.graph_of_node(), graph.num_graphs
            )
        total = SparseMatrix(_sum_per_graph(graph).pattern, weight)
        return (total @ h) / (total @ h.new_ones(len(h), 1)).clamp(min=1e-12)
