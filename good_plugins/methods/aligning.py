"""The form that CIA and CIA-LRA share: task loss + λ · penalty on the representations, after a warm-up."""

from typing import Literal

import numpy as np
from torch import Tensor
from torch.nn.functional import batch_norm
from torch_geometric.data import Data

from ..data.catalog import HeldOutUse
from ..errors import InputError
from ..functional.distance import Pairs, mean_distance
from ..nn import Output
from ..options import Options, option
from .base import Losses, Method, class_labels


class AlignmentOptions(Options):
    ood_param: float
    penalty_start: int = option(1, "The first epoch with the penalty, counted from 0.", start=True, ge=0)
    label_scope: Literal["train", "all", "pseudo"]
    align_on: Literal["output", "standardised"] = option(
        "output", "Not in the paper: `standardised` aligns h before dropout, at unit variance.", added=True
    )


def label_scope_option() -> Literal["train", "all"]:
    return option("train", "`all` also reads validation and test labels, as the released code does.")


class AligningMethod[AlignmentOptionsT: AlignmentOptions](Method[AlignmentOptionsT]):
    kinds = ("multi-class", "binary")

    @classmethod
    def held_out_uses(cls, options: AlignmentOptionsT) -> tuple[HeldOutUse, ...]:
        return (*cls.held_out, "labels") if options.label_scope == "all" else cls.held_out

    def setup(self) -> None:
        if self.options.align_on == "standardised" and self.task.level != "node":
            raise InputError("align_on: standardised is for node-level tasks, and this dataset is graph-level.")

    def pairs(self, batch: Data, epoch: int) -> Pairs:
        raise NotImplementedError

    def prepare(self, batch: Data, epoch: int, rng: np.random.Generator) -> Pairs | None:
        return self.pairs(batch, epoch) if epoch >= self.options.penalty_start else None

    def in_scope(self, batch: Data, field: str) -> Tensor:
        """``y`` or ``env_id``. Batches carry the ``all_`` fields only when that scope was asked for."""
        revealed = self.options.label_scope == "all" and self.task.level == "node"
        return class_labels(batch[f"all_{field}" if revealed else field])

    def aligned(self, output: Output) -> Tensor:
        """Distances between outputs hold dropout's noise, and fall when h merely shrinks. Standardised ones do not."""
        if self.options.align_on == "output":
            return output.h
        assert output.embedding is not None
        return batch_norm(output.embedding, None, None, training=True)

    def losses(self, batch: Data, epoch: int) -> Losses:
        output = self.run(batch)
        terms = {"task": self.task.loss(output.logits, batch)}
        if epoch < self.options.penalty_start:
            return Losses(terms)
        noisy = self.options.align_on == "output" and self.network.encoder.sets_rows_apart()
        penalty = mean_distance(self.aligned(output), self.prepared(batch, epoch), noisy)
        return Losses(terms | {"alignment": self.options.ood_param * penalty.value}, penalty.pairs)
