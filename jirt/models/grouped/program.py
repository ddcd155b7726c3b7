"""The grouped models as plain NumPyro programs."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from jirt.data.parts import Parts
from jirt.likelihoods.binomial import REPEAT_SITE
from jirt.models.gaussians import outer
from jirt.models.grouped.base import Grouped
from jirt.models.grouped.design import log_likelihood, make_design
from jirt.models.grouped.structure import (
    Populations,
    Structure,
    general_loadings,
    offset_covariance,
)
from jirt.models.offset import sample_offset


def grouped_program(
    model: Grouped, parts: Parts, offset: Callable[[], Array] | None
) -> Callable[[], None]:
    import numpyro

    design, shape = make_design(model, parts), (len(parts.subjects), len(parts.items))
    structure = design.structure

    def program() -> None:
        hyper = {
            site: numpyro.sample(site, prior.to_event())
            for site, prior in structure.hyperpriors().items()
        }
        populations = structure.populations(hyper)
        with numpyro.plate("subject", shape[0]):
            subjects = _sample_subjects(model, hyper)
        with numpyro.plate("item", shape[1]):
            items = _sample_items(structure, populations, design.item_groups())
        added = sample_offset(offset, shape)
        shared = populations.noise, hyper.get(REPEAT_SITE), added
        numpyro.factor("score", log_likelihood(design, subjects, items, *shared).sum())

    return program


def _sample_subjects(model: Grouped, hyper: dict[str, Array]) -> Array:
    import numpyro
    from numpyro import distributions as dist

    if model._across is None:
        return numpyro.sample("ability", dist.Normal(0.0, hyper["ability_scale"]))[:, None]
    general, loadings = numpyro.sample("ability", dist.Normal(0.0, 1.0)), general_loadings(hyper)
    offsets = outer(loadings) * offset_covariance(hyper)
    totals = dist.MultivariateNormal(general[:, None] * loadings[None], offsets)
    return numpyro.sample(f"{model._across}_ability", totals)


def _sample_items(structure: Structure, populations: Populations, groups: Array) -> Array:
    import numpyro
    from numpyro import distributions as dist

    mean, cov = populations.items
    slope = numpyro.sample("discrimination", dist.Normal(1.0, jnp.sqrt(cov[groups, 0, 0])))
    if structure.reads > 1:
        levels = dist.MultivariateNormal(mean[0, 1:], cov[0, 1:, 1:])
        return jnp.column_stack([slope, numpyro.sample("intercept", levels)])
    rate = cov[:, 0, 1] / cov[:, 0, 0]
    spread = jnp.sqrt(cov[:, 1, 1] - rate * cov[:, 0, 1])
    level = dist.Normal(mean[groups, 1] + rate[groups] * (slope - 1), spread[groups])
    columns = [slope, numpyro.sample("intercept", level)]
    if structure.gaps:
        gaps = dist.LogNormal(mean[0, 2:], jnp.sqrt(jnp.diag(cov[0])[2:])).to_event(1)
        columns.append(jnp.log(numpyro.sample("gap", gaps)))
    return jnp.column_stack(columns)
