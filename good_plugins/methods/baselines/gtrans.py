"""GTrans (Jin et al., ICLR 2023): ERM, whose trained network is given a graph that is adapted to it."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, pad
from torch.utils.checkpoint import checkpoint
from torch_geometric.data import Data

from ...functional.aggregation import Edges
from ...nn import Output
from ...nn.encoder import Graph
from ...nn.node_encoders import GAT
from ...options import Options, option
from ..base import Losses, Method, adam
from ..registry import register_method

_DROPPED_EDGES = 0.05
_RANDOM_ROUNDINGS = 4


class GTransOptions(Options):
    cycles: int = option(10, "How often the feature steps and the structure steps take turns.", grid=[5, 10], ge=1)
    feature_steps: int = option(4, "Steps on the features per cycle.", ge=0)
    structure_steps: int = option(1, "Steps on the edges per cycle.", ge=0)
    feature_lr: float = option(0.001, "The features' learning rate.", grid=[0.00001, 0.0001, 0.001], gt=0)
    structure_lr: float = option(0.1, "The removal weights' learning rate.", grid=[0.01, 0.1], gt=0)
    edge_budget: float = option(0.1, "The share of the links that may be removed.", ge=0, le=1)


class Views(NamedTuple):
    """The edges that the similar view keeps, and the order of the feature rows in the dissimilar one."""

    kept: Tensor
    shuffled: Tensor

    @classmethod
    def draw(cls, edges: Edges) -> "Views":
        count, device = edges.index.size(1), edges.index.device
        kept = torch.randperm(count, device=device)[round(_DROPPED_EDGES * count) :]
        return cls(kept, torch.randperm(edges.num_nodes, device=device))


def links_of(edges: Edges) -> tuple[Tensor, int]:
    """Each edge's link, and their number. Both directions are one link, counted from 1. Self-loops get 0."""
    low, high = edges.index.aminmax(dim=0)
    keys, link = pad((low * edges.num_nodes + high) * (low != high), (1, 0)).unique(return_inverse=True)
    return link[1:], len(keys) - 1


def within_budget(removal: Tensor, budget: int) -> Tensor:
    """The nearest point of [0, 1]ⁿ whose sum is at most ``budget``: all are lowered alike, by bisection."""
    low, high = removal.new_zeros(()), removal.max().clamp(min=0)
    for _ in range(30):
        middle = (low + high) / 2
        fits = (removal - middle).clamp(0, 1).sum() <= budget
        low, high = low.where(fits, middle), middle.where(fits, high)
    return (removal - high).clamp(0, 1)


def roundings(removal: Tensor, budget: int) -> Tensor:
    """Rows of zeros and ones: the largest weights, then those draws with the weights as chances that fit the budget."""
    largest = torch.zeros_like(removal).index_fill(0, removal.topk(budget).indices, 1) * (removal > 0)
    draws = removal.expand(_RANDOM_ROUNDINGS, -1).bernoulli()
    return torch.cat([largest[None], draws[draws.sum(1) <= budget]])


@register_method
class GTrans(Method[GTransOptions]):
    options_type = GTransOptions
    levels = ("node",)
    held_out = ("adaptation",)
    predicts_once = True

    def losses(self, batch: Data, epoch: int) -> Losses:
        return Losses({"task": self.task.loss(self.run(batch).logits, batch)})

    def surrogate(self, graph: Graph, views: Views) -> Tensor:
        """mean[1 − cos(z, z′)] − mean[1 − cos(z, z″)], where z′ has fewer edges and z″ has shuffled features."""
        # Three passes over the whole graph are held one at a time, and are run again for the gradient.
        embed = partial(checkpoint, self.network.encoder.embed, use_reentrant=False, preserve_rng_state=False)
        x, weight = graph.x, graph.edge_weight
        assert isinstance(x, Tensor) and weight is not None
        z = embed(graph)
        similar = embed(Graph(x, Edges(graph.edges.index[:, views.kept], len(x)), weight[views.kept]))
        dissimilar = embed(replace(graph, x=x.index_select(0, views.shuffled)))
        return (cosine_similarity(z, dissimilar) - cosine_similarity(z, similar)).mean()

    @property
    def edits_structure(self) -> bool:
        """To GAT a weight is a feature of the edge, so a weight of zero would not remove it."""
        encoder = self.network.encoder
        return self.options.structure_steps > 0 and encoder.takes_edge_weights and not isinstance(encoder, GAT)

    def adapt(self, graph: Graph) -> Graph:
        options, edges, x = self.options, graph.edges, graph.x.to_dense().clone()
        link, links = links_of(edges)
        removal, budget = x.new_zeros(links), int(options.edge_budget * links) if self.edits_structure else 0
        on_features, on_structure = adam([x], lr=options.feature_lr), adam([removal], lr=options.structure_lr)

        def without(removed: Tensor) -> Graph:
            return Graph(x, edges, 1 - pad(removed, (1, 0)).index_select(0, link))

        @torch.enable_grad()
        def descend(variable: Tensor, optimizer: torch.optim.Optimizer) -> None:
            variable.requires_grad_()
            self.surrogate(without(removal), Views.draw(edges)).backward()
            optimizer.step()
            variable.requires_grad_(False).grad = None

        for _ in range(options.cycles):
            for _ in range(options.feature_steps):
                descend(x, on_features)
            for _ in range(options.structure_steps if budget else 0):
                descend(removal, on_structure)
                removal.copy_(within_budget(removal, budget))
        if not budget:
            return without(removal)
        views = Views.draw(edges)
        return min(map(without, roundings(removal, budget)), key=lambda each: float(self.surrogate(each, views)))

    def predict(self, batch: Data) -> Output:
        self.network.requires_grad_(False)
        return self.network.run(self.adapt(Graph.of(batch)))
