"""Sending all tensors within a value to a device in one copy, which the host does not wait for."""

import io
import pickle
from collections.abc import Iterator
from types import FunctionType, MethodType
from typing import Any

import torch
from torch import Tensor

_ALIGNMENT = 256
_NOT_COPIED = (Tensor, type, FunctionType, MethodType, Iterator, torch.nn.Module)


class _Taker(pickle.Pickler):
    """Pickling walks any structure and keeps its shared references. The tensors are set aside as they are met."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.taken: dict[int, Any] = {}

    def persistent_id(self, part: object) -> int | None:
        if isinstance(part, _NOT_COPIED):
            self.taken[id(part)] = part
            return id(part)
        return None


class _Giver(pickle.Unpickler):
    taken: dict[int, Any]

    def persistent_load(self, key: int) -> Any:
        return self.taken[key]


def _laid_out(buffer: Tensor, tensors: list[Tensor], sizes: list[int]) -> list[Tensor]:
    # With ``data``, changing one of them in place does not count as a change of the others.
    places = zip(buffer.split(sizes), tensors, strict=True)
    return [place[: like.nbytes].view(like.dtype).view(like.shape).data for place, like in places]


def in_one_copy[ValueT](value: ValueT, device: torch.device) -> ValueT:
    taker = _Taker(skeleton := io.BytesIO())
    taker.dump(value)
    on_host = {key: part for key, part in taker.taken.items() if isinstance(part, Tensor) and part.is_cpu}
    packed = {key: part for key, part in on_host.items() if part.layout == torch.strided}
    tensors = list(packed.values())
    sizes = [tensor.nbytes + -tensor.nbytes % _ALIGNMENT for tensor in tensors]
    buffer = torch.empty(sum(sizes), dtype=torch.uint8, pin_memory=device.type == "cuda")
    for place, tensor in zip(_laid_out(buffer, tensors, sizes), tensors, strict=True):
        place.copy_(tensor.detach())
    arrived = _laid_out(buffer.to(device, non_blocking=True), tensors, sizes)
    giver = _Giver(io.BytesIO(skeleton.getvalue()))
    giver.taken = taker.taken | dict(zip(packed, arrived, strict=True))
    giver.taken |= {key: on_host[key].to(device) for key in on_host.keys() - packed.keys()}
    return giver.load()


def to_device[ValueT](value: ValueT, device: torch.device) -> ValueT:
    """Its tensors on the CPU go to ``device``. It is for a batch's worth: the pinned memory is kept for the next."""
    return value if device.type == "cpu" else in_one_copy(value, device)
