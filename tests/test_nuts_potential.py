"""NUTS's potential against the public program, by a dense change of variables."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpyro import distributions as dist
from numpyro.infer.util import log_density
from scipy import stats
from scipy.special import expit, logit

import jirt
from jirt.arrays.backend import NUMPY, using
from jirt.data.cells import Cells
from jirt.data.responses import parts_of
from jirt.inference import hierarchical
from jirt.inference.jobs import make_job
from jirt.inference.laplace.draws import Centre
from jirt.inference.plan import make_plan, make_table, padded_units
from jirt.inference.sampling import ability_grid, from_centre, potential
from jirt.inference.tiling.placement import Placement
from jirt.inference.variational.effects import Effects
from jirt.inference.variational.hyper_update import no_step
from jirt.inference.variational.loop import VariationalState
from jirt.inference.variational.unit_update import Factors, Side
from jirt.models import FourPL, Graded, LegoCM, LegoMB, LegoMM, Rasch, ThreePL, TwoPL
from jirt.models.design import make_design
from jirt.models.populations import GeneralPlusOffsets
from jirt.models.registry import model_for
from jirt.models.spec import constrain, priors_at

COVARIATES = {"item_covariates": ["x", "k"], "subject_covariates": ["size"]}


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
    effects = [x and Effects(np.zeros(len(x.unit)), None, None) for x in design.covariates]
    state = VariationalState(gaussians, sides, step, priors, 0, 0, None, effects)
    return Centre(design, plan, table, None, state)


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
        (LegoCM(dims=2), 6, 4, {}),
        (LegoMM(), 5, 3, {"metrics": 2}),
        (LegoMB(), 6, 12, {"benchmarks": ["binary", "continuous"], "trials": 2, "cohorts": True}),
        (TwoPL(**COVARIATES), 5, 4, {}),
        (LegoMB(**COVARIATES), 6, 12, {"benchmarks": 2, "cohorts": True}),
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
    if model.item_covariates:
        data = data.annotate(
            subjects=pd.DataFrame({"size": rng.normal(size=subjects)}, data.subjects),
            items=pd.DataFrame(
                {"x": rng.normal(size=items), "k": ["a", "b"] * (items // 2)}, data.items
            ),
        )
    design = make_design(model_for(data, model), parts_of(data))
    assert design.has_cohorts == has_cohorts
    centre, program, spec = (
        arbitrary_centre(design, rng),
        jirt.numpyro_model(data, model),
        design.spec,
    )
    plan, arrays, population = centre.plan, from_centre.whiten(centre), spec.subjects.residual

    def forward(position):
        """The program's sites and the pinned statistics, which together match the position."""
        point = potential.decode(plan, arrays, position[None], None)
        subjects, items, hyper, effects = jax.tree.map(lambda x: x[0], point)
        values = spec.predictor.decode(0, subjects) | spec.predictor.decode(1, items)
        values |= constrain(spec.hyperpriors(), hyper)
        if effects is not None:
            values |= {"subject_effect": effects[:1], "item_effect": effects[1:]}
        side = potential._forward(arrays, position[None])[2][potential.pinned_side(plan)]
        return values, potential.statistics(plan, arrays.weights, side.values)[0]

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
        units = arrays.units[0]
        if own := design.covariates[0]:
            units = units.with_fitted(own.columns.values @ values["subject_effect"])
        mean = spec.part(0, values).of(units).mean
        general, sd = population.general(values, mean, values[spec.predictor.ability])
        general += 0.7 * sd * jnp.sin(values["intercept"].sum())
        given = dist.Normal(0, sd).log_prob(0.7 * sd * jnp.sin(values["intercept"].sum()))
        return log_density(program, (), {}, values | {"ability": general})[0] - subjects * given[0]

    @jax.jit
    def discrepancy(position):
        values, pinned = forward(position)
        with jax.numpy_rank_promotion("allow"):
            expected = program_density(values) + jnp.linalg.slogdet(jax.jacfwd(free)(position))[1]
        expected -= ((pinned - arrays.pin[0]) ** 2 / arrays.pin[1]).sum() / 2
        return expected, potential.potential(plan, arrays, position[None])[0] + expected

    densities, gaps = np.array([discrepancy(x) for x in rng.normal(size=(6, arrays.size()))]).T
    assert np.ptp(densities) > 1
    assert np.ptp(gaps) < 0.005
    assert_the_gradient_is_the_potentials(plan, arrays, rng)


def assert_the_gradient_is_the_potentials(plan, arrays, rng):
    """The closed form, in NumPy and for several chains at once, against autodiff."""
    positions = rng.normal(0, 0.7, size=(3, arrays.size()))
    exact = jax.jit(jax.grad(lambda x: potential.potential(plan, arrays, x).sum()))(positions)
    if plan.predictor.given:  # which only JAX runs
        found = jax.jit(lambda x: potential.gradient(plan, arrays, x))(positions)
    else:
        with using(NUMPY):
            found = potential.gradient(plan, jax.device_get(arrays), positions)
    np.testing.assert_allclose(found, exact, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("model", [TwoPL(abilities="skewed"), FourPL()], ids=repr)
def test_the_gradient_with_abilities_on_a_grid(model):
    data, _ = jirt.simulate(model, subjects=60, items=4, missing=0.1)
    with using(NUMPY):
        centre = hierarchical.find_centre(make_job(data, model, Placement()), None, 5)
        arrays = from_centre.whiten(centre)
    assert arrays.grid is not None
    assert_the_gradient_is_the_potentials(centre.plan, arrays, np.random.default_rng(0))


def test_the_ability_grid_matches_direct_integration():
    items = {"discrimination": [1, 2, -0.5], "intercept": [0, -1, 1], "guessing": [0.1, 0.3, 0.0]}
    slope, intercept, floor = (np.array(x, float)[:, None] for x in items.values())
    ability = np.linspace(-10, 10, 4001)
    right = floor + (1 - floor) * expit(slope * ability + intercept)
    density = right[0] * right[1] * (1 - right[2]) * stats.norm.pdf(ability, 0.3, 1.5) * 0.005

    cells = ThreePL().likelihood.decode((np.tile([1, 1, -1], (20_000, 1)),))
    nodes = 0.3 + 1.5 * ability_grid.standard_nodes(64)
    odds = logit(floor + (1 - floor) * expit(slope * nodes + intercept)).T[None]
    joint = ability_grid.log_joint(cells, odds, ability_grid.log_masses(np.zeros(1), 64))
    assert np.exp(joint[0, :, 0]).sum() == pytest.approx(density.sum(), rel=1e-4)
    drawn = 0.3 + 1.5 * ability_grid.draw(joint, np.random.default_rng(0).random((1, 20_000)))[0]
    exact = np.cumsum(density) / density.sum()
    assert stats.kstest(drawn, lambda x: np.interp(x, ability, exact)).statistic < 0.015
