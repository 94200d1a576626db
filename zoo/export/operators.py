"""Replacements for the operations that the ONNX exporter cannot translate."""

import builtins
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

SWEEP_COUNT = 12
"""Jacobi's method converges quadratically, and a 64 × 64 matrix needs about 10 sweeps."""


class Eigendecomposition(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


@contextmanager
def replace_operators() -> Iterator[None]:
    """A context for tracing, in which `REPLACEMENTS` apply and `len(tensor)` is symbolic.

    Python's `len` converts a symbolic size to an integer, which would fix the batch size of the graph.
    """
    builtin_len = len
    with (
        _OperatorReplacement(),
        patch.object(
            builtins, "len", lambda value: value.shape[0] if isinstance(value, Tensor) else builtin_len(value)
        ),
    ):
        yield


def compute_eigh(matrices: Tensor) -> Eigendecomposition:
    """Returns `torch.linalg.eigh` of the symmetric `matrices` (..., d, d), by Jacobi rotations in float64.

    Step k zeroes the entries (i, j) with i + j ≡ k (mod d) at once, so d steps visit every pair. The rotation's
    tangent is t = sign(g) · 2 a_ij / (|g| + √(g² + 4 a_ij²)), where g = a_jj − a_ii.
    """
    size = matrices.shape[-1]
    indices, identity = torch.arange(size), torch.eye(size, dtype=torch.float64)

    def rotate_pairs(step: Tensor, a: Tensor, vectors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        partners = (step + size - indices) % size
        pair_mask = identity[partners] * (1 - identity)
        diagonal, off_diagonal = (a * identity).sum(-1), ((a + a.mT) * pair_mask).sum(-1)
        gap = diagonal[..., partners] - diagonal
        sign = torch.where(gap == 0, (partners - indices).double(), gap).sign()
        denominator = gap.abs() + _compute_hypot(gap, off_diagonal)
        tangent = sign * off_diagonal / denominator.where(denominator > 0, 1)
        rotation = (identity + tangent[..., None] * pair_mask) / (1 + tangent * tangent).sqrt()[..., None]
        return step + 1, rotation.mT @ a @ rotation, vectors @ rotation

    initial_state = torch.tensor(0), matrices.double().contiguous(), identity.expand_as(matrices).contiguous()
    _, a, vectors = torch.while_loop(lambda step, *_: step < SWEEP_COUNT * size, rotate_pairs, initial_state)
    eigenvalues, order = (a * identity).sum(-1).to(matrices.dtype).sort()
    eigenvectors = vectors.to(matrices.dtype).gather(-1, order[..., None, :].expand_as(vectors))
    return Eigendecomposition(eigenvalues, eigenvectors)


def _compute_hypot(x: Tensor, y: Tensor) -> Tensor:
    return (x * x + y * y).sqrt()


def _compute_attention(query: Tensor, key: Tensor, value: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """The exporter accepts only four axes, so any other number of batch axes is reshaped to two."""
    if query.ndim == 4:
        return scaled_dot_product_attention(query, key, value, *args, **kwargs)
    output_shape = *query.shape[:-1], value.shape[-1]
    query, key, value = (tensor.reshape(-1, 1, *tensor.shape[-2:]) for tensor in (query, key, value))
    return scaled_dot_product_attention(query, key, value, *args, **kwargs).reshape(output_shape)


REPLACEMENTS: dict[Callable[..., Any], Callable[..., Any]] = {
    torch.linalg.eigh: compute_eigh,
    torch.hypot: _compute_hypot,
    scaled_dot_product_attention: _compute_attention,
}


class _OperatorReplacement(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return REPLACEMENTS.get(func, func)(*args, **(kwargs or {}))
