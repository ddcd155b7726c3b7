"""cBMM: the constrained block majorisation-minimisation of Qu, Heng, Zeng and Liu."""

import numpy as np

from jirt.arrays import Array, Float, kernel, loops, xp
from jirt.arrays.backend import using
from jirt.arrays.functions import at, dot
from jirt.data.direction import as_successes
from jirt.data.responses import Responses, parts_of
from jirt.inference.backends import OF_A_LIST, Work, choose_backend
from jirt.inference.contrast import contrast_warnings
from jirt.inference.estimation import package
from jirt.inference.jobs import check_agreement
from jirt.inference.joint_mode import binary_mm
from jirt.inference.outcomes import Mode
from jirt.inference.seeding import residual_axes
from jirt.inference.tiling.placement import Devices, Placement
from jirt.inference.tiling.table import Table
from jirt.inference.tiling.tiles import Tiles, column_sums, cross, row_sums, scan_tiles
from jirt.models.gaussians import apply, inverse, outer
from jirt.models.irt import TwoPL
from jirt.models.registry import model_for
from jirt.models.standardise import standardise
from jirt.posterior.point import Estimate
from jirt.posterior.review import announced
from jirt.support.errors import DataError, check_count, check_positive
from jirt.support.progress import stage

_MODEL = TwoPL()
_LIKELIHOOD = _MODEL.likelihood


def cbmm(
    data: Responses,
    *,
    temperature: float = 1.0,
    dims: int = 1,
    tol: float = 1e-4,
    max_sweeps: int = 1000,
    devices: Devices = None,
    backend: str = "auto",
) -> Estimate:
    """Maximise the likelihood of ``P(right) = sigmoid(X / temperature)``, with no penalty.

    Here ``X = factors @ loadings.T + offsets`` and no loading is negative. The curvature of the
    loss is bounded by ``1 / (4 * temperature**2)``, so each sweep is least squares on the observed
    cells: loadings, then offsets, then factors. An item that everyone passes has no finite optimum,
    and the loose `tol` is all that holds it; with few subjects, `estimate` predicts better.

    Parameters
    ----------
    temperature
        The scale of X. The data cannot tell it, so it rescales loadings and offsets and no more.
    dims
        The number of factors.
    tol
        Stop when a sweep lowers the loss by less than this share of it.
    devices, backend
        As in `jirt.fit`.

    Returns
    -------
    Estimate
        ``factor_k``, ``loading_k`` and ``offset`` are the parameters of X. As everywhere,
        ``ability``, ``discrimination`` and ``intercept`` give the logit; with several factors,
        its part along the one general ability.

    Examples
    --------
    >>> import jirt
    >>> data, _ = jirt.simulate("2pl")
    >>> bool(jirt.cbmm(data).items["discrimination"].min() >= 0)
    True
    """
    data, table = prepare(data, temperature, dims, tol, max_sweeps, Placement.of(devices))
    chosen = choose_backend(backend, table.placement, work(table, dims))
    with table.placement.watched(), using(chosen):
        return announced(finish(data, table, None, temperature, dims, tol, max_sweeps))


def work(table: Table, dims: int) -> Work:
    return Work(table.count * dims * (OF_A_LIST if table.is_listed else 1))


def prepare(
    data: Responses,
    temperature: float,
    dims: int,
    tol: float,
    max_sweeps: int,
    placement: Placement,
) -> tuple[Responses, Table]:
    model_for(data, _MODEL)
    data = Responses(as_successes(parts_of(data)))
    check_positive("temperature", temperature)
    check_positive("tol", tol)
    check_count("dims", dims)
    check_count("max_sweeps", max_sweeps)
    if dims > 1 and dims >= min(data.shape):
        raise DataError(
            f"dims={dims} is too many for shape {data.shape}; use under {min(data.shape)}."
        )
    check_agreement(placement, data, dims)
    return data, Table(parts_of(data).cells, placement)


def finish(
    data: Responses,
    table: Table,
    solution: binary_mm.Solution | None,
    temperature: float,
    dims: int,
    tol: float,
    max_sweeps: int,
) -> Estimate:
    """Solve, unless a batch has, and label the result."""
    if solution is None:
        with stage("Running cBMM"):
            options = len(table.real[1]), int(dims), binary_mm.Limits.of(tol, max_sweeps)
            solution = solve(table.tiles, *options).fetched(table)
    subjects, items = (np.asarray(x, np.float64) for x in solution.point)
    factors = subjects[:, :-1] - subjects[:, :-1].mean(0)
    loadings, intercept = items[:, :-1], items @ subjects.mean(0)
    ability = factors @ loadings.mean(0)
    slope = loadings @ (ability @ factors) / max(ability @ ability, 1e-30)
    general = standardise(
        _MODEL, {"ability": ability, "discrimination": slope, "intercept": intercept}
    )
    spread = np.where(factors.std(0) > 1e-6, factors.std(0), 1)
    predictor = {
        "ability": subjects[:, 0],
        "discrimination": items[:, 0],
        "intercept": items[:, -1],
    }
    warnings = contrast_warnings(table, ability, slope)
    return package(
        data,
        Mode(_MODEL, "cbmm", general, solution.losses(), solution.status(), None, warnings),
        predictor | {"factor": subjects[:, 1:-1], "loading": items[:, 1:-1]},
        (
            _numbered("factor", factors / spread),
            _numbered("loading", temperature * loadings * spread)
            | {"offset": temperature * intercept},
        ),
    )


