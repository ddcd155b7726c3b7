"""The priors of hyperparameters, each with its map from the real line, in closed form.

The coordinates are those of NumPyro's ``biject_to``, and `distribution` is NumPyro's own. So a
default fit need not import it, and the tests hold the two equal.
"""

import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from jirt.arrays import Array, xp
from jirt.arrays.backend import jax
from jirt.arrays.derivatives import jvp
from jirt.arrays.functions import at, dot, log_sigmoid, sigmoid

if TYPE_CHECKING:
    from numpyro.distributions import Distribution


@dataclass(frozen=True, eq=False)
class Hyperprior:
    """Of one site. Its coordinates are independent, and are the last axis of `free`."""

    shape: tuple[int, ...] = field(default=(), kw_only=True)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def each(self, count: int) -> Self:
        """For so many values; a lone one is a scalar."""
        return self if count == 1 else replace(self, shape=(count,))

    def value(self, free: Array) -> Array:
        return self.forward(free).reshape(free.shape[:-1] + self.shape)

    def forward(self, free: Array) -> Array:
        return free

    def pull_back(self, free: Array, gradient: Array) -> Array:
        """From a gradient in the value to that in its coordinates."""
        return gradient.reshape(free.shape) * jvp(self.forward, free)[1]

    def log_density(self, free: Array) -> Array:
        """Of each coordinate, with its Jacobian, and up to a constant."""
        raise NotImplementedError

    def distribution(self) -> "Distribution":
        from numpyro import distributions

        return self._scalar(distributions).expand(self.shape)

    def _scalar(self, dist: Any) -> "Distribution":
        raise NotImplementedError


Hyperpriors = dict[str, Hyperprior]


@dataclass(frozen=True, eq=False)
class Normal(Hyperprior):
    loc: float
    scale: float

    def log_density(self, free: Array) -> Array:
        return -(((free - self.loc) / self.scale) ** 2) / 2

    def _scalar(self, dist: Any) -> "Distribution":
        return dist.Normal(self.loc, self.scale)


@dataclass(frozen=True, eq=False)
class StudentT(Hyperprior):
    df: float
    scale: float

    def log_density(self, free: Array) -> Array:
        return -(self.df + 1) / 2 * xp.log1p((free / self.scale) ** 2 / self.df)

    def _scalar(self, dist: Any) -> "Distribution":
        return dist.StudentT(self.df, 0.0, self.scale)


@dataclass(frozen=True, eq=False)
class Positive(Hyperprior):
    def forward(self, free: Array) -> Array:
        return xp.exp(free)

    def inverse(self, value: Array) -> Array:
        return xp.log(value)

    def log_density_at(self, value: Array) -> Array:
        """Of the site itself, up to a constant."""
        return self.log_density(xp.log(value)) - xp.log(value)


@dataclass(frozen=True, eq=False)
class LogNormal(Positive, Normal):
    def _scalar(self, dist: Any) -> "Distribution":
        return dist.LogNormal(self.loc, self.scale)


@dataclass(frozen=True, eq=False)
class LogLogistic(Positive):
    scale: float

    def log_density(self, free: Array) -> Array:
        return 2 * log_sigmoid(free / self.scale) - free / self.scale

    def _scalar(self, dist: Any) -> "Distribution":
        logistic = dist.Logistic(0.0, self.scale)
        return dist.TransformedDistribution(logistic, dist.transforms.ExpTransform())


@dataclass(frozen=True, eq=False)
class HalfNormal(Positive):
    scale: float

    def log_density(self, free: Array) -> Array:
        return free - (xp.exp(free) / self.scale) ** 2 / 2

    def _scalar(self, dist: Any) -> "Distribution":
        return dist.HalfNormal(self.scale)


@dataclass(frozen=True, eq=False)
class InverseGamma(Positive):
    concentration: float
    rate: float

    def log_density(self, free: Array) -> Array:
        return -self.concentration * free - self.rate * xp.exp(-free)

    def _scalar(self, dist: Any) -> "Distribution":
        return dist.InverseGamma(self.concentration, self.rate)


