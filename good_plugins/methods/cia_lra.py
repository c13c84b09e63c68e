"""CIA with localised, reweighted alignment (Wang et al., NeurIPS 2024, equations 8 and 9)."""

from typing import Any, ClassVar, Literal

from torch import Tensor
from torch_geometric.data import Data

from ..functional import PairWeighting
from ..functional.distance import Pairs
from ..functional.hops import MAX_HOPS
from ..functional.local_pairs import local_pairs
from ..nn import Architecture, MaskedNetwork, Network
from ..options import option
from .aligning import AligningMethod, AlignmentOptions, label_scope_option
from .registry import register_method


class LocalAlignmentOptions(AlignmentOptions):
    ood_param: float = option(0.05, "λ, the penalty's weight.", grid=[0.001, 0.005, 0.01, 0.05, 0.1, 0.5], ge=0)
    hops: int = option(4, "t: pairs are at most this many hops apart.", grid=[2, 3, 4, 5, 6], ge=1, le=MAX_HOPS)
    mask: Literal["sigmoid", "minmax", "sigmoid_then_minmax", "scaled", "off"] = option(
        "sigmoid", "How z_i · z_j becomes an edge weight; `off` leaves out the mask encoder."
    )
    mask_lr: float = option(0.001, "The mask encoder's learning rate.", gt=0)
    r_diff: Literal["other_classes", "all_classes", "off"] = option(
        "other_classes", "Which classes r_diff sums over; `all_classes` is the released code's form."
    )
    r_same: Literal["denominator", "numerator", "off"] = option("denominator", "Where r_same stands in the weight.")
    inverse_distance: bool = option(True, "Divide the weight by the hop distance.")
    weight_cutoff: float = option(0.1, "Pairs whose scaled weight is at most this are dropped.", ge=0, lt=1)
    weight_smoothing: float = option(0.0, "Added to r_same, so that a few pairs do not dwarf the rest.", ge=0)


class CIALRAOptions(LocalAlignmentOptions):
    label_scope: Literal["train", "all"] = label_scope_option()


@register_method
class CIALRA[LocalOptionsT: LocalAlignmentOptions](AligningMethod[LocalOptionsT]):
    name = "CIA_LRA"
    options_type: ClassVar[type[LocalAlignmentOptions]] = CIALRAOptions
    levels = ("node",)

    @classmethod
    def build_network(cls, architecture: Architecture, options: LocalOptionsT) -> Network:
        return Network(architecture) if options.mask == "off" else MaskedNetwork(architecture, options.mask)

    def parameter_groups(self) -> list[dict[str, Any]]:
        (group,) = super().parameter_groups()
        if not isinstance(self.network, MaskedNetwork):
            return [group]
        mask = dict.fromkeys(self.network.mask_encoder.parameters())
        return [
            {"params": [weight for weight in group["params"] if weight not in mask]},
            {"params": list(mask), "lr": self.options.mask_lr},
        ]

    def pair_labels(self, batch: Data, epoch: int) -> Tensor:
        return self.in_scope(batch, "y")

    def pairs(self, batch: Data, epoch: int) -> Pairs:
        options = self.options
        weighting = PairWeighting(
            options.r_diff, options.r_same, options.inverse_distance, options.weight_smoothing, options.weight_cutoff
        )
        labels, layers = self.pair_labels(batch, epoch), self.network.architecture.layers
        return Pairs(local_pairs(batch.edge_index, labels, options.hops, layers, weighting))
