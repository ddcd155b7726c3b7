"""The tuned MM solver: one visit to each tile a sweep, and a loss that never rises."""

from typing import Any, NamedTuple

import numpy as np

from jirt.arrays import Array, Float, kernel, loops, to_host, trees, xp
from jirt.arrays.backend import in_jax
from jirt.arrays.functions import at
from jirt.arrays.loops import choose
from jirt.inference.status import Status
from jirt.inference.tiling.table import Table
from jirt.inference.tiling.tiles import (
    Tiles,
    column_sums,
    cross,
    extent,
    row_log_sums,
    row_sums,
    scan_tiles,
)
from jirt.likelihoods.binomial import Binomial, Counts
from jirt.models.blocking import rounded_up
from jirt.models.gaussians import apply, inverse, outer
from jirt.models.irt import Logistic
from jirt.models.predictors import ITEMS, SUBJECTS
from jirt.models.slope_prior import FREE

# The penalty is a Gaussian on each coordinate. Only the slopes' precision varies.
SUBJECT_CENTRE, SUBJECT_PRECISION = np.array([[0.0, 1.0]]), np.array([[1.0, 0.0]])
ITEM_CENTRE, INTERCEPT_PRECISION = np.array([[1.0, 0.0]]), 3.0**-2

TOLERANCE, MAX_SWEEPS = 1e-6, 500
_LONGEST_STEP = 2.0

Real = tuple[Array, Array]  # which subjects and items are no padding


class Point(NamedTuple):
    subjects: Float[Array, "subject axis"]
    items: Float[Array, "item axis"]


class Limits(NamedTuple):
    """When a solver stops. They are arrays, so that other limits compile nothing new."""

    tol: float
    allowed: Any  # whether each sweep is

    @classmethod
    def of(cls, tol: float, max_sweeps: int) -> "Limits":
        return cls(float(tol), np.arange(rounded_up(max(max_sweeps + 1, 1024))) < max_sweeps)


class Solution(NamedTuple):
    """`first_loss` plus the running sum of ``changes[:sweeps]`` is the loss at each sweep."""

    point: Point
    first_loss: Array
    changes: Float[Array, " sweep"]
    sweeps: Array
    converged: Array

    @classmethod
    def begin(cls, point: Point, limits: Limits) -> "Solution":
        return cls(point, xp.zeros(()), xp.zeros(len(limits.allowed)), xp.array(0), xp.array(False))

    def after(self, trial: Point, loss: Array, change: Array, converged: Array) -> "Solution":
        """Record one sweep, and keep its point unless the loss rose."""
        better = change <= 0
        return Solution(
            choose(better, trial, self.point),
            xp.where(self.sweeps == 0, loss, self.first_loss),
            at(self.changes)[self.sweeps].set(xp.where(better, change, 0.0)),
            self.sweeps + 1,
            converged,
        )

    def losses(self) -> np.ndarray:
        changes = np.asarray(self.changes, np.float64)[: int(self.sweeps)]
        return float(self.first_loss) + changes.cumsum()

    def status(self) -> Status:
        return Status.of(self.converged, int(self.sweeps), np.isfinite(self.first_loss))

    def fetched(self, table: Table) -> "Solution":
        """On the host, without the padding."""
        point = Point(table.get(SUBJECTS, self.point[0]), table.get(ITEMS, self.point[1]))
        return Solution(point, *to_host(self[1:]))

    def unfinished(self, limits: Limits) -> Array:
        return ~self.converged & limits.allowed[self.sweeps]


def start(tiles: Tiles, items: int) -> Point:
    """Item log-odds, and one Newton step for each ability from 0."""
    subjects = extent(tiles)[1]

    def visit(tile: Tiles, *_: Array) -> tuple[Array, Array]:
        successes, trials, _correlation = Binomial().decode(tile)
        rate = (row_sums(tile, successes) + 0.5) / (row_sums(tile, trials) + 1)
        expected = column_sums(tile, trials, xp.stack([rate, rate * (1 - rate)], 1))
        lead = column_sums(tile, successes, xp.ones((len(rate), 1)))[0] - expected[0]
        return xp.stack([lead, expected[1]]), xp.log(rate) - xp.log1p(-rate)

    (lead, information), odds = scan_tiles(visit, tiles, xp.zeros(items), xp.zeros((2, subjects)))
    ability = xp.clip(lead / (information + 1), -4, 4)
    return Point(
        xp.stack([ability, xp.ones(subjects)], axis=1),
        xp.stack([xp.ones(items), xp.clip(odds, -12, 12)], axis=1),
    )


