"""The registry of backbones."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from torch import nn

from ..errors import InputError
from ..naming import enter, named
from ..options import Options
from .encoder import Architecture, Encoder
from .plain import PlainEncoder

Backbone = Callable[[Architecture], nn.Module]
BACKBONES: dict[str, Backbone] = {}


def register_backbone[BackboneT: Backbone](backbone: BackboneT) -> BackboneT:
    """Makes a class or a function known as a ``model_name``. It takes an ``Architecture`` and gives a module.

    That is an ``Encoder``, or a plain PyG model whose ``forward`` maps ``x`` and ``edge_index`` to [nodes, width].
    The attributes ``name``, ``levels`` and ``options_type`` are optional.
    """
    if not callable(backbone) or isinstance(backbone, nn.Module):
        raise InputError("@register_backbone goes on a class or function that builds a model from an Architecture.")
    if not (levels_of(backbone) and set(levels_of(backbone)) <= set(Encoder.levels)):
        raise InputError(f"A backbone's levels must be a tuple of 'node' and 'graph', not {levels_of(backbone)!r}.")
    enter(BACKBONES, "backbone", backbone)
    return backbone


def levels_of(backbone: Backbone) -> tuple[str, ...]:
    return getattr(backbone, "levels", Encoder.levels)


def options_of(backbone: Backbone) -> type[Options]:
    return getattr(backbone, "options_type", Options)


def check_level(name: str, dataset: str, level: str) -> None:
    if level not in levels_of(BACKBONES[name]):
        fitting = " or ".join(other for other, backbone in BACKBONES.items() if level in levels_of(backbone))
        raise InputError(f"{dataset} is a {level}-level dataset: model_name must be {fitting}, not {name}.")


def build_encoder(architecture: Architecture) -> Encoder:
    backbone: Any = BACKBONES[named("backbone", architecture.backbone, BACKBONES)]
    architecture = replace(
        architecture,
        level=architecture.level or levels_of(backbone)[0],
        options=architecture.options or options_of(backbone)(),
    )
    if isinstance(backbone, type) and issubclass(backbone, Encoder):
        return backbone(architecture)
    return PlainEncoder(architecture, backbone)
