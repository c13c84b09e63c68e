"""The registry of methods."""

from typing import get_args

from ..data.catalog import HeldOutUse
from ..errors import InputError
from ..naming import enter
from ..options import Options
from .base import Method

METHODS: dict[str, type[Method]] = {}
_CHOICES = {"levels": Method.levels, "kinds": Method.kinds, "held_out": get_args(HeldOutUse)}


def register_method[MethodT: type[Method]](method: MethodT) -> MethodT:
    """Makes a subclass of ``Method`` known as an ``ood_alg``, under its ``name`` or else the class's name."""
    if not (isinstance(method, type) and issubclass(method, Method)):
        raise InputError(f"@register_method goes on a subclass of good_plugins.Method, not on {method!r}.")
    if method.losses is Method.losses and method.update is Method.update:
        raise InputError(f"{method.__name__} must define losses(self, batch, epoch), or update.")
    if not (isinstance(method.options_type, type) and issubclass(method.options_type, Options)):
        raise InputError(f"{method.__name__}.options_type must be a subclass of good_plugins.Options.")
    for key, choices in _CHOICES.items():
        if not set(declared := getattr(method, key)) <= set(choices):
            raise InputError(f"{method.__name__}.{key} must be a tuple of any of {choices}, not {declared!r}.")
    method.name = enter(METHODS, "method", method)
    return method
