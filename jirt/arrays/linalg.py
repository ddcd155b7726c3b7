"""LAPACK as JAX has it: a matrix that cannot be factored gives NaN, and raises nothing."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from jirt.arrays.backend import Array, in_jax, xp

_SMALL = 600  # rows: a general solve then takes less time than importing SciPy's


def _or_nan(function: Callable[..., Any], matrix: Array, *right: Array) -> Any:
    try:
        return function(matrix, *right)
    except np.linalg.LinAlgError:
        found = function(np.broadcast_to(np.eye(matrix.shape[-1]), matrix.shape), *right)
        return tuple(np.nan * x for x in found) if isinstance(found, tuple) else np.nan * found


def cholesky(matrix: Array) -> Array:
    return _or_nan(xp.linalg.cholesky, matrix)


def inv(matrix: Array) -> Array:
    return _or_nan(xp.linalg.inv, matrix)


def solve(matrix: Array, right: Array) -> Array:
    return _or_nan(xp.linalg.solve, matrix, right)


def eigh(matrix: Array) -> tuple[Array, Array]:
    return _or_nan(xp.linalg.eigh, matrix)


def solve_triangular(matrix: Array, right: Array, lower: bool) -> Array:
    if not in_jax() and len(matrix) < _SMALL:
        return solve(matrix, right)
    library = import_module("jax.scipy.linalg" if in_jax() else "scipy.linalg")
    return library.solve_triangular(matrix, right, lower=lower, check_finite=False)


def block_diag(*blocks: Array) -> Array:
    """Of square matrices, with leading axes that broadcast."""
    lead, size = np.broadcast_shapes(*(x.shape[:-2] for x in blocks)), 0
    ends, rows = np.cumsum([x.shape[-1] for x in blocks]), []
    for block, end in zip(blocks, ends, strict=True):
        before, after = (xp.zeros((*lead, end - size, x)) for x in (size, ends[-1] - end))
        rows.append(
            xp.concatenate([before, xp.broadcast_to(block, lead + block.shape[-2:]), after], -1)
        )
        size = end
    return xp.concatenate(rows, -2)


def inv_positive(matrix: Array) -> Array:
    """Of one positive definite matrix, in a third of the time of `inv` if it is large."""
    if in_jax() or len(matrix) < _SMALL:
        return inv(matrix)
    from scipy.linalg import lapack

    factor, invert = lapack.get_lapack_funcs(("potrf", "potri"), (matrix,))
    root, failed = factor(matrix, lower=True)
    lower = np.nan * matrix if failed else invert(root, lower=True, overwrite_c=True)[0]
    return lower + np.tril(lower, -1).T
