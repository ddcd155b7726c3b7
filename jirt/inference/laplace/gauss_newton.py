"""The Gauss-Newton Hessian ``J' W J``, and the directions in which it ties the sides together.

J holds the logits' derivatives at the units' means, and W the cells' expected curvature. The
Hessian's residual term is left out: on average its square cancels the other side's variance in a
unit's curvature, which is left out too.

With blocks D for the rows, A for the columns and B between, the sides are uncertain together along
the top singular vectors of ``D^-1/2 B A^-1/2``: the origin and unit of ability, and the shift of
a cohort that shares few items with the rest. Subspace iteration finds them.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jirt.arrays import Array, Float, as_float, kernel, xp
from jirt.arrays.functions import einsum
from jirt.inference.laplace.draws import Centre
from jirt.inference.plan import Plan
from jirt.inference.tiling.cellwise import COLUMNS, ROWS, contracted, from_tile, spread, summed
from jirt.inference.tiling.tiles import Tiles, scan_tiles
from jirt.inference.variational import cubature
from jirt.inference.variational.cell_expectations import (
    columns_of,
    expect,
    joined,
    read_by,
    selection,
    vectors,
)
from jirt.inference.variational.loop import own_derivatives
from jirt.models.curves import asymptote_rates, linear_predictor
from jirt.models.gaussians import Gaussian, GradientAndCurvature, product
from jirt.models.populations import Units
from jirt.models.predictors import ITEMS
from jirt.models.spec import parameter_of

_FEWEST_ROUNDS, _MOST_ROUNDS, _SETTLED = 3, 30, 0.03
_SURELY_FOUND = 0.7  # if even the last direction is tied this tightly, more lie beyond it
_DIRECTIONS, _MOST_DIRECTIONS = 32, 512


class _Linear(NamedTuple):
    """A tile's `cellwise` arrays. The Jacobians are the rows' and the columns'."""

    gradient: Float[Array, "layer *cell"]
    weight: Float[Array, "pair *cell"]
    jacobians: list[Float[Array, "layer coordinate *cell"]]

    def weighted(self, axis: int) -> Array:
        jacobian, layers = self.jacobians[axis], len(self.gradient)
        if len(self.weight) == layers:
            return self.weight[:, None] * jacobian
        weight = self.weight.reshape(layers, layers, 1, *self.weight.shape[1:])
        return (weight * jacobian[None]).sum(1)


def _linearise(
    plan: Plan, tile: Tiles, rows: Gaussian, columns: Gaussian, parameter: Any
) -> _Linear:
    if not plan.predictor.is_bilinear:
        return _linearise_curve(plan, tile, rows, columns, parameter)
    sides = list(map(partial(vectors, plan), plan.sides, (rows, columns)))
    cells = expect(plan._replace(nodes=6 if plan.thin else 2), tile, sides[0], sides[1], parameter)
    jacobians = [
        spread(tile, other, einsum("laf,lua->lfu", selection(plan, side), sides[other].mean))
        for side, other in zip(plan.sides, (COLUMNS, ROWS), strict=True)
    ]
    return _Linear(from_tile(tile, cells.gradient), from_tile(tile, cells.curvature), jacobians)


def _linearise_curve(
    plan: Plan, tile: Tiles, rows: Gaussian, columns: Gaussian, parameter: Any
) -> _Linear:
    """An asymptote counts as the change of the logit that has the same expected information."""
    point = cubature.gaussian_nodes(plan, tile, rows, columns)
    found, values = (
        cubature.linearise(plan, tile, point, 1.0, parameter),
        cubature.named(plan, point),
    )
    rate = asymptote_rates(linear_predictor(values), values)[0]
    weight = (found.curvature * rate**2).mean(0, keepdims=True) + 1e-20
    means, one = cubature.at_means(tile, rows, columns), xp.ones_like(weight)
    still = dict.fromkeys(("guessing", "ceiling"), 0 * one)
    rates = cubature.chained(plan, means, cubature.named(plan, means), one, still)
    first = plan.sizes[0] if plan.by_subject else 0
    for site, at in plan.predictor.layouts[ITEMS].items():
        if site in ("guessing", "ceiling") and isinstance(at, int):
            own = (found.curvature * found.rates[first + at] ** 2).mean(0, keepdims=True)
            rates[first + at] = xp.sqrt(own / weight)
    jacobians = xp.split(xp.stack(rates, axis=1), plan.sizes[:1], axis=1)
    return _Linear(xp.zeros_like(weight), weight, jacobians)


def _scan(
    plan: Plan,
    tiles: Tiles,
    units: tuple,
    gaussians: tuple,
    parameter: Any,
    visit: Any,
    by_row: Any,
    zeros: Any,
) -> Any:
    """Call ``visit(tile, its linearisation, its rows, their units, its share of by_row)``."""
    (rows, columns), row_units = plan.orient(gaussians), plan.orient(units)[0]

    def linearised(tile: Tiles, share: tuple[Gaussian, Units, Any], _: Array) -> Any:
        group = share[1].group[0]
        own = columns_of(plan, columns, group), parameter_of(parameter, group)
        return visit(tile, _linearise(plan, tile, share[0], *own), *share)

    return scan_tiles(linearised, tiles, (rows, row_units, by_row), zeros, row_units.group)


