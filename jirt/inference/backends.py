"""Which backend a fit runs on. benchmarks/speed.py times the two."""

from typing import NamedTuple

from jirt.arrays.backend import JAX, JAX_KERNELS, NUMPY, Backend, has_accelerator
from jirt.inference.tiling.placement import Placement
from jirt.support.errors import DataError, check_choice

BACKENDS = ("auto", "numpy", "jax")

# The work at which importing JAX and compiling pay off, in cells of a default 2PL fit.
_ON_A_CPU, _ON_AN_ACCELERATOR = 1e7, 4e6
# The time that a cell takes in NumPy, against that.
OF_SEVERAL_TRAITS, OF_A_LIST, OF_A_CURVE = 3, 5, 20


class Work(NamedTuple):
    cells: float
    needs_jax: str | None = None  # what in it runs only there
    samples: bool = False  # by NUTS, which runs in JAX whatever found its start
    has_many_hyperparameters: bool = False  # so that their differences take longer than compiling


def choose_backend(asked: str, placement: Placement, work: Work) -> Backend:
    check_choice("backend", asked, BACKENDS)
    needs_jax = work.needs_jax or ("`devices`" if placement.devices else None)
    if asked == "numpy":
        if refused := needs_jax or (work.samples and "method='nuts'"):
            raise DataError(f"backend='numpy' cannot serve {refused}; leave out `backend`.")
        return NUMPY
    if needs_jax or work.has_many_hyperparameters:
        return JAX
    if asked == "auto" and work.cells < _ON_AN_ACCELERATOR:
        return NUMPY
    if has_accelerator():
        return JAX
    return NUMPY if asked == "auto" and work.cells < _ON_A_CPU else JAX_KERNELS
