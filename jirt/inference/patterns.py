"""The Laplace posterior for a handful of subjects, with items integrated out on a grid.

An item answered by two or three subjects has a posterior shaped like half a bell. A Gaussian in its
place makes unanimous items look informative, and hides a real gap between subjects who mostly
agree. Items with the same answers share one integral, so with few distinct patterns the exact
marginal likelihood is cheap.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.nn import log_softmax, logsumexp
from jaxtyping import Float, Int

from jirt.data.cells import Cells
from jirt.inference.hyper import constrain
from jirt.inference.laplace import Draws, Sample, draw_kept
from jirt.inference.plan import Plan, is_plain
from jirt.inference.tiling.tiles import dot
from jirt.inference.variational import Centre
from jirt.likelihoods.binomial import Counts
from jirt.models.hierarchical import Hierarchical

_MOST_SUBJECTS, _MOST_PATTERNS = 16, 128
_SLOPE_NODES = np.linspace(-3.85, 3.85, 15)  # in SDs of the prior
_INTERCEPT_NODES = 129


class Patterns(NamedTuple):
    signs: Int[np.ndarray, "pattern subject"]  # padded with patterns that no item has
    counts: Float[np.ndarray, " pattern"]
    of_item: Int[np.ndarray, " item"]


def find_patterns(plan: Plan, cells: Cells) -> Patterns | None:
    """The distinct rows of answers, or None where this engine does not apply."""
    subjects = cells.shape[1]
    if (
        not is_plain(plan.model)
        or plan.by_subject
        or cells.kind != "binary"
        or subjects > _MOST_SUBJECTS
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


def _grid(model: Hierarchical, edges: Array, hyper: Array) -> tuple[Array, Array, Array]:
    """The slopes, the width of their cells, and the prior's log mass by slope and intercept."""
    mean, cov = model._populations(constrain(model, hyper)[0])[1]
    nodes = _SLOPE_NODES if model._free_slopes else np.zeros(1)
    slope_sd = jnp.sqrt(cov[0, 0]) if model._free_slopes else jnp.zeros(())
    lean = cov[0, 1] / slope_sd if model._free_slopes else jnp.zeros(())
    gap = (edges[1:] + edges[:-1])[None] / 2 - (mean[1] + lean * nodes)[:, None]
    given_slope = jnp.log(jnp.diff(edges))[None] - gap**2 / (2 * (cov[1, 1] - lean**2))
    log_mass = log_softmax(-(nodes**2) / 2)[:, None] + log_softmax(given_slope)
    return mean[0] + slope_sd * nodes, slope_sd * (_SLOPE_NODES[1] - _SLOPE_NODES[0]), log_mass


def _log_joint(
    model: Hierarchical, signs: Array, edges: Array, kept: Array
) -> Float[Array, "pattern node"]:
    """The log probability of each pattern together with each node."""
    ability, hyper = kept[: signs.shape[1]], kept[signs.shape[1] :]
    slopes, _, log_mass = _grid(model, edges, hyper)
    intercepts = (edges[1:] + edges[:-1]) / 2
    logit = (jnp.outer(ability, slopes)[..., None] + intercepts[None, None]).reshape(
        len(ability), -1
    )
    right, wrong = (
        model.likelihood.log_density(Counts(y, jnp.ones(())), logit) for y in jnp.array([1.0, 0.0])
    )
    answers = jnp.concatenate([signs > 0, signs < 0], axis=1).astype(float)
    return dot(answers, jnp.concatenate([right, wrong])) + log_mass.reshape(1, -1)


def energy(
    model: Hierarchical, patterns: Patterns, edges: Array, blur: Array, kept: Array
) -> Array:
    """Minus the log posterior of abilities and hyperparameters.

    `blur`, the sum of the abilities' variances, keeps their prior from shrinking onto their means.
    """
    ability, hyper = kept[: patterns.signs.shape[1]], kept[patterns.signs.shape[1] :]
    values, log_prior = constrain(model, hyper)
    variance = model._populations(values)[0].cov[0, 0]
    log_prior -= ((dot(ability, ability) + blur) / variance + len(ability) * jnp.log(variance)) / 2
    evidence = logsumexp(_log_joint(model, jnp.asarray(patterns.signs), edges, kept), axis=1)
    return -dot(patterns.counts, evidence) - log_prior