def _guess_slopes(tiles: Tiles, slope_precision: Array, point: Point) -> Point:
    """Fisher's discriminant for each item: close to its logistic fit, and it takes no sigmoid."""
    ability = point.subjects[:, 0]
    powers = xp.stack([xp.ones_like(ability), ability, ability**2], axis=1)

    def visit(tile: Tiles, items: Array, _: Array) -> tuple[None, Array]:
        successes, trials, _correlation = Binomial().decode(tile)
        right, right_sum = row_sums(tile, successes, powers[:, :2]).T
        count, total, square = row_sums(tile, trials, powers).T
        wrong = count - right
        high, low = right_sum / xp.maximum(right, 1), (total - right_sum) / xp.maximum(wrong, 1)
        within = xp.maximum(square - right * high**2 - wrong * low**2, 0) / xp.maximum(count, 1)
        weight = right * wrong / xp.maximum(count, 1)
        slope = (weight * (high - low) + slope_precision) / (weight * within + slope_precision)
        slope = xp.clip(slope, -4, 4)
        return None, xp.stack([slope, items[:, 1] - slope * (high + low) / 2], axis=1)

    return point._replace(items=scan_tiles(visit, tiles, point.items, None)[1])


def _penalties(point: Point, real: Real, item_precision: Array) -> Point:
    return Point(
        real[0] * (SUBJECT_PRECISION * (point.subjects - SUBJECT_CENTRE) ** 2).sum(1) / 2,
        real[1] * (item_precision * (point.items - ITEM_CENTRE) ** 2).sum(1) / 2,
    )


def _total(loss: Point) -> Array:
    return loss.subjects.sum() + loss.items.sum()


def _rise(before: Point, after: Point) -> Array:
    """Unit by unit: the difference of two float32 totals could not see the last improvements."""
    return _total(trees.map(xp.subtract, after, before))


def row_losses(tile: Tiles, cells: Counts, logit: Array) -> tuple[Array, Array, Array]:
    """Each row's loss; and each cell's residual and curvature."""
    residual, weight, shortfall, tail = Binomial().with_loss(cells, logit)
    if len(tile) == 1:  # A cell has one trial at most.
        return (
            row_sums(tile, shortfall) + row_log_sums(tile, 1 + cells.trials * tail),
            residual,
            weight,
        )
    return row_sums(tile, shortfall + cells.trials * xp.log(1 + tail)), residual, weight


def _newton_step(gradient: Array, curvature: Array, free: slice, reach: Array) -> Array:
    """Step each unit's free coordinates. Shortening a step keeps it downhill on its parabola."""
    step = apply(inverse(curvature[:, free, free]), gradient[:, free])
    length = xp.abs(step).max(axis=1, keepdims=True)
    step = step * reach / xp.maximum(1, length / _LONGEST_STEP)
    return at(xp.zeros_like(gradient))[:, free].set(step)


def sweep(
    has_slopes: bool,
    tiles: Tiles,
    real: Real,
    item_precision: Array,
    point: Point,
    safe: Array,
    reach: Array,
) -> tuple[Point, Point]:
    """Return the loss at `point`, as a term for each unit, and the next point.

    Each cell's loss is replaced by a parabola in its logit. Items step to the bottom of their
    sum, and then subjects do, given the new items. The parabolas have the local curvature, which
    is fast, or if `safe` the likelihood's bound, under which the loss cannot rise.
    """
    likelihood, subject_free, item_free = Binomial(), slice(0, 1), slice(0 if has_slopes else 1, 2)
    subjects = point.subjects
    count, axes = subjects.shape
    subject_squares = outer(subjects).reshape(count, -1)

    def visit(tile: Tiles, items: Array, _: Array) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
        cells = likelihood.decode(tile)
        logit = cross(tile, items, subjects)
        loss, residual, weight = row_losses(tile, cells, logit)
        if in_jax() or safe:
            weight = xp.where(safe, likelihood.curvature_bound(cells, logit), weight)

        gradient = row_sums(tile, residual, subjects) - item_precision * (items - ITEM_CENTRE)
        curvature = row_sums(tile, weight, subject_squares).reshape(-1, axes, axes)
        step = _newton_step(
            gradient, curvature + (item_precision * np.eye(axes))[None], item_free, reach
        )
        moved = items + step

        # The residual after the item step is residual - weight * (step . subject).
        loading = moved[:, subject_free]
        factors = loading[..., None] * xp.concatenate([loading, step], 1)[:, None]
        weighted = column_sums(tile, weight, factors.reshape(len(items), -1))
        return (column_sums(tile, residual, loading), weighted), (moved, loss)

    free = subjects[:, subject_free].shape[1]
    zeros = xp.zeros((free, count)), xp.zeros((free * (free + axes), count))
    (summed, weighted), (items, loss) = scan_tiles(visit, tiles, point.items, zeros)

    weighted = weighted.T.reshape(count, free, -1)
    gradient = -SUBJECT_PRECISION * (subjects - SUBJECT_CENTRE)
    gradient = at(gradient)[:, subject_free].add(summed.T - apply(weighted[..., free:], subjects))
    curvature = weighted[..., :free] + (SUBJECT_PRECISION * np.eye(axes))[None, :free, :free]
    moved = subjects + _newton_step(gradient, curvature, subject_free, reach)
    penalties = _penalties(point, real, item_precision)
    proposal = regauge(has_slopes, real, item_precision, Point(moved, items))
    return Point(penalties.subjects, penalties.items + loss), proposal


