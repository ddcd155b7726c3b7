"""The DualEval paper's loss (arXiv 2606.26429), and its minimum."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.nn import log_sigmoid, sigmoid

from jirt.arrays import Float
from jirt.data.sources import Sources
from jirt.inference.lbfgs import Point, minimise_by_blocks
from jirt.inference.status import Status
from jirt.likelihoods import comparisons
from jirt.likelihoods.binomial import Binomial, Counts
from jirt.likelihoods.comparisons import USUAL_GAMMA
from jirt.models.curves import linear_predictor
from jirt.models.dualeval import DualEval
from jirt.models.gaussians import inverse
from jirt.models.pairwise.design import Design, make_design


class Problem(NamedTuple):
    design: Design
    cuts: Any  # the rewards' tie gap and both-bad level
    lags: Any  # subject i meets subject i + lag, round the table
    weights: Any  # of the static, pair and both-bad terms, each over its count; and the penalty


def make_problem(model: DualEval, sources: Sources, most_lags: int | None = None) -> Problem:
    """With `most_lags`, each subject's rewards meet only some of the others'."""
    design, cuts, lags = make_design(model, sources), np.zeros(2), np.zeros(0, int)
    if design.static is not None and (cells := sources._static) is not None:
        once = model.repeats == "correlated" and cells.repeats is not None
        arrays = (np.nan_to_num(cells.scores()), cells.observed) if once else cells.arrays
        design = design._replace(static=design.static._replace(arrays=arrays))
    if (rewards := sources._rewards) is not None:
        half = rewards.values.shape[1] // 2
        cuts = np.array([rewards.tie_gap, rewards.bad_level])
        lags = np.linspace(1, half, min(half, most_lags or half)).round().astype(int)
    problem = jax.device_put(Problem(design, cuts, lags, None))
    counts = np.asarray(_terms(problem, origin(sources))[1], float).sum(1)
    weights = np.array([model.static_weight, model.pair_weight, model.both_bad_weight])
    return problem._replace(weights=np.append(weights / np.maximum(counts, 1), model.penalty))


def origin(sources: Sources) -> Point:
    """Abilities; each item's log discrimination and difficulty; and log(gamma / 4)."""
    return Point(np.zeros((sources.shape[0], 1)), np.zeros((sources.shape[1], 2)), np.zeros((1, 1)))


def _cross_entropy(share: Array, count: Array, logit: Array) -> Array:
    return -Binomial().log_density(Counts(share, count), logit)


@jax.jit
def _terms(problem: Problem, point: Point) -> Float[Array, "2 3 item"]:
    """The sums and the counts of the static, pair and both-bad losses, item by item."""
    (static, rewards, votes), ability = problem.design, point.subjects[:, 0] - point.subjects.mean()
    hyper = {"gamma": USUAL_GAMMA * jnp.exp(point.shared[0, 0])}
    slope = jnp.exp(point.items[:, 0])
    intercept, terms = -slope * point.items[:, 1], jnp.zeros((2, 3, len(slope)))

    def logit(item: Any, subject: Any) -> Array:
        curve = {"discrimination": slope[item], "intercept": intercept[item]}
        return linear_predictor(curve | {"ability": ability[subject]})

    if static is not None:
        (columns, rows), cells = static.places, Binomial().decode(static.arrays)
        losses = _cross_entropy(*cells[:2], logit(rows[:, None], columns[None]))
        terms = terms.at[:, 0, rows].add(jnp.stack([losses.sum(1), cells.trials.sum(1)]))
    if rewards is not None:
        columns, rows = rewards.places
        table = logit(rows[None], columns[:, None])
        own = rewards.arrays[0].T, comparisons.utility(hyper, ability, table), -log_sigmoid(-table)
        terms = terms.at[:, 1:, rows].add(_of_rewards(problem, *own))
    if votes is not None:
        first, second, _, bad = votes.outcomes
        logits = [None if votes.item is None else logit(votes.item, x) for x in votes[:2]]
        a, b = (comparisons.utility(hyper, ability[votes[k]], logits[k]) for k in (0, 1))
        bad *= votes.item is not None
        failing = sum(-log_sigmoid(-x) for x in logits if x is not None)
        decisive = first + second
        sums = [[_cross_entropy(first, decisive, a - b), bad * failing], [decisive, bad]]
        at = jnp.arange(len(bad)) % len(slope) if votes.item is None else votes.item
        terms = terms.at[:, 1:, at].add(jnp.array(sums))
    return terms


