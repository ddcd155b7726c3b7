"""The Laplace posterior for a handful of subjects, with items integrated out on a grid.

An item answered by two or three subjects has a posterior shaped like half a bell. A Gaussian in its
place makes unanimous items look informative, and hides a real gap between subjects who mostly
agree. Items with the same answers share one integral, so with few distinct patterns the exact
marginal likelihood is cheap. It is all small algebra, so it runs on the host unless the priors are
an analyst's own.
"""

from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

import numpy as np

from jirt.arrays import Array, Float, Int, as_float, jit, loops, random, to_host, trees, xp
from jirt.arrays.backend import JAX, NUMPY, float_type, in_jax, jax, using
from jirt.arrays.derivatives import expand
from jirt.arrays.functions import dot, log_softmax, logsumexp, softmax, tensordot
from jirt.arrays.random import Key
from jirt.arrays.threads import in_threads
from jirt.inference.laplace.draws import Centre, Draws, Sample, noise_by_unit
from jirt.inference.laplace.schur import around, draw_kept
from jirt.likelihoods.binomial import Binomial, Counts
from jirt.models.curves import linear_predictor
from jirt.models.design import Design
from jirt.models.predictors import SUBJECTS
from jirt.models.spec import Spec, log_hyperprior, priors_at

_MOST_SUBJECTS, _MOST_PATTERNS = 16, 128
_SLOPE_NODES, _SLOPE_STEP = 15, 0.55  # in SDs of the prior
_INTERCEPT_NODES = 129
_MOST_STEPS, _LONGEST_STEP, _LEAST_GAIN = 100, 1.0, 1e-5


class Patterns(NamedTuple):
    answers: Float[np.ndarray, "pattern term"]  # who is right, who is wrong, and a 1
    counts: Float[np.ndarray, " pattern"]
    of_item: Int[np.ndarray, " item"]


def find_patterns(design: Design) -> Patterns | None:
    """The distinct rows of answers, or None where this regime does not apply, covariates aside."""
    spec, cells, subjects = design.spec, design.cells, design.cells.shape[1]
    is_binary = spec.likelihood == Binomial() and cells.kind == "binary"
    if (
        not (is_binary and spec.predictor.is_plain)
        or subjects > _MOST_SUBJECTS
        or design.has_cohorts
    ):
        return None
    keys = (cells.values + 1) @ 3 ** np.arange(subjects)
    _, first, of_item, counts = np.unique(keys, True, True, True)
    if len(first) > _MOST_PATTERNS:
        return None
    signs = cells.values[first]
    return Patterns(np.c_[signs > 0, signs < 0, np.ones(len(first))], counts.astype(float), of_item)


def _intercept_edges(mean: float, sd: float) -> np.ndarray:
    """Cells of the grid: even over the prior or where the likelihood bends, then ever wider."""
    position = np.linspace(-1, 1, _INTERCEPT_NODES + 1)
    middle, reach = (mean, 16 * sd) if sd < 1 else (0.0, 24.0)
    return middle + reach * position + 400 * sd * np.sinh(14 * position) / np.sinh(14)