@dataclass(frozen=True, eq=False)
class Beta(Hyperprior):
    """Stretched to run from `low` to `high`, which may be one for each value."""

    first: float
    second: float
    low: float = 0.0
    high: Any = 1.0

    def forward(self, free: Array) -> Array:
        # NumPyro's bounds, within which a logit of the value is finite in float32.
        return self.low + (self.high - self.low) * xp.minimum(sigmoid(free), 1 - 2.0**-23)

    def log_density(self, free: Array) -> Array:
        return (self.first + self.second) * log_sigmoid(free) - self.second * free

    def _scalar(self, dist: Any) -> "Distribution":
        span, domain = self.high - self.low, dist.constraints.unit_interval
        stretch = dist.transforms.AffineTransform(self.low, span, domain)
        return dist.TransformedDistribution(dist.Beta(self.first, self.second), stretch)


@dataclass(frozen=True, eq=False)
class LKJ(Hyperprior):
    """A correlation matrix, by the ``arctanh`` of its partial correlations.

    Those are independent and Beta (Lewandowski, Kurowicka and Joe, 2009).
    """

    dimension: int
    concentration: float = 1.0

    @property
    def size(self) -> int:
        return self.dimension * (self.dimension - 1) // 2

    @property
    def _below(self) -> tuple[np.ndarray, np.ndarray]:
        return np.nonzero(np.tri(self.dimension, k=-1))  # type: ignore[return-value]

    def _sticks(self, free: Array) -> tuple[Array, Array]:
        """The partial correlations, and what is left of each row's length before each."""
        empty = xp.zeros((*free.shape[:-1], self.dimension, self.dimension))
        partial, spent = (
            at(empty)[..., *self._below].set(x) for x in (xp.tanh(free), _log_sech(free))
        )
        same = np.eye(self.dimension).reshape(*[1] * (free.ndim - 1), self.dimension, -1)
        return partial + same, xp.exp(spent.cumsum(-1) - spent)

    def value(self, free: Array) -> Array:
        root = xp.multiply(*self._sticks(free))
        return dot(root, root.mT)

    def pull_back(self, free: Array, gradient: Array) -> Array:
        """From a symmetric gradient in the matrix to that in its coordinates."""
        partial, left = self._sticks(free)
        by_root = 2 * dot(gradient, partial * left)
        terms = by_root * partial * left
        later = terms.sum(-1, keepdims=True) - terms.cumsum(-1)
        return (by_root * left * (1 - partial**2) - partial * later)[..., *self._below]

    def log_density(self, free: Array) -> Array:
        power = 2 * self.concentration + self.dimension - 2 - self._below[1]
        return power.reshape(*[1] * (free.ndim - 1), -1) * _log_sech(free)

    def distribution(self) -> "Distribution":
        from numpyro import distributions

        return distributions.LKJ(self.dimension, self.concentration)


def _log_sech(x: Array) -> Array:
    return log_sigmoid(2 * x) - x + np.log(2)


@dataclass(frozen=True, eq=False)
class Given(Hyperprior):
    """An analyst's own scalar distribution. It runs only in JAX."""

    given: "Distribution"

    @property
    def _transform(self) -> Any:
        from numpyro.distributions import biject_to

        return biject_to(self.given.support)

    def forward(self, free: Array) -> Array:
        return self._transform(free)

    def inverse(self, value: Array) -> Array:
        return self._transform.inv(value)

    def log_density(self, free: Array) -> Array:
        value = self.forward(free)
        return self.log_density_at(value) + self._transform.log_abs_det_jacobian(free, value)

    def log_density_at(self, value: Array) -> Array:
        with jax().numpy_rank_promotion("allow"):  # NumPyro relies on it.
            return xp.where(self.given.support(value), self.given.log_prob(value), -np.inf)

    def _scalar(self, dist: Any) -> "Distribution":
        return self.given
