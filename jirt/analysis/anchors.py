"""Abilities in the user's units, from the values that some subjects are to have.

One line, through the anchors' posterior means, maps every draw. A line for each draw would give
the anchors no interval and distant subjects wide ones, and would blow up wherever two anchors
swap places.
"""

import math
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from jirt.data.ids import locate
from jirt.posterior.intervals import interval
from jirt.support.errors import DataError, check_finite
from jirt.support.text import listed, percent, printable, quoted

Anchors: TypeAlias = Mapping[str, float] | pd.Series


class Anchoring(NamedTuple):
    """An ability is shown as ``origin + unit * ability``."""

    origin: float
    unit: float
    where: str  # what sets the origin, in words
    findings: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def apply(self, ability: np.ndarray) -> np.ndarray:
        return self.origin + self.unit * ability.astype(float)

    @property
    def digits(self) -> int:
        """Enough to show about a hundredth of the fit's own unit."""
        return min(max(2 - round(math.log10(self.unit)), 0), 9)


def checked(anchors: Anchors, subjects: pd.Index, unscored: Collection[str]) -> pd.Series:
    """The values, by the ids of the fit's subjects."""
    if not isinstance(anchors, Mapping | pd.Series) or not len(anchors):
        raise DataError(
            f"anchors={quoted(anchors)} gives no subject a value; map ids to values, as in "
            "{'model-a': 130, 'model-b': 150}."
        )
    pairs: list[tuple[str, Any]] = [(str(name), x) for name, x in anchors.items()]
    if unknown := [name for name, _ in pairs if name not in subjects]:
        near = get_close_matches(unknown[0], subjects, 3, 0)
        what = "anchor {} is" if len(unknown) == 1 else "anchors {} are"
        raise DataError(
            f"the {what.format(listed(unknown))} not in the fit; use its subjects' ids, of which "
            f"the nearest are {listed(near)}."
        )
    for name, value in pairs:
        check_finite(f"anchors[{quoted(name)}]", value)
        if name in unscored:
            raise DataError(f"the anchor {quoted(name)} has no scores; choose a subject that has.")
    names, values = zip(*pairs, strict=True)
    return pd.Series(values, subjects[locate(names, subjects)], float)


def anchor(values: pd.Series, draws: np.ndarray, prob: float, unit: float = 1.0) -> Anchoring:
    """`draws` are the anchors' abilities, by draw and anchor. A lone anchor keeps `unit`."""
    draws, wanted = draws.astype(float), values.to_numpy()
    means = draws.mean(0)
    stated = [f"{printable(name)} at {x:,.10g}" for name, x in values.items()]
    if len(values) == 1:
        return Anchoring(wanted[0] - unit * means[0], unit, f"with {stated[0]}")
    if not np.ptp(wanted):
        raise DataError(
            f"the anchors {listed(values.index)} all have the value {wanted[0]:g}, which sets no "
            "unit; give them different values, or keep one."
        )
    # Of two anchors, this is in proportion to their gap.
    agreement = draws @ (wanted - wanted.mean())
    if not agreement.mean() > 0:
        raise DataError(_reversal(values, means))
    unit = agreement.mean() / np.square(means - means.mean()).sum()
    found = Anchoring(wanted.mean() - unit * means.mean(), unit, f"with {' and '.join(stated)}")
    lower, upper = interval(agreement / agreement.mean(), prob)
    findings, warnings = [], []
    if len(values) > 2:
        misses = found.apply(means) - wanted
        worst = int(np.abs(misses).argmax())
        found = found._replace(where=f"by least squares on {len(values):,} anchors")
        findings.append(
            f"The anchor furthest from its value is {printable(values.index[worst])}, by "
            f"{misses[worst]:+.{found.digits}f}."
        )
    if lower > 0:
        findings.append(
            f"Intervals take the anchors' unit as fixed; the spread that sets it is known to "
            f"{(upper - lower) / 2:.0%} either way."
        )
    else:
        warnings.append(
            f"The anchors {listed(values.index)} cannot be told apart in ability at the "
            f"{percent(prob)} level, so the unit that they set is unstable; choose anchors that "
            "lie further apart."
        )
    return found._replace(findings=tuple(findings), warnings=tuple(warnings))


def _reversal(values: pd.Series, means: np.ndarray) -> str:
    """Name the pair whose order is most clearly against the fit's."""
    wanted = values.to_numpy()
    rises = np.subtract.outer(wanted, wanted)
    against = np.where(rises > 0, rises * np.subtract.outer(means, means), np.inf)
    high, low = (quoted(values.index[k]) for k in np.unravel_index(against.argmin(), rises.shape))
    return (
        f"the anchors put {high} above {low}, but the fit does not, and an index must rise with "
        "ability; swap their values, or choose anchors that lie further apart."
    )
