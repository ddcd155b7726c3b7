"""Maps from a coordinate to its site, so that an engine can keep a normal prior on every one."""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jirt.arrays import Array, xp
from jirt.arrays.backend import JAX, NUMPY, jax, using
from jirt.arrays.derivatives import jvp
from jirt.arrays.functions import logit, sigmoid
from jirt.likelihoods.hyperpriors import Hyperprior, LogNormal, Normal
from jirt.support.errors import DataError

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

_REACH, _KNOTS_PER_UNIT = 5, 64
_KNOTS = np.linspace(-_REACH, _REACH, 2 * _REACH * _KNOTS_PER_UNIT + 1)
_GRID_SIZE, _GRID_REACH = 2**15, 24.0  # sinh(24) scales out, a Cauchy has 1e-11 left.
_MAX_ZOOMS = 12
_MASS_TOLERANCE = 0.01  # The grid is coarse at a jump in the density far from the median.


def _bounded(coordinate: Array) -> Array:
    return xp.clip(xp.nan_to_num(coordinate, nan=-3.0), -12, 12)


class Exp:
    def __call__(self, z: Array) -> Array:
        return xp.exp(z)

    rate = __call__

    def inverse(self, value: Array) -> Array:
        return _bounded(xp.log(value))

    def transform(self) -> Any:
        """NumPyro's."""
        from numpyro.distributions.transforms import ExpTransform

        return ExpTransform()


class Above(NamedTuple):
    """A chance between `floor` and 1."""

    floor: Any

    def __call__(self, z: Array) -> Array:
        return self.floor + (1 - self.floor) * xp.clip(sigmoid(z), 1e-30, 1 - 2.0**-23)

    def rate(self, z: Array) -> Array:
        return (1 - self.floor) * sigmoid(z) * sigmoid(-z)

    def inverse(self, value: Array) -> Array:
        return _bounded(logit((value - self.floor) / (1 - self.floor)))

    def transform(self) -> Any:
        from numpyro.distributions import constraints, transforms

        above = transforms.AffineTransform(self.floor, 1 - self.floor, constraints.unit_interval)
        return transforms.ComposeTransform([transforms.SigmoidTransform(), above])


class Link:
    """Maps a standard normal coordinate to a scalar distribution, elementwise.

    It holds only NumPy constants, so it may be built inside one trace and used in another.
    ``table`` has the unconstrained value at evenly spaced coordinates, and ``low`` and ``high``
    bound the support.
    """

    def __init__(self, distribution: "Distribution | Hyperprior") -> None:
        self._line: tuple[float, float] | None = None
        if isinstance(distribution, Normal):  # This needs no NumPyro.
            self.low, self.high = (
                0.0 if isinstance(distribution, LogNormal) else -math.inf,
                math.inf,
            )
            self._line = distribution.loc, distribution.scale
            return
        from numpyro import distributions as dist

        with using(JAX), jax().core.eval_context():
            if isinstance(distribution, Hyperprior):
                distribution = replace(distribution, shape=()).distribution()
        with jax().core.eval_context(), jax().enable_x64(True):
            self.low, self.high = bounds(distribution.support)
            if type(distribution) in (dist.Normal, dist.LogNormal):
                self._line = float(distribution.loc), float(distribution.scale)
                with np.errstate(invalid="ignore"):
                    self.table = self._line[0] + self._line[1] * _KNOTS
            else:
                self.table = _tabulate(log_density(distribution), self.low, self.high)
        if not (np.isfinite(self.table).all() and (np.diff(self.table) > 0).all()):
            raise DataError("its spread is not finite and above 0; check its parameters.")

    def __call__(self, z: Array) -> Array:
        z = _as_float(z)
        if self._line is not None:
            free = self._line[0] + self._line[1] * z
        else:
            # The end segments run on for ever, which is the extrapolation.
            z = xp.clip(z, -1e6, 1e6)
            knot = xp.floor(z * _KNOTS_PER_UNIT) + _REACH * _KNOTS_PER_UNIT
            knot = xp.clip(knot, 0, _KNOTS.size - 2).astype(xp.int32)
            past = z * _KNOTS_PER_UNIT - (knot - _REACH * _KNOTS_PER_UNIT).astype(z.dtype)
            start, rise = (xp.asarray(a, z.dtype)[knot] for a in (self.table, np.diff(self.table)))
            free = start + past * rise
        return xp.clip(_constrain(free, self.low, self.high), *self._interior(z.dtype))

    def rate(self, z: Array) -> Array:
        return jvp(self, _as_float(z))[1]

    def inverse(self, value: Array) -> Array:
        """The coordinate of a value. On or outside the support's bounds it is -5 or 5."""
        value = _as_float(value)
        free = _unconstrain(xp.clip(value, *self._interior(value.dtype)), self.low, self.high)
        if self._line is not None:
            z = (free - self._line[0]) / self._line[1]
        else:
            table, knots = (xp.asarray(a, value.dtype) for a in (self.table, _KNOTS))
            z = xp.interp(free, table, knots, left="extrapolate", right="extrapolate")
        return xp.where(value <= self.low, -_REACH, xp.where(value >= self.high, _REACH, z))

    def _interior(self, dtype: Any) -> tuple[np.ndarray, np.ndarray]:
        """The outermost numbers strictly inside the support. XLA takes subnormals for 0."""
        ends = np.array([self.low, self.high], dtype)
        inner = np.where(ends == 0, np.finfo(dtype).tiny * np.array([1, -1], dtype), ends)
        low, high = np.nextafter(inner, ends[::-1])
        return low, high


