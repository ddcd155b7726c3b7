"""The gradient and the Gauss-Newton information in PSN's outputs, in one pass over the cells."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jirt.arrays.functions import dot
from jirt.inference.psn.network import Outputs, asymptotes
from jirt.inference.tiling.tiles import Tiles, scan_tiles
from jirt.likelihoods.binomial import Binomial
from jirt.models.curves import linear_predictor, with_asymptotes


class Derivatives(NamedTuple):
    loss: Array  # minus the log-likelihood
    gradient: Outputs  # the log-likelihood's gradient
    information: Outputs  # a block for each unit: the sum of ``J' W J``, where J is d log-odds


def _curve(logit: Array, lower: Array, upper: Array) -> Array:
    return with_asymptotes(logit, asymptotes(lower, upper))


def _value_and_slope(function: Any, at: Array) -> tuple[Array, Array]:
    """Differentiate a function in which each result depends on one element of `at`."""
    return jax.jvp(function, (at,), (jnp.ones_like(at),))


@partial(jax.jit, static_argnames=("likelihood", "width"))
def sum_derivatives(
    likelihood: Binomial, width: int, tiles: Tiles, outputs: Outputs
) -> Derivatives:
    """Sum over the cells. The items' information covers their first `width` outputs."""
    ability = outputs.subjects.T

    def visit(tile: Tiles, items: Array, _: Array) -> tuple[Any, Any]:
        intercept, slope, lower, upper = jnp.split(items, 4, axis=1)
        logit = linear_predictor(
            {"ability": ability, "discrimination": slope, "intercept": intercept}
        )
        odds, by_logit = _value_and_slope(lambda x: _curve(x, lower, upper), logit)
        by_lower = _value_and_slope(lambda x: _curve(logit, x, upper), lower)[1]
        by_upper = _value_and_slope(lambda x: _curve(logit, lower, x), upper)[1]
        by_item = (by_logit, by_logit * ability, by_lower, by_upper)

        cells, repeats = likelihood.decode(tile), None
        if outputs.repeats is not None:
            by_repeats = _value_and_slope(
                lambda x: likelihood.log_density(
                    cells._replace(correlation=jax.nn.sigmoid(x)), odds
                ),
                outputs.repeats,
            )[1]
            repeats = by_repeats.sum(), jnp.square(by_repeats).sum()
            cells = cells._replace(correlation=jax.nn.sigmoid(outputs.repeats))
        residual, weight = likelihood.derivatives(cells, odds)

        subjects = dot(slope.T, residual * by_logit), dot(slope.T**2, weight * by_logit**2)
        gradient = jnp.stack([(residual * x).sum(1) for x in by_item], axis=1)
        jacobian = jnp.stack([jnp.sqrt(weight) * x for x in by_item[:width]], axis=1)
        loss = -likelihood.log_density(cells, odds).sum()
        return (loss, subjects, repeats), (gradient, dot(jacobian, jacobian.mT))

    zero, row = jnp.zeros((), ability.dtype), jnp.zeros_like(ability)
    zeros = zero, (row, row), None if outputs.repeats is None else (zero, zero)
    (loss, subjects, repeats), items = scan_tiles(visit, tiles, outputs.items, zeros)
    gradient, information = [subjects[0].T, items[0]], [subjects[1].T[:, :, None], items[1]]
    if repeats is not None:
        gradient.append(repeats[0].reshape(1, 1))
        # Near a correlation of 0, most of the second derivative in its logit equals the first.
        information.append((repeats[1] + jnp.maximum(-repeats[0], 0)).reshape(1, 1, 1))
    return Derivatives(loss, Outputs(*gradient), Outputs(*information))
