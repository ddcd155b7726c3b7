"""Items' difficulty regressed on their length, from their own likelihood given the abilities.

    difficulty = level + rise * length + family effect + residual

A fit's difficulties are shrunk towards its prior, which would flatten the line, so they are not
used. Each item's likelihood is integrated over its residual on a grid, and over the fit's
population of slopes. The line and the family effects are integrated by Laplace's method at each
point of a grid over the two SDs (Rue, Martino and Chopin, 2009), which gives few families their
long tails. All is in logits on an item of typical slope.

Long families tend to be harder than the slope within families implies, so a family's effect is
regressed on its mean length (Mundlak, 1978). The line that is returned is for a task of which only
its own length is known.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logsumexp, ndtr, ndtri

from jirt.posterior.observations import Draws, thinned

_SHAPES, _MOST_DRAWS, _RESAMPLES = 12, 64, 250
_LEAST_QUARTILE = 0.35  # of the slopes, as a share of the upper one
_STEP, _MARGIN = 0.3, 36.0  # of the grid of difficulty, and its reach beyond the abilities
_LEAST_SD, _MOST_SD, _FAMILY_KNEE = 0.25, 12.0, 0.2  # Below the knee, that SD's grid is even.
_SD_SCALE = 2.0  # of the half-Cauchy priors
_PRECISION = np.array([15.0, 15.0, 2.5]) ** -2  # of the level, the rise, and the families' own rise
_POINTS, _MOST_ZOOMS, _NEGLIGIBLE = 12, 4, 9.0  # The last is in log density.
_MOST_STEPS, _TOLERANCE, _BLOCK_CELLS = 60, 1e-3, 2**22


class Shapes(NamedTuple):
    """Equally likely response curves, which stand for the fit's population of items."""

    unit: float  # the typical slope
    slope: np.ndarray  # as a multiple of that
    guessing: np.ndarray
    ceiling: np.ndarray

    @classmethod
    def of(cls, draws: Draws) -> "Shapes":
        count = len(draws["ability"])
        at = thinned(count, min(count, _MOST_DRAWS))
        usual = {"discrimination": 1.0, "guessing": 0.0, "ceiling": 1.0}
        shape = draws["intercept"][at].shape
        values = np.stack(
            [draws[k][at] if k in draws else np.full(shape, x) for k, x in usual.items()]
        ).reshape(3, -1)
        # A slope near 0 would hold a task at even odds however short or long it is, so the slopes
        # are log-normal, with the quartiles of the fit's.
        lower, upper = np.quantile(np.abs(values[0]), [0.25, 0.75])
        lower = max(lower, _LEAST_QUARTILE * upper)
        count = _SHAPES if lower < upper else 1
        slope = (upper / lower) ** (ndtri((np.arange(count) + 0.5) / count) / ndtri(0.75) / 2)
        parts = np.array_split(np.argsort(values[0]), count)
        guessing, ceiling = np.transpose([values[1:, x].mean(1, float) for x in parts])
        return cls(float(np.sqrt(lower * upper)), slope, guessing, ceiling)

    def chances(self, lead: np.ndarray) -> np.ndarray:
        """By shape, as a last axis, of a subject that is `lead` above an item's difficulty."""
        return self.guessing + (self.ceiling - self.guessing) * expit(lead[..., None] * self.slope)

    def lead_for(self, success: float, spread: np.ndarray) -> np.ndarray:
        """How far above the mean difficulty a subject has this chance, for each SD about it."""
        leads = np.sinh(np.linspace(-6, 6, 601))
        curve = self.chances(leads).mean(-1)
        sds = np.geomspace(spread.min(), spread.max() * 1.001, 16)
        normal = ndtri((np.arange(200) + 0.5) / 200)
        mixed = (np.interp(leads[:, None] + x * normal, leads, curve).mean(1) for x in sds)
        return np.interp(spread, sds, [np.interp(success, x, leads) for x in mixed])


class Answers(NamedTuple):
    """Items by subjects, in independent trials."""

    right: sparse.csr_array
    wrong: sparse.csr_array


class Lines(NamedTuple):
    """Draws of the regression."""

    level: np.ndarray
    rise: np.ndarray
    residual_sd: np.ndarray
    family_sd: np.ndarray


