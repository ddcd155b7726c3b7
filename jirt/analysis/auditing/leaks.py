"""Evidence that a subject has seen a share of the answers, and that a run is erratic."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from jirt.analysis.auditing.cell_expectations import CellExpectations
from jirt.analysis.auditing.regression import Problems, solve
from jirt.posterior.observations import thinned
from jirt.support.progress import tracked

_SHARES = np.array([0, 0.02, 0.06, 0.12, 0.2, 0.32, 0.5, 0.7])
_FOLDS, _MOST_PEERS, _MOST_FACTORS, _MOST_BENCHMARKS = 5, 400, 6, 12
_ABILITY_SD, _HABIT_SD, _SHAPE_SD = 2.0, 0.3, 0.1  # priors: in SDs of ability; in logits
_BANDS = 8
_LIFT = 2.0  # the fewest SDs that a leak adds to a score that is not right or wrong


class Leaks(NamedTuple):
    z: np.ndarray  # about standard normal without a leak
    share: np.ndarray


class Habits:
    """The directions, over items, in which honest subjects stray from the fit's expectation.

    A subject is never judged by directions that were learnt from its own answers.
    """

    def __init__(self, reference: CellExpectations) -> None:
        self.subjects = reference.subjects.index
        self.fold = reference.ability.argsort().argsort() % _FOLDS
        self.basic = [_SHAPE_SD * _unit(x) for x in (reference.trend, reference.link.mean(0))]
        self.trend = reference.trend
        told = np.median((reference.prior_weight * reference.link_slope) @ self.trend**2)
        self.rerun_sd = np.sqrt(2 / (told + 1))  # of a subject's ability, between two runs
        self.basic.append(_SHAPE_SD * np.ones(len(reference.items)))
        if "benchmark" in reference.items:
            codes = pd.factorize(reference.items["benchmark"])[0]
            largest = np.argsort(-np.bincount(codes + 1))[:_MOST_BENCHMARKS] - 1
            self.basic += [_HABIT_SD * (codes == k) for k in largest if 0 < (codes == k).mean() < 1]
        peers = reference.ability.argsort()
        self.peers = peers[thinned(len(peers), min(len(peers), _MOST_PEERS))]
        self.own = own = reference.take(self.peers, slice(None))
        self.gradient, self.weight = own.prior_weight * own.error, own.prior_weight * own.link_slope

    def folds(self, subjects: pd.Index) -> np.ndarray:
        """A subject that the reference lacks has a fold of its own, with every peer."""
        return np.append(self.fold, _FOLDS)[self.subjects.get_indexer(subjects)]

    def normal_scores(self, expectations: CellExpectations) -> np.ndarray:
        """Residuals by their rank among the peers' at a like expectation, since they skew."""
        expected, residual = (getattr(self.own, x)[self.own.seen] for x in ("expected", "residual"))
        edges = np.quantile(expected, np.arange(1, _BANDS) / _BANDS)
        bands, scores = (
            np.searchsorted(edges, expectations.expected),
            np.zeros_like(expectations.expected),
        )
        for band in range(_BANDS):
            pool, cells = np.sort(residual[np.searchsorted(edges, expected) == band]), bands == band
            rank = sum(
                np.searchsorted(pool, expectations.residual[cells], x) for x in ("left", "right")
            )
            scores[cells] = ndtri((rank + 1) / (2 * len(pool) + 2))
        return scores * expectations.seen

    def design(self, fold: int, later: bool) -> np.ndarray:
        """Items by terms, each scaled so that its coefficient is standard normal."""
        others = self.fold[self.peers] != fold
        gradient, weight = self.gradient[others], self.weight[others]
        count = min(_MOST_FACTORS, len(gradient) // 4)
        factors = (
            np.linalg.eigh(gradient @ gradient.T)[1][:, : -1 - count : -1] * len(gradient) ** 0.5
        )
        loadings = (factors.T @ gradient) / ((factors**2).T @ weight + weight.sum(0).mean() / 2)
        sd = self.rerun_sd if later and fold < _FOLDS else _ABILITY_SD
        return np.column_stack(
            [*self.basic, *(_HABIT_SD * _unit(x) for x in loadings), sd * self.trend]
        )


def _unit(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / max(values.std(), 1e-3)


def leaks(expectations: CellExpectations, habits: Habits, *, later: bool) -> Leaks:
    """A likelihood ratio, with each subject's level, slope and habits estimated afresh.

    In `later` data, which the fit has not seen, a fitted subject is held near its ability.
    """
    link = expectations.link if later else expectations.held_out
    profiles, fold = (
        np.zeros((len(expectations.subjects), len(_SHARES))),
        habits.folds(expectations.subjects.index),
    )
    if expectations.counted or expectations.source == "votes":
        profile, cells = (
            _with_floor,
            (np.nan_to_num(expectations.observed), expectations.prior_weight, link),
        )
    else:
        profile = _with_lift
        cells = (
            habits.normal_scores(expectations),
            expectations.seen.astype(np.float32),
            np.zeros_like(link),
        )
    for number in tracked("Looking for leaks", folds := np.unique(fold), len(folds)):
        rows = fold == number
        problems = Problems(cells[0][rows], cells[1][rows], cells[2][rows], profile is _with_floor)
        profiles[rows] = profile(problems, habits.design(number, later))
    return _peaks(profiles - profiles[:, :1])


def _with_floor(problems: Problems, design: np.ndarray) -> np.ndarray:
    """The leaked share of the items is answered rightly, whatever the subject's ability."""
    profile, start = np.full((len(problems.observed), len(_SHARES)), -np.inf), None
    rows, sds = np.arange(len(profile)), np.ones(design.shape[1])
    for number, share in enumerate(_SHARES):
        start, _, profile[rows, number] = solve(problems, design, sds, start, share)
        # Past its peak, a profile only falls.
        rising = profile[rows, number] > profile[rows].max(1) - (1 if number > 1 else np.inf)
        rows, start = rows[rising], start[rising]
        problems = Problems(*(x[rising] for x in problems[:3]), True)  # type: ignore[call-arg]
        if not len(rows):
            break
    return profile


def _with_lift(problems: Problems, design: np.ndarray) -> np.ndarray:
    """The leaked share of the residuals is shifted upward. EM finds how far, and their SD."""
    fitted = solve(problems, design, np.ones(design.shape[1])).coefficients
    z, seen = problems.observed - np.float32(fitted @ design.T), problems.prior_weight > 0
    count, profile = np.maximum(seen.sum(1, keepdims=True), 1), []

    def average(values: np.ndarray) -> np.ndarray:
        return (seen * values).sum(1, keepdims=True, dtype=np.float32) / np.float32(count)

    z = z - average(z)
    spread = average(z**2) + np.float32(1e-3)
    for share in _SHARES.astype("f4"):
        lift, variance, centre = _LIFT * np.sqrt(spread), spread, np.zeros_like(spread)
        for _ in range(12 if share else 1):
            gap = z - centre
            odds = share / (1 - share) * np.exp((lift * (gap - lift / 2) / variance).clip(max=40))
            density = np.log1p(odds) + np.log1p(-share) - (gap**2 / variance + np.log(variance)) / 2
            found, moment = average(lifted := odds / (1 + odds)), average(lifted * z)
            lift = np.maximum(moment / (found * (1 - found) + np.float32(1e-9)), _LIFT)
            centre = -lift * found
            variance = spread - 2 * lift * moment + lift**2 * found * (1 - found)
            variance = np.maximum(variance, spread / 20)
        profile.append((count * average(density))[:, 0])
    return np.transpose(profile)


def _peaks(profiles: np.ndarray) -> Leaks:
    """The signed root of each likelihood ratio, from a parabola through the best three points."""
    middle = profiles.argmax(1).clip(1, len(_SHARES) - 2)
    x, y = (
        np.take_along_axis(np.broadcast_to(v, profiles.shape), middle[:, None] + [[-1, 0, 1]], 1).T
        for v in (_SHARES, profiles)
    )
    first, second = np.diff(y, axis=0) / np.diff(x, axis=0)
    bend = np.minimum((second - first) / (x[2] - x[0]), -1.0)
    top = (x[0] + x[1]) / 2 - first / (2 * bend)
    share = top.clip(x[0], x[2])
    height = np.maximum(y[0] + (share - x[0]) * (first + bend * (share - x[1])), profiles.max(1))
    # With its peak below a share of 0, the same parabola tells how far.
    z = np.where(top > 0, np.sqrt(2 * height), top * np.sqrt(-2 * bend))
    return Leaks(np.maximum(z, -5), share)


def misfit(expectations: CellExpectations, link: np.ndarray) -> np.ndarray:
    """A z-score that is high where answers are less orderly than the model expects."""
    if not expectations.counted:
        count = np.maximum(expectations.seen.sum(1), 1)
        # Wilson and Hilferty's cube root makes a mean square nearly normal.
        root = ((expectations.residual**2).sum(1) / count) ** (1 / 3)
        return (root - 1 + 2 / (9 * count)) / np.sqrt(2 / (9 * count))
    # Minus the lz statistic, with Snijders's correction for the fitted ability.
    chance, prior_weight, slope = expit(link), expectations.prior_weight, expectations.trend
    weight = prior_weight * chance * (1 - chance)
    along = (weight * link) @ slope / (weight @ slope**2 + 1e-9)
    contrast = link - np.outer(along, slope)
    error = prior_weight * (np.nan_to_num(expectations.observed) - chance)
    return -(error * contrast).sum(1) / np.sqrt((weight * contrast**2).sum(1) + 1e-9)
