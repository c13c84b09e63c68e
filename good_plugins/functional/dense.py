"""Faster forms of the dense operations that dominate a training step. All stay in the input's precision."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

# torch sends float32 products to MKL, which leaves AVX-512 unused on some processors; its oneDNN does not.
_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
# The multiply-adds from which it repays the padding of one dimension, and of all.
_LINEAR_WORK = 1 << 22
_PRODUCT_WORK = 1 << 25
_FLOAT_TWO_BIT = 30


def _suits_onednn(a: Tensor, b: Tensor, least_work: int) -> bool:
    large = min(b.shape) >= 32 and len(a) * b.numel() >= least_work
    return _ONEDNN and large and a.device.type == "cpu" and a.dtype == torch.float32


def _onednn(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(a, b, bias, "none", [], "")


def _rounded_up(size: int, least_step: int = 1) -> int:
    """One of 16 sizes per doubling. A kernel for every size would take time to compile, and fragment the heap."""
    return size + -size % max(1 << max(size.bit_length() - 5, 0), least_step)


def _padded(x: Tensor) -> Tensor:
    missing = _rounded_up(len(x)) - len(x)
    return torch.cat([x, x.new_zeros(missing, x.size(1))]) if missing else x.contiguous()


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        rows, x = len(x), _padded(x)
        ctx.save_for_backward(x if ctx.needs_input_grad[1] else None, weight)
        return _onednn(x, weight, bias)[:rows].detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
        x, weight = ctx.saved_tensors
        padded = _padded(grad)
        return (
            _onednn(padded, weight.T)[: len(grad)] if ctx.needs_input_grad[0] else None,
            _onednn(padded.T, x.T) if ctx.needs_input_grad[1] else None,
            grad.sum(0) if ctx.needs_input_grad[2] else None,
        )


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """``x @ weight.T + bias`` for ``x`` of shape [rows, in]."""
    if _suits_onednn(x, weight, _LINEAR_WORK):
        return _Linear.apply(x, weight, bias)
    return functional.linear(x, weight, bias)


def row_products(a: Tensor, b: Tensor) -> Tensor:
    """``a @ b.T``, for use outside autograd."""
    if not _suits_onednn(a, b, _PRODUCT_WORK):
        return a @ b.T
    padded = [x.new_zeros([_rounded_up(size, 64) for size in x.shape]) for x in (a, b)]
    padded[0][: len(a), : a.size(1)], padded[1][: len(b), : b.size(1)] = a, b
    return _onednn(*padded)[: len(a), : len(b)]


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """torch's dropout. At GOOD's rate of one half, one random bit per element is all that it takes."""
    if not (training and rate == 0.5 and x.dtype == torch.float32 and x.device.type == "cpu"):
        return functional.dropout(x, rate, training)
    bits = _FLOAT_TWO_BIT + 1
    words = torch.empty(-(-x.numel() // bits), dtype=torch.int32).random_()
    # Each bit is moved to the one position that reads as the float 2.0, which is also dropout's scale.
    scale = (words * 2 ** torch.arange(bits, dtype=torch.int32)[:, None]).bitwise_and_(1 << _FLOAT_TWO_BIT)
    return x * scale.view(-1)[: x.numel()].view(torch.float32).view(x.shape)
