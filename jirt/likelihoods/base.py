"""What a likelihood of scores must give, and what follows from that."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from jirt.data.cells import Cells
from jirt.data.parts import Parts

if TYPE_CHECKING:
    from numpyro.distributions import Distribution


class Scores(NamedTuple):
    """Cells as floats. A missing cell has no trials, and must add nothing to a log density."""

    totals: Array
    trials: Array
    parameter: Array | None = None


class CellDerivatives(NamedTuple):
    """Derivatives of the expected log-likelihood, where a logit has mean m and variance v."""

    gradient: Float[Array, "layer *cell"]  # d/dm
    curvature: Float[Array, "pair *cell"]  # -d2/dm2, which is also -2 d/dv
    parameter_gradient: Float[Array, " parameter"]  # this and the next are sums over the cells
    parameter_information: Float[Array, "parameter parameter"]
    third: Any = None  # d2/dm dv, for a single layer
    fourth: Any = None  # d2/dv2


def hermite_points(count: int) -> tuple[Array, Array]:
    """The Gauss-Hermite nodes and weights for a standard normal."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return jnp.asarray(nodes), jnp.asarray(weights / weights.sum())


def two_derivatives(function: Callable[[Array], Array], at: Array) -> tuple[Array, Array]:
    """The first and second derivatives, where each result depends on one element of `at`."""
    ones = jnp.ones_like(at)
    return jax.jvp(lambda x: jax.jvp(function, (x,), (ones,))[1], (at,), (ones,))


@dataclass(frozen=True)
class Likelihood:
    """The distribution of a cell's score given its logit, which is the linear predictor.

    A new one needs `log_density`, `mean`, `variance` and `sample`. Instances are static under JIT.
    A cell may have several *layers*, each with its own logit; they are the arrays' first axis.
    """

    def check(self, parts: Parts) -> None:
        """Refuse scores that it cannot give."""

    def encode(self, cells: Cells) -> tuple[np.ndarray, ...]:
        """The arrays that a device holds, cell for cell. Zeros stand for a missing score."""
        return cells.totals, cells.trials

    def decode(self, arrays: tuple[Array, ...], parameter: Array | None = None) -> Any:
        """Widen those arrays. Inside a kernel this fuses, and takes no memory."""
        return Scores(arrays[0].astype(float), arrays[1].astype(float), parameter)

    def hyperpriors(self) -> dict[str, "Distribution"]:
        """The prior of each site that `parameter` reads."""
        return {}

    def parameter(self, hyper: Mapping[str, Array]) -> Float[Array, "group ..."] | None:
        """Its own parameter, such as a variance, for each group of items; if it has one."""
        return None

    def pairs(self, layers: int) -> tuple[np.ndarray, np.ndarray]:
        """The pairs of layers in which the curvature is not 0."""
        return np.arange(layers), np.arange(layers)

    def log_density(self, cells: Any, logit: Array) -> Array:
        """The log-likelihood less `log_constant`, to be summed over any layers."""
        raise NotImplementedError

    def log_constant(self, cells: Any) -> Array:
        """The part of the log-likelihood that no parameter touches."""
        return jnp.zeros(cells[0].shape)

    def mean(self, logit: Array) -> Array:
        """The expected score in one trial."""
        raise NotImplementedError

    def variance(self, cells: Any, logit: Array) -> Array:
        """The variance of a cell's total over its trials."""
        raise NotImplementedError

    def sample(self, key: Array, trials: Any, logit: Array, parameter: Any = None) -> Array:
        """Draw each cell's total over its trials."""
        raise NotImplementedError

    def moments(self, trials: Array, logit: Array, parameter: Any = None) -> tuple[Array, Array]:
        """The mean and the variance of each cell's total."""
        cells = self.decode((jnp.zeros_like(trials), trials), parameter)
        return trials * self.mean(logit), self.variance(cells, logit)

    def information(self, logit: Array, slope: Array, parameter: Any = None) -> Array:
        """Fisher's, in one trial, about a move of the logits by `slope`; summed over the layers.

        This is ``(d mean)**2 / variance``, which is exact in an exponential family.
        """
        one = jnp.ones_like(logit)
        moments, rises = jax.jvp(lambda x: self.moments(one, x, parameter), (logit,), (slope,))
        return (rises[0] ** 2 / jnp.maximum(moments[1], 1e-30)).sum(0)

    def derivatives(self, cells: Any, logit: Array) -> tuple[Array, Array]:
        """The first derivative of `log_density` and minus the second, or 0 if that is negative."""
        first, second = two_derivatives(lambda x: self.log_density(cells, x), logit)
        return first, jnp.maximum(-second, 0)

    def parameter_derivatives(
        self, arrays: tuple[Array, ...], parameter: Array | None, logit: Array, variance: Array
    ) -> tuple[Array, Array]:
        """The same in a scalar parameter. The `variance` is that of the logit's posterior."""
        if parameter is None:
            return jnp.zeros_like(logit), jnp.zeros_like(logit)
        first, second = two_derivatives(
            lambda x: self.log_density(self.decode(arrays, x), logit), parameter
        )
        return first, -second

    def expect(
        self,
        arrays: tuple[Array, ...],
        parameter: Array | None,
        mean: Float[Array, "layer *cell"],
        variance: Float[Array, "pair *cell"],
        nodes: int,
    ) -> CellDerivatives:
        """Average the derivatives over normal logits, by Gauss-Hermite quadrature.

        Stein's lemma, ``E f'(z) = E z f(z)``, gives the third and the fourth from the second.
        """
        sd = jnp.sqrt(jnp.maximum(variance, 1e-5))

        def add(sums: list[Array], point: tuple[Array, Array]) -> tuple[list[Array], None]:
            node, weight = point
            logit = mean + node * sd
            first, second = self.derivatives(self.decode(arrays, parameter), logit)
            terms = [first, second, node * second, (node**2 - 1) * second]
            terms += [
                x.sum() for x in self.parameter_derivatives(arrays, parameter, logit, variance)
            ]
            return [total + weight * x for total, x in zip(sums, terms, strict=True)], None

        zeros = [jnp.zeros_like(mean)] * 4 + [jnp.zeros(())] * 2
        # Unrolled, an accelerator reads the tile only once.
        unroll = jax.default_backend() != "cpu"
        sums = lax.scan(add, zeros, hermite_points(nodes), unroll=unroll)[0]
        by_variance = -sums[2] / (2 * sd), -sums[3] / (4 * sd**2)
        return CellDerivatives(sums[0], sums[1], sums[4][None], sums[5][None, None], *by_variance)
