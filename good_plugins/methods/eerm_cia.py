"""EERM's adversarial environments with CIA as the penalty (Wang et al., NeurIPS 2024, section 5.3)."""

from typing import Any, Literal

import numpy as np
import torch
from torch_geometric.data import Data

from ..functional.alignment import cia_pairs
from ..functional.distance import Pairs, mean_distance
from ..options import option
from .base import Losses, class_labels
from .editing import EditingMethod, EditorOptions
from .registry import register_method


class EERMCIAOptions(EditorOptions):
    ood_param: float = option(0.01, "λ, the penalty's weight.", between=(0.001, 0.1), ge=0)
    penalty: Literal["cia", "variance"] = option("cia", "`variance` is plain EERM: the variance of the K losses.")
    pair_budget: int = option(1 << 25, "Above this many ordered pairs, CIA is estimated from a sample.", ge=1)
    pair_samples: int = option(1 << 19, "The size of that sample.", ge=1, le=1 << 26)


@register_method
class EERMCIA(EditingMethod[EERMCIAOptions]):
    name = "EERM_CIA"
    options_type = EERMCIAOptions
    kinds = ("multi-class", "binary")

    def prepare(self, batch: Data, epoch: int, rng: np.random.Generator) -> Pairs | None:
        """Among the K copies of the nodes, each edited graph being an environment."""
        options, labels = self.options, class_labels(batch.y)
        if options.penalty != "cia":
            return None
        environments = torch.arange(options.environments).repeat_interleave(len(labels))
        return cia_pairs(
            labels.repeat(options.environments), environments, options.pair_budget, options.pair_samples, rng
        )

    def losses(self, batch: Data, epoch: int) -> Losses:
        options = self.options
        outputs, losses = self.explore(batch)
        if options.penalty == "variance":
            return Losses({"task": losses.mean(), "variance": options.ood_param * losses.var()})
        h = torch.cat([output.h for output in outputs])
        penalty = mean_distance(h, self.prepared(batch, epoch), self.network.encoder.sets_rows_apart())
        return Losses({"task": losses.mean(), "alignment": options.ood_param * penalty.value}, penalty.pairs)

    def notes(self) -> dict[str, Any]:
        options, notes = self.options, super().notes()
        if options.penalty == "cia":
            labels = class_labels(self.task.train.y)
            same_class = int(torch.bincount(labels[labels >= 0]).square().sum())
            pairs = same_class * options.environments * (options.environments - 1)
            notes["alignment"] = "sampled" if pairs > options.pair_budget else "exact"
        return notes