def bounds(support: Any) -> tuple[float, float]:
    """The ends of a NumPyro constraint that is one interval of the real line."""
    from numpyro.distributions import constraints

    kinds = (constraints.greater_than, constraints.less_than, constraints.interval)
    if not isinstance(support, (type(constraints.real), *kinds)):
        raise DataError(f"its support is {support}; use a continuous distribution of one number.")
    low = float(getattr(support, "lower_bound", -math.inf))
    high = float(getattr(support, "upper_bound", math.inf))
    if not low < high:
        raise DataError(f"its support runs from {low:g} to {high:g}; put the lower bound first.")
    return low, high


def log_density(distribution: "Distribution") -> Callable[[np.ndarray], np.ndarray]:
    """A distribution's ``log_prob``, on NumPy arrays and in float64."""
    # Widen the parameters, or a sharp density's constant is lost to rounding. Do it on a copy,
    # which may also cache what it computes. In a class of the analyst's, integers may be indices.
    kinds = "fi" if type(distribution).__module__.startswith("numpyro.") else "f"
    with jax().core.eval_context(), jax().enable_x64(True):
        widened = {
            id(leaf): jax().numpy.asarray(np.asarray(leaf, float))
            for leaf in jax().tree.leaves(distribution)
            if isinstance(leaf, jax().Array | np.ndarray) and leaf.dtype.kind in kinds
        }
        private = copy.deepcopy(distribution, widened)
    compiled = jax().jit(jax().vmap(private.log_prob))

    def evaluate(value: np.ndarray) -> np.ndarray:
        with (
            jax().core.eval_context(),
            jax().enable_x64(True),
            jax().numpy_rank_promotion("allow"),
        ):
            return np.asarray(compiled(value), float)

    return evaluate


def _as_float(value: Array) -> Array:
    return xp.asarray(value, xp.result_type(value, float))


def _constrain(free: Any, low: float, high: float) -> Any:
    """NumPyro's ``biject_to``, but increasing."""
    largest = 0.75 * math.log(xp.finfo(free.dtype).max)  # Derivatives must not overflow either.
    if math.isinf(high):
        return free if math.isinf(low) else low + xp.exp(xp.minimum(free, largest))
    if math.isinf(low):
        return high - xp.exp(xp.minimum(-free, largest))
    return low + (high - low) * sigmoid(free)


def _unconstrain(value: Array, low: float, high: float) -> Array:
    if math.isinf(high):
        return value if math.isinf(low) else xp.log(value - low)
    return (0.0 if math.isinf(low) else xp.log(value - low)) - xp.log(high - value)


def _free_log_density(
    log_prob: Callable[[np.ndarray], np.ndarray], free: np.ndarray, low: float, high: float
) -> np.ndarray:
    """The log density of the unconstrained value."""
    if math.isinf(low) and math.isinf(high):
        return log_prob(free)
    # Next to a bound, float64 cannot tell values apart. A density is a power law there, and so
    # a straight line here.
    width = high - low if math.isfinite(high - low) else 1.0
    first, last = (
        sign * (200.0 if end == 0 or math.isinf(end) else math.log(width / (1e-11 * abs(end))))
        for sign, end in ((-1, low), (1, high))
    )
    at = np.concatenate([[first, first + 1, last, last - 1], np.clip(free, first, last)])
    if math.isfinite(high - low):
        stretch = math.log(width) - np.logaddexp(0, at) - np.logaddexp(0, -at)
    else:
        stretch = at if math.isinf(high) else -at
    with using(NUMPY):
        values = _constrain(at, low, high)
    logs = log_prob(values) + stretch
    beyond = np.where(free < first, logs[0] - logs[1], logs[2] - logs[3]) * np.abs(free - at[4:])
    return logs[4:] + np.where(free == at[4:], 0.0, beyond)


@np.errstate(all="ignore")
def _tabulate(log_prob: Callable[[np.ndarray], np.ndarray], low: float, high: float) -> np.ndarray:
    """Integrate the density, since many a ``cdf``, ``icdf`` and sampler needs TensorFlow."""
    from scipy.special import ndtr

    edges, step = np.linspace(-_GRID_REACH, _GRID_REACH, _GRID_SIZE + 1, retstep=True)
    middles = edges[1:] - step / 2
    centre, scale, total = 0.0, 1.0, 0.0
    # The grid is fine at its centre and reaches far. Move it until it sits on the quartiles.
    for _ in range(_MAX_ZOOMS):
        free = centre + scale * np.sinh(edges)
        logs = _free_log_density(log_prob, centre + scale * np.sinh(middles), low, high)
        logs = np.where(np.isnan(logs), -np.inf, logs) + np.log(scale * np.cosh(middles) * step)
        if not np.isfinite(logs.max()):
            break
        masses = np.exp(logs - logs.max())
        total = masses.sum() * np.exp(logs.max())
        below = np.append(0.0, np.cumsum(masses)) / masses.sum()
        first, median, third = np.interp([0.25, 0.5, 0.75], below, free)
        if abs(median - centre) < scale and 0.25 < (third - first) / scale < 4:
            break
        centre, scale = median, third - first
    if not abs(total - 1) < _MASS_TOLERANCE:
        raise DataError(
            f"its density integrates to {total:.3g} between {low:g} and {high:g}, not to 1; "
            "use a proper continuous distribution with valid parameters."
        )
    return np.interp(ndtr(_KNOTS), below, free)
