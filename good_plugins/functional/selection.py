"""Choosing a share of each graph's edges."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..errors import InputError
from .indices import one_per_row
from .patterns import pointers

# 0.28 · 25 is just above 7 in floating point.
_ROUNDING = 1e-9


def undirected_edges(edge_index: Tensor, num_nodes: int) -> tuple[Tensor, Tensor]:
    """For each stored edge its undirected edge's number, and for each of those its lower endpoint."""
    key = torch.minimum(*edge_index) * num_nodes + torch.maximum(*edge_index)
    keys, number = key.unique(return_inverse=True)
    return number, keys // num_nodes


class Quotas(NamedTuple):
    """What a choice of the best of each group needs before there are scores, whatever share is kept.

    With the entries ordered by group and score, ``needs`` is the share above which a place is kept. ``size`` and
    ``before`` are the size of each entry's group, and the last place before it.
    """

    group: Tensor
    size: Tensor
    before: Tensor
    needs: Tensor

    @classmethod
    def of(cls, group: Tensor) -> "Quotas":
        _, group, size = group.unique(return_inverse=True, return_counts=True)
        first, ordered = pointers(size)[:-1], torch.repeat_interleave(size)
        place = torch.arange(len(group), device=group.device) - first[ordered]
        return cls(group, size[group].double(), first[group] - 1, (place.double() + _ROUNDING) / size[ordered])

    def _best_first(self, key: Tensor) -> Tensor:
        order = key.argsort(descending=True, stable=True)
        return order[self.group[order].argsort(stable=True)]

    def fill(self, score: Tensor, ratio: float, tolerance: float = 0.0) -> Tensor:
        score = score.detach().nan_to_num(-torch.inf, torch.inf, -torch.inf)
        order, kept = self._best_first(score), self.needs < ratio
        if tolerance:
            cut = score[order[(self.size * ratio).sub_(_ROUNDING).ceil_().long().add_(self.before)]]
            close = torch.sub((score - cut).abs_(), cut.abs(), alpha=tolerance) < tolerance
            order = self._best_first(torch.where(close, cut, score))
        return kept.scatter(0, order, kept)


def top_ratio(score: Tensor, group: Tensor, ratio: float, tolerance: float = 0.0) -> Tensor:
    """A mask of the ⌈ratio · size⌉ highest scores in each group. Among equal scores the earlier entry wins.

    With c the lowest score that makes the cut, those within ``tolerance`` · (1 + |c|) of c count as equal to it.
    NaN ranks with −inf.

    >>> top_ratio(torch.tensor([1.0, 3.0, 2.0, 5.0]), torch.tensor([0, 0, 0, 1]), 0.5).tolist()
    [False, True, True, True]
    """
    if score.dim() != 1 or not 0 <= ratio <= 1:
        raise InputError(f"top_ratio needs a vector of scores and a ratio in [0, 1], not {list(score.shape)}, {ratio}.")
    exact = score if score.is_floating_point() or not tolerance else score.double()
    return Quotas.of(one_per_row("group", group, len(score))).fill(exact, ratio, tolerance)
