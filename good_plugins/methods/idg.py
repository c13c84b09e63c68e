"""Invariant distribution generalisation (Qiu et al., NeurIPS 2025)."""

import torch
from torch import Tensor
from torch_geometric.data import Data

from ..nn import Architecture, Network, SubgraphNetwork
from ..options import Options, option
from .base import Losses, Method
from .registry import register_method


class IDGOptions(Options):
    ood_param: float = option(0.1, "λ₁, the norm term's weight; 0 switches it off.", grid=[0.01, 0.1, 1.0], ge=0)
    entropy_weight: float = option(0.01, "λ₂, the entropy term's weight; 0 switches it off.", ge=0)
    extractor_task_loss: bool = option(True, "Whether the extractor's loss includes the task loss.")
    keep_ratio: float = option(0.5, "r, the share of each graph's edges that is kept.", between=(0.5, 0.95), gt=0, le=1)
    selection_noise: float = option(0.0, "Not in the paper: the scale of noise on the ranking in training.", ge=0)
    weighted_readout: bool = option(False, "Not in the paper: pool nodes by the mean score of their kept edges.")
    extractor_dropout: bool = option(True, "Whether the extractor has the model's dropout.")
    keep_nodes: bool = option(False, "Not in the paper: nodes without a kept edge are pooled too.", added=True)
    score_scale: float = option(1.0, "Not in the paper: a kept edge's weight over its score.", added=True, gt=0)
    warmup: int = option(
        0,
        "Not in the paper: epochs of the predictor alone on whole graphs. In as many more the kept share falls to r.",
        start=True,
        added=True,
        ge=0,
    )

    def ratio_in(self, epoch: int) -> float:
        to_go = min(max(2 - (epoch + 1) / self.warmup, 0), 1) if self.warmup else 0
        return self.keep_ratio + (1 - self.keep_ratio) * to_go


def mean_entropy(score: Tensor) -> Tensor:
    score = score.clamp(1e-6, 1 - 1e-6)
    return torch.special.entr(torch.stack([score, 1 - score])).sum() / max(len(score), 1)


@register_method
class IDG(Method[IDGOptions]):
    options_type = IDGOptions
    levels = ("graph",)
    stages = ("predictor", "extractor")
    stage = "predictor"
    revision = 2
    network: SubgraphNetwork

    @classmethod
    def build_network(cls, architecture: Architecture, options: IDGOptions) -> Network:
        return SubgraphNetwork(
            architecture,
            options.keep_ratio,
            options.selection_noise,
            options.weighted_readout,
            options.extractor_dropout,
            keep_nodes=options.keep_nodes,
            score_scale=options.score_scale,
            scheduled=options.warmup > 0,
        )

    def enter(self, stage: str) -> None:
        """The frozen network is in evaluation mode, so that its batch statistics stay as they are too."""
        super().enter(stage)
        self.stage = stage
        self.network.train(stage == "predictor").requires_grad_(stage == "predictor")
        self.network.extractor.train(stage == "extractor").requires_grad_(stage == "extractor")

    def losses(self, batch: Data, epoch: int) -> Losses:
        options = self.options
        if self.stage == "extractor" and epoch < options.warmup:
            nothing = torch.zeros((), device=batch.y.device, requires_grad=True)
            return Losses(dict.fromkeys(("extractor_task", "norm", "entropy"), nothing))
        self.network.extractor.ratio = options.ratio_in(epoch)
        output = self.run(batch)
        task = self.task.loss(output.logits, batch)
        if self.stage == "predictor":
            return Losses({"task": task})
        assert output.edge_score is not None
        log_norm = torch.linalg.vector_norm(output.h, dim=1).clamp(min=1e-12).log().mean()
        return Losses(
            {
                "extractor_task": task * options.extractor_task_loss,
                "norm": -options.ood_param * log_norm,
                "entropy": options.entropy_weight * mean_entropy(output.edge_score),
            }
        )
