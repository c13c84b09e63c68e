"""EERM's graph editors (Wu et al., ICLR 2022), over a table of candidates."""

import torch
from torch import Tensor, nn

from ..functional.editing import candidate_table, draw_log_probability, draw_without_replacement, flip_edges


class GraphEditor(nn.Module):
    """For each node, draws ``edits`` candidates without replacement and flips the edges from them to it.

    With ``candidates`` of ``num_nodes`` or more, every node is a candidate, which is the exact method.
    """

    table: Tensor
    edge_index: Tensor

    def __init__(self, edge_index: Tensor, num_nodes: int, environments: int, edits: int, candidates: int) -> None:
        super().__init__()
        self.exact = candidates >= num_nodes
        self.edits = edits
        if self.exact:
            table = torch.arange(num_nodes, device=edge_index.device).expand(num_nodes, -1)
        else:
            table = candidate_table(edge_index, num_nodes, candidates)
        self.register_buffer("table", table, persistent=not self.exact)
        self.register_buffer("edge_index", edge_index, persistent=False)
        self.logits = nn.ParameterList(torch.rand(table.shape, device=table.device) for _ in range(environments))

    def _draw(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        probability = logits.softmax(1)
        chosen = draw_without_replacement(probability, self.edits)
        nodes = torch.arange(len(chosen), device=chosen.device)
        flips = torch.stack([self.table.gather(1, chosen).view(-1), nodes.repeat_interleave(self.edits)])
        return flips, draw_log_probability(probability, chosen).sum()

    def forward(self) -> tuple[list[Tensor], Tensor]:
        """An edited ``edge_index`` for each environment, and the log-probability of all the edits."""
        flips, log_probabilities = map(torch.stack, zip(*map(self._draw, self.logits), strict=True))
        return flip_edges(self.edge_index, flips, len(self.table)), log_probabilities.sum()
