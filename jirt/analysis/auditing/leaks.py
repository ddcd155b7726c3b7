"""Evidence that a subject has seen a share of the answers, and that a run is erratic."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from jirt.analysis.auditing.regression import Problems, solve
from jirt.analysis.auditing.sheet import Sheet
from jirt.posterior.replicates import thinned
from jirt.support.progress import tracked

_SHARES = np.array([0, 0.02, 0.06, 0.12, 0.2, 0.32, 0.5, 0.7])
_FOLDS, _MOST_PEERS, _MOST_FACTORS, _MOST_BENCHMARKS = 5, 400, 6, 12
_ABILITY_SD, _HABIT_SD, _SHAPE_SD = 2.0, 0.3, 0.1  # priors: in SDs of ability; in logits
_LIFT = 2.0  # SDs that a leak adds to a score that is not right or wrong


class Leaks(NamedTuple):
    z: np.ndarray  # about standard normal without a leak
    share: np.ndarray


class Habits:
    """The directions, over items, in which honest subjects stray from the fit's expectation.

    A subject is never judged by directions that were learnt from its own answers.
    """

    def __init__(self, reference: Sheet) -> None:
        self.subjects = reference.subjects.index
        self.fold = reference.ability.argsort().argsort() % _FOLDS
        self.basic = [_SHAPE_SD * _unit(x) for x in (reference.trend, reference.link.mean(0))]
        self.trend = _ABILITY_SD * reference.trend
        self.basic.append(_SHAPE_SD * np.ones(len(reference.items)))
        if "benchmark" in reference.items:
            codes = pd.factorize(reference.items["benchmark"])[0]
            largest = np.argsort(-np.bincount(codes + 1))[:_MOST_BENCHMARKS] - 1
            self.basic += [_HABIT_SD * (codes == k) for k in largest if 0 < (codes == k).mean() < 1]
        peers = reference.ability.argsort()
        self.peers = peers[thinned(len(peers), min(len(peers), _MOST_PEERS))]
        own = reference.take(self.peers, slice(None))
        self.pull, self.weight = own.worth * own.error, own.worth * own.pace

    def folds(self, subjects: pd.Index) -> np.ndarray:
        """A subject that the reference lacks has a fold of its own, with every peer."""
        return np.append(self.fold, _FOLDS)[self.subjects.get_indexer(subjects)]

    def design(self, fold: int) -> np.ndarray:
        """Items by terms, each scaled so that its coefficient is standard normal."""
        others = self.fold[self.peers] != fold
        pull, weight = self.pull[others], self.weight[others]
        count = min(_MOST_FACTORS, len(pull) // 4)
        factors = np.linalg.eigh(pull @ pull.T)[1][:, : -1 - count : -1] * len(pull) ** 0.5
        loadings = (factors.T @ pull) / ((factors**2).T @ weight + weight.sum(0).mean() / 2)
        return np.column_stack([*self.basic, *(_HABIT_SD * _unit(x) for x in loadings), self.trend])


def _unit(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / max(values.std(), 1e-3)


def leaks(sheet: Sheet, link: np.ndarray, habits: Habits) -> Leaks:
    """A likelihood ratio, with each subject's level, slope and habits estimated afresh."""
    profiles, fold = (
        np.zeros((len(sheet.subjects), len(_SHARES))),
        habits.folds(sheet.subjects.index),
    )
    profile = _with_floor if sheet.counted or sheet.source == "votes" else _with_lift
    observed, worth = np.nan_to_num(sheet.observed), sheet.worth
    for number in tracked("Looking for leaks", folds := np.unique(fold), len(folds)):
        rows = fold == number
        problems = Problems(observed[rows], worth[rows], link[rows], sheet.bounded)
        profiles[rows] = profile(problems, habits.design(number))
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
    """The leaked share of the residuals is shifted upward. Their mean and SD are found by EM."""
    fitted = solve(problems, design, np.ones(design.shape[1])).coefficients
    link = problems.offset + np.float32(fitted @ design.T)
    mean = expit(link) if problems.bounded else link
    pace = np.maximum(mean * (1 - mean), 1e-4) if problems.bounded else 1
    z, seen = (problems.observed - mean) * np.sqrt(problems.worth / pace), problems.worth > 0
    count, profile = np.maximum(seen.sum(1, keepdims=True), 1), []

    def average(values: np.ndarray) -> np.ndarray:
        return (seen * values).sum(1, keepdims=True, dtype=np.float32) / np.float32(count)

    for share in np.float32(_SHARES):
        lifted = np.full_like(z, share)
        for _ in range(12 if share else 1):
            centre = average(z - _LIFT * lifted)
            gap = z - centre
            variance = average(gap**2 + lifted * _LIFT * (_LIFT - 2 * gap)) + 1e-3
            odds = share / (1 - share) * np.exp((_LIFT * (gap - _LIFT / 2) / variance).clip(max=40))
            lifted = odds / (1 + odds)
        density = np.log1p(odds) + np.log1p(-share) - (gap**2 / variance + np.log(variance)) / 2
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
    return Leaks(z, share)


def misfit(sheet: Sheet, link: np.ndarray) -> np.ndarray:
    """A z-score that is high where answers are less orderly than the model expects."""
    if not sheet.counted:
        count = np.maximum(sheet.seen.sum(1), 1)
        # Wilson and Hilferty's cube root makes a mean square nearly normal.
        root = ((sheet.residual**2).sum(1) / count) ** (1 / 3)
        return (root - 1 + 2 / (9 * count)) / np.sqrt(2 / (9 * count))
    # Minus the lz statistic, with Snijders's correction for the fitted ability.
    chance, worth, slope = expit(link), sheet.worth, sheet.trend
    weight = worth * chance * (1 - chance)
    along = (weight * link) @ slope / (weight @ slope**2 + 1e-9)
    contrast = link - np.outer(along, slope)
    error = worth * (np.nan_to_num(sheet.observed) - chance)
    return -(error * contrast).sum(1) / np.sqrt((weight * contrast**2).sum(1) + 1e-9)