def _numbered(name: str, columns: np.ndarray) -> dict[str, np.ndarray]:
    return {f"{name}_{number}": column for number, column in enumerate(columns.T, start=1)}


def start(tiles: Tiles, items: int, dims: int) -> binary_mm.Point:
    """The tuned solver's start. Further factors lean along the residuals' main directions."""
    point = binary_mm.start(tiles, items)
    if dims == 1:
        return point
    basis = residual_axes(tiles, point, dims - 1).subjects
    # The leanings sum to 0 over the factors, so equal loadings give the same logits as before.
    contrasts = np.linalg.svd(np.ones((1, dims)))[2][1:]
    factors = point.subjects[:, :1] + dot(basis, contrasts) * np.sqrt(dims)
    return binary_mm.Point(
        xp.concatenate([factors, point.subjects[:, 1:]], axis=1),
        xp.concatenate([xp.full((items, dims), 1 / dims), point.items[:, 1:]], axis=1),
    )


def _nonnegative_step(
    gram: Float[Array, "item dim dim"], gradient: Float[Array, "item dim"], loadings: Array
) -> Array:
    """Non-negative least squares by coordinate descent, which for one factor is a clip at 0."""
    dims = loadings.shape[1]

    def update(turn: Array, step: Array) -> Array:
        k = turn % dims
        slack = gradient[:, k] - (gram[:, k] * step).sum(1)
        wanted = step[:, k] + slack / xp.maximum(gram[:, k, k], 1e-12)
        return at(step)[:, k].set(xp.maximum(wanted, -loadings[:, k]))

    return loops.fori_loop(1 if dims == 1 else 30 * dims, update, xp.zeros_like(loadings))


def sweep(tiles: Tiles, point: binary_mm.Point) -> tuple[Float[Array, " item"], binary_mm.Point]:
    """Return each item's loss at `point`, and the next point.

    It works on X / temperature, where the paper's target Z is the logit plus 4 residuals.
    """
    subjects = point.subjects
    count, axes = subjects.shape
    squares = outer(subjects).reshape(count, -1)

    def visit(tile: Tiles, items: Array, _: Array) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
        cells = _LIKELIHOOD.decode(tile)
        logit = cross(tile, items, subjects)
        loss, residual, _ = binary_mm.row_losses(tile, cells, logit)
        gap = 4 * residual
        gram = row_sums(tile, cells.trials, squares).reshape(-1, axes, axes)
        gradient = row_sums(tile, gap, subjects)

        tilt = _nonnegative_step(gram[:, :-1, :-1], gradient[:, :-1], items[:, :-1])
        lift = (gradient[:, -1] - (gram[:, -1, :-1] * tilt).sum(1)) / xp.maximum(gram[:, -1, -1], 1)
        step = xp.concatenate([tilt, lift[:, None]], axis=1)
        moved = items + step
        gap -= cells.trials * cross(tile, step, subjects)
        loadings = moved[:, :-1]
        weights = outer(loadings).reshape(len(items), -1)
        sums = column_sums(tile, gap, loadings), column_sums(tile, cells.trials, weights)
        return sums, (moved, loss)

    dims = axes - 1
    zeros = xp.zeros((dims, count)), xp.zeros((dims**2, count))
    (gradient, gram), (items, loss) = scan_tiles(visit, tiles, point.items, zeros)
    gram = gram.T.reshape(count, dims, dims)
    # A trace of damping leaves in place a subject that the data do not determine.
    damping = 1e-6 * xp.trace(gram, axis1=1, axis2=2) + 1e-9
    step = apply(inverse(gram + damping[:, None, None] * xp.eye(dims)[None]), gradient.T)
    return loss, binary_mm.Point(at(subjects)[:, :-1].add(step), items)


@kernel(static=("items", "dims"))
def solve(tiles: Tiles, items: int, dims: int, limits: binary_mm.Limits) -> binary_mm.Solution:
    def advance(
        state: tuple[binary_mm.Solution, Array, binary_mm.Point],
    ) -> tuple[binary_mm.Solution, Array, binary_mm.Point]:
        solution, last_loss, point = state
        loss, proposal = sweep(tiles, point)
        first = solution.sweeps == 0
        change = xp.where(first, 0.0, (loss - last_loss).sum())
        # Only rounding can raise the loss; that ends the search at the point before.
        settled = ~first & (-change <= limits.tol * last_loss.sum())
        return solution.after(point, loss.sum(), change, settled), loss, proposal

    point, unknown = start(tiles, items, dims), xp.zeros(items)
    state = binary_mm.Solution.begin(point, limits), unknown, point
    return loops.while_loop(lambda state: state[0].unfinished(limits), advance, state)[0]