@kernel(static="plan")
def curvatures(
    plan: Plan, tiles: Tiles, units: tuple, gaussians: tuple, parameter: Any
) -> tuple[Array, Array]:
    """The likelihood's blocks for the rows and for the columns."""

    def visit(tile: Tiles, found: _Linear, row: Gaussian, own: Units, _: None) -> tuple[Any, Array]:
        of_rows, of_columns = (
            GradientAndCurvature(
                summed(tile, axis, (found.gradient[:, None] * jacobian).sum(0)).T,
                contracted(tile, axis, jacobian, found.weighted(axis)),
            )
            for axis, jacobian in enumerate(found.jacobians)
        )
        return of_columns, own_derivatives(plan, plan.sides[0], of_rows, row, own).curvature

    columns, column_units = plan.orient(gaussians)[1], plan.orient(units)[1]
    zeros = GradientAndCurvature.zeros(plan.predictor.groups, len(columns.mean), plan.sizes[1])
    by_group, of_rows = _scan(plan, tiles, units, gaussians, parameter, visit, None, zeros)
    of_columns = own_derivatives(plan, plan.sides[1], joined(by_group), columns, column_units)
    return of_rows, of_columns.curvature


@kernel(static="plan")
def _respond(
    plan: Plan,
    tiles: Tiles,
    units: tuple,
    gaussians: tuple,
    parameter: Any,
    row_cov: Array,
    moves: Array,
) -> tuple[Array, Array]:
    """For moves of the columns: ``B' D^-1 B`` times them, and the rows' response ``D^-1 B``."""

    def chained(side: int, own: Gaussian, x: Array, back: bool = False) -> Array:
        rates = plan.predictor.jacobian(own) if side == ITEMS else None
        return x if rates is None else product(rates.mT if back else rates, x)

    columns, (row_side, column_side) = plan.orient(gaussians)[1], plan.sides
    linear = as_float(chained(column_side, columns, moves)).transpose(1, 2, 0)

    def visit(tile: Tiles, found: _Linear, row: Gaussian, own: Units, cov: Array) -> tuple:
        between = (found.jacobians[ROWS][:, :, None] * found.weighted(COLUMNS)[:, None]).sum(0)
        read = spread(tile, COLUMNS, read_by(plan, linear, own.group[0], 0))
        pushed = contracted(tile, ROWS, between.swapaxes(0, 1), read)
        response = product(cov, chained(row_side, row, pushed, back=True))
        moved = spread(tile, ROWS, as_float(chained(row_side, row, response)).transpose(1, 2, 0))
        return contracted(tile, COLUMNS, between, moved), response

    zeros = xp.zeros((plan.predictor.groups, len(moves), plan.sizes[1], moves.shape[2]))
    image, response = _scan(plan, tiles, units, gaussians, parameter, visit, row_cov, zeros)
    return chained(column_side, columns, image.swapaxes(0, 1).reshape(moves.shape), True), response


class Coupling(NamedTuple):
    """Nystrom's approximation ``B = D Q U'``, where ``Q' D Q`` is the identity."""

    rows: Float[np.ndarray, "row coordinate direction"]  # Q
    columns: Float[np.ndarray, "column coordinate direction"]  # U
    is_complete: bool = True


def find_coupling(centre: Centre, row_cov: np.ndarray, column_root: np.ndarray) -> Coupling:
    """`row_cov` is the inverse of D, and `column_root` a factor R of the inverse of A = R R'."""
    design, plan, table, problem, state = centre
    (row_side, column_side), gauge = plan.sides, plan.predictor.gauge_size
    # Several dimensions make the product dear, and in one cohort tie only what is standardised.
    if plan.predictor.dims > 1 and not design.has_cohorts:
        return Coupling(row_cov[..., :0], column_root[..., :0])
    shape, rng = column_root.shape[:2], np.random.default_rng(0)
    size = shape[0] * shape[1]
    arguments = problem.tiles, problem.units, state.units, state.priors.parameter
    respond = partial(_respond, plan, *arguments, table.put(row_side, row_cov))
    count = _DIRECTIONS + (gauge - 2 if gauge > 2 else 0) * (2 if design.has_cohorts else 1)
    image, last, rounds = rng.normal(size=(size, min(count, size))), np.inf, 0
    while True:
        basis, rounds = np.linalg.qr(image)[0], rounds + 1
        found, response = respond(table.put(column_side, column_root @ basis.reshape(*shape, -1)))
        found = table.get(column_side, found).astype(float)
        image = (column_root.mT @ found).reshape(basis.shape)
        ties, turn = np.linalg.eigh(basis.T @ image)
        log_variance = -np.log(1 - ties.clip(0, 1 - 1e-5))
        # The tightest are the origin and the unit of ability, which standardising removes.
        change = np.abs(log_variance - last)[: -max(gauge, 2)].max(initial=0)
        is_whole, last = len(ties) == size, log_variance
        if not (
            is_whole or rounds == _MOST_ROUNDS or (rounds >= _FEWEST_ROUNDS and change < _SETTLED)
        ):
            continue
        is_complete = is_whole or ties[0] < _SURELY_FOUND
        if is_complete or len(ties) >= _MOST_DIRECTIONS:
            break
        more = rng.normal(size=(size, min(len(ties), size - len(ties))))
        image, last, rounds = np.hstack([image, more]), np.inf, 0
    turn = turn * np.where(ties > 1e-5, np.maximum(ties, 1e-5) ** -0.5, 0)[None]
    response = table.get(row_side, response)
    return Coupling(response @ turn.astype(response.dtype), found @ turn, bool(is_complete))
