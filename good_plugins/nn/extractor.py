"""IDG's subgraph extractor and the predictor that reads its subgraph."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from torch_geometric.utils import scatter

from ..functional.aggregation import Edges
from ..functional.selection import Quotas
from .backbones import build_encoder
from .edge_scores import joined_ends, prepare_edge_scores, undirected
from .encoder import Architecture, Graph, Linear
from .network import Network, Output

# Symmetric edges have equal logits up to rounding, which varies with the rest of the batch.
_TIE = 1e-5


def _quotas(edges: Edges, owner: Tensor) -> Quotas:
    return Quotas.of(owner[edges.derived(undirected).endpoint])


def _in_bare_graph(edges: Edges, owner: Tensor, num_graphs: int) -> Tensor:
    """Whether a node's graph has no edge, with a spare entry at the end."""
    bare = owner.new_ones(num_graphs, dtype=torch.bool).index_fill(0, owner[edges.index[0]], False)
    return pad(bare[owner], (0, 1))


class SubgraphExtractor(nn.Module):
    """Scores edges by an MLP on the concatenated endpoints, and keeps the top ``ratio`` of each graph."""

    def __init__(self, architecture: Architecture, ratio: float) -> None:
        super().__init__()
        self.ratio = ratio
        self.encoder = build_encoder(architecture)
        self.endpoints = Linear(architecture.width, 2 * architecture.width)
        self.score = nn.Linear(architecture.width, 1)

    def prepare(self, graph: Graph) -> None:
        self.encoder.prepare(graph)
        prepare_edge_scores(graph.edges)
        graph.edges.derived(_quotas, graph.graph_of_node())

    def forward(self, graph: Graph, noise: float = 0.0) -> tuple[Tensor, Tensor]:
        """A score in [0, 1] and a keep flag per stored edge. The two directions of an edge share both.

        ``noise`` scales logistic noise on the ranking, not on the scores.
        """
        edges, both = graph.edges, graph.edges.derived(undirected)
        logit = both.mean(self.score(joined_ends(edges, self.endpoints(self.encoder(graph))).relu_()).view(-1))
        rank = logit.detach().add(torch.rand_like(logit).logit_(1e-6), alpha=noise) if noise else logit
        kept = edges.derived(_quotas, graph.graph_of_node()).fill(rank, self.ratio, _TIE)
        return logit.sigmoid().index_select(0, both.number), kept[both.number]


class ScheduledExtractor(SubgraphExtractor):
    """Its ratio changes during training, so a checkpoint holds the one that was in force."""

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.ratio, dtype=torch.float64)

    def set_extra_state(self, state: Tensor) -> None:
        self.ratio = float(state)


def kept_subgraph(graph: Graph, score: Tensor, kept: Tensor) -> Graph:
    """The kept edges, weighted by their scores, and their nodes. A graph without edges keeps all of its nodes."""
    index, owner = graph.edges.index, graph.graph_of_node()
    touched = index.masked_fill(~kept, len(owner)).reshape(-1)
    stays = graph.edges.derived(_in_bare_graph, owner, graph.num_graphs).index_fill(0, touched, True)[:-1]
    # The step's one wait for the device: batch statistics must cover the subgraph's nodes alone.
    sizes = torch.stack([kept.sum(), stays.sum()]).tolist()
    edges, nodes = (
        mask.view(torch.uint8).argsort(descending=True, stable=True)[:size]
        for mask, size in zip((kept, stays), sizes, strict=True)
    )
    edge_attr = None if graph.edge_attr is None else graph.edge_attr[edges]
    renumbered = Edges(torch.searchsorted(nodes, index.index_select(1, edges)), len(nodes))
    return Graph(graph.x[nodes], renumbered, score.index_select(0, edges), edge_attr, owner[nodes], graph.num_graphs)


def _mean_edge_weight(graph: Graph) -> Tensor:
    """Per node, and never quite zero, so that a graph without edges is pooled evenly."""
    assert graph.edge_weight is not None
    return (
        scatter(graph.edge_weight.repeat(2), graph.edges.index.reshape(-1), dim_size=len(graph.x), reduce="mean") + 1e-6
    )


class SubgraphNetwork(Network):
    """The defaults are the paper's form, in which a dropped edge gets no gradient and so tends to stay dropped.

    ``noise`` lets every edge be kept at times during training. ``weighted_readout`` pools nodes by their edges'
    scores, which tells the extractor which nodes matter. With ``keep_nodes`` a dropped edge has the weight zero, and
    no node is removed. A kept edge has ``score_scale`` times its score as its weight.
    """

    def __init__(
        self,
        architecture: Architecture,
        ratio: float = 0.5,
        noise: float = 0.0,
        weighted_readout: bool = False,
        extractor_dropout: bool = True,
        *,
        keep_nodes: bool = False,
        score_scale: float = 1.0,
        scheduled: bool = False,
    ) -> None:
        super().__init__(architecture)
        self.encoder.require_edge_weights("IDG")
        self.noise, self.weighted_readout = noise, weighted_readout
        self.keep_nodes, self.score_scale = keep_nodes, score_scale
        self.extractor = (ScheduledExtractor if scheduled else SubgraphExtractor)(
            replace(architecture, dropout=architecture.dropout * extractor_dropout), ratio
        )

    def prepare(self, graph: Graph) -> None:
        self.extractor.prepare(graph)
        graph.edges.derived(_in_bare_graph, graph.graph_of_node(), graph.num_graphs)

    def run(self, graph: Graph) -> Output:
        score, kept = self.extractor(graph, self.noise * (self.training or self.extractor.training))
        weight = score * self.score_scale
        subgraph = replace(graph, edge_weight=weight * kept) if self.keep_nodes else kept_subgraph(graph, weight, kept)
        if self.weighted_readout:
            subgraph = replace(subgraph, node_weight=_mean_edge_weight(subgraph))
        return super().run(subgraph)._replace(edge_score=score, kept=kept)
