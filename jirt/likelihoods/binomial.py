"""Right and wrong answers: the binomial, and for correlated trials the beta-binomial."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from operator import iadd
from typing import Any, NamedTuple

import numpy as np

from jirt.arrays import Array, as_float, random, xp
from jirt.arrays.functions import sigmoid, special
from jirt.arrays.random import Key
from jirt.data.cells import Cells
from jirt.data.entry_errors import check_binary
from jirt.data.parts import Parts
from jirt.likelihoods.base import Likelihood
from jirt.likelihoods.hyperpriors import Beta, Hyperpriors

REPEAT_SITE = "repeat_correlation"

_FARTHEST, _LARGEST_EXPONENT = 30.0, 85.0  # logits; beyond these, float32 would overflow
_NODES_FOR_CORRELATION, _NODES_FOR_REPEATS = 4, 10


class Counts(NamedTuple):
    """Cells as floats. A missing cell has no trials, and so adds nothing to any sum."""

    successes: Array
    trials: Array
    correlation: Array | None = None  # between two trials of a cell; None if independent


def _chances(logit: Array) -> tuple[Array, Array]:
    """Of a right answer and of a wrong one, each with all its digits."""
    odds = xp.exp(xp.clip(logit, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))
    wrong = 1 / (1 + odds)
    return odds * wrong, wrong


def _loss_terms(cells: Counts, logit: Array) -> tuple[Array, Array]:
    """Minus the log-likelihood is ``first + trials * log(1 + second)``."""
    magnitude = xp.abs(logit)
    # In terms of |logit| alone, so that its kink cancels and autodiff is right at 0.
    return cells.trials * ((magnitude + logit) * 0.5) - cells.successes * logit, xp.exp(-magnitude)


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
    step, (right, wrong) = _step(cells), _chances(logit)
    return (
        _log_rising(right, step, cells.successes)
        + _log_rising(wrong, step, cells.trials - cells.successes)
        - _log_rising(1.0, step, cells.trials)
    )


def _later_derivatives(cells: Counts, logit: Array) -> tuple[Array, Array]:
    """The first two of `_log_later_trials`."""
    step, (right, wrong) = _step(cells), _chances(logit)
    of_right = _rising_derivatives(right, step, cells.successes)
    of_wrong = _rising_derivatives(wrong, step, cells.trials - cells.successes)
    first = right * wrong * (of_right[0] - of_wrong[0])
    return first, (wrong - right) * first - (right * wrong) ** 2 * (of_right[1] + of_wrong[1])


@cache
def even_points(count: int) -> tuple[list[float], list[float]]:
    """The upper half of a midpoint rule for a standard normal, with the weight of each mirror pair.

    It converges as fast as Gauss-Hermite on a sigmoid (Trefethen and Weideman, 2014).
    """
    nodes = (np.arange(-(-count // 2)) + 0.5) * np.sqrt(4 * np.pi / (count + 1))
    weights = np.exp(-(nodes**2) / 2) / np.exp(-(nodes**2) / 2).sum()
    return (nodes / np.sqrt(weights @ nodes**2)).tolist(), weights.tolist()


def _logistic_averages(mean: Array, variance: Array, count: int, higher: bool) -> list[Array]:
    """`Likelihood.averages` of the sigmoid and of its derivative, with one exponential a cell.

    With ``C = 2 cosh(m)``, ``S = 2 sinh(m)``, and c and s the same of d, the means over ``m +- d``
    are ``(1 + S / (C + c)) / 2`` and ``(2 + C c / 2) / (C + c)**2``; and half the latter's
    difference is ``-S s / 2 / (C + c)**2``. The nodes are evenly spaced, so that each c follows
    from the two before it, and the first from its series.
    """
    nodes, weights = even_points(count)
    odds = xp.exp(xp.clip(mean, -_FARTHEST, _FARTHEST))
    against = 1 / odds
    cosh, sinh = odds + against, odds - against
    square = nodes[0] ** 2 * xp.clip(variance, 1e-5, (_LARGEST_EXPONENT / nodes[-1]) ** 2)
    before = own = 2 + square * (1 + square * (1 / 12 + square * (1 / 360)))
    stride, sums = own * own - 2 if len(nodes) > 1 else 0, [0.0] * (2 + 2 * higher)
    if higher:
        odd = xp.sqrt(square) * (2 + square * (1 / 3 + square * (1 / 60)))
        odd_before = -odd
    for node, weight in zip(nodes, weights, strict=True):
        share = weight / (cosh + own) ** 2
        terms = [share, share * own]
        if higher:
            terms += [node * share * odd, (node**2 - 1) * (2 * share + cosh * terms[1] / 2)]
        sums = terms if node == nodes[0] else list(map(iadd, sums, terms))
        if node < nodes[-1]:
            before, own = own, stride * own - before
            if higher:
                odd_before, odd = odd, stride * odd - odd_before
    found = [0.5 + sinh * (cosh * sums[0] + sums[1]) * 0.5, 2 * sums[0] + cosh * sums[1] * 0.5]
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
            return Counts(xp.clip(sign, 0, 1), xp.abs(sign))
        return Counts(as_float(arrays[0]), as_float(arrays[1]), *arrays[2:] or [parameter])

    def log_density(self, cells: Counts, logit: Array) -> Array:
        """The log-likelihood, less `log_constant`, in a form that neither tail overflows."""
        if cells.correlation is not None:
            return self.log_density(_firsts(cells), logit) + _log_later_trials(cells, logit)
        shortfall, tail = _loss_terms(cells, logit)
        return -shortfall - cells.trials * xp.log(1 + tail)

    def with_loss(self, cells: Counts, logit: Array) -> tuple[Array, Array, Array, Array]:
        """For the MM solvers: `derivatives`, and `_loss_terms`, from one exponential."""
        shortfall, tail = _loss_terms(cells, logit)
        likelier = 1 / (1 + tail)
        right = 0.5 + xp.copysign(likelier - 0.5, logit)
        return (
            cells.successes - cells.trials * right,
            cells.trials * tail * likelier**2,
            shortfall,
            tail,
        )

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
        right, wrong = _chances(logit)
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
            chance, *rest = _logistic_averages(mean, variance, nodes, higher)
            return [cells.successes - cells.trials * chance, *(cells.trials * x for x in rest)]
        # The derivatives in the correlation are dear, and smooth.
        few = super().averages(
            arrays, parameter, mean, variance, min(nodes, _NODES_FOR_CORRELATION), False
        )
        held = (*arrays, xp.asarray(parameter, mean.dtype))
        found = super().averages(held, None, mean, variance, min(nodes, _NODES_FOR_REPEATS), higher)
        return [*found[:2], *few[2:], *found[2:]]

    def smooth_over(self, parameter: Array) -> Array:
        return parameter * (1 - parameter)

    def with_rise(self, logit: Array, parameter: Any = None) -> tuple[Array, Array, Array]:
        right, wrong = _chances(logit)
        return right, (variance := right * wrong), variance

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
        return cells.trials * inflation * self.with_rise(logit)[1]

    def sample(self, key: Key, trials: Any, logit: Array, parameter: Any = None) -> Array:
        chance = self.mean(logit)
        if isinstance(trials, int) and trials == 1:
            return (random.uniform(key, chance.shape) < chance).astype(np.int8)
        if parameter is not None:
            key, cell_key = random.split(key)
            size = 1 / xp.clip(parameter, 1e-6, 1 - 1e-6) - 1
            chance = random.beta(cell_key, size * chance + 1e-20, size * (1 - chance) + 1e-20)
        return random.binomial(key, trials, chance)
