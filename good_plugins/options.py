"""The base of every group of named settings."""

import contextlib
from collections.abc import Sequence
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

_SWITCH = {"on": True, "yes": True, "true": True, "off": False, "no": False, "false": False}


def option(default: Any, description: str, *, grid: Sequence[Any] = (), added: bool = False, **limits: Any) -> Any:
    """A setting with its meaning, its limits and the values that a sweep tries by default.

    ``added`` marks one that stored runs may predate. Its default must be what those runs did.
    """
    return Field(default, description=description, json_schema_extra={"grid": list(grid), "added": added}, **limits)


class Options(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, protected_namespaces=()
    )

    @field_validator("*", mode="before")
    @classmethod
    def _same_however_spelled(cls, value: Any, info: ValidationInfo) -> Any:
        """Flags and quoted YAML arrive as text; they must mean what the plain YAML value means."""
        field = cls.model_fields[str(info.field_name)]
        types = get_args(field.annotation) or (field.annotation,)
        if type(None) in types and value in ("null", "None"):
            return None
        if get_origin(field.annotation) is Literal:
            if "off" in types and str(value).lower() in _SWITCH:
                return field.default if _SWITCH[str(value).lower()] else "off"
        elif int in types or float in types:
            if isinstance(value, bool):
                raise ValueError("it should be a number")
            if isinstance(value, str):
                with contextlib.suppress(ValueError):
                    return float(value)
        return value

    @classmethod
    def _declared(cls, key: str) -> dict[str, Any]:
        extras: dict[str, Any] = {name: field.json_schema_extra or {} for name, field in cls.model_fields.items()}
        return {name: extra[key] for name, extra in extras.items() if extra.get(key)}

    @classmethod
    def default_grid(cls) -> dict[str, list[Any]]:
        return cls._declared("grid")

    def identifying(self) -> dict[str, Any]:
        """Leaves out added options at their defaults, so that stored runs keep their folders and their groups."""
        fields = type(self).model_fields
        unused = {name for name in self._declared("added") if getattr(self, name) == fields[name].default}
        return self.model_dump(exclude=unused)
