"""The posterior as a block for each unit, and a few directions in which all move together.

It serves every model and any size. `gauss_newton` gives the blocks D and A, and ``B = D Q U'``
between them. Let z be the rows' moves along Q, and h the hyperparameters that move the prior means,
by R. With the rows' other moves eliminated, the precision of the columns and of (z, h) is::

    [A   W]      W = [U, -P R]
    [W'  L]

where P is the columns' prior precision. (z, h) is drawn from ``L - W' A^-1 W``, then the columns,
then the rows. Correlated traits have their own P in each draw, so that is factored for each.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jirt.arrays import Array, Float, jit, loops, random, to_host, trees, xp
from jirt.arrays.backend import float_type, narrowed
from jirt.arrays.derivatives import jacobian, jvp
from jirt.arrays.functions import dot, einsum
from jirt.arrays.random import Key
from jirt.arrays.threads import in_threads
from jirt.inference.laplace import gauss_newton, trait_covariance
from jirt.inference.laplace.draws import Centre, Draws, Sample, mirrored, noise_by_unit
from jirt.inference.laplace.gauss_newton import Coupling
from jirt.inference.variational.hyper_update import hyperprior_derivatives
from jirt.models.blocking import tile_cells
from jirt.models.gaussians import inverse, product
from jirt.models.populations import GeneralPlusOffsets, Units
from jirt.models.predictors import SUBJECTS
from jirt.models.spec import Spec, priors_at
from jirt.support.errors import DataError

_BATCH = 50  # mirrored pairs of draws
_LEAST_EIGENVALUE = 1e-5  # of a matrix with unit diagonal, whose terms were summed in float32
_LOOSE = (
    "The subjects and items fall into more loosely linked groups than the posterior follows, so "
    "intervals across groups are too narrow; run some items in every group."
)


class _Side(NamedTuple):
    """The rows or the columns, on the host and without padding."""

    units: Units
    mean: Float[np.ndarray, "unit coordinate"]
    offset: Float[np.ndarray, "unit coordinate"]  # from the prior mean
    curvature: Float[np.ndarray, "unit coordinate coordinate"]  # of the likelihood
    precision: Float[np.ndarray, "group coordinate coordinate"]  # of the prior
    rates: Float[np.ndarray, "group covariate coordinate hyper"]  # of the prior's coefficients

    def root(self, precision: np.ndarray) -> np.ndarray:
        """A factor R of each unit's covariance R R'."""
        return np.linalg.inv(np.linalg.cholesky(self.curvature + self.units.own(precision))).mT


@jit
def coefficient_rates(spec: Spec, hyper: Array) -> tuple[list[Array], Array]:
    """Those of the subjects and of the items; and the hyperpriors' curvature."""
    rates = jacobian(lambda x: [side.coefficients for side in priors_at(spec, x)[:2]], hyper)[1]
    return rates, hyperprior_derivatives(spec, hyper)[1]


@jit
def _precision_moves(spec: Spec, hyper: Array, draws: Float[Array, "draw hyper"]) -> list[Array]:
    """Of each side's prior, by draw: exactly for correlated traits, and else to first order."""

    def precisions(x: Array) -> list[Array]:
        return [inverse(side.cov) for side in priors_at(spec, x)[:2]]

    def moves(draw: Array) -> list[Array]:
        here, found = jvp(precisions, xp.broadcast_to(hyper, draw.shape), draw - hyper)
        if isinstance(spec.subjects.residual, GeneralPlusOffsets):
            found[SUBJECTS] = precisions(draw)[SUBJECTS] - here[SUBJECTS]
        return found

    return loops.batched(moves, draws)


def _sides(centre: Centre, rates: list[np.ndarray]) -> Iterator[_Side]:
    design, plan, table, problem, state = centre
    arguments = problem.tiles, problem.units, state.units, state.priors.parameter
    for side, found in zip(plan.sides, gauss_newton.curvatures(plan, *arguments), strict=True):
        mean, curvature = table.get(side, (state.units[side].mean, found))
        units, (coefficients, cov) = design.units[side], to_host(state.priors[side])
        offset = mean - (units.covariates[:, None] @ units.own(coefficients))[:, 0]
        precision = np.linalg.inv(cov.astype(float))
        yield _Side(units, mean, offset, curvature.astype(float), precision, rates[side])


