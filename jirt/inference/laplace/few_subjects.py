"""The Laplace posterior for a handful of subjects, with items integrated out on a grid.

An item answered by two or three subjects has a posterior shaped like half a bell. A Gaussian in its
place makes unanimous items look informative, and hides a real gap between subjects who mostly
agree. Items with the same answers share one integral, so with few distinct patterns the exact
marginal likelihood is cheap.
"""

from functools import lru_cache, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.nn import log_softmax, logsumexp
from jaxtyping import Float, Int
from scipy.linalg import null_space
from scipy.optimize import minimize

from jirt.inference.laplace.draws import Centre, Draws, Sample
from jirt.inference.laplace.schur import draw_kept
from jirt.likelihoods.binomial import Binomial, Counts
from jirt.models.curves import linear_predictor
from jirt.models.design import Design
from jirt.models.gaussians import dot
from jirt.models.predictors import SUBJECTS
from jirt.models.spec import Spec, constrain, priors_at

_MOST_SUBJECTS, _MOST_PATTERNS = 16, 128
_SLOPE_NODES, _SLOPE_STEP = 15, 0.55  # in SDs of the prior
_INTERCEPT_NODES = 129


class Patterns(NamedTuple):
    signs: Int[np.ndarray, "pattern subject"]  # padded with patterns that no item has
    counts: Float[np.ndarray, " pattern"]
    of_item: Int[np.ndarray, " item"]


def find_patterns(design: Design) -> Patterns | None:
    """The distinct rows of answers, or None where this regime does not apply."""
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
    padding = next(size for size in (16, 48, _MOST_PATTERNS) if size >= len(first)) - len(first)
    signs = np.pad(cells.values[first], [(0, padding), (0, 0)])
    return Patterns(signs, np.pad(counts, (0, padding)).astype(float), of_item)


def _intercept_edges(mean: float, sd: float) -> np.ndarray:
    """Cells of the grid: even over the prior or where the likelihood bends, then ever wider."""
    position = np.linspace(-1, 1, _INTERCEPT_NODES + 1)
    middle, reach = (mean, 16 * sd) if sd < 1 else (0.0, 24.0)
    return middle + reach * position + 400 * sd * np.sinh(14 * position) / np.sinh(14)