def draw_lines(
    answers: Answers,
    ability: np.ndarray,
    shapes: Shapes,
    length: np.ndarray,
    family: np.ndarray,
    count: int,
) -> Lines:
    """`length` is standardised, and `family` numbered from 0."""
    grid = np.arange(ability.min() - _MARGIN, ability.max() + _MARGIN, _STEP)
    has_families = family.max() + 1 < len(family)
    usual = np.bincount(family, length) / np.bincount(family) * has_families
    design = np.stack([np.ones(len(length)), length, usual[family]])
    problem = _Problem(grid, _likelihoods(answers, ability, shapes, grid), design, family)
    box = np.array([np.log([_LEAST_SD, _MOST_SD]), [0, np.arcsinh(_MOST_SD / _FAMILY_KNEE)]])
    start = np.zeros(len(design))
    for _ in range(_MOST_ZOOMS):
        edges = np.linspace(box[:, 0], box[:, 1], _POINTS + 1).T
        first, second = (edges[:, 1:] + edges[:, :-1]) / 2
        residual = np.exp(first)
        between = _FAMILY_KNEE * np.sinh(second) if has_families else np.zeros(1)
        found = [problem.laplace(x, between, start) for x in residual]
        density, modes, roots = map(np.array, zip(*found, strict=True))
        density += (first - np.log1p((residual / _SD_SCALE) ** 2))[:, None]
        density += np.log(np.hypot(between, _FAMILY_KNEE)) - np.log1p((between / _SD_SCALE) ** 2)
        start = modes.reshape(-1, len(design))[density.argmax()]
        held = np.nonzero(density > density.max() - _NEGLIGIBLE)
        ends = np.array([[x.min() - 1, x.max() + 2] for x in held]).clip(0, _POINTS)
        if (np.diff(ends)[: 1 + has_families] > 0.6 * _POINTS).all():
            break
        box = np.take_along_axis(edges, ends, 1)

    rng, weights = np.random.default_rng(0), np.exp(density - logsumexp(density))
    row, column = np.unravel_index(
        rng.choice(weights.size, count, p=weights.ravel()), weights.shape
    )
    noise = np.einsum("dij,dj->di", roots[row, column], rng.standard_normal((count, len(design))))
    level, rise, extra = (modes[row, column] + noise).T
    base, share, scatter = _family_lengths(design, family, rng)[:, np.arange(count) % _RESAMPLES]
    family_sd = np.hypot(between[column], extra * scatter)
    return Lines(level + extra * base, rise + extra * share, residual[row], family_sd)


