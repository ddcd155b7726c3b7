"""The log-likelihood of a whole table, which the NumPyro program and NUTS share."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jirt.likelihoods.base import Likelihood
from jirt.likelihoods.binomial import Binomial
from jirt.models.curves import linear_predictor
from jirt.models.spec import Spec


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


def parameter_of(parameter: Array | None, group: Array) -> Array | None:
    """The likelihood's parameter for the items of a group; by cell, given each item's group."""
    if parameter is None or len(parameter) == 1:
        return None if parameter is None else parameter[0]
    return parameter[group][None, None] if group.ndim else parameter[group]


def _with_asymptotes(signs: Array, values: Mapping[str, Array]) -> Array:
    """Each answer's log chance. Its gradient is four times quicker than by way of the log-odds."""
    floor, ceiling = values["guessing"], values.get("ceiling", 1.0)
    known = jax.nn.sigmoid(signs * linear_predictor(values))
    chance = jnp.where(signs > 0, floor, 1 - ceiling) + (ceiling - floor) * known
    return jnp.log(jnp.where(signs == 0, 1, chance + 1e-30))


def log_likelihood(
    spec: Spec,
    arrays: tuple[Array, ...],
    group: Array,
    sites: Mapping[str, Array],
    offset: Array | None = None,
) -> Float[Array, "subject item"]:
    """Up to a constant. The `arrays` are `Design.dense`."""
    is_binary = spec.likelihood == Binomial() and len(arrays) == 1
    if is_binary and "guessing" in sites and offset is None:
        return _with_asymptotes(arrays[0], spec.predictor.broadcast(sites, group))[0]
    cells = spec.likelihood.decode(arrays, parameter_of(spec.likelihood.parameter(sites), group))
    return log_density(spec.likelihood, cells, spec.predictor.table(sites, group, offset)).sum(0)