def _grid(spec: Spec, edges: Array, hyper: Array) -> tuple[Array, Array, Array]:
    """The slopes, the width of their cells, and the prior's log mass by slope and intercept."""
    coefficients, covs = priors_at(spec, hyper).items
    mean, cov, has_slopes = coefficients[0, 0], covs[0], spec.predictor.slopes is not None
    nodes = (
        _SLOPE_STEP * (jnp.arange(_SLOPE_NODES) - _SLOPE_NODES // 2) if has_slopes else jnp.zeros(1)
    )
    slope_sd = jnp.sqrt(cov[0, 0]) if has_slopes else jnp.zeros(())
    lean = cov[0, 1] / slope_sd if has_slopes else jnp.zeros(())
    gap = (edges[1:] + edges[:-1])[None] / 2 - (mean[-1] + lean * nodes)[:, None]
    given_slope = jnp.log(jnp.diff(edges))[None] - gap**2 / (2 * (cov[-1, -1] - lean**2))
    log_mass = log_softmax(-(nodes**2) / 2)[:, None] + log_softmax(given_slope)
    return 1 + slope_sd * nodes, slope_sd * _SLOPE_STEP, log_mass


def _log_joint(spec: Spec, signs: Array, edges: Array, kept: Array) -> Float[Array, "pattern node"]:
    """The log probability of each pattern together with each node."""
    ability, hyper = kept[: signs.shape[1]], kept[signs.shape[1] :]
    slopes, _, log_mass = _grid(spec, edges, hyper)
    intercepts = (edges[1:] + edges[:-1]) / 2
    table = {"discrimination": slopes[None, :, None], "intercept": intercepts[None, None]}
    logit = linear_predictor(table | {"ability": ability[:, None, None]}).reshape(len(ability), -1)
    right, wrong = (
        spec.likelihood.log_density(Counts(y, jnp.ones(())), logit) for y in jnp.array([1.0, 0.0])
    )
    answers = jnp.concatenate([signs > 0, signs < 0], axis=1).astype(float)
    return dot(answers, jnp.concatenate([right, wrong])) + log_mass.reshape(1, -1)


def energy(spec: Spec, patterns: Patterns, edges: Array, variances: Array, kept: Array) -> Array:
    """Minus the log posterior of abilities and hyperparameters.

    The sum of the abilities' `variances` keeps their prior from shrinking onto their means.
    """
    ability, hyper = kept[: patterns.signs.shape[1]], kept[patterns.signs.shape[1] :]
    values, log_prior = constrain(spec.hyperpriors(), hyper)
    variance = spec.part(SUBJECTS, values).cov[0, 0, 0]
    log_prior -= (
        (dot(ability, ability) + variances) / variance + len(ability) * jnp.log(variance)
    ) / 2
    evidence = logsumexp(_log_joint(spec, jnp.asarray(patterns.signs), edges, kept), axis=1)
    return -dot(patterns.counts, evidence) - log_prior


@jax.jit
def _parabola(spec: Spec, arguments: tuple, kept: Array) -> tuple[Array, tuple[Array, Array]]:
    """The Hessian of `energy`, then its value and gradient."""

    def slope(kept: Array) -> tuple[Array, tuple[Array, Array]]:
        value, gradient = jax.value_and_grad(partial(energy, spec, *arguments))(kept)
        return gradient, (value, gradient)

    return jax.jacfwd(slope, has_aux=True)(kept)


def _mode(spec: Spec, arguments: tuple, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With mean ability held. Also return the Hessian there, with last the gradient."""
    subjects = arguments[0].signs.shape[1]
    basis = null_space((np.arange(len(start)) < subjects)[None].astype(float))

    @lru_cache(1)
    def at(move: tuple) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
        with jax.enable_x64(True):  # A float32 sum over many items hides the last gains.
            return jax.device_get(_parabola(spec, arguments, start + basis @ move))

    found = minimize(
        lambda x: (np.nan_to_num(at(tuple(x))[1][0], nan=np.inf), at(tuple(x))[1][1] @ basis),
        np.zeros(basis.shape[1]),
        method="trust-exact",
        jac=True,
        hess=lambda x: basis.T @ np.nan_to_num(at(tuple(x))[0]) @ basis,
        options={"gtol": 0.01, "maxiter": 100, "max_trust_radius": 2.0},
    )
    hessian, (_, gradient) = at(tuple(found.x))
    return start + basis @ found.x, np.column_stack([hessian, gradient])


@jax.jit
def _draw_items(
    spec: Spec,
    patterns: Patterns,
    edges: Array,
    kept: Float[Array, "kept draw"],
    key: Array,
) -> Float[Array, "item free draw"]:
    """For each draw, pick each item's slope and then its intercept from the grid, by inversion."""
    signs, of_item = jnp.asarray(patterns.signs), jnp.asarray(patterns.of_item)

    def invert(masses: Array, rows: Array, uniform: Array) -> tuple[Array, Array]:
        """The cell that each uniform falls in, and how far through it."""
        ends = dot(masses, jnp.triu(jnp.ones((masses.shape[1],) * 2)))
        target = uniform * ends[rows, -1]
        cell = jnp.zeros_like(rows)
        for bit in reversed(range(masses.shape[1].bit_length())):
            ahead = jnp.minimum(cell + 2**bit, masses.shape[1])
            cell = jnp.where(ends[rows, ahead - 1] < target, ahead, cell)
        return cell, jnp.clip(1 - (ends[rows, cell] - target) / (masses[rows, cell] + 1e-30), 0, 1)

    def draw(inputs: tuple[Array, Array]) -> Array:
        values, key = inputs
        slopes, width, _ = _grid(spec, edges, values[signs.shape[1] :])
        log_joint = _log_joint(spec, signs, edges, values)
        masses = jnp.exp(log_joint - log_joint.max(1, keepdims=True)).reshape(-1, len(edges) - 1)
        uniform = jax.random.uniform(key, (2, len(of_item)), minval=1e-6, maxval=1 - 1e-6)
        row, across = invert(masses.sum(1).reshape(len(signs), -1), of_item, uniform[0])
        cell, along = invert(masses, of_item * len(slopes) + row, uniform[1])
        item = slopes[row] + (across - 0.5) * width, edges[cell] + along * jnp.diff(edges)[cell]
        return jnp.stack(item[-spec.predictor.sizes[1] :], axis=1)

    return jnp.moveaxis(lax.map(draw, (kept.T, jax.random.split(key, kept.shape[1]))), 0, -1)


def sample(centre: Centre, key: Array, draws: int) -> Sample | None:
    """Refine the variational centre and draw around it; None where this regime does not serve."""
    design, plan, table, _, state = centre
    if plan.by_subject or table.placement.shared or (patterns := find_patterns(design)) is None:
        return None
    spec, subjects = design.spec, table.get(SUBJECTS, state.units[SUBJECTS])
    (coefficients, cov), hyper = jax.device_get((state.priors.items, state.step.hyper))
    edges = _intercept_edges(float(coefficients[0, 0, -1]), float(np.sqrt(cov[0, -1, -1])))
    ability = subjects.mean[:, 0]
    start = np.concatenate([ability - ability.mean(), hyper], dtype=float)
    without_items = patterns._replace(of_item=np.zeros(0, int))  # No compiling for each item count.
    mode, reduced = _mode(spec, (without_items, edges, subjects.cov.sum(dtype=float)), start)
    kept_key, item_key = jax.random.split(key)
    offsets, step = draw_kept(reduced, np.ones(len(mode), bool), kept_key, len(ability), draws)
    if not step < 0.5:
        return None
    kept = np.add(mode[:, None], offsets, dtype=offsets.dtype)
    items = np.asarray(_draw_items(spec, patterns, edges, kept, item_key))
    return Sample(
        Draws(kept[: len(ability), None], items, kept[len(ability) :]), "quadrature", float(step)
    )