@partial(jax.jit, static_argnames="model")
def _parabola(
    model: Hierarchical, arguments: tuple, kept: Array
) -> tuple[Array, tuple[Array, Array]]:
    """The Hessian of `energy`, then its value and gradient."""

    def slope(kept: Array) -> tuple[Array, tuple[Array, Array]]:
        value, gradient = jax.value_and_grad(partial(energy, model, *arguments))(kept)
        return gradient, (value, gradient)

    return jax.jacfwd(slope, has_aux=True)(kept)


def _descend(
    model: Hierarchical, arguments: tuple, kept: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Newton's method with mean ability held. Return the mode, and its Hessian and gradient."""
    subjects = arguments[0].signs.shape[1]
    origin = (np.arange(len(kept)) < subjects) / np.sqrt(subjects)
    project = np.eye(len(kept)) - np.outer(origin, origin)
    best, step = np.inf, np.zeros_like(kept)
    for _ in range(100):
        hessian, (value, gradient) = jax.device_get(_parabola(model, arguments, kept + step))
        if not (value <= best + 2e-6 * abs(value) and np.isfinite(hessian).all()):
            step /= 2
            continue
        kept, best, found = kept + step, value, np.column_stack([hessian, gradient])
        sizes, axes = np.linalg.eigh(project @ hessian @ project + np.outer(origin, origin))
        pull = axes.T @ project @ gradient
        along = pull / np.maximum(np.abs(sizes), 1e-2)
        if pull @ along < 1e-4:
            break
        step = -axes @ (along / np.maximum(1, np.abs(along)))
    return kept, found if best < np.inf else np.full((len(kept), len(kept) + 1), np.nan)


@partial(jax.jit, static_argnames="model")
def _draw_items(
    model: Hierarchical,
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
        slopes, width, _ = _grid(model, edges, values[signs.shape[1] :])
        log_joint = _log_joint(model, signs, edges, values)
        masses = jnp.exp(log_joint - log_joint.max(1, keepdims=True)).reshape(-1, len(edges) - 1)
        uniform = jax.random.uniform(key, (2, len(of_item)), minval=1e-6, maxval=1 - 1e-6)
        row, across = invert(masses.sum(1).reshape(len(signs), -1), of_item, uniform[0])
        cell, along = invert(masses, of_item * len(slopes) + row, uniform[1])
        item = slopes[row] + (across - 0.5) * width, edges[cell] + along * jnp.diff(edges)[cell]
        return jnp.stack(item[model._free[1]], axis=1)

    return jnp.moveaxis(lax.map(draw, (kept.T, jax.random.split(key, kept.shape[1]))), 0, -1)


def sample(
    model: Hierarchical, patterns: Patterns, centre: Centre, key: Array, draws: int
) -> Sample | None:
    """Refine the variational centre and draw around it; None if it has no usable curvature."""
    subjects, prior = jax.device_get((centre.units[0], centre.expansion.value.items))
    edges = _intercept_edges(float(prior.mean[1]), float(np.sqrt(prior.cov[1, 1])))
    ability, hypers = subjects.mean[:, 0], len(centre.hyper)
    start = np.concatenate([ability - ability.mean(), centre.hyper], dtype=float)
    without_items = patterns._replace(of_item=np.zeros(0, int))  # No compiling for each item count.
    mode, reduced = _descend(model, (without_items, edges, subjects.cov[:, 0, 0].sum()), start)

    kept_key, item_key = jax.random.split(key)
    offsets, step = draw_kept(
        reduced, np.ones(len(mode), bool), np.float32(1), kept_key, len(ability), hypers, draws
    )
    if not step < 0.5:
        return None
    kept = np.add(mode[:, None], offsets, dtype=offsets.dtype)
    items = np.asarray(_draw_items(model, patterns, edges, kept, item_key))
    return Sample(Draws(kept[:-hypers, None], items, kept[-hypers:]), float(step), "quadrature")
