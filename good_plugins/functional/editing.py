"""Drawing edges to flip, and flipping them, without a dense adjacency."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from .patterns import pointers


def draw_without_replacement(probability: Tensor, draws: int) -> Tensor:
    """[rows, draws]: successive draws from each row of positive, unnormalised ``probability``.

    Each draw takes one random number per row, where torch's multinomial takes one per entry.
    """
    edge = probability.detach().cumsum(1, dtype=torch.float64)
    chosen = edge.new_empty((len(edge), 0), dtype=torch.long)
    for _ in range(draws):
        taken = chosen.sort(1).values
        start = edge.gather(1, (taken - 1).clamp(min=0)) * (taken > 0)
        end = edge.gather(1, taken)
        point = torch.rand_like(edge[:, :1]) * (edge[:, -1:] - (end - start).sum(1, keepdim=True))
        # Step over the stretches of the line that earlier draws removed.
        for left, right in zip(start.T[..., None], end.T[..., None], strict=True):
            point = torch.where(point >= left, right + (point - left), point)
        chosen = torch.cat([chosen, torch.searchsorted(edge, point, right=True).clamp(max=edge.size(1) - 1)], 1)
    return chosen


def draw_log_probability(probability: Tensor, chosen: Tensor) -> Tensor:
    """[rows]: log Π_t p(chosen_t) / (the mass left before draw t), for draws in that order."""
    drawn = probability.gather(1, chosen)
    never_drawn = probability.scatter(1, chosen, 0).sum(1, keepdim=True)
    return (drawn.log() - (never_drawn + drawn.flip(1).cumsum(1).flip(1)).log()).sum(1)


def flip_edges(edge_index: Tensor, flips: Tensor, num_nodes: int) -> list[Tensor]:
    """A graph for each of ``flips`` [graphs, 2, k]: its edges that are stored are removed, and the others added.

    The graphs' sizes are read back, all at once.
    """
    stored, flipped = (index[..., 1, :] * num_nodes + index[..., 0, :] for index in (edge_index, flips))
    # The lowest bit tells a flip from a stored edge.
    keys = torch.cat([2 * stored.expand(len(flips), -1), 2 * flipped + 1], 1).sort(1).values
    cancelled = keys.gather(1, torch.searchsorted(keys, keys ^ 1).clamp(max=keys.size(1) - 1)) == keys ^ 1
    dropped = cancelled | pad(keys.diff() == 0, (1, 0))
    kept, sizes = keys.gather(1, dropped.byte().argsort(dim=1, stable=True)) // 2, (~dropped).sum(1).tolist()
    return [
        torch.stack([row[:size] % num_nodes, row[:size] // num_nodes]) for row, size in zip(kept, sizes, strict=True)
    ]


def candidate_table(edge_index: Tensor, num_nodes: int, width: int) -> Tensor:
    """[nodes, width] distinct candidates per node: up to half are its neighbours, the rest are random."""
    device = edge_index.device

    def first_per_node(keys: Tensor, limit: int) -> Tensor:
        keys = keys[(keys // num_nodes).argsort(stable=True)]
        node = keys // num_nodes
        return keys[torch.arange(len(keys), device=device) - pointers(torch.bincount(node))[node] < limit]

    stored = (edge_index[1] * num_nodes + edge_index[0]).unique()
    neighbours = first_per_node(stored[torch.randperm(len(stored), device=device)], width // 2)
    # One set of distinct offsets, from a random start per node, gives distinct others in every row.
    start = torch.randint(num_nodes, (num_nodes, 1), device=device)
    others = (start + torch.randperm(num_nodes, device=device)[:width]) % num_nodes
    others = (others + torch.arange(num_nodes, device=device)[:, None] * num_nodes).view(-1)
    keys = torch.cat([neighbours, others[~torch.isin(others, neighbours)]])
    return first_per_node(keys, width).view(num_nodes, width) % num_nodes
