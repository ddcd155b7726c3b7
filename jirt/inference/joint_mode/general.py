"""The joint mode of any model of scores, under a Gaussian penalty on each unit.

With asymptotes no parabola bounds the loss. So each unit steps on Fisher's curvature, L-BFGS takes
up the slow directions, and a step uphill is halved.
"""

from typing import Any, NamedTuple

import numpy as np

from jirt.arrays import Array, kernel, xp
from jirt.arrays.derivatives import two_derivatives
from jirt.arrays.functions import dot
from jirt.inference.joint_mode import binary_mm
from jirt.inference.lbfgs import Minimum, Point, minimise_by_blocks
from jirt.inference.plan import Plan, placed_units
from jirt.inference.tiling.table import Table
from jirt.inference.tiling.tiles import Tiles, scan_tiles
from jirt.inference.variational.cell_expectations import columns_of, joined, tile_derivatives
from jirt.inference.variational.loop import Problem, column_zeros
from jirt.models.design import Design
from jirt.models.gaussians import Gaussian, apply, inverse
from jirt.models.irt import Logistic
from jirt.models.populations import Prior, Units
from jirt.models.predictors import ITEMS, SUBJECTS
from jirt.models.spec import Priors, constrain, hyper_start, log_hyperprior, parameter_of

_POOL_SD, _POOL_MEAN_SD = 0.4, 1.5
_POOL_MEANS = {"guessing": 0.15, "ceiling": 0.93}


class Penalty(NamedTuple):
    """Without a parameter among its `priors`, that of the likelihood is estimated too."""

    priors: Priors
    pooled: Any = 0.0  # by an item's coordinate: whether it is centred on its mean over the items


def fixed_penalty(model: Logistic, table: Table, pools: np.ndarray | None) -> Penalty:
    """`pools` holds a centre for each of an item's coordinates; the asymptotes then keep theirs."""
    predictor, answers = model._predictor, table.count
    # Noise alone gives the residuals singular values of about this size, times their SD.
    noise = np.sqrt(answers / np.array(table.shape)).sum()
    usual = {
        "discrimination": (
            predictor.slopes == "signed",
            binary_mm.slope_precision(model, table),
            0,
        ),
        "loading": (0, max((0.2 * noise) ** 2, 4), 0),
        "intercept": (0, binary_mm.INTERCEPT_PRECISION, 0),
    } | {site: (np.log(x / (1 - x)), _POOL_SD**-2, 1) for site, x in _POOL_MEANS.items()}
    rows = np.empty((predictor.sizes[ITEMS], 3))
    for site, place in predictor.layouts[ITEMS].items():
        rows[place] = (0, 1, 0) if site in predictor.given else usual[site]
    centre, precision, pooled = rows.T
    if pools is not None:
        centre, pooled = np.where(pooled, pools, centre), 0 * pooled
    # Asymptotes go with widely spread abilities, so a penalty on the spread would remove them.
    is_loose = predictor.learns_asymptotes and "ability" not in predictor.given
    on_subjects = np.clip(20 * table.shape[0] / answers, 1 / 9, 1) if is_loose else 1.0
    subjects = Prior(np.zeros((1, 1, predictor.dims)), np.eye(predictor.dims)[None] / on_subjects)
    items = Prior(centre[None, None], np.diag(1 / precision)[None])
    return Penalty(Priors(subjects, items, None), pooled)


def _known(means: Array) -> Gaussian:
    return Gaussian(means, xp.zeros((*means.shape, means.shape[-1])))


def _penalties(
    penalty: Penalty, units: tuple, subjects: Array, items: Array
) -> tuple[Array, list[Array]]:
    """Their terms, and the gradients of their sum."""
    priors = [prior.of(own) for prior, own in zip(penalty.priors, units, strict=False)]
    offsets = [x - prior.mean for x, prior in zip((subjects, items), priors, strict=True)]
    level = penalty.pooled * dot(units[ITEMS].real, offsets[ITEMS]) / units[ITEMS].real.sum()
    offsets[ITEMS] = offsets[ITEMS] - level[None]
    slopes = [
        own.real[:, None] * apply(prior.precision, x)
        for own, x, prior in zip(units, offsets, priors, strict=True)
    ]
    terms = [(x * slope).sum(1) for x, slope in zip(offsets, slopes, strict=True)]
    by_level = penalty.pooled * (level / _POOL_MEAN_SD**2 - slopes[ITEMS].sum(0))
    slopes[ITEMS] += xp.outer(units[ITEMS].real / units[ITEMS].real.sum(), by_level)
    return xp.concatenate([*terms, (level / _POOL_MEAN_SD) ** 2]) / 2, slopes