def _family_lengths(design: np.ndarray, family: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """What a task's length says of its family's mean: an intercept, a slope and the SD left.

    By a Bayesian bootstrap of the families.
    """
    _, x, y = design
    sums = np.stack([np.bincount(family, v) for v in (None, x, y, x * x, x * y, y * y)])
    totals = sums @ rng.exponential(size=(sums.shape[1], _RESAMPLES))
    x, y, xx, xy, yy = totals[1:] / totals[0]
    share = (xy - x * y) / (xx - x * x)
    return np.stack([y - share * x, share, np.sqrt(np.abs(yy - y * y - share * (xy - x * y)))])


def _likelihoods(
    answers: Answers, ability: np.ndarray, shapes: Shapes, grid: np.ndarray
) -> np.ndarray:
    """By item and difficulty, each item's up to a factor."""
    total = np.full((answers.right.shape[0], len(grid)), -np.inf)
    height = max(_BLOCK_CELLS // len(ability), 1)
    is_dense = answers.right.nnz + answers.wrong.nnz > 0.03 * np.prod(answers.right.shape)
    for number in range(len(shapes.slope)):
        one = Shapes(shapes.unit, *(x[[number]] for x in shapes[1:]))
        chance = one.chances(ability[:, None] - grid)[..., 0].clip(1e-12, 1 - 1e-12)
        logs = np.log(chance), np.log1p(-chance)
        for start in range(0, len(total), height):
            block = slice(start, start + height)
            right, wrong = (x[block].toarray() if is_dense else x[block] for x in answers)
            total[block] = np.logaddexp(total[block], right @ logs[0] + wrong @ logs[1])
    return np.exp(total - total.max(1, keepdims=True))


class _Problem:
    """The line and the family effects, given the two SDs."""

    def __init__(
        self, grid: np.ndarray, likelihoods: np.ndarray, design: np.ndarray, family: np.ndarray
    ) -> None:
        self.grid, self.likelihoods, self.design, self.family = grid, likelihoods, design, family
        self.adder = sparse.csr_array((np.ones(len(family)), (family, np.arange(len(family)))))

    def _splines(self, residual_sd: float) -> np.ndarray:
        """Each item's log-likelihood in its mean difficulty, as a quadratic spline."""
        edges = np.r_[-np.inf, self.grid[1:] - _STEP / 2, np.inf]
        z = (edges[:, None] - self.grid) / residual_sd
        # Each tail from its own side, where it keeps its digits.
        mass = np.where(z[:-1] > 0, -np.diff(ndtr(-z), axis=0), np.diff(ndtr(z), axis=0))
        logs = np.log(self.likelihoods @ mass + 1e-300)
        logs[:, 1:-1] -= np.diff(logs, 2) / 8
        return logs

    def _expansion(self, splines: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, ...]:
        """The log-likelihood, its derivative and minus its second; straight beyond the grid."""
        place = (mean - self.grid[0]) / _STEP
        inside = place.clip(2, len(self.grid) - 3)
        near = inside.round().astype(int)
        below, at, above = (splines[np.arange(len(splines)), near + k] for k in (-1, 0, 1))
        first, second, t = (above - below) / 2, above - 2 * at + below, inside - near
        slope = first + second * t
        value = at + second / 8 + (first + slope) / 2 * t + slope * (place - inside)
        return value, slope / _STEP, -second * (place == inside) / _STEP**2

    def _by_family(self, values: np.ndarray) -> np.ndarray:
        return (self.adder @ values.T).T

    def _blocks(self, weight: np.ndarray, sd: np.ndarray) -> tuple[np.ndarray, ...]:
        """Curvatures: of the effects, of each with the line, and of the line with them free."""
        own = 1 + sd**2 * self._by_family(weight)
        cross = np.stack([sd * self._by_family(weight * x) for x in self.design], 1)
        line = (weight[:, None] * self.design) @ self.design.T
        line += np.diag(_PRECISION) - (cross / own[:, None]) @ cross.swapaxes(1, 2)
        return own, cross, line

    def laplace(
        self, residual_sd: float, family_sd: np.ndarray, start: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """For each `family_sd`: the log evidence, the line's mode, and a root of its covariance."""
        splines, sd, terms = self._splines(residual_sd), family_sd[:, None], len(start)

        def expand(point: np.ndarray) -> tuple[np.ndarray, ...]:
            line, effects = point[:, :terms], point[:, terms:]  # The effects are in SDs.
            mean = line @ self.design + sd * effects[:, self.family]
            value, gradient, weight = self._expansion(splines, mean)
            penalty = (effects**2).sum(1) + line**2 @ _PRECISION
            return value.sum(1, keepdims=True) - penalty[:, None] / 2, gradient, weight

        point = np.zeros((len(sd), terms + self.adder.shape[0]))
        point[:, :terms], share = start, np.ones(sd.shape)
        value, gradient, weight = expand(point)
        for _ in range(_MOST_STEPS):
            # Guessing and mixed slopes bend an item's likelihood the wrong way in places.
            own, cross, line = self._blocks(np.maximum(weight, 0), sd)
            pull = sd * self._by_family(gradient) - point[:, terms:]
            push = gradient @ self.design.T - point[:, :terms] * _PRECISION
            move = np.linalg.solve(line, push[..., None] - cross @ (pull / own)[..., None])
            step = np.hstack([move[..., 0], (pull - (cross * move).sum(1)) / own])
            if (share[:, 0] * (step * np.hstack([push, pull])).sum(1)).max() < _TOLERANCE:
                break
            trial = expand(moved := point + share * step)
            better = trial[0] > value
            point, value, gradient, weight = (
                np.where(better, new, old)
                for new, old in zip((moved, *trial), (point, value, gradient, weight), strict=True)
            )
            share = np.where(better, np.minimum(2 * share, 1), share / 4)

        own, _, line = self._blocks(weight, sd)
        is_peak = (own > 0.5).all(1) & (np.linalg.eigvalsh(line)[:, 0] > _PRECISION.min())
        own, _, line = self._blocks(np.where(is_peak[:, None], weight, np.maximum(weight, 0)), sd)
        evidence = value[:, 0] - (np.log(own).sum(1) + np.linalg.slogdet(line)[1]) / 2
        return evidence, point[:, :terms], np.linalg.cholesky(np.linalg.inv(line))
