"""What EERM and EERM-CIA share: editors that make environments out of one graph (Wu et al., ICLR 2022)."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data

from ..errors import InputError
from ..functional.aggregation import Edges
from ..nn import GraphEditor, Output
from ..nn.encoder import Graph
from ..options import Options, option
from .base import Method, adam


class EditorOptions(Options):
    ood_param: float
    environments: int = option(7, "K, the number of editors and edited graphs.", ge=2, le=64)
    inner_steps: int = option(1, "T, the editor updates per epoch.", ge=1, le=100)
    edits: int = option(5, "s, the edges flipped per node.", between=(1, 5), ge=1, le=100)
    editor_lr: float = option(0.001, "The editors' learning rate.", grid=[0.0001, 0.001, 0.005, 0.01], gt=0)
    exact_nodes: int = option(2048, "Up to this many training nodes, every node is a candidate.", ge=0, le=20_000)
    candidates: int = option(32, "Candidates per node on larger graphs.", ge=2, le=4096)


class EditingMethod[EditorOptionsT: EditorOptions](Method[EditorOptionsT]):
    """``task.train`` and every batch are the subgraph induced by the training nodes."""

    levels = ("node",)
    full_batch = True
    memory_flags = "--environments, --exact_nodes or --dim_hidden"

    def setup(self) -> None:
        options, task = self.options, self.task
        nodes = len(task.train.y)
        candidates = nodes if nodes <= options.exact_nodes else min(options.candidates, nodes)
        if options.edits > candidates:
            raise InputError(f"edits is {options.edits}, and each node has only {candidates} candidates.")
        self.editor = GraphEditor(task.train.edge_index, nodes, options.environments, options.edits, candidates)
        self.editor_optimizer = adam(self.editor.parameters(), lr=options.editor_lr, maximize=True)

    def inner_step(self, batch: Data, train_network: bool) -> tuple[list[Output], Tensor]:
        """Draws K graphs, and moves the editors by REINFORCE towards a higher variance of their losses."""
        edited, log_probability = self.editor()
        with torch.set_grad_enabled(train_network):
            graphs = (Graph(batch["x"], Edges(index, len(batch.y))) for index in edited)
            # K unused embeddings would add to the peak memory.
            outputs = [self.network.run(graph)._replace(embedding=None) for graph in graphs]
            losses = torch.stack([self.task.loss(output.logits, batch) for output in outputs])
        (losses.detach().var() * log_probability).backward()
        self.editor_optimizer.step()
        self.editor_optimizer.zero_grad()
        return outputs, losses

    def explore(self, batch: Data) -> tuple[list[Output], Tensor]:
        """The editors' T steps. The network is trained on the outputs and losses of the last one."""
        for _ in range(self.options.inner_steps - 1):
            self.inner_step(batch, train_network=False)
        return self.inner_step(batch, train_network=True)

    def notes(self) -> dict[str, Any]:
        return {"editor": "exact" if self.editor.exact else "candidate table"}
