"""The log-likelihood of a whole table, for the NumPyro program."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
from jax import Array

from jirt.arrays import Float
from jirt.likelihoods.base import Likelihood
from jirt.likelihoods.binomial import Binomial
from jirt.models.spec import Spec, parameter_of


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _log_density(likelihood: Likelihood, cells: Any, logit: Array) -> Array:
    return likelihood.log_density(cells, logit)


@_log_density.defjvp
def _tangent(likelihood: Likelihood, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """Its own derivative keeps one array for the backward pass; autodiff keeps several."""
    return likelihood.log_density(*primals), likelihood.derivatives(*primals)[0] * tangents[1]


def log_density(likelihood: Likelihood, cells: Any, logit: Array) -> Array:
    """`Likelihood.log_density`, in the form that is quickest to differentiate."""
    if likelihood == Binomial():
        return _log_density(likelihood, cells, logit)
    return likelihood.log_density(cells, logit)


def log_likelihood(
    spec: Spec,
    arrays: tuple[Array, ...],
    group: Array,
    sites: Mapping[str, Array],
    offset: Array | None = None,
) -> Float[Array, "subject item"]:
    """Up to a constant. The `arrays` are `Design.dense`."""
    cells = spec.likelihood.decode(arrays, parameter_of(spec.likelihood.parameter(sites), group))
    return log_density(spec.likelihood, cells, spec.predictor.table(sites, group, offset)).sum(0)
