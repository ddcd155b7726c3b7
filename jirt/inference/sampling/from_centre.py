"""Sample a model of scores, in the coordinates that its variational centre whitens."""

from operator import attrgetter
from typing import Any

import numpy as np

from jirt.arrays import Array, Float, backend, jit, kernel, random, to_host, trees
from jirt.arrays.backend import NUMPY, to_device
from jirt.arrays.functions import einsum
from jirt.arrays.random import Key
from jirt.arrays.threads import in_threads
from jirt.inference.laplace.draws import Centre, Draws, Sample
from jirt.inference.plan import Plan
from jirt.inference.sampling import ability_grid, langevin, nuts, potential
from jirt.inference.sampling.brief import sample_briefly
from jirt.inference.sampling.effect_basis import effect_basis
from jirt.inference.sampling.table_density import DenseTable
from jirt.inference.sampling.whitening import Grid, Point, Whitening, pinned_side, statistics
from jirt.inference.variational.unit_update import Factors
from jirt.models.gaussians import diagonal
from jirt.models.predictors import ITEMS, SUBJECTS
from jirt.models.spec import priors_at
from jirt.posterior.record import end_to_end
from jirt.support.progress import stage

_SECANTS, _LEAST_CURVATURE = 8, 0.02
_STEPS, _STEPS_ON_GRID = 6, 3  # Langevin steps a draw
_CELLS_OF_A_CALL = 10**5  # Chains share the cost of each NumPy call, which is about so much.
# The most chains, and their warm-up. The asymptotes' hyperparameters need longer chains.
_CHAINS, _CHAINS_FOR_ASYMPTOTES = (8, 50), (4, 100)
_CELLS_AT_ONCE = 2**19

_gradient = kernel(potential.gradient, static="plan")
_decode = kernel(potential.decode, static="plan")


def _table(centre: Centre) -> tuple[DenseTable, Grid | None, Any]:
    """Also which subjects the table has."""
    design, grid = centre.design, None
    kept: Any = slice(None)
    arrays: Any = design.dense()
    if count := ability_grid.size(centre):
        rows = np.hstack([x[0] for x in arrays])
        _, kept, of_subject, counts = np.unique(rows, True, True, True, axis=0)
        grid = Grid(ability_grid.standard_nodes(count), counts.astype(float), of_subject.ravel())
    arrays = tuple(np.ascontiguousarray(x[:, None, kept]) for x in arrays)
    return DenseTable(design.spec, arrays, design.units[ITEMS].group), grid, kept


@jit(static="plan")
def _at_centre(
    plan: Plan, table: DenseTable, means: list[Array], cov: Array, hyper: Array
) -> tuple:
    """The weights and the pin, given the pinned side's `cov`; and the baseline."""
    side, weights = pinned_side(plan), 1 / diagonal(cov).T[:, None]
    weights = weights[plan.predictor.first_intercept, None] if side == ITEMS else weights
    weights = weights / weights.sum(2, keepdims=True)
    mean, rates = statistics(plan, weights, means[side])
    # The pin is as wide as the statistics would be if the units were independent.
    variance = einsum("sacu,uab,sbcu->sc", rates, cov, rates)
    parameter = trees.map(lambda x: x[None], priors_at(table.spec, hyper).parameter)
    return weights, (mean, variance), table.log_likelihood(means, parameter)


def whiten(centre: Centre) -> Whitening:
    design, plan, placed, _, state = centre
    (table, grid, kept), step = _table(centre), to_host(state.step)
    gaussians = [placed.get(side, x) for side, x in enumerate(state.units)]
    means = [gaussians[SUBJECTS].mean[kept].T[:, None], gaussians[ITEMS].mean.T[:, None]]
    found = to_host(_at_centre(plan, table, means, gaussians[pinned_side(plan)].cov, step.hyper))
    size, factors = len(step.hyper) + len(found[1][0]), []
    for side, own in enumerate(state.sides):
        count = 0 if grid and side == SUBJECTS else None
        factors.append(
            Factors(*(x[:count].T[..., None, :].copy() for x in placed.get(side, own.factors)))
        )
    root = np.linalg.cholesky(np.linalg.inv(step.information[:size, :size].astype(float)))
    whitening = Whitening(table, design.units, tuple(factors), step.hyper, root, *found, grid)  # type: ignore[arg-type, call-arg]
    whitening = whitening._replace(basis=effect_basis(centre))
    if not grid and not plan.predictor.learns_asymptotes:
        return whitening
    # What the factors leave tied: everything beside a grid, and else asymptotes' hyperparameters.
    last = whitening.size() if grid else size
    noise = np.random.default_rng(0).normal(size=(_SECANTS, whitening.size() - last))
    noise = np.zeros((1, 0)) if grid else np.vstack([noise, -noise])
    between, block = np.split(_secants(plan, whitening, noise).T, [noise.shape[1]])
    sizes, axes = np.linalg.eigh((block + block.T) / 2 - between.T @ between)
    root = axes / np.sqrt(np.maximum(np.abs(sizes), _LEAST_CURVATURE)) @ axes.T
    return whitening._replace(dense=np.vstack([-between @ root, root]))


