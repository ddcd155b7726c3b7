"""What a likelihood of scores must give, and what follows from that."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from jirt.arrays import Array, Float, as_float, loops, xp
from jirt.arrays.backend import has_accelerator, in_jax
from jirt.arrays.derivatives import jvp, two_derivatives
from jirt.arrays.random import Key
from jirt.data.cells import Cells
from jirt.data.parts import Parts
from jirt.likelihoods.hyperpriors import Hyperpriors

_NEGLIGIBLE = 1e-6  # weight of a node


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


@cache
def hermite_points(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The Gauss-Hermite nodes and weights for a standard normal, less any that weigh nothing."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    kept = weights > _NEGLIGIBLE * weights.sum()
    return nodes[kept], weights[kept] / weights[kept].sum()


def sum_over_nodes(
    terms: Callable[..., list[Array]], zeros: list[Array], *rule: Any
) -> list[Array]:
    """Add up ``terms(node, weight)`` over a quadrature `rule`."""

    def add(sums: list[Array], point: tuple) -> tuple[list[Array], None]:
        return [total + x for total, x in zip(sums, terms(*point), strict=True)], None

    # Unrolled, the tile is read only once; but on a CPU a long rule then takes long to compile.
    unroll = len(rule[0]) <= 2 or (in_jax() and has_accelerator())
    return loops.scan(add, zeros, tuple(map(as_float, rule)), unroll=unroll)[0]


def logit_sd(variance: Array) -> Array:
    return xp.sqrt(xp.clip(variance, 1e-5, np.inf))


@dataclass(frozen=True)
class Likelihood:
    """The distribution of a cell's score given its logit, which is the linear predictor.

    A new one needs `log_density`, `mean`, `variance` and `sample`. Instances are static under JIT.
    A cell may have several *layers*, each with its own logit; they are the arrays' first axis.
    """

    runs_in_numpy: ClassVar[bool] = False  # whether it keeps to `jirt.arrays`, and so needs no JAX

    def check(self, parts: Parts) -> None:
        """Refuse scores that it cannot give."""

    def encode(self, cells: Cells) -> tuple[np.ndarray, ...]:
        """The arrays that a device holds, cell for cell. Zeros stand for a missing score."""
        return cells.totals, cells.trials

    def decode(self, arrays: tuple[Array, ...], parameter: Array | None = None) -> Any:
        """Widen those arrays. Inside a kernel this fuses, and takes no memory."""
        return Scores(as_float(arrays[0]), as_float(arrays[1]), parameter)

    def hyperpriors(self) -> Hyperpriors:
        """The prior of each site that `parameter` reads."""
        return {}

    def parameter(self, hyper: Mapping[str, Array]) -> Float[Array, "*draw group ..."] | None:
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
        return xp.zeros(cells[0].shape)

    def mean(self, logit: Array) -> Array:
        """The expected score in one trial."""
        raise NotImplementedError

    def variance(self, cells: Any, logit: Array) -> Array:
        """The variance of a cell's total over its trials."""
        raise NotImplementedError

    def sample(self, key: Key, trials: Any, logit: Array, parameter: Any = None) -> Array:
        """Draw each cell's total over its trials."""
        raise NotImplementedError

    def moments(self, trials: Array, logit: Array, parameter: Any = None) -> tuple[Array, Array]:
        """The mean and the variance of each cell's total."""
        cells = self.decode((xp.zeros_like(trials), trials), parameter)
        return trials * self.mean(logit), self.variance(cells, logit)

    def with_rise(self, logit: Array, parameter: Any = None) -> tuple[Array, Array, Array]:
        """One trial's mean and variance, and the mean's derivative as all its logits rise."""
        one = xp.ones((1,) * logit.ndim, logit.dtype)
        (mean, variance), (rise, _) = jvp(lambda x: self.moments(one, x, parameter), logit)
        return mean, variance, rise

    def information(self, logit: Array, slope: Array, parameter: Any = None) -> Array:
        """Fisher's, in one trial, about a move of the logits by `slope`; summed over the layers.

        This is ``(d mean)**2 / variance``, which is exact in an exponential family.
        """
        _, variance, rise = self.with_rise(logit, parameter)
        return ((slope * rise) ** 2 / xp.maximum(variance, 1e-30)).sum(0)

    def derivatives(self, cells: Any, logit: Array) -> tuple[Array, Array]:
        """The first derivative of `log_density` and minus the second, or 0 if that is negative."""
        first, second = two_derivatives(lambda x: self.log_density(cells, x), logit)
        return first, xp.maximum(-second, 0)

    def all_derivatives(
        self, arrays: tuple[Array, ...], parameter: Array | None, logit: Array, variance: Array
    ) -> tuple[Array, ...]:
        """Those two, and then the same in any scalar parameter.

        The `variance` is that of the logit's posterior.
        """
        found = self.derivatives(self.decode(arrays, parameter), logit)
        if parameter is None:
            return found
        density = partial(self._density_in_parameter, arrays, logit)
        first, second = two_derivatives(density, parameter, self.smooth_over(parameter))
        return *found, first, -second

    def gradients(
        self, arrays: tuple[Array, ...], parameter: Array | None, logit: Array
    ) -> tuple[Array, Array | None]:
        """For a sampler: the whole of each cell's gradient in its logits, and in any parameter."""
        first = self.derivatives(self.decode(arrays, parameter), logit)[0]
        if parameter is None:
            return first, None
        density = partial(self._density_in_parameter, arrays, logit)
        return first, jvp(density, parameter, scale=self.smooth_over(parameter))[1]

    def _density_in_parameter(self, arrays: tuple[Array, ...], logit: Array, x: Array) -> Array:
        return self.log_density(self.decode(arrays, x), logit)

    def smooth_over(self, parameter: Array) -> Array:
        """How far the parameter lies from any bound, which limits a step in its differences."""
        return xp.abs(parameter)

    def averages(
        self,
        arrays: tuple[Array, ...],
        parameter: Array | None,
        mean: Array,
        variance: Array,
        nodes: int,
        higher: bool,
    ) -> list[Array]:
        """The means of `all_derivatives` over normal logits, by Gauss-Hermite quadrature.

        With `higher`, two more follow: the curvature times the first two Hermite polynomials.
        """
        sd = logit_sd(variance)

        def terms(node: Array, weight: Array) -> list[Array]:
            found = self.all_derivatives(arrays, parameter, mean + node * sd, variance)
            weighted = [weight * x for x in found]
            return weighted + ([node * weighted[1], (node**2 - 1) * weighted[1]] if higher else [])

        count = 2 + 2 * (parameter is not None) + 2 * higher
        return sum_over_nodes(terms, [xp.zeros_like(mean)] * count, *hermite_points(nodes))

    def expect(
        self,
        arrays: tuple[Array, ...],
        parameter: Array | None,
        mean: Float[Array, "layer *cell"],
        variance: Float[Array, "pair *cell"],
        nodes: int,
        higher: bool = False,
    ) -> CellDerivatives:
        """The derivatives over normal logits; with `higher`, the third and the fourth too.

        Stein's lemma, ``E f'(z) = E z f(z)``, gives those from the second.
        """
        sums = self.averages(arrays, parameter, mean, variance, nodes, higher)
        shared = [xp.zeros(())] * 2 if parameter is None else [x.sum() for x in sums[2:4]]
        found = CellDerivatives(sums[0], sums[1], shared[0][None], shared[1][None, None])
        if not higher:
            return found
        sd = logit_sd(variance)
        return found._replace(third=sums[-2] / (-2 * sd), fourth=sums[-1] / (-4 * sd**2))
