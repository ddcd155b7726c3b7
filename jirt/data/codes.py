"""Numbers that stand for a missing score, and others that lie far outside the scale."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from jirt.data.scales import numbers, recognise
from jirt.data.scores import is_signed
from jirt.support.errors import DataError
from jirt.support.text import counted, listed

_NINES = 10.0 ** np.arange(2, 10) - 1
USUAL_CODES = np.array([-1, -9, -100, -1000, *_NINES, *-_NINES])
_FEWEST = 8  # scores that show a scale other than right and wrong
_COMMON = 0.25  # As often as this, -1 may well be a loss or a penalty.
_BINARY = "0 and 1"
SIGNED = "the scores are -1 and +1, so -1 counts as wrong"
_CORE = (0.1, 0.9)
_REACH = 30.0  # times their range, beyond which unbounded scores are outliers


def as_codes(given: object) -> tuple[float, ...] | None:
    """The option `missing`: one number or several. An empty list, or "", says there are none."""
    if given is None:
        return None
    values = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    try:
        wanted = [float(x) for x in values if x != ""]  # type: ignore[arg-type]
    except (TypeError, ValueError):
        wanted = [np.nan]
    if len(codes := numbers(wanted)) < len(wanted):
        raise DataError(f"missing={given!r} must be a number or a list of them, such as [-1, 99].")
    return codes


class Coding(NamedTuple):
    missing: tuple[float, ...] | None = None  # as the analyst gave them; then nothing is guessed
    strict: bool = False  # Refuse a doubtful number now, and do not leave it to the model.

    def find(
        self,
        scores: np.ndarray,
        place: Callable[[int], str],
        groups: np.ndarray | None = None,
        open_ended: bool = False,
        cells: np.ndarray | None = None,
    ) -> np.ndarray | None:
        """Which scores are codes; None if none is. Each of the `groups` has its own scale.

        An `open_ended` metric, such as an error rate or a cost, may have any score from 0 up.
        Where `cells` repeat, merging would hide a doubtful number, so it is always refused.
        """
        if self.missing is not None:
            return found if (found := np.isin(scores, self.missing)).any() else None
        least, most = (x.reduce(scores, None, initial=0) for x in (np.fmin, np.fmax))
        if (least >= 0 and most <= 1) or (least == -1 and is_signed(scores)):
            return None
        if open_ended and least >= 0 and not np.isin(scores[scores >= 99], _NINES).any():
            return None
        found = np.zeros(len(scores), bool)
        by_group = {0: slice(None)} if groups is None else pd.Series(groups).groupby(groups).indices
        for rows in by_group.values():
            own = scores[rows]
            # A group in which every run failed shows no scale of its own.
            is_void = (own[own == own] == -1).all()
            codes, doubtful, scale = sort_out(scores if is_void else own, open_ended)
            odd = np.isin(own, doubtful)
            # A table of losses, ties and wins is left to the model, which the analyst must name.
            has_losses = list(doubtful) == [-1] and scale == _BINARY and odd.mean() >= _COMMON
            is_strict = is_void or (self.strict and not has_losses)
            if odd.any() and (is_strict or (cells is not None and not pd.Index(cells).is_unique)):
                at = int(np.arange(len(scores))[rows][odd.argmax()])
                raise outlier_error(place(at), scores[at], int(odd.sum()), scale)
            found[rows] = np.isin(own, codes)
        return found if found.any() else None


def outlier_error(place: str, score: float, count: int, scale: str) -> DataError:
    others = f" (one of {count:,} such)" if count > 1 else ""
    doubt = "is a usual code" if score in USUAL_CODES else "stands apart"
    return DataError(
        f"{place}: the score {score:g}{others} {doubt}; the others are {scale}. "
        f"If it marks a missing score, read with `missing={score:g}` (--missing {score:g}); if all "
        "the numbers are scores, with `missing=[]` (--missing ''); otherwise correct it."
    )


def describe_codes(codes: Counter[float]) -> list[str]:
    if not codes:
        return []
    which = listed(codes, quote=lambda x: f"{x:.0f}" if x == int(x) else f"{x:g}")  # type: ignore[call-overload]
    return [f"{counted(codes.total(), 'score')} with the code {which} counted as missing"]


def sort_out(scores: np.ndarray, open_ended: bool = False) -> tuple[np.ndarray, np.ndarray, str]:
    """The values that are surely codes, those that are doubtful, and the others' scale in words."""
    values, counts = np.unique(scores[scores == scores], return_counts=True)
    usual = np.isin(values, USUAL_CODES)
    rest, weights = values[~usual], counts[~usual]
    if not len(rest):
        return values[np.abs(values) > 100], rest, ""
    far = np.isin(rest, _lone_ends(values[~usual | (values == -1)], open_ended))
    if not open_ended:
        far[~far] = _outliers(rest[~far], weights[~far])
    plain, weights = rest[~far], weights[~far]
    codes: list[float] = []
    doubtful = list(rest[far])
    for value, count in zip(values[usual], counts[usual], strict=True):
        verdict = _judge_loss(value, plain) if open_ended else _judge(value, count, plain, weights)
        if verdict != "score":
            (codes if verdict == "code" else doubtful).append(value)
    is_binary = plain.tolist() == [0, 1]
    scale = _BINARY if is_binary else f"from {plain[0]:g} to {plain[-1]:g}"
    scale = f"all {plain[0]:g}" if len(plain) == 1 else scale
    return np.array(codes), np.array(doubtful), scale


