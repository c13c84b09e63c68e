"""Sparse-times-dense products that are differentiable in both operands and store nothing per edge and feature."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad


def pointers(counts: Tensor) -> Tensor:
    """Where each run starts when runs of these lengths are laid end to end, and where the last one ends."""
    return pad(counts.cumsum(0), (1, 0))


def gather_runs(pointer: Tensor, runs: Tensor) -> tuple[Tensor, Tensor]:
    """The positions covered by the chosen runs, and for each its run's place in ``runs``."""
    starts = pointer[runs]
    counts = pointer[runs + 1] - starts
    owner = torch.repeat_interleave(counts)
    shift = (starts - pointers(counts)[:-1]).index_select(0, owner)
    return shift + torch.arange(len(owner), device=runs.device), owner


class _Compressed(NamedTuple):
    pointer: Tensor
    other: Tensor
    order: Tensor | None

    @classmethod
    def of(cls, group: Tensor, other: Tensor, size: int, is_sorted: bool) -> _Compressed:
        pointer = pointers(torch.bincount(group, minlength=size))
        if is_sorted:
            return cls(pointer, other, None)
        order = group.int().argsort(stable=True)
        return cls(pointer, other.index_select(0, order), order)

    def multiply(self, values: Tensor | None, dense: Tensor) -> Tensor:
        if values is not None:
            values = values.detach() if self.order is None else values.detach().index_select(0, self.order)
        table = dense.detach().contiguous()
        return embedding_bag(
            self.other, table, self.pointer, mode="sum", per_sample_weights=values, include_last_offset=True
        )


@dataclass(eq=False)
class Pattern:
    """Where a sparse matrix has entries. Repeated entries add up. Each ordering is sorted once, on first use."""

    row: Tensor
    col: Tensor
    shape: tuple[int, int]
    rows_sorted: bool = False

    @cached_property
    def by_row(self) -> _Compressed:
        return _Compressed.of(self.row, self.col, self.shape[0], self.rows_sorted)

    @cached_property
    def by_col(self) -> _Compressed:
        return _Compressed.of(self.col, self.row, self.shape[1], False)

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        # This is embedding_bag's own kernel for one dot product per entry; it gathers no rows.
        return torch.ops.aten._embedding_bag_per_sample_weights_backward(
            left.contiguous(), right.contiguous(), self.col.contiguous(), self.by_row.pointer, self.row.contiguous(), 0
        )


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, values: Tensor | None, dense: Tensor) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(values, dense if ctx.needs_input_grad[1] else None)
        return pattern.by_row.multiply(values, dense)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor | None, Tensor | None]:
        values, dense = ctx.saved_tensors
        return (
            None,
            ctx.pattern.dots(grad, dense) if ctx.needs_input_grad[1] else None,
            ctx.pattern.by_col.multiply(values, grad) if ctx.needs_input_grad[2] else None,
        )


class _EntryDots(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, z: Tensor) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(z)
        return pattern.dots(z, z)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        (z,), grad = ctx.saved_tensors, grad.contiguous()
        return None, ctx.pattern.by_row.multiply(grad, z).add_(ctx.pattern.by_col.multiply(grad, z))


def entry_dots(pattern: Pattern, z: Tensor) -> Tensor:
    """``z[i] · z[j]`` for each entry ``(i, j)`` of a square pattern."""
    return _EntryDots.apply(pattern, z)


@dataclass(eq=False)
class SparseMatrix:
    """``matrix @ dense`` for a pattern with these values, or with ones when there are none."""

    pattern: Pattern
    values: Tensor | None = None

    def __matmul__(self, dense: Tensor) -> Tensor:
        return _SparseProduct.apply(self.pattern, self.values, dense)

    def __len__(self) -> int:
        return self.pattern.shape[0]

    def __getitem__(self, rows: Tensor) -> SparseMatrix:
        compressed = self.pattern.by_row
        entries, row = gather_runs(compressed.pointer, rows)
        if compressed.order is not None:
            entries = compressed.order[entries]
        col = self.pattern.col.index_select(0, entries)
        values = None if self.values is None else self.values.index_select(0, entries)
        return SparseMatrix(Pattern(row, col, (len(rows), self.pattern.shape[1]), rows_sorted=True), values)


Features = Tensor | SparseMatrix


def sparse_if_cheaper(x: Tensor, device: torch.device) -> Features:
    """Node features on ``device``: sparse when they are mostly zeros, as bags of words are."""
    if int(torch.count_nonzero(x)) > 0.1 * x.numel():
        return x.to(device)
    row, col = x.nonzero(as_tuple=True)
    pattern = Pattern(row.contiguous().to(device), col.contiguous().to(device), (len(x), x.size(1)), rows_sorted=True)
    return SparseMatrix(pattern, x[row, col].to(device))
