"""Which of many suspects to flag, so that few of the flags are false."""

from typing import NamedTuple

import numpy as np
from scipy import stats

_UPPER = 0.8
_EFFICIENCY = 0.4  # of a quantile against the SD, in normal samples


def q_values(p: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Benjamini and Hochberg's. Weights must not depend on the tests' outcomes; 0 is no test."""
    weights = np.ones(len(p)) if weights is None else weights
    q, tested = np.ones(len(p)), (weights > 0) & np.isfinite(p)
    if tested.any():
        scaled = p[tested] * weights[tested].mean() / weights[tested]
        q[tested] = stats.false_discovery_control(scaled.clip(0, 1))
    return q


class Null(NamedTuple):
    """What a z-score is like among ordinary cases. It is never taken to be tamer than in theory."""

    centre: np.ndarray
    spread: np.ndarray
    freedom: float

    @classmethod
    def of(cls, peers: np.ndarray) -> "Null":
        """From the median and an upper quantile, along the last axis: only that side is tested."""
        centre, upper = np.quantile(peers, [0.5, _UPPER], -1)
        spread = (upper - np.maximum(centre, 0)) / stats.norm.ppf(_UPPER)
        freedom = max(_EFFICIENCY * peers.shape[-1], 3)
        return cls(np.maximum(centre, 0), np.maximum(spread, 1), freedom)

    def standardised(self, z: np.ndarray) -> np.ndarray:
        return (z - self.centre) / self.spread

    def p_values(self, z: np.ndarray) -> np.ndarray:
        """One-sided. Student's tail allows for the error in the spread."""
        return stats.t.sf(self.standardised(z), self.freedom)
