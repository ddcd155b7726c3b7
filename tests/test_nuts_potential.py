"""NUTS's potential against the public program, by a dense change of variables."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpyro import distributions as dist
from numpyro.infer.util import log_density
from scipy import stats
from scipy.special import expit

import jirt
from jirt.data.cells import Cells
from jirt.data.responses import parts_of
from jirt.inference.laplace.draws import Centre
from jirt.inference.sampling import ability_grid, whitening
from jirt.inference.plan import make_plan, make_table, padded_units
from jirt.inference.tiling.placement import Placement
from jirt.inference.variational.hyper_update import no_step
from jirt.inference.variational.loop import VariationalState
from jirt.inference.variational.unit_update import Factors, Side
from jirt.models import FourPL, Graded, LegoCM, LegoMB, LegoMM, Rasch, ThreePL, TwoPL
from jirt.models.design import make_design
from jirt.models.populations import GeneralPlusOffsets, Prior
from jirt.models.registry import model_for
from jirt.models.spec import constrain, priors_at


def arbitrary_centre(design, rng):
    """Any centre must give the right density, so none is fitted."""
    table, step = make_table(design, Placement()), no_step(design.spec)
    plan, priors = make_plan(design, table), priors_at(design.spec, step.hyper)
    table, factors = plan.arrange(table), []
    for count, size in zip(table.room, plan.predictor.sizes, strict=True):
        root = rng.normal(size=(count, size, size + 2))
        factors.append(Factors(jnp.asarray(root[..., 0]), jnp.asarray(root @ root.mT)))
    units = padded_units(design, table)
    gaussians = jax.jit(lambda: [x.times(priors[k].of(units[k])) for k, x in enumerate(factors)])()
    sides, step = (
        [Side(x, None, None) for x in factors],
        step._replace(information=9 * step.information),
    )
    return Centre(
        design, plan, table, None, VariationalState(gaussians, sides, step, priors, 0, 0, None)
    )


@pytest.mark.parametrize(
    ("model", "subjects", "items", "options"),
    [
        (FourPL(), 5, 4, {}),
        (TwoPL(abilities="skewed"), 9, 3, {"trials": 3}),
        (Rasch(), 7, 3, {"trials": 2}),
        (TwoPL(dims=2), 3, 3, {}),
        (ThreePL(slopes="positive", priors={"ability": dist.Normal(1, 2)}), 4, 3, {}),
        (Graded(categories=range(4)), 6, 3, {}),
        (LegoCM(scale=(0, 10), resolution=1), 6, 10, {"cohorts": True}),
        (LegoMM(), 5, 3, {"metrics": 2}),
        (LegoMB(), 6, 12, {"benchmarks": ["binary", "continuous"], "trials": 2, "cohorts": True}),
    ],
    ids=repr,
)
def test_the_potential_is_the_programs_density(model, subjects, items, options):
    has_cohorts, rng = options.pop("cohorts", False), np.random.default_rng(0)
    data, _ = jirt.simulate(model, subjects=subjects, items=items, **options)
    parts = parts_of(data)
    seen = rng.random(parts.cells.shape) > 0.1
    if has_cohorts:
        seen = np.add.outer(np.arange(items), np.arange(subjects)) % 2 == 0
        seen[0] = True
    cells = Cells.from_totals(parts.cells.totals * seen, parts.cells.trials * seen)
    data = jirt.Responses(parts._replace(cells=cells))
    design = make_design(model_for(data, model), parts_of(data))
    assert design.has_cohorts == has_cohorts
    centre, program, spec = (
        arbitrary_centre(design, rng),
        jirt.numpyro_model(data, model),
        design.spec,
    )
    plan, arrays, population = centre.plan, whitening.whiten(centre), spec.subjects.residual

    def forward(position):
        """The program's sites and the pinned statistics, which together match the position."""
        point = whitening.decode(plan, arrays, position, None)
        values = spec.predictor.decode(0, point.subjects) | spec.predictor.decode(1, point.items)
        values |= constrain(spec.hyperpriors(), point.shared)[0]
        side = whitening._state(arrays, position).sides[whitening._pinned_side(plan)]
        return values, whitening._statistics(plan, arrays.weights, side)

    def free(position):
        values, pinned = forward(position)
        values = {
            k: x[0, 1] if k.endswith("correlation") and x.ndim == 2 else x
            for k, x in values.items()
        }
        return jax.flatten_util.ravel_pytree((values, pinned))[0]

    def program_density(values):
        if not isinstance(population, GeneralPlusOffsets):
            return log_density(program, (), {}, values)[0]
        # General ability is integrated out: p(traits) = p(both) / p(general | traits).
        mean = spec.part(0, values).of(arrays.units[0]).mean
        general, sd = population.general(values, mean, values[spec.predictor.ability])
        general += 0.7 * sd * jnp.sin(values["intercept"].sum())
        given = dist.Normal(0, sd).log_prob(0.7 * sd * jnp.sin(values["intercept"].sum()))
        return log_density(program, (), {}, values | {"ability": general})[0] - subjects * given

    @jax.jit
    def discrepancy(position):
        values, pinned = forward(position)
        with jax.numpy_rank_promotion("allow"):
            expected = program_density(values) + jnp.linalg.slogdet(jax.jacfwd(free)(position))[1]
        expected -= ((pinned - arrays.pin[0]) ** 2 / arrays.pin[1]).sum() / 2
        return expected, whitening.potential(plan, arrays, position) + expected

    densities, gaps = np.array([discrepancy(x) for x in rng.normal(size=(6, arrays.size()))]).T
    assert np.ptp(densities) > 1
    assert np.ptp(gaps) < 0.005


def test_the_ability_grid_matches_direct_integration():
    model, prior = ThreePL(), Prior.independent(0.3, 1.5)
    items = {"discrimination": [1, 2, -0.5], "intercept": [0, -1, 1], "guessing": [0.1, 0.3, 0.0]}
    slope, intercept, floor = (np.array(x, float)[:, None] for x in items.values())
    ability = np.linspace(-10, 10, 4001)
    right = floor + (1 - floor) * expit(slope * ability + intercept)
    density = right[0] * right[1] * (1 - right[2]) * stats.norm.pdf(ability, 0.3, 1.5) * 0.005

    cells = model.likelihood.decode((jnp.tile(jnp.array([1, 1, -1]), (20_000, 1)),))
    joint = ability_grid.log_joint(
        model._build(), cells, {k: jnp.array(x, float) for k, x in items.items()}, prior, 0.0, 64
    )
    assert np.exp(joint[0]).sum() == pytest.approx(density.sum(), rel=1e-4)
    drawn = ability_grid.draw(joint, prior, jax.random.key(0))
    exact = np.cumsum(density) / density.sum()
    assert stats.kstest(drawn, lambda x: np.interp(x, ability, exact)).statistic < 0.015
