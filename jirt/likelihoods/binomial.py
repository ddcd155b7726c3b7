"""Right and wrong answers: the binomial, and for correlated trials the beta-binomial."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln

from jirt.data.cells import Cells
from jirt.data.entry_errors import check_binary
from jirt.data.parts import Parts
from jirt.likelihoods.base import Likelihood, two_derivatives

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

REPEAT_SITE = "repeat_correlation"


class Counts(NamedTuple):
    """Cells as floats. A missing cell has no trials, and so adds nothing to any sum."""

    successes: Array
    trials: Array
    correlation: Array | None = None  # between two trials of a cell; None if independent


def _log_rising(chance: Array, step: Array, count: Array) -> Array:
    """The sum of ``log(chance + k * step)`` over ``0 < k < count``.

    Two terms, then Stirling's series. As a difference of log-gammas it would lose every digit
    of float32 where `step` is small.
    """
    head = jnp.where(count > 1, chance + step, 1) * jnp.where(count > 2, chance + 2 * step, 1)
    base, rest = chance + 3 * step, jnp.maximum(count - 3, 0)
    near = step / base
    far = near / (1 + rest * near)
    series = (far - near) / 12 - (far**3 - near**3) / 360
    tail = rest * (jnp.log(base) - 1) + (1 / near + rest - 0.5) * jnp.log1p(rest * near) + series
    return jnp.log(head) + tail


def _log_later_trials(cells: Counts, logit: Array) -> Array:
    """The log probability of the trials after a cell's first success and first failure."""
    assert cells.correlation is not None
    correlation = jnp.clip(cells.correlation, 1e-7, 1 - 1e-7)
    step = correlation / (1 - correlation)
    return (
        _log_rising(jax.nn.sigmoid(logit), step, cells.successes)
        + _log_rising(jax.nn.sigmoid(-logit), step, cells.trials - cells.successes)
        - _log_rising(jnp.ones(()), step, cells.trials)
    )


def _firsts(cells: Counts) -> Counts:
    """A cell's first success and first failure, which count as independent trials."""
    successes = jnp.minimum(cells.successes, 1)
    return Counts(successes, successes + jnp.minimum(cells.trials - cells.successes, 1))


@dataclass(frozen=True)
class Binomial(Likelihood):
    """Successes in trials that each have probability ``sigmoid(logit)``.

    Where the cells have a correlation this is the beta-binomial: at 0 the trials are independent,
    and at 1 they are a single trial.
    """

    correlated: bool = False  # whether a fit learns the correlation

    def check(self, parts: Parts) -> None:
        check_binary(parts)

    def encode(self, cells: Cells) -> tuple[np.ndarray, ...]:
        return cells.arrays

    def hyperpriors(self) -> dict[str, "Distribution"]:
        from numpyro.distributions import Uniform

        return {REPEAT_SITE: Uniform(0.0, 1.0)} if self.correlated else {}

    def parameter(self, hyper: Mapping[str, Array]) -> Array | None:
        return hyper[REPEAT_SITE][None] if self.correlated else None

    def decode(self, arrays: tuple[Array, ...], parameter: Array | None = None) -> Counts:
        """One array is each answer's sign; two are the successes and the trials."""
        if len(arrays) == 1:
            sign = arrays[0].astype(float)
            return Counts(jnp.maximum(sign, 0), jnp.abs(sign))
        return Counts(arrays[0].astype(float), arrays[1].astype(float), *arrays[2:] or [parameter])

    def log_density(self, cells: Counts, logit: Array) -> Array:
        """The log-likelihood, less `log_constant`, in a form that neither tail overflows."""
        if cells.correlation is not None:
            return self.log_density(_firsts(cells), logit) + _log_later_trials(cells, logit)
        magnitude = jnp.abs(logit)
        # In terms of |logit| alone, so that its kink cancels and autodiff is right at 0.
        shortfall = (cells.trials * magnitude - (2 * cells.successes - cells.trials) * logit) / 2
        return -shortfall - cells.trials * jnp.log(1 + jnp.exp(-magnitude))

    def log_constant(self, cells: Counts) -> Array:
        failures = cells.trials - cells.successes
        return gammaln(cells.trials + 1) - gammaln(cells.successes + 1) - gammaln(failures + 1)

    def derivatives(self, cells: Counts, logit: Array) -> tuple[Array, Array]:
        if cells.correlation is not None:
            residual, weight = self.derivatives(_firsts(cells), logit)
            first, second = two_derivatives(partial(_log_later_trials, cells), logit)
            return residual + first, jnp.maximum(weight - second, 0)
        tail = jnp.exp(-jnp.abs(logit))
        likelier = 1 / (1 + tail)
        rarer = cells.trials * tail * likelier
        residual = jnp.where(
            logit > 0, cells.successes - cells.trials + rarer, cells.successes - rarer
        )
        return residual, rarer * likelier

    def curvature_bound(self, cells: Counts, logit: Array) -> Array:
        """The Jaakkola-Jordan curvature: its parabola touches the loss and never dips below."""
        magnitude = jnp.abs(logit)
        tail = jnp.exp(-magnitude)
        bound = (1 - tail) / (2 * (1 + tail) * jnp.maximum(magnitude, 0.02))
        return cells.trials * jnp.where(magnitude < 0.02, 0.25, bound)

    def mean(self, logit: Array) -> Array:
        return jax.nn.sigmoid(logit)

    def variance(self, cells: Counts, logit: Array) -> Array:
        inflation = 1 if cells.correlation is None else 1 + (cells.trials - 1) * cells.correlation
        return cells.trials * inflation * self.mean(logit) * self.mean(-logit)

    def sample(self, key: Array, trials: Any, logit: Array, parameter: Any = None) -> Array:
        chance = self.mean(logit)
        if isinstance(trials, int) and trials == 1:
            return jax.random.bernoulli(key, chance).astype(int)
        if parameter is not None:
            key, cell_key = jax.random.split(key)
            size = 1 / jnp.clip(parameter, 1e-6, 1 - 1e-6) - 1
            chance = jax.random.beta(cell_key, size * chance + 1e-20, size * (1 - chance) + 1e-20)
        return jax.random.binomial(key, trials, chance).astype(int)
