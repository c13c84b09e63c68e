"""Cross-environment intra-class alignment (Wang et al., NeurIPS 2024, equation 7)."""

from typing import Literal

from torch import Tensor
from torch_geometric.data import Data

from ..errors import InputError
from ..functional import Penalty, cia_penalty
from ..nn import Network
from ..options import option
from .aligning import AligningMethod, AlignmentOptions, label_scope_option
from .base import Task


class CIAOptions(AlignmentOptions):
    ood_param: float = option(
        0.01, "λ, the penalty's weight.", grid=[0.0001, 0.0005, 0.001, 0.005, 0.01, 0.05, 0.1], ge=0
    )
    label_scope: Literal["train", "all"] = label_scope_option()


class CIA(AligningMethod[CIAOptions]):
    name = "CIA"
    options_type = CIAOptions

    def __init__(self, network: Network, options: CIAOptions, task: Task) -> None:
        super().__init__(network, options, task)
        environments = task.train.get("env_id")
        if environments is None or len(environments[environments >= 0].unique()) < 2:
            other = "CIA_LRA" if task.level == "node" else "IDG"
            raise InputError(f"CIA aligns across environments, and the training data has only one. {other} needs none.")

    def penalty(self, h: Tensor, batch: Data, epoch: int) -> Penalty:
        return cia_penalty(h, self.in_scope(batch, "y"), self.in_scope(batch, "env_id"))
