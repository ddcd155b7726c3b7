"""Right and wrong answers: the binomial, and for correlated trials the beta-binomial."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jirt.arrays import Array, as_float, random, xp
from jirt.arrays.functions import sigmoid, special
from jirt.arrays.random import Key
from jirt.data.cells import Cells
from jirt.data.entry_errors import check_binary
from jirt.data.parts import Parts
from jirt.likelihoods.base import Likelihood, hermite_points, logit_sd, sum_over_nodes
from jirt.likelihoods.hyperpriors import Beta, Hyperpriors

REPEAT_SITE = "repeat_correlation"

_FARTHEST, _LARGEST_EXPONENT = 30.0, 85.0  # logits; beyond these, float32 would overflow
_NODES_FOR_CORRELATION = 5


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
    head = xp.where(count > 1, chance + step, 1) * xp.where(count > 2, chance + 2 * step, 1)
    base, rest = chance + 3 * step, xp.maximum(count - 3, 0)
    near = step / base
    far = near / (1 + rest * near)
    series = (far - near) / 12 - (far**2 * far - near**2 * near) / 360
    tail = rest * (xp.log(base) - 1) + (1 / near + rest - 0.5) * xp.log1p(rest * near) + series
    return xp.log(head) + tail


def _rising_derivatives(chance: Array, step: Array, count: Array) -> tuple[Array, Array]:
    """The first derivative of `_log_rising` in the chance, and minus the second."""
    one, two = ((count > k) / (chance + k * step) for k in (1, 2))
    rest, near = xp.maximum(count - 3, 0), step / (chance + 3 * step)
    far = near / (1 + rest * near)
    # The series of the digamma and trigamma functions, as multiples of ``near - far``.
    drop, total, squares, both = rest * near * far, near + far, near**2 + far**2, near * far
    first = xp.log1p(rest * near) + drop * (0.5 + total / 12 - total * squares / 120)
    second = 1 + total / 2 + (squares + both) / 6 - (squares * (squares + both) - both**2) / 30
    return one + two + first / step, one**2 + two**2 + drop * second / step**2


def _step(cells: Counts) -> Array:
    """What a trial adds to the chance that later ones agree with it, before normalising."""
    correlation = xp.clip(cells.correlation, 1e-7, 1 - 1e-7)
    return correlation / (1 - correlation)


def _log_later_trials(cells: Counts, logit: Array) -> Array:
    """The log probability of the trials after a cell's first success and first failure."""
    step = _step(cells)
    return (
        _log_rising(sigmoid(logit), step, cells.successes)
        + _log_rising(sigmoid(-logit), step, cells.trials - cells.successes)
        - _log_rising(1.0, step, cells.trials)
    )


def _later_derivatives(cells: Counts, logit: Array) -> tuple[Array, Array]:
    """The first two of `_log_later_trials`."""
    step, right, wrong = _step(cells), sigmoid(logit), sigmoid(-logit)
    of_right = _rising_derivatives(right, step, cells.successes)
    of_wrong = _rising_derivatives(wrong, step, cells.trials - cells.successes)
    first = right * wrong * (of_right[0] - of_wrong[0])
    return first, (wrong - right) * first - (right * wrong) ** 2 * (of_right[1] + of_wrong[1])


def _logistic_averages(mean: Array, sd: Array, nodes: int, higher: bool) -> list[Array]:
    """`Likelihood.averages` of the sigmoid and of its derivative, a mirror pair of nodes at a time.

    With ``C = 2 cosh(m)``, ``S = 2 sinh(m)``, and c and s the same of d, the means over ``m +- d``
    are ``(1 + S / (C + c)) / 2`` and ``(2 + C c / 2) / (C + c)**2``; and half the latter's
    difference is ``-S s / 2 / (C + c)**2``. So a pair takes one exponential and two divisions.
    """
    points, weights = hermite_points(nodes + nodes % 2)
    odds = xp.exp(xp.clip(mean, -_FARTHEST, _FARTHEST))
    against, sd = 1 / odds, xp.minimum(sd, _LARGEST_EXPONENT / float(points[-1]))
    cosh, sinh = odds + against, odds - against

    def terms(node: Array, weight: Array) -> list[Array]:
        up = xp.exp(node * sd)
        down = 1 / up
        own = up + down
        share = weight / (cosh + own) ** 2
        found = [share, share * own]
        if higher:
            found += [node * share * (up - down), (node**2 - 1) * share * (2 + cosh / 2 * own)]
        return found

    zeros = [xp.zeros_like(mean)] * (2 + 2 * higher)
    sums = sum_over_nodes(terms, zeros, points[points > 0], 2 * weights[points > 0])
    found = [(1 + sinh * (cosh * sums[0] + sums[1])) / 2, 2 * sums[0] + cosh * sums[1] / 2]
    return [*found, sinh * sums[2] / -2, sums[3]] if higher else found


def _firsts(cells: Counts) -> Counts:
    """A cell's first success and first failure, which count as independent trials."""
    successes = xp.minimum(cells.successes, 1)
    return Counts(successes, successes + xp.minimum(cells.trials - cells.successes, 1))


