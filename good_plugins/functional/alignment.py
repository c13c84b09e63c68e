"""The penalties of Wang et al., "Dissecting the Failure of Invariant Learning on Graphs" (NeurIPS 2024)."""

from torch import Tensor

from ..errors import InputError
from .distance import Penalty, mean_distance
from .environment_pairs import EnvironmentPairs
from .local_pairs import PairWeighting, local_pairs


def _check_one_per_row(h: Tensor, **named: Tensor) -> None:
    for name, ids in named.items():
        if ids.shape != h.shape[:1] or ids.is_floating_point():
            raise InputError(f"{name} must be integers of shape [{len(h)}], not {ids.dtype} of {list(ids.shape)}.")


def cia_penalty(
    h: Tensor, labels: Tensor, environments: Tensor, *, pair_budget: int | None = None, samples: int = 1 << 19
) -> Penalty:
    """Equation 7: the mean of ‖h_i − h_j‖₂ over pairs of the same class from different environments.

    Args:
        h: Representations, [rows, width].
        labels: Integer classes, [rows]. Give −1 to rows that must not be read, such as held-out nodes.
        environments: Integer ids, [rows]; −1 likewise.
        pair_budget: Above this many ordered pairs, estimate the mean without bias from ``samples`` of them.
            The result's ``pairs`` is then the sample's size.

    >>> import torch
    >>> h = torch.tensor([[0.0, 0.0], [3.0, 4.0], [9.0, 9.0]])
    >>> cia_penalty(h, torch.tensor([0, 0, 1]), torch.tensor([0, 1, 0]))
    Penalty(value=tensor(5.), pairs=2)
    """
    _check_one_per_row(h, labels=labels, environments=environments)
    pairs = EnvironmentPairs(labels, environments)
    sampled = pair_budget is not None and pairs.count > pair_budget
    return mean_distance(h, [pairs.sample(samples)] if sampled else pairs.blocks())


def lra_penalty(
    h: Tensor, edge_index: Tensor, labels: Tensor, *, hops: int, layers: int, weighting: PairWeighting | None = None
) -> Penalty:
    """Equation 9: Σ w_ij ‖h_i − h_j‖₂ / (pairs kept), over ordered pairs of one class within ``hops``.

    Args:
        h: Representations, [nodes, width].
        edge_index: [2, edges]. Paths follow edges as stored, through any node.
        labels: Integer classes, [nodes]. Give −1 to nodes whose label must not be read.
        layers: The encoder's depth, which is how far the label ratios behind w_ij reach.

    >>> import torch
    >>> h = torch.tensor([[0.0, 0.0], [9.0, 9.0], [3.0, 4.0]])
    >>> lra_penalty(h, torch.tensor([[0, 1], [1, 2]]), torch.tensor([0, -1, 0]), hops=2, layers=2)
    Penalty(value=tensor(5.), pairs=1)
    """
    _check_one_per_row(h, labels=labels)
    return mean_distance(h, local_pairs(edge_index, labels, hops, layers, weighting or PairWeighting()))