@kernel(static="plan")
def value_and_grad(
    plan: Plan, problem: Problem, penalty: Penalty, point: Point
) -> tuple[Array, Point, Point]:
    """The loss, as a term for each unit; its gradient; and each unit's inverse curvature."""
    (spec, tiles, units, _), parameter = problem, penalty.priors.parameter

    def shared(free: Array) -> Any:
        priors = spec.hyperpriors_by_part()[2]
        return spec.likelihood.parameter(constrain(priors, free)), log_hyperprior(
            priors, free
        ).sum()

    if len(point.shared):
        parameter = shared(point.shared[0])[0]

    def visit(tile: Tiles, share: tuple[Array, Units], _: Array) -> tuple[Any, Any]:
        items, group = _known(share[0]), share[1].group[0]
        subjects = columns_of(plan, _known(point.subjects), group)
        found = tile_derivatives(plan, tile, items, subjects, None, parameter_of(parameter, group))
        own = plan.predictor.item_derivatives(found.rows, items, share[1].counts)
        return (found.columns(items), found.parameter), (found.log_likelihood(), own)

    zeros = column_zeros(plan, len(point.subjects), parameter)
    (by_group, (first, second)), (density, of_items) = scan_tiles(
        visit, tiles, (point.items, units[ITEMS]), zeros, units[ITEMS].group
    )
    terms, slopes = _penalties(penalty, units, *point[:2])
    gradients, inverses = [], []
    for own, prior, slope, found in zip(
        units, penalty.priors, slopes, (joined(by_group), of_items), strict=False
    ):
        gradients.append(slope - found.gradient * own.real[:, None])
        inverses.append(inverse(found.curvature + prior.of(own).precision))
    slope = curvature = point.shared
    if len(point.shared):
        (rate, prior_slope), (second_rate, prior_second) = two_derivatives(shared, point.shared[0])
        slope = -(first.sum() * rate + prior_slope)[None]
        curvature = second.sum() * rate**2 - first.sum() * second_rate - prior_second
        # The second bound keeps the step under 1.
        curvature = xp.maximum(xp.abs(curvature)[None], xp.abs(slope) + 0.25)
        terms = xp.append(terms, -shared(point.shared[0])[1])
    loss = xp.concatenate([-density, terms])
    return (
        loss,
        Point._make([*gradients, slope]),
        Point._make([*inverses, 1 / curvature[..., None]]),
    )


def solve(
    design: Design,
    table: Table,
    penalty: Penalty,
    seed: list[np.ndarray],
    tol: float,
    max_sweeps: int,
) -> Minimum:
    """Every process takes the same steps on all the units, and returns its own."""
    spec, placement = design.spec, table.placement
    plan = Plan(spec.likelihood, spec.predictor, by_subject=False, thin=False, nodes=1)
    table = plan.arrange(table)
    problem = Problem(spec, table.tiles, placed_units(design, table))
    own = np.asarray(hyper_start(spec)[2])[:, None]
    sides = placement.whole([table.put(side, x) for side, x in enumerate(seed)])
    first = Point(sides[0], sides[1], own if penalty.priors.parameter is None else own[:0])

    def evaluate(point: Point) -> Any:
        return placement.whole(value_and_grad(plan, problem, penalty, placement.copied(point)))

    found = minimise_by_blocks(evaluate, first, tol, max_sweeps)
    subjects, items, shared = found.position
    subjects, items = map(table.get, (SUBJECTS, ITEMS), placement.copied((subjects, items)))
    return found._replace(position=Point(subjects, items, shared[:, 0]))