def regauge(has_slopes: bool, real: Real, item_precision: Array, point: Point) -> Point:
    """Shift and stretch ability to the least penalty. Alternating steps crawl along these two."""
    ability, slope, intercept = point.subjects[:, 0], real[1] * point.items[:, 0], point.items[:, 1]
    slope_precision, intercept_precision = item_precision[0]
    slope_sum, slope_square, overlap = slope.sum(), (slope**2).sum(), (slope * intercept).sum()
    mean, variance, count = ability.mean(where=real[0]), ability.var(where=real[0]), real[0].sum()

    def improve(_turn: int, gauge: tuple[Array, Array]) -> tuple[Array, Array]:
        _, stretch = gauge
        weight = count * stretch**2
        shift = (intercept_precision * overlap - weight * mean) / (
            intercept_precision * slope_square + weight
        )
        if not has_slopes:
            return shift, stretch
        # A Newton step in log(stretch), on a curvature that is never too small.
        spread = weight * (variance + (mean + shift) ** 2)
        shrunk = slope_precision * slope_square / stretch**2
        gradient = spread - shrunk + slope_precision * slope_sum / stretch
        curvature = 2 * spread + 2 * shrunk - slope_precision * slope_sum / stretch
        step = -gradient / xp.maximum(curvature, spread + shrunk)
        return shift, stretch * xp.exp(xp.clip(step, -0.5, 0.5))

    shift, stretch = loops.fori_loop(12, improve, (xp.zeros(()), xp.ones(())))
    slope = point.items[:, 0]
    moved = Point(
        at(point.subjects)[:, 0].set(stretch * (ability + shift)),
        xp.stack([slope / stretch, intercept - slope * shift], axis=1),
    )
    change = _rise(*(_penalties(x, real, item_precision) for x in (point, moved)))
    return choose(change < 0, moved, point)


class _Search(NamedTuple):
    solution: Solution
    loss: Point  # by unit, at the best point so far
    trial: Point
    reach: Array  # the share of a Newton step that is taken
    retreated: Array  # the trial is the best point again, and the next step will be safe
    guaranteed: Array  # the trial came from a safe step


@kernel(static="has_slopes")
def solve(
    has_slopes: bool, tiles: Tiles, real: Real, slope_precision: float, limits: Limits
) -> Solution:
    """Sweep until the loss falls by too small a share of itself. A rise is never kept."""
    item_precision = xp.array([[slope_precision, INTERCEPT_PRECISION]])

    def advance(search: _Search) -> _Search:
        solution, first = search.solution, search.solution.sweeps == 0
        reach = xp.where(search.retreated, 1.0, search.reach)
        loss, proposal = sweep(
            has_slopes, tiles, real, item_precision, search.trial, search.retreated, reach
        )
        change = xp.where(first | search.retreated, 0.0, _rise(search.loss, loss))
        better = change <= 0
        flat = ~first & ~search.retreated & (xp.abs(change) <= limits.tol * reach * _total(loss))
        # Only rounding can make a safe step go up, so nothing is then left to gain.
        converged = xp.where(search.guaranteed, change >= 0, flat)
        return _Search(
            solution.after(search.trial, _total(loss), change, converged),
            choose(better, loss, search.loss),
            choose(better, proposal, solution.point),
            xp.where(better, xp.minimum(1.0, search.reach * 1.2), search.reach / 3),
            ~better,
            search.retreated,
        )

    point, no = start(tiles, len(real[1])), xp.array(False)
    if has_slopes:
        point = _guess_slopes(tiles, item_precision[0, 0], point)
    point = regauge(has_slopes, real, item_precision, point)
    unknown = Point(*(xp.zeros(len(x)) for x in real))
    search = _Search(Solution.begin(point, limits), unknown, point, xp.ones(()), no, no)
    return loops.while_loop(
        lambda search: search.solution.unfinished(limits), advance, search
    ).solution


def slope_precision(model: Logistic, table: Table) -> float:
    """The penalty on the slopes."""
    (subjects, items), answers = table.shape, table.count
    # With few items a subject, the joint mode would hand all the slope to one item.
    crowding = max(1.0, 5 * (answers / items) / (answers / subjects) ** 2)
    slope_sd = (getattr(model, "slope_spread", None) or FREE) / 4 if model._free_slopes else 1.0
    return float(crowding / slope_sd**2)


def joint_mode(
    model: Logistic,
    table: Table,
    tol: float = TOLERANCE,
    max_sweeps: int = MAX_SWEEPS,
) -> Solution:
    """Solve a 1PL or a 2PL in one dimension, with independent trials."""
    precision = slope_precision(model, table)
    limits = Limits.of(tol, max_sweeps)
    return solve(model._free_slopes, table.tiles, table.real, precision, limits).fetched(table)