def _row_terms(rows: _Side, cov: np.ndarray, coupling: Coupling) -> np.ndarray:
    """What these rows give of L: by z and h, the columns of h. See the module's text."""
    (_, _, directions), hypers = coupling.rows.shape, rows.rates.shape[-1]
    terms = np.zeros((directions + hypers, hypers))
    for group, (precision, rates) in enumerate(zip(rows.precision, rows.rates, strict=True)):
        own = rows.units.group == group
        covariates = rows.units.covariates[own]
        along = np.tensordot(covariates, coupling.rows[own], (0, 0))
        terms[:directions] -= np.einsum("xak,ab,xbh->kh", along, precision, rates, optimize=True)
        pairs = covariates[:, :, None] * covariates[:, None]
        weight = np.tensordot(pairs, precision @ cov[own] @ rows.curvature[own], (0, 0))
        terms[directions:] += np.einsum("xag,xyab,ybh->gh", rates, weight, rates, optimize=True)
    return terms


def _draw_columns(
    columns: _Side,
    coupling: Coupling,
    row_terms: np.ndarray,
    moves: Float[np.ndarray, "draw coordinate coordinate"],
    refactors: bool,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The columns; ``U'`` times their moves; and the moves of h. The draw is last."""
    (count, size, directions), draws = coupling.columns.shape, len(moves)
    between = row_terms[:directions]
    rates = np.tensordot(columns.units.covariates, columns.rates[0], 1)
    lower = np.block([[np.eye(directions), between], [between.T, row_terms[directions:]]])
    lower[directions:, directions:] += between.T @ between

    def flat(x: np.ndarray) -> np.ndarray:
        return x.reshape(count * size, x.shape[2])

    def factored(precision: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        root, weighted = columns.root(precision), precision @ rates
        whitened = flat(root.mT @ np.concatenate([coupling.columns, -weighted], axis=2))
        reduced = lower.copy()
        reduced[directions:, directions:] += flat(rates).T @ flat(weighted)
        scale = np.diag(reduced) ** -0.5
        sizes, axes = np.linalg.eigh((reduced - whitened.T @ whitened) * np.outer(scale, scale))
        return (
            root,
            whitened,
            scale[:, None] * axes * np.maximum(sizes, _LEAST_EIGENVALUE) ** -0.5 @ axes.T,
        )

    half, batch = (draws + 1) // 2, 1 if refactors else _BATCH
    drawn = np.empty((count, size, draws), float_type())
    shared = np.empty((len(lower), draws))
    root, whitened, shared_root = factored(columns.precision)
    for start in range(0, half, batch):
        first = np.arange(start, min(start + batch, half))
        at = np.r_[first, half + first[first < draws - half]]
        if refactors:
            root, whitened, shared_root = factored(columns.precision + moves[start][None])
        gradient = np.tensordot(columns.offset, moves[at], (1, 2)).mT
        score = flat(root.mT @ gradient)
        shift = whitened.T @ score
        shift[directions:] += flat(rates).T @ flat(gradient)
        noise = mirrored(rng.standard_normal((len(lower) + count * size, len(first))), len(at))
        shared[:, at] = shared_root @ (shared_root.T @ shift + noise[: len(lower)])
        own = noise[len(lower) :] - score - whitened @ shared[:, at]
        own = root @ own.reshape(count, size, -1)
        shared[:directions, at] = flat(coupling.columns).T @ flat(own)
        drawn[..., at] = columns.mean[..., None] + own
    return drawn, shared[:directions], shared[directions:]


@jit
def _draw_block(by_row: tuple, shared: tuple, noise: Array) -> Array:
    units, mean, offset, root, response = by_row
    along, precision_moves, shift_moves = shared
    gradient = einsum("uabd,ub->uad", units.own(precision_moves), offset)
    gradient = gradient - einsum("uxad,ux->uad", units.own(shift_moves), units.covariates)
    whitened = mirrored(noise, along.shape[1]) - product(root.mT, gradient)
    shift = (
        dot(response.reshape(-1, len(along)), along).reshape(whitened.shape) if len(along) else 0
    )
    return mean[..., None] + product(root, whitened) - shift


def _draw_rows(by_row: tuple, shared: tuple, key: Key, numbers: range) -> np.ndarray:
    """A block of rows at a time, so that the draws are held only once."""
    by_row, shared = trees.map(narrowed, (by_row, shared))
    (count, size), draws = by_row[1].shape, shared[0].shape[1]
    drawn = np.empty((count, size, draws), by_row[1].dtype)
    height = min(count, max(4 * tile_cells() // (size**2 * draws), 256))

    def fill(start: int) -> None:
        rows = slice(min(start, count - height), start + height)  # One shape is compiled.
        noise = noise_by_unit(key, numbers[rows], size, draws)
        drawn[rows] = _draw_block(trees.map(lambda x: x[rows], by_row), shared, noise)

    list(in_threads(fill, range(0, count, height)))
    return drawn


def sample(centre: Centre, key: Key, draws: int) -> Sample:
    """Draw around the centre."""
    design, plan, table, _, state = centre
    spec, (hyper, information) = (
        design.spec,
        to_host((state.step.hyper, state.step.information)),
    )
    rng, warnings = random.generator(key), list[str]()
    rates, prior_curvature = to_host(coefficient_rates(spec, hyper))
    moves_means = np.logical_or(*(x.any((0, 1, 2)) for x in rates))
    rows, columns = _sides(centre, [x[..., moves_means].astype(float) for x in rates])
    try:
        row_root, column_root = rows.root(rows.precision), columns.root(columns.precision)
    except np.linalg.LinAlgError:
        raise DataError(
            "a subject's or an item's curvature is not positive definite; use fewer `dims`, leave "
            "out metrics that copy one another, or enable float64 with JAX_ENABLE_X64=1."
        ) from None
    row_cov = row_root @ row_root.mT
    coupling = gauss_newton.find_coupling(centre, row_cov, column_root)
    terms = table.placement.total(_row_terms(rows, row_cov, coupling))
    terms[len(terms) - terms.shape[1] :] += np.diag(prior_curvature[moves_means])

    # Fisher's information does not tie the other hyperparameters to the means.
    others = np.flatnonzero(~moves_means)
    root = np.linalg.cholesky(np.linalg.inv(information[np.ix_(others, others)].astype(float)))
    drawn = np.repeat(hyper[:, None], draws, 1)
    drawn[others] += root @ mirrored(rng.standard_normal((len(others), (draws + 1) // 2)), draws)
    if refactors := isinstance(spec.subjects.residual, GeneralPlusOffsets):
        own, warnings = trait_covariance.sample(centre, random.fold_in(key, 1), (draws + 1) // 2)
        drawn[: len(own)] = np.tile(own, 2)[:, :draws]
    row_moves, column_moves = plan.orient(to_host(_precision_moves(spec, hyper, drawn.T)))
    of_columns, along, of_means = _draw_columns(
        columns, coupling, terms, column_moves[:, 0], refactors, rng
    )
    drawn[moves_means] += of_means

    by_row = (
        rows.units._replace(counts=None),
        rows.mean,
        rows.offset,
        row_root,
        coupling.rows,
    )
    shift_moves = rows.precision[:, None] @ rows.rates @ of_means
    of_rows = _draw_rows(
        by_row,
        (along, np.moveaxis(row_moves, 0, -1), shift_moves),
        random.fold_in(key, 0),
        table.numbers(plan.sides[0]),
    )
    kind = "linked" if coupling.rows.size else "blockwise"
    warnings += [] if coupling.is_complete else [_LOOSE]
    return Sample(Draws(*plan.orient((of_rows, of_columns)), drawn), kind, None, tuple(warnings))  # type: ignore[arg-type]