def _judge(value: float, count: int, plain: np.ndarray, weights: np.ndarray) -> str:
    """Whether a usual code is a "code" here, a "score", or "doubtful"."""
    low, high = plain[0], plain[-1]
    is_clear = weights.sum() >= _FEWEST or plain.tolist() == [0, 1]
    if value == -1:
        if low < 0 or plain.tolist() == [1]:
            return "score"
        # A few levels, as in +4, 0 and -1, may be marks with a penalty for a wrong answer.
        is_common = count >= _COMMON * (count + weights.sum())
        if low == 0 and (len(plain) <= 4 or is_common or 10 < high <= 20):  # or points, from -1 up
            return "doubtful"
        if len(plain) <= 2 < weights.sum():
            return "doubtful"
        return "code" if is_clear or low >= 1 else "doubtful"
    if value == -high:  # the other end of a scale around 0
        return "score"
    if value < 0 and low >= -1:
        return "code"
    distance, span = max(value - high, low - value), max(high - low, 1)
    if isinstance(bounds := recognise(plain), str):
        return "doubtful" if distance > _REACH * span else "score"
    if value > 100 or bounds[1] < 100:
        return "code" if is_clear or value > 100 else "score"
    is_round = (plain % 5 == 0).all() and len(plain) > 2
    is_spike = count > 3 * weights.max() + 3
    return "doubtful" if is_clear and (is_round or is_spike or distance > span / 2) else "score"


def _judge_loss(value: float, plain: np.ndarray) -> str:
    """As `_judge`, where the scores have no upper end."""
    if value < 0:
        return "code" if plain[0] >= 0 else "score"
    if value > _REACH * plain[-1] > 0:
        return "code" if value > 999 else "doubtful"
    return "score"


def _lone_ends(values: np.ndarray, open_ended: bool) -> list[float]:
    """The least and the greatest value, where they look like codes, however common they are."""
    if len(values) < 3:
        return []
    (least, second), steps = values[:2], np.diff(values)
    is_low = least == round(least) and least < -1 <= second and steps[0] > steps[1:].max()
    has_scale = not (open_ended or isinstance(recognise(values[:-1]), str))
    is_high = has_scale and values[-1] > max(100, 2 * values[-2])
    return ([least] if is_low and least != -values[-1] else []) + ([values[-1]] if is_high else [])


def _outliers(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Which distinct values a wide gap sets off from the bulk."""
    ranks = (counts.sum() - 1) * np.array(_CORE)
    first, last = np.searchsorted(counts.cumsum(), [np.ceil(ranks[0]), np.floor(ranks[1])], "right")
    core, far = values[first : last + 1], np.zeros(len(values), bool)
    if np.isin(core, (0, 1)).all() and np.isin((0, 1), values).all():
        core = np.array([0.0, 1.0])
    elif counts.sum() < _FEWEST or len(core) < 2:
        return far
    low, high, reach = core[0], core[-1], _REACH
    # Scores heaped near 0, as BLEU's are, may be the foot of a scale that goes on to 100.
    is_heaped = high > 1 and counts[values <= high / 4].sum() > counts.sum() / 2
    if not (is_heaped or isinstance(bounds := recognise(core), str)):
        low, high, reach = 0, 10 if 1 < bounds[1] < 10 else bounds[1], 0.5
    # A long tail widens the range as it goes. A step of 1 is a further category.
    for side, end, other in ((1, high, low), (-1, low, high)):
        tail = np.sort(side * values[side * values > side * end])
        before = np.concatenate([[side * end], tail[:-1]])
        gaps = tail - before > np.maximum(reach * (before - side * other), 1)
        if gaps.any():
            far |= side * values >= tail[gaps.argmax()]
    return far
