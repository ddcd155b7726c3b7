"""Where kernels run. `xp` is NumPy or ``jax.numpy``, as the innermost `using` says.

Outside any it is JAX, so that a user may trace jirt's densities in a program of their own.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial, wraps
from importlib.util import find_spec
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from jirt.arrays import host, trees
from jirt.support.imports import has_imported_jax

F = TypeVar("F", bound=Callable[..., Any])
Array: TypeAlias = Any  # NumPy's or JAX's


class Backend(NamedTuple):
    name: str  # what runs the kernels, which read the cells
    compiles_all: bool  # whether JAX also takes the small algebra between them


NUMPY, JAX, JAX_KERNELS = Backend("numpy", False), Backend("jax", True), Backend("jax", False)

_CURRENT = ContextVar("backend", default=JAX)
_FLOAT = ContextVar[type]("the cells' type in NumPy", default=np.float32)

# Where the cores do not divide a loop's rows, XLA leaves the last part scalar, and 5 times slower.
_ON_ONE_CORE = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}

current = _CURRENT.get


def in_jax() -> bool:
    """Whether `xp` is JAX's."""
    return _CURRENT.get().compiles_all


@cache
def jax() -> Any:
    import jax

    trees.register_with_jax()
    return jax


def float_type() -> Any:
    """That of cells and of draws: 32 bits, unless JAX has been set to 64."""
    if has_imported_jax():
        return jax().dtypes.canonicalize_dtype(float).type
    is_wide = os.environ.get("JAX_ENABLE_X64", "").lower() in ("1", "y", "yes", "t", "true", "on")
    return np.float64 if is_wide else np.float32


def as_float(array: Array) -> Array:
    """In `float_type`. NumPy keeps the subjects, items and hyperparameters in 64 bits."""
    return jax().numpy.asarray(array, float) if in_jax() else np.asarray(array, _FLOAT.get())


def narrowed(array: Any) -> Any:
    """On the host: floats in `float_type`, as JAX would take them, and anything else as it is."""
    is_float = isinstance(array, np.ndarray) and array.dtype.kind == "f"
    return array.astype(_FLOAT.get(), copy=False) if is_float else array


def has_accelerator() -> bool:
    """JAX is asked only where it has a plug-in for one."""
    might = has_imported_jax() or _has_plugin()
    return might and jax().default_backend() != "cpu"


@cache
def _has_plugin() -> bool:
    return any(map(find_spec, ("jax_plugins", "libtpu")))


@contextmanager
def using(backend: Backend) -> Iterator[None]:
    """As in JAX, an overflow or a division by 0 raises no warning: the caller checks its result."""
    if backend.name == "jax":
        jax()
    tokens = _CURRENT.set(backend), _FLOAT.set(float_type())
    try:
        with np.errstate(all="ignore"), host.tuned():
            yield
    finally:
        _CURRENT.reset(tokens[0])
        _FLOAT.reset(tokens[1])


def namespace(on_host: Callable[[], Any], of_jax: Callable[[], Any]) -> Any:
    """The names of one of two modules, whichever is the backend's."""
    modules = cache(on_host), cache(of_jax)

    class Namespace:
        def __getattribute__(self, name: str) -> Any:
            if name[0] == "_":  # Tools that inspect a module must not import JAX.
                return object.__getattribute__(self, name)
            return getattr(modules[_CURRENT.get().compiles_all](), name)

    return Namespace()


xp = namespace(lambda: np, lambda: jax().numpy)


def to_host(tree: Any) -> Any:
    return trees.map(np.asarray, tree)


def to_device(tree: Any) -> Any:
    """For arrays that kernels read again and again."""
    return jax().device_put(tree) if current().name == "jax" else tree


def _compiling(function: F, static: str | Sequence[str], reads_cells: bool, one_core: bool) -> F:
    flags = _ON_ONE_CORE if one_core else None
    compiled = cache(lambda: jax().jit(function, static_argnames=static, compiler_options=flags))

    @wraps(function)
    def run(*arguments: Any, **options: Any) -> Any:
        backend = _CURRENT.get()
        if backend.compiles_all:
            return compiled()(*arguments, **options)
        if backend == NUMPY or not reads_cells:
            return function(*arguments, **options)
        with using(JAX):
            return to_host(compiled()(*arguments, **options))

    run.compiled = compiled  # type: ignore[attr-defined]
    return run  # type: ignore[return-value]


def kernel(
    function: Any = None, *, static: str | Sequence[str] = (), one_core: bool = False
) -> Any:
    """Mark a pure function that reads the cells. The JAX backend compiles it.

    With `one_core` a CPU does not split its loops, for a caller that has threads of its own.
    """
    wrap = partial(_compiling, static=static, reads_cells=True, one_core=one_core)
    return wrap if function is None else wrap(function)


def jit(function: Any = None, *, static: str | Sequence[str] = ()) -> Any:
    """Mark other pure algebra, which is compiled only where the backend `compiles_all`."""
    wrap = partial(_compiling, static=static, reads_cells=False, one_core=False)
    return wrap if function is None else wrap(function)
