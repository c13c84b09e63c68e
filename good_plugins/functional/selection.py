"""Choosing a share of each graph's edges."""

import torch
from torch import Tensor

from .sparse import pointers

# Symmetric edges have equal scores up to rounding, which varies with the rest of the batch.
_TIE = 1e-4


def undirected_edges(edge_index: Tensor, num_nodes: int) -> tuple[Tensor, Tensor]:
    """For each stored edge its undirected edge's number, and for each of those its lower endpoint."""
    key = torch.minimum(*edge_index) * num_nodes + torch.maximum(*edge_index)
    keys, number = key.unique(return_inverse=True)
    return number, keys // num_nodes


def top_ratio(score: Tensor, group: Tensor, ratio: float) -> Tensor:
    """A mask of the ⌈ratio · size⌉ highest scores in each group. Among ties the earlier entry wins.

    >>> top_ratio(torch.tensor([1.0, 3.0, 2.0, 5.0]), torch.tensor([0, 0, 0, 1]), 0.5).tolist()
    [False, True, True, True]
    """
    order = score.argsort(descending=True, stable=True)
    order = order[group[order].argsort(stable=True)]
    ranked, owner = score.detach()[order], group[order]
    steps_down = (-ranked.diff() > _TIE * (1 + ranked[1:].abs())) | (owner.diff() != 0)
    level = torch.empty_like(order).index_put_((order,), pointers(steps_down)[: len(order)])
    order = level.argsort(stable=True)
    size = torch.bincount(group)
    quota = (size.double() * ratio - 1e-9).ceil()
    rank = torch.arange(len(order), device=order.device) - pointers(size)[owner]
    return torch.empty_like(order, dtype=torch.bool).index_put_((order,), rank < quota[owner])