def _cells(whitening: Whitening) -> int:
    """About how many numbers one chain's gradient reads."""
    layers, _, subjects, items = whitening.table.arrays[0].shape
    nodes = len(whitening.grid.nodes) if whitening.grid else 0
    return nodes * (subjects + items) if nodes else layers * subjects * items


def _by_rows(function: Any, whitening: Whitening, count: int, depth: int = 1) -> Any:
    """Call `function` on runs of positions, all of one length."""
    height = int(np.clip(_CELLS_AT_ONCE // max(_cells(whitening), depth), 1, min(count, 64)))
    runs = [np.minimum(start + np.arange(height), count - 1) for start in range(0, count, height)]
    parts = in_threads(lambda rows: to_host(function(rows)), runs)
    return trees.map(lambda *x: np.concatenate(x)[:count], *parts)


def _secants(
    plan: Plan, whitening: Whitening, first: np.ndarray
) -> Float[np.ndarray, "last position"]:
    """The Hessian's last rows, by differences over half an SD; a mean over the `first` entries."""
    steps, placed = np.eye(whitening.size() - first.shape[1]) / 4, to_device(whitening)
    steps = np.vstack([steps, -steps])

    def slopes(rows: np.ndarray) -> Array:
        return _gradient(
            plan, placed, np.hstack([first[rows % len(first)], steps[rows // len(first)]])
        )

    found = _by_rows(slopes, whitening, len(steps) * len(first))
    return 2 * np.subtract(*found.reshape(2, -1, len(first), found.shape[1]).mean(2, float))


def _as_draws(point: Point) -> Draws:
    return Draws(*trees.map(lambda x: x.T, point))


def by_nuts(
    centre: Centre, settings: nuts.Settings, key: Key
) -> tuple[Draws, dict[str, np.ndarray]]:
    with stage("Preparing the sampler"):
        whitening = whiten(centre)
    target = nuts.Target(potential.for_nuts, potential.decode_for_nuts, static=(centre.plan,))
    point, stats = nuts.sample(target, whitening, settings, key)
    return _as_draws(trees.map(end_to_end, point)), stats


def by_langevin(centre: Centre, key: Key, draws: int) -> Sample:
    with stage("Preparing the sampler"):
        whitening, plan = whiten(centre), centre.plan
    is_quick = whitening.grid and not plan.predictor.learns_asymptotes
    steps, subjects = _STEPS_ON_GRID if is_quick else _STEPS, centre.table.shape[SUBJECTS]
    target = langevin.Target(potential.potential, potential.gradient, steps, static=(plan,))
    most, warmup = _CHAINS_FOR_ASYMPTOTES if plan.predictor.learns_asymptotes else _CHAINS
    chains = 2 * int(np.clip(_CELLS_OF_A_CALL // (2 * _cells(whitening)), 1, most // 2))
    groups = 2 if backend.current() != NUMPY or _cells(whitening) > _CELLS_OF_A_CALL else 1
    placed = to_device(whitening)

    def run(settings: nuts.Settings) -> tuple[Point, dict[str, np.ndarray]]:
        positions, stats = langevin.sample(target, placed, random.fold_in(key, 0), groups, settings)
        pooled = end_to_end(positions)

        def decoded(rows: np.ndarray) -> Point:
            uniform = random.uniform(random.fold_in(key, 1 + rows[0]), (len(rows), subjects))
            return _decode(plan, placed, pooled[rows], uniform)

        depth = subjects * len(whitening.grid.nodes) if whitening.grid else 1
        point = _by_rows(decoded, whitening, len(pooled), depth)
        return trees.map(lambda x: x.reshape(*positions.shape[:2], *x.shape[1:]), point), stats

    watched = attrgetter("shared" if len(whitening.root) else "subjects")
    point, warnings = sample_briefly(run, draws, chains, warmup, watched)
    return Sample(_as_draws(point), "sampled", None, tuple(warnings))
