"""A candidate beside the baseline, on the items that both answered."""

from typing import Any, NamedTuple

import numpy as np

from jirt.analysis.verdicts.means import paired
from jirt.analysis.verdicts.scores import PlainScores
from jirt.data.sampling import Sampling

BETTER, WORSE, EQUIVALENT, UNDECIDED = "better", "worse", "equivalent", "undecided"


def verdict_of(lower: float, upper: float, margin: float) -> str:
    """From the interval of the candidate's gain."""
    if -margin <= lower and upper <= margin:
        return EQUIVALENT
    return BETTER if lower > 0 else WORSE if upper < 0 else UNDECIDED


class Pair(NamedTuple):
    """Arrays are by item, and then the baseline and the candidate."""

    items: np.ndarray  # positions
    scores: np.ndarray
    trials: np.ndarray
    sampling: Sampling
    width: float  # of the scores
    counted: bool  # whether they are shares of right answers

    @classmethod
    def of(cls, plain: PlainScores, sampling: Sampling, subjects: list[int]) -> "Pair | None":
        """None where the two share no item."""
        cells = plain.parts.cells.take(np.arange(len(sampling.cluster)), np.array(subjects))
        if not len(items := np.flatnonzero(cells.observed.all(1))):
            return None
        scores, counted = cells.scores()[items], plain.parts.cells.kind != "continuous"
        span = max(abs(scores[0, 0]), 1) if isinstance(plain.bounds, str) else np.ptp(plain.bounds)
        width = float(span if counted else np.ptp(scores) or span)
        return cls(items, scores, cells.trials[items], sampling.take(items), width, counted)

    def take(self, which: np.ndarray) -> "Pair":
        kept = (x[which] for x in (self.items, self.scores, self.trials))
        return Pair(*kept, self.sampling.take(which), self.width, self.counted)  # type: ignore[call-arg]

    @property
    def differences(self) -> np.ndarray:
        """The candidate's less the baseline's, without rounding errors."""
        found = self.scores[:, 1] - self.scores[:, 0]
        return np.where(np.abs(found) > 1e-9 * self.width, found, 0)

    @property
    def is_testable(self) -> bool:
        return len(self.sampling.sizes) > 1

    def judged(self, plain: PlainScores, margin: float, prob: float) -> dict[str, Any]:
        """A row of the table."""
        differences, sign = self.differences, 1 - 2 * plain.lower_is_better
        gap = paired(differences, self.sampling, self.width)
        span = np.inf if isinstance(plain.bounds, str) else np.ptp(plain.bounds)
        lower, upper = np.clip(gap.interval(prob), -span, span)
        gains = sorted([sign * lower, sign * upper])
        return {
            "difference": gap.mean,
            "lower": lower,
            "upper": upper,
            "superiority": float(gap._replace(mean=sign * gap.mean).above),
            "verdict": verdict_of(gains[0], gains[1], margin) if self.is_testable else UNDECIDED,
            "items": len(self.items),
            "gained": int((sign * differences > 0).sum()),
            "lost": int((sign * differences < 0).sum()),
            "baseline_score": self.scores[:, 0].mean(),
            "score": self.scores[:, 1].mean(),
        }
