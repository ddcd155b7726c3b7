"""Aitken's extrapolation of a slow fixed-point iteration."""

from typing import NamedTuple

from jirt.arrays import Array, trees, xp
from jirt.arrays.loops import choose

# The sweeps swing from one to the next, and take a few to recover from an extrapolation.
_REST, _WINDOW = 2, 4
_MOST_WINDOWS, _LONGEST_STEP = 8.0, 0.7


class Aitken(NamedTuple):
    """The sweeps since the last extrapolation, and the positions at the ends of two windows."""

    sweeps: Array
    first: list[Array]
    second: list[Array]
    jump: list[Array]  # the direction of that extrapolation
    share: Array  # of the next one that is taken

    @classmethod
    def start(cls, position: list[Array]) -> "Aitken":
        no_jump = list(map(xp.zeros_like, position))
        return cls(xp.zeros((), int), position, position, no_jump, xp.ones(()))

    def extrapolate(
        self, position: list[Array], sd: list[Array], allowed: Array
    ) -> tuple["Aitken", list[Array]]:
        """Where two windows' moves point the same way, go to where their geometric series ends."""

        def inner(left: list[Array], right: list[Array]) -> Array:
            return xp.stack(
                [(a * b / s**2).sum() for a, b, s in zip(left, right, sd, strict=True)]
            ).sum()

        windows, left = xp.divmod(self.sweeps + 1 - _REST, _WINDOW)
        earlier = trees.map(xp.subtract, self.second, self.first)
        later = trees.map(xp.subtract, position, self.second)
        square, overlap = inner(earlier, earlier), inner(earlier, later)
        is_aligned = overlap > 0.8 * xp.sqrt(square * inner(later, later))
        moves = allowed & (left == 0) & (windows >= 2) & is_aligned
        ratio = overlap / square
        ahead = xp.where(ratio < 1.2, ratio / xp.maximum(1 - ratio, 1 / _MOST_WINDOWS), 2.0)
        longest = xp.stack([xp.abs(x).max(initial=0) for x in later]).max()
        # Where the series is not yet geometric, full jumps can overshoot to and fro for ever.
        is_back = inner(later, self.jump) < 0
        share = xp.where(is_back, self.share / 2, xp.minimum(1.2 * self.share, 1))
        ahead = xp.where(moves, share * xp.minimum(ahead, _LONGEST_STEP / longest), 0)
        marks = choose(left == 0, (self.second, position), self[1:3])
        last = choose(moves, (later, share), self[3:])
        state = Aitken(xp.where(moves, 0, self.sweeps + 1), *marks, *last)
        return state, [x + ahead * move for x, move in zip(position, later, strict=True)]