def _grid(spec: Spec, edges: Array, hyper: Array) -> tuple[Array, Array, Array]:
    """The slopes, the width of their cells, and the prior's log mass by slope and intercept.

    Each has a first axis, for the rows of `hyper`.
    """
    coefficients, covs = loops.batched(partial(priors_at, spec), hyper).items
    mean, cov, count = (
        coefficients[:, 0, 0],
        covs[:, 0],
        _SLOPE_NODES if spec.predictor.slopes else 1,
    )
    nodes = _SLOPE_STEP * (np.arange(count) - count // 2)[None]
    slope_sd = xp.sqrt(cov[:, 0, :1]) * (count > 1)
    lean = cov[:, 0, 1:] / slope_sd if count > 1 else slope_sd
    gap = (edges[1:] + edges[:-1])[None, None] / 2 - (mean[:, -1:] + lean * nodes)[..., None]
    variance = (cov[:, -1, -1:] - lean**2)[..., None]
    given_slope = xp.log(xp.diff(edges))[None, None] - gap**2 / (2 * variance)
    log_mass = log_softmax(-(xp.asarray(nodes) ** 2) / 2)[..., None] + log_softmax(given_slope)
    return 1 + slope_sd * nodes, slope_sd * _SLOPE_STEP, log_mass


def _terms(spec: Spec, edges: Array, ability: Array, grid: tuple) -> Float[Array, "row term node"]:
    """A pattern's log probability together with each node is its `answers` times these."""
    (slopes, _, log_mass), intercepts = grid, (edges[1:] + edges[:-1]) / 2
    table = {"discrimination": slopes[:, None, :, None], "intercept": intercepts[None, None, None]}
    table = trees.map(lambda x: x.astype(ability.dtype), table)
    logit = linear_predictor(table | {"ability": ability[..., None, None]})
    right = spec.likelihood.log_density(Counts(1.0, 1.0), logit)
    terms = xp.concatenate([right, right - logit, log_mass[:, None].astype(logit.dtype)], 1)
    return terms.reshape(*terms.shape[:2], -1)


@jit
def parabola(
    spec: Spec, patterns: Patterns, edges: Array, variances: Array, kept: Array
) -> tuple[Array, Array, Array]:
    """Minus the log posterior of abilities and hyperparameters, with its gradient and Hessian.

    The sum of the abilities' `variances` keeps their prior from shrinking onto their means. The
    Hessian is Louis's (1982): that of EM's expectation, less the variance of the gradient.
    """
    answers, counts, subjects = patterns.answers, patterns.counts, patterns.answers.shape[1] // 2

    def terms_and_prior(x: Array) -> tuple[Array, Array]:
        ability, hyper = xp.split(x.reshape(-1, len(kept)), [subjects], 1)
        priors = loops.batched(partial(priors_at, spec), hyper)
        variance = priors.subjects.cov[:, 0, 0, 0]
        squares = ((ability**2).sum(1) + variances) / variance + subjects * xp.log(variance)
        log_prior = loops.batched(partial(log_hyperprior, spec.hyperpriors()), hyper).sum(1)
        found = _terms(spec, edges, ability, _grid(spec, edges, hyper)), log_prior - squares / 2
        return trees.map(lambda y: y.reshape(x.shape[:-1] + y.shape[1:]), found)

    terms, log_prior = terms_and_prior(kept)
    log_joint = dot(answers, terms)
    posterior = softmax(log_joint)
    expected = dot(answers.T * counts[None], posterior)

    def expectation(x: Array) -> tuple[Array, Array]:
        terms, log_prior = terms_and_prior(x)
        return (expected * terms).sum((-2, -1)) + log_prior, terms

    found = expand(expectation, kept)
    scores = tensordot(answers, found.rates, 1)
    scores = scores - dot(posterior[:, None], scores)
    scores = (xp.sqrt(counts[:, None] * posterior)[..., None] * scores).reshape(-1, len(kept))
    value = dot(counts, logsumexp(log_joint)) + log_prior
    return -value, -found.gradient, -found.hessian - dot(scores.T, scores)


def _mode(spec: Spec, arguments: tuple, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Newton's method with mean ability held. Also return the Hessian, with last the gradient."""
    is_ability = np.arange(len(start)) < arguments[0].answers.shape[1] // 2
    basis = np.linalg.svd(is_ability[None].astype(float))[2][1:].T

    def at(position: np.ndarray) -> tuple[np.ndarray, ...]:
        # A float32 sum over many items hides the last gains.
        with jax().enable_x64(True) if in_jax() else nullcontext():
            return to_host(parabola(spec, *arguments, position))

    position, (value, gradient, hessian), share = start, at(start), 1.0
    for _ in range(_MOST_STEPS if np.isfinite(hessian).all() else 0):
        sizes, axes = np.linalg.eigh(basis.T @ hessian @ basis)
        step = -basis @ axes @ (gradient @ basis @ axes / (np.abs(sizes) + 1e-3))
        if -share * step @ gradient < _LEAST_GAIN:
            break
        step *= share / max(1, np.abs(step).max() / _LONGEST_STEP)
        if (trial := at(position + step))[0] < value and np.isfinite(trial[2]).all():
            position, (value, gradient, hessian), share = position + step, trial, 1.0
        else:
            share /= 4
    return position, np.column_stack([hessian, gradient])


@jit
def _masses(spec: Spec, answers: Array, edges: Array, kept: Float[Array, "draw kept"]) -> tuple:
    """By draw: the grid's slopes, its width, and the masses by pattern, slope and intercept."""
    ability, hyper = xp.split(kept, [answers.shape[1] // 2], 1)
    grid = _grid(spec, edges, hyper)
    log_joint = dot(as_float(answers), _terms(spec, edges, as_float(ability), grid))
    masses = xp.exp(log_joint - log_joint.max(2, keepdims=True))
    return *grid[:2], masses.reshape(*masses.shape[:2], -1, len(edges) - 1)


def _invert(
    masses: np.ndarray, rows: np.ndarray, uniform: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The cell of its row that each uniform falls in, and how far through it."""
    width = masses.shape[-1]
    masses = masses.reshape(-1, width)
    ends = masses.cumsum(1)
    target, first = (uniform * ends[:, -1][rows]), rows * width
    cell, ends = np.zeros_like(rows), ends.ravel()
    for bit in reversed(range(width.bit_length())):
        cell += 2**bit * (ends[first + np.minimum(cell + 2**bit, width) - 1] < target)
    cell = np.minimum(cell, width - 1)
    return cell, np.clip(
        1 - (ends[first + cell] - target) / (masses.ravel()[first + cell] + 1e-30), 0, 1
    )


def _draw_items(
    spec: Spec,
    patterns: Patterns,
    edges: np.ndarray,
    kept: Float[np.ndarray, "kept draw"],
    key: Key,
) -> Float[np.ndarray, "item free draw"]:
    """For each draw, pick each item's slope and then its intercept from the grid, by inversion."""
    count, draws, items = len(patterns.answers), kept.shape[1], len(patterns.of_item)
    drawn = np.empty((draws, spec.predictor.sizes[1], items), float_type())
    batch = int(np.clip(2**19 // max(count * _SLOPE_NODES * _INTERCEPT_NODES, 4 * items), 1, draws))

    def fill(start: int) -> None:
        own = np.minimum(start + np.arange(batch), draws - 1)
        slopes, width, masses = to_host(_masses(spec, patterns.answers, edges, kept.T[own]))
        uniform = random.uniform(random.fold_in(key, start), (2, batch, items)).clip(1e-6, 1 - 1e-6)
        rows = count * np.arange(batch)[:, None] + patterns.of_item[None]
        row, across = _invert(masses.sum(3), rows, uniform[0])
        cell, along = _invert(masses, rows * slopes.shape[1] + row, uniform[1])
        slope = np.take_along_axis(slopes, row, 1) + (across - 0.5) * width
        item = slope, edges[cell] + along * np.diff(edges)[cell]
        drawn[own] = np.stack(item[-drawn.shape[1] :], axis=1)

    list(in_threads(fill, range(0, draws, batch)))
    return drawn.T


def sample(centre: Centre, key: Key, draws: int) -> Sample | None:
    """Refine the variational centre and draw around it; None where this regime does not serve."""
    design, plan, table, _, state = centre
    if plan.by_subject or table.placement.shared or any(design.covariates):
        return None
    if (patterns := find_patterns(design)) is None:
        return None
    spec, subjects = design.spec, table.get(SUBJECTS, state.units[SUBJECTS])
    (coefficients, cov), hyper = to_host((state.priors.items, state.step.hyper))
    edges = _intercept_edges(float(coefficients[0, 0, -1]), float(np.sqrt(cov[0, -1, -1])))
    ability = subjects.mean[:, 0]
    start = np.concatenate([ability - ability.mean(), hyper], dtype=float)
    without_items = patterns._replace(of_item=np.zeros(0, int))  # No compiling for each item count.
    kept_key, item_key = random.split(key)
    with using(JAX if spec.predictor.given else NUMPY):
        mode, reduced = _mode(spec, (without_items, edges, subjects.cov.sum(dtype=float)), start)
        standard = noise_by_unit(kept_key, range(len(mode)), 1, draws)[:, 0]
        offsets, step = to_host(
            draw_kept(reduced, np.ones(len(mode), bool), standard, len(ability))
        )
        if not step < 0.5:
            return None
        kept = around(mode, offsets, draws)
        items = _draw_items(spec, patterns, edges, kept, item_key)
    return Sample(
        Draws(kept[: len(ability), None], items, kept[len(ability) :]), "quadrature", float(step)
    )
