"""Which claims to make, given the chance of each, so that few are false."""

import numpy as np


def surest(chance: np.ndarray, fdr: float) -> np.ndarray:
    """The most claims, each likelier than not, of which a share `fdr` is expected to be false."""
    order, flagged = np.argsort(-chance, kind="stable"), np.zeros(len(chance), bool)
    false = np.cumsum(1 - chance[order]) / np.arange(1, len(chance) + 1)
    if (over := chance[order][false > fdr]).size:  # Equals stand or fall together.
        flagged[order] = chance[order] > over[0]
    else:
        flagged[:] = True
    return flagged & (chance > 0.5)
