"""The range that a metric's scores lie in, and the map from there to the real line."""

import math
from collections.abc import Iterable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import scipy  # It loads `special` on first use, which reading a file never makes.

from jirt.support.errors import DataError

UNBOUNDED, LOG = "unbounded", "log"

Range = tuple[float, float] | str

_RUBRICS = ((1.0, 5.0), (0.0, 5.0), (1.0, 7.0), (1.0, 10.0), (0.0, 10.0))
_SHORT_RUBRICS = ((0, 2), (0, 3), (0, 4), (1, 3), (1, 4))  # only where both ends are reached
_MOST_RATERS = 12


def numbers(given: Any) -> tuple[float, ...]:
    """Empty unless `given` is a run of finite numbers."""
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else []
    usable = all(isinstance(x, Real) and math.isfinite(x) for x in values)
    return tuple(map(float, values)) if usable else ()


def as_range(option: str, given: Any) -> Range:
    if isinstance(given, str) and given in (UNBOUNDED, LOG):
        return given
    if len(ends := numbers(given)) != 2 or ends[0] >= ends[1]:
        raise DataError(
            f"{option}={given!r} is no range; give the least and the greatest possible score, as "
            f"in (0, 100), or {UNBOUNDED!r} or {LOG!r}. Where less is better, set "
            "`lower_is_better`."
        )
    return ends[0], ends[1]


def recognise(scores: np.ndarray) -> Range:
    """The usual range that holds these scores. Anything that is not plain is unbounded."""
    distinct = np.unique(scores)
    least, most = distinct[0], distinct[-1]
    if least > -1e-6 and most < 1 + 1e-6:
        return 0.0, 1.0
    # Ratings, and their means over a few raters, lie on a grid. A log of tokens does not.
    multiples = (distinct * raters for raters in range(1, _MOST_RATERS + 1))
    if any((np.abs(x - x.round()) < 0.04).mean() > 0.95 for x in multiples):
        if (least, most) in _SHORT_RUBRICS:
            return float(least), float(most)
        for low, high in _RUBRICS:
            if low <= least and most <= high:
                return low, high
    return (0.0, 100.0) if least >= 0 and 10 < most <= 100 + 1e-4 else UNBOUNDED


def find_resolution(scores: np.ndarray, low: float, high: float) -> float:
    """How near to an end of the range the scores come without reaching it, a few strays aside.

    Many metrics print three decimals and yet jump from 0 to 1.5, so the decimals are no guide.
    """
    inside = np.minimum(scores - low, high - scores)
    inside = inside[inside > 1e-6 * (high - low)]
    return float(f"{np.quantile(inside, 0.01, method='higher'):.4g}") if len(inside) else high - low


def describe(bounds: Range, lower_is_better: bool) -> str:
    text = bounds if isinstance(bounds, str) else "{:g} to {:g}".format(*bounds)
    return text + (", lower is better" if lower_is_better else "")


class Scale(NamedTuple):
    bounds: Range
    lower_is_better: bool
    resolution: float

    @property
    def margin(self) -> float:
        """A score within this share of the range from an end is censored."""
        if isinstance(self.bounds, str):
            return 0.0
        return min(self.resolution / (self.bounds[1] - self.bounds[0]) / 2, 0.5)

    def upwards(self, scores: np.ndarray) -> np.ndarray:
        """Scores turned so that higher is better, and as shares of the range if there is one."""
        if isinstance(self.bounds, str):
            return -scores if self.lower_is_better else scores
        low, high = self.bounds
        return ((high - scores) if self.lower_is_better else (scores - low)) / (high - low)

    def restore(self, shares: np.ndarray) -> np.ndarray:
        """The reverse of `upwards`."""
        if isinstance(self.bounds, str):
            return self.upwards(shares)
        low, high = self.bounds
        return low + (high - low) * (1 - shares if self.lower_is_better else shares)

    def recorded(self, latent: np.ndarray) -> np.ndarray:
        """The scores that these values on the real line are written down as."""
        if isinstance(self.bounds, str):
            return np.exp(self.restore(latent)) if self.bounds == LOG else self.restore(latent)
        share, edge = scipy.special.expit(latent), self.margin
        return self.restore(np.where(share < edge, 0, np.where(share > 1 - edge, 1, share)))

    def latent(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each score on the real line, and -1 or +1 where the truth lies below or above that."""
        if self.bounds == LOG:  # A 0 lies somewhere below what can be recorded.
            side = self.upwards(-(scores < self.resolution / 2).astype(np.int8))
            return self.upwards(np.log(np.maximum(scores, self.resolution / 2))), side
        shares = self.upwards(scores)
        if isinstance(self.bounds, str):
            return shares, np.zeros(shares.shape, np.int8)
        edge = self.margin
        side = (shares > 1 - edge).astype(np.int8) - (shares < edge)
        return scipy.special.logit(np.clip(shares, edge, 1 - edge)), side
