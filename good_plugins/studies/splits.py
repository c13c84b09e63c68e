"""The splits of a comparison: folders of configs, named one by one or by a paper's table."""

from pathlib import Path
from typing import NamedTuple

from ..config.files import read_config
from ..data.own.manifest import added_names, read_manifest
from ..errors import InputError
from ..host.installation import bundled_configs, locate

BASE_CONFIG = "ERM.yaml"


class Preset(NamedTuple):
    """``published`` are splits of data that users add themselves, under the name that the paper gives it."""

    splits: tuple[str, ...]
    methods: tuple[str, ...]
    published: tuple[str, ...] = ()


PRESETS = {
    "cia": Preset(
        tuple(
            f"{backbone}/GOOD{data}/{shift}"
            for backbone in ("GAT", "GCN")
            for shift in ("covariate", "concept")
            for data in ("Arxiv/degree", "Arxiv/time", "Cora/degree", "Cora/word", "CBAS/color", "WebKB/university")
        ),
        (
            *("ERM", "IRM", "VREx", "GroupDRO", "Coral", "IGA", "MatchDG", "EERM", "SRGNN", "Mixup", "GTrans"),
            *("CIT", "CaNet", "CIA", "CIA_LRA_paper"),
        ),
    ),
    # The backbones are those of GOOD's leaderboard, whose scores the paper repeats.
    "idg": Preset(
        tuple(
            f"{split}/covariate"
            for split in (
                *("GIN/GOODMotif/size", "GIN/GOODMotif/basis", "vGIN/GOODCMNIST/color", "vGIN/GOODHIV/size"),
                *("vGIN/GOODHIV/scaffold", "vGIN/GOODSST2/length", "vGIN/GOODTwitter/length"),
                *("vGIN/LBAPcore/scaffold", "vGIN/LBAPcore/size", "vGIN/LBAPcore/assay"),
            )
        ),
        ("ERM", "IRM", "Coral", "VREx", "DIR", "GIL", "GSAT", "CIGA", "LECI", "iMoLD", "EQuAD", "LIRS", "IDG_paper"),
        tuple(f"vGIN/DrugOOD-EC50/{domain}/covariate" for domain in ("scaffold", "size", "assay")),
    ),
}


def _place(name: str) -> Path:
    own = Path("configs", name)
    return own.absolute() if not Path(name).exists() and own.exists() else locate(name)


def base_configs(name: str) -> list[Path]:
    """A config itself, a split's ERM config, or those of all splits with a shift below a folder."""
    place = _place(name)
    if place.is_file():
        return [place]
    found = sorted(place.rglob(BASE_CONFIG))
    if not found and not place.exists():
        # This names the part of the path that is wrong, and the nearest name.
        shipped = bundled_configs() / name.removeprefix("configs/")
        read_config(place if name.endswith(".yaml") else shipped)
    if not found:
        raise InputError(f"{place} holds no {BASE_CONFIG}. A split is a folder such as GCN/GOODCBAS/color/concept.")
    return [path for path in found if path.parent == place or path.parent.name != "no_shift"]


def added_configs(split: str, root: Path) -> list[Path]:
    """The ERM configs of the added datasets that stand for one of a preset's ``published``."""
    backbone, published_as, domain, shift = split.split("/")
    names = [
        name for name in added_names(root) if (own := read_manifest(root, name)) and own.published_as == published_as
    ]
    paths = (_place(f"{backbone}/{name}/{domain}/{shift}/{BASE_CONFIG}") for name in names)
    return [path for path in paths if path.is_file()]
