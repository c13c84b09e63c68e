"""IDG's subgraph extractor and the predictor that reads its subgraph."""

import torch
from torch import Tensor, nn

from ..functional.aggregation import Edges
from ..functional.selection import top_ratio, undirected_edges
from ..functional.sparse import Pattern, SparseMatrix
from .encoder import Architecture, Graph, Linear
from .network import Network, Output, build_encoder


class SubgraphExtractor(nn.Module):
    """Scores edges by an MLP on the concatenated endpoints, and keeps the top ``ratio`` of each graph."""

    def __init__(self, architecture: Architecture, ratio: float) -> None:
        super().__init__()
        self.ratio = ratio
        self.encoder = build_encoder(architecture)
        # The MLP's first layer is linear in each endpoint, so both of its halves are applied per node.
        self.endpoints = Linear(architecture.width, 2 * architecture.width)
        self.score = nn.Linear(architecture.width, 1)

    def forward(self, graph: Graph) -> tuple[Tensor, Tensor]:
        """A score in [0, 1] and a keep flag per stored edge. The two directions of an edge share both."""
        source, target = index = graph.edges.index
        halves = self.endpoints(self.encoder(graph)).view(2 * len(graph.x), -1)
        row = torch.arange(len(source), device=index.device).repeat_interleave(2)
        ends = Pattern(row, torch.stack([2 * source, 2 * target + 1], 1).view(-1), (len(source), len(halves)), True)
        directed = self.score((SparseMatrix(ends) @ halves).relu_()).view(-1)
        number, endpoint = undirected_edges(index, len(graph.x))
        logit = directed.new_zeros(len(endpoint)).index_add(0, number, directed) / torch.bincount(number)
        kept = top_ratio(logit, graph.graph_of_node()[endpoint], self.ratio)
        return logit.sigmoid().index_select(0, number), kept[number]


def kept_subgraph(graph: Graph, score: Tensor, kept: Tensor) -> Graph:
    """The kept edges, weighted by their scores, and their nodes. A graph without edges keeps all of its nodes."""
    edges = kept.nonzero().view(-1)
    index, owner = graph.edges.index[:, edges], graph.graph_of_node()
    stays = torch.bincount(owner[index[0]], minlength=graph.num_graphs)[owner] == 0
    stays[index.view(-1)] = True
    nodes = stays.nonzero().view(-1)
    edge_attr = None if graph.edge_attr is None else graph.edge_attr[edges]
    renumbered = Edges((stays.cumsum(0) - 1)[index], len(nodes))
    return Graph(graph.x[nodes], renumbered, score.index_select(0, edges), edge_attr, owner[nodes], graph.num_graphs)


class SubgraphNetwork(Network):
    def __init__(self, architecture: Architecture, ratio: float = 0.5) -> None:
        super().__init__(architecture)
        self.extractor = SubgraphExtractor(architecture, ratio)

    def run(self, graph: Graph) -> Output:
        score, kept = self.extractor(graph)
        return super().run(kept_subgraph(graph, score, kept))._replace(edge_score=score, kept=kept)