@dataclass(frozen=True)
class Binomial(Likelihood):
    """Successes in trials that each have probability ``sigmoid(logit)``.

    Where the cells have a correlation this is the beta-binomial: at 0 the trials are independent,
    and at 1 they are a single trial.
    """

    correlated: bool = False  # whether a fit learns the correlation

    runs_in_numpy = True

    def check(self, parts: Parts) -> None:
        check_binary(parts)

    def encode(self, cells: Cells) -> tuple[np.ndarray, ...]:
        return cells.arrays

    def hyperpriors(self) -> Hyperpriors:
        return {REPEAT_SITE: Beta(1.0, 1.0)} if self.correlated else {}

    def parameter(self, hyper: Mapping[str, Array]) -> Array | None:
        return hyper[REPEAT_SITE][..., None] if self.correlated else None

    def decode(self, arrays: tuple[Array, ...], parameter: Array | None = None) -> Counts:
        """One array is each answer's sign; two are the successes and the trials."""
        if len(arrays) == 1:
            sign = as_float(arrays[0])
            return Counts(xp.maximum(sign, 0), xp.abs(sign))
        return Counts(as_float(arrays[0]), as_float(arrays[1]), *arrays[2:] or [parameter])

    def log_density(self, cells: Counts, logit: Array) -> Array:
        """The log-likelihood, less `log_constant`, in a form that neither tail overflows."""
        if cells.correlation is not None:
            return self.log_density(_firsts(cells), logit) + _log_later_trials(cells, logit)
        magnitude = xp.abs(logit)
        # In terms of |logit| alone, so that its kink cancels and autodiff is right at 0.
        shortfall = (cells.trials * magnitude - (2 * cells.successes - cells.trials) * logit) / 2
        return -shortfall - cells.trials * xp.log(1 + xp.exp(-magnitude))

    def log_constant(self, cells: Counts) -> Array:
        failures = cells.trials - cells.successes
        whole, right, wrong = (
            special.gammaln(x + 1) for x in (cells.trials, cells.successes, failures)
        )
        return whole - right - wrong

    def derivatives(self, cells: Counts, logit: Array) -> tuple[Array, Array]:
        if cells.correlation is not None:
            residual, weight = self.derivatives(_firsts(cells), logit)
            first, second = _later_derivatives(cells, logit)
            return residual + first, xp.maximum(weight - second, 0)
        odds = xp.exp(xp.minimum(logit, _LARGEST_EXPONENT))
        wrong = 1 / (1 + odds)
        right = odds * wrong
        # In this form neither tail loses its digits.
        residual = cells.successes * wrong - (cells.trials - cells.successes) * right
        return residual, cells.trials * right * wrong

    def averages(
        self,
        arrays: tuple[Array, ...],
        parameter: Array | None,
        mean: Array,
        variance: Array,
        nodes: int,
        higher: bool,
    ) -> list[Array]:
        cells = self.decode(arrays, parameter)
        if cells.correlation is None:
            chance, *rest = _logistic_averages(mean, logit_sd(variance), nodes, higher)
            return [cells.successes - cells.trials * chance, *(cells.trials * x for x in rest)]
        # The derivatives in the correlation are dear, and smooth.
        few = super().averages(
            arrays, parameter, mean, variance, min(nodes, _NODES_FOR_CORRELATION), False
        )
        held = (*arrays, xp.asarray(parameter, mean.dtype))
        found = super().averages(held, None, mean, variance, nodes, higher)
        return [*found[:2], *few[2:], *found[2:]]

    def smooth_over(self, parameter: Array) -> Array:
        return parameter * (1 - parameter)

    def with_rise(self, logit: Array, parameter: Any = None) -> tuple[Array, Array, Array]:
        mean = self.mean(logit)
        variance = mean**2 * xp.exp(xp.minimum(-logit, _LARGEST_EXPONENT))
        return mean, variance, variance

    def curvature_bound(self, cells: Counts, logit: Array) -> Array:
        """The Jaakkola-Jordan curvature: its parabola touches the loss and never dips below."""
        magnitude = xp.abs(logit)
        tail = xp.exp(-magnitude)
        bound = (1 - tail) / (2 * (1 + tail) * xp.maximum(magnitude, 0.02))
        return cells.trials * xp.where(magnitude < 0.02, 0.25, bound)

    def mean(self, logit: Array) -> Array:
        return sigmoid(logit)

    def variance(self, cells: Counts, logit: Array) -> Array:
        inflation = 1 if cells.correlation is None else 1 + (cells.trials - 1) * cells.correlation
        return cells.trials * inflation * self.mean(logit) * self.mean(-logit)

    def sample(self, key: Key, trials: Any, logit: Array, parameter: Any = None) -> Array:
        chance = self.mean(logit)
        if isinstance(trials, int) and trials == 1:
            return (random.uniform(key, chance.shape) < chance).astype(np.int8)
        if parameter is not None:
            key, cell_key = random.split(key)
            size = 1 / xp.clip(parameter, 1e-6, 1 - 1e-6) - 1
            chance = random.beta(cell_key, size * chance + 1e-20, size * (1 - chance) + 1e-20)
        return random.binomial(key, trials, chance)