def _of_rewards(
    problem: Problem, rewards: Float[Array, "subject item"], utility: Array, failing: Array
) -> Float[Array, "2 2 item"]:
    """One lag at a time, and again on the way back, so that the pairs are never held."""

    @jax.checkpoint
    def at_lag(lag: Array) -> Array:
        rivals, their_utility, their_failing = (
            jnp.roll(x, lag, 0) for x in (rewards, utility, failing)
        )
        # At half way round, each pair meets twice.
        kept = (jnp.abs(rewards - rivals) >= problem.cuts[0]) / (1.0 + (2 * lag == len(rewards)))
        bad = kept * (jnp.maximum(rewards, rivals) < problem.cuts[1])
        target = (kept - bad) * sigmoid(jnp.nan_to_num(rewards - rivals))
        losses = _cross_entropy(target, kept - bad, utility - their_utility)
        sums = losses, bad * (failing + their_failing)
        return jnp.array([[x.sum(0) for x in row] for row in (sums, (kept - bad, bad))])

    zeros = jnp.zeros((2, 2, rewards.shape[1]))
    return lax.scan(lambda total, lag: (total + at_lag(lag), None), zeros, problem.lags)[0]


def loss(problem: Problem, point: Point) -> Array:
    """In many terms, which the caller sums in float64."""
    squares = point.subjects.var() + (point.items**2).mean(0).sum() + (point.shared**2).sum()
    by_item = (problem.weights[:3, None] * _terms(problem, point)[0]).sum(0)
    return jnp.append(by_item, problem.weights[3] * squares)


@jax.jit
def _value_and_grad(problem: Problem, point: Point) -> tuple[Array, Point, Point]:
    """The loss, its gradient, and each unit's inverse curvature, from four second derivatives."""

    def total(point: Point) -> tuple[Array, Array]:
        return (terms := loss(problem, point)).sum(), terms

    signs = 1.0 - 2 * (jnp.arange(len(point.subjects))[:, None] % 2)

    def hessian_times(part: Array) -> tuple:
        items = jnp.broadcast_to(part[None, :2], point.items.shape)
        direction = Point(part[2] * signs, items, part[3].reshape(1, 1))
        return jax.jvp(jax.grad(total, has_aux=True), (point,), (direction,), has_aux=True)

    gradient, products, terms = jax.vmap(hessian_times, out_axes=(None, 0, None))(jnp.eye(4))
    floor = 2 * problem.weights[3]

    def reciprocal(curvature: Array, gradient: Array) -> Array:
        """Damped by the gradient, so that no unit's step is long."""
        return 1 / (jnp.abs(curvature) + jnp.abs(gradient) + floor / len(gradient))[..., None]

    own = jnp.moveaxis(products.items[:2], 0, 1)
    middle = (own[:, 0, 0] + own[:, 1, 1]) / 2
    lowest = middle - jnp.hypot(own[:, 0, 0] - middle, own[:, 0, 1])
    damping = 2 * jnp.maximum(-lowest, 0) + jnp.hypot(*gradient.items.T) + floor / len(own) / 4
    subjects = reciprocal(products.subjects[2], gradient.subjects)
    items = inverse(own + damping[:, None, None] * jnp.eye(2)[None])
    return terms, gradient, Point(subjects, items, reciprocal(products.shared[3], gradient.shared))


def minimise(
    problem: Problem, sources: Sources, ability: np.ndarray, tol: float, max_sweeps: int
) -> tuple[dict[str, np.ndarray], np.ndarray, Status]:
    """Return the parameters on the paper's scale, the loss at each sweep, and how it ended."""
    first = origin(sources)._replace(subjects=ability[:, None])
    point, losses, status = minimise_by_blocks(
        partial(_value_and_grad, problem), first, tol, max_sweeps
    )
    slope = np.exp(point.items[:, 0])
    values = {"ability": point.subjects[:, 0] - point.subjects.mean(), "discrimination": slope}
    values["intercept"] = -slope * point.items[:, 1]
    if sources._static is None or len(sources) > 1:
        values["gamma"] = USUAL_GAMMA * np.exp(point.shared[0, 0])
    return values, losses, status
