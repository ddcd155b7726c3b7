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
from jirt.data.responses import parts_of
from jirt.inference import ability_grid, coordinates, hyper, repeats, variational
from jirt.inference.plan import make_plan
from jirt.inference.sites import Sites
from jirt.inference.tiling.table import Table
from jirt.models import FourPL, Rasch, ThreePL, TwoPL
from jirt.models.gaussians import Gaussian


def arbitrary_centre(model, cells, rng):
    """Any centre must give the right density, so none is fitted."""
    step = hyper.no_step(model)
    expansion = hyper.expand(model, step.hyper)
    sites = []
    for count, free in zip(cells.values.shape[::-1], model._free, strict=True):
        root = rng.normal(size=(count, free.stop - free.start, 4))
        sites.append(Sites(jnp.asarray(root[..., 0]), jnp.asarray(root @ root.mT)))
    units = jax.jit(lambda: tuple(map(Sites.combine, sites, expansion.value[:2], model._free)))()
    repeat = repeats.start(model._correlates(cells))
    return variational.Centre(
        units, tuple(sites), step.hyper, expansion, 9 * step.information, repeat
    )


@pytest.mark.parametrize(
    ("model", "subjects", "items", "trials"),
    [
        (FourPL(), 5, 4, 1),
        (TwoPL(), 9, 3, 3),
        (Rasch(), 7, 3, 2),
        (TwoPL(dims=2), 3, 3, 1),
        (ThreePL(slopes="positive", priors={"ability": dist.Normal(1, 2)}), 4, 3, 1),
    ],
    ids=repr,
)
def test_the_potential_is_the_programs_density(model, subjects, items, trials):
    data, _ = jirt.simulate(model, subjects=subjects, items=items, trials=trials, missing=0.1)
    cells, rng = parts_of(data).cells, np.random.default_rng(0)
    plan, program = make_plan(model, Table(cells)), jirt.numpyro_model(data, model)
    frame = coordinates.make_frame(plan, cells, arbitrary_centre(model, cells, rng))

    def forward(position):
        """The program's sites and the pinned statistics, which together match the position."""
        point = coordinates.decode(plan, frame, position, None)
        values = model._decode(0, list(point.subjects)) | model._decode(1, list(point.items))
        free, repeat = jnp.split(point.shared, [len(frame.hyper)])
        values |= hyper.constrain(model, free)[0]
        if len(repeat):
            values["repeat_correlation"] = repeats.constrain(model, repeat)[0]
        raw = frame.point(position)
        priors = hyper.priors_at(model, *coordinates._split(frame, raw.shared)[:2])
        units = coordinates._units(plan, frame, priors, raw)[0]
        return values, coordinates._statistics(plan, frame.weights, *units)

    @jax.jit
    def discrepancy(position):
        values, pinned = forward(position)
        jacobian = jax.jacfwd(lambda x: jax.flatten_util.ravel_pytree(forward(x))[0])(position)
        expected = log_density(program, (), {}, values)[0] + jnp.linalg.slogdet(jacobian)[1]
        expected -= ((pinned - frame.pin.mean) ** 2 / jnp.diag(frame.pin.cov)).sum() / 2
        return expected, coordinates.potential(plan, frame, position) + expected

    densities, gaps = np.array([discrepancy(x) for x in rng.normal(size=(6, frame.size()))]).T
    assert np.ptp(densities) > 1
    assert np.ptp(gaps) < 0.005


def test_the_ability_grid_matches_direct_integration():
    model, prior = ThreePL(), Gaussian(jnp.array([0.3, 1.0]), jnp.diag(jnp.array([1.5**2, 0.0])))
    items = {"discrimination": [1, 2, -0.5], "intercept": [0, -1, 1], "guessing": [0.1, 0.3, 0.0]}
    slope, intercept, floor = (np.array(x, float)[:, None] for x in items.values())
    ability = np.linspace(-10, 10, 4001)
    right = floor + (1 - floor) * expit(slope * ability + intercept)
    density = right[0] * right[1] * (1 - right[2]) * stats.norm.pdf(ability, 0.3, 1.5) * 0.005

    cells = model.likelihood.decode((jnp.tile(jnp.array([1, 1, -1]), (20_000, 1)),))
    joint = ability_grid.log_joint(
        model, cells, {k: jnp.array(x, float) for k, x in items.items()}, prior, 64
    )
    assert np.exp(joint[0]).sum() == pytest.approx(density.sum(), rel=1e-4)
    drawn = ability_grid.draw(joint, prior, jax.random.key(0))
    exact = np.cumsum(density) / density.sum()
    assert stats.kstest(drawn, lambda x: np.interp(x, ability, exact)).statistic < 0.015
