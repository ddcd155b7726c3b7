"""Aitken's extrapolation of a slow fixed-point iteration."""

import numpy as np

# The sweeps swing from one to the next, and take a few to recover from a leap.
_REST, _WINDOW = 2, 4
_MOST_WINDOWS, _LONGEST_LEAP = 8.0, 0.7


class Aitken:
    """Where two stretches of steps point the same way, leap to where their series ends."""

    def __init__(self) -> None:
        self._count = 0
        self._marks: list[np.ndarray] = []

    def __call__(self, position: np.ndarray, weight: np.ndarray) -> np.ndarray | None:
        """Note a position, and return a better one if there is one. `weight` sets the metric."""
        self._count += 1
        if self._count < _REST or (self._count - _REST) % _WINDOW:
            return None
        self._marks = [*self._marks[-2:], position]
        if len(self._marks) < 3:
            return None
        moves = np.diff(self._marks, axis=0)
        gram = (moves * weight) @ (moves * weight).T
        if not gram[0, 1] > 0.8 * np.sqrt(gram[0, 0] * gram[1, 1]):
            return None
        ratio = gram[0, 1] / gram[0, 0]
        windows = ratio / max(1 - ratio, 1 / _MOST_WINDOWS) if ratio < 1.2 else 2.0
        self._count, self._marks = 0, []
        return position + moves[1] * min(windows, _LONGEST_LEAP / np.abs(moves[1]).max())
