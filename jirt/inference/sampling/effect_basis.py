"""The coordinates in which a sampler moves the covariates' effects.

Each term is turned to its principal axes, under which its prior stays the same. Along an axis with
information g and prior SD s, let ``c**2 = 1 / (g + 1 / s**2)``. The effect is ``c (b c + v)``,
where v is a fixed linear map of the position. As for a unit, that is the centred form where the
data decide and the non-centred form where the prior does.
"""

from typing import Any, NamedTuple

import numpy as np

from jirt.arrays import Array, Float, as_float, linalg, to_host, xp
from jirt.arrays.backend import NUMPY, using
from jirt.arrays.functions import dot, one_hot
from jirt.inference.laplace import effect_draws
from jirt.inference.laplace.draws import Centre


class Turned(NamedTuple):
    """By chain and axis."""

    effects: Array
    sd: Array  # c
    prior_share: Array  # (c / s)**2
    standard: Array  # the effects over c


class EffectBasis(NamedTuple):
    """The subjects' axes, and then the items'."""

    values: tuple[Float[Any, "unit axis"] | None, ...]  # by side
    axes: Float[Array, "column axis"]
    scale_of: Array
    information: Array
    shift: Array  # b
    root: Float[Array, "axis axis"]

    def at(self, position: Array, log_scales: Float[Array, "chain 1 scale"]) -> Turned:
        penalty = xp.exp(-2 * log_scales[:, 0, self.scale_of])
        sd = 1 / xp.sqrt(self.information[None] + penalty)
        standard = self.shift[None] * sd + dot(position, self.root.T)
        return Turned(sd * standard, sd, sd**2 * penalty, standard)

    def fitted(self, turned: Turned) -> list[Float[Array, "chain unit"] | None]:
        first = 0 if self.values[0] is None else self.values[0].shape[1]
        pairs = zip(self.values, xp.split(turned.effects, [first], 1), strict=True)
        return [None if x is None else dot(as_float(effects), x.T) for x, effects in pairs]

    @staticmethod
    def log_prior(turned: Turned) -> Array:
        return (xp.log(turned.prior_share) - turned.prior_share * turned.standard**2).sum(1) / 2

    def gradients(self, turned: Turned, by_fitted: list, scales: int) -> tuple[Array, Array]:
        """In the position and the log scales: of `log_prior`, and of the other terms."""
        (effects, sd, share, standard), pairs = turned, zip(self.values, by_fitted, strict=True)
        outer = xp.concatenate([dot(as_float(y), x) for x, y in pairs if x is not None], 1)
        by_standard = outer * sd - share * standard
        by_log = share * (outer * effects + by_standard * self.shift[None] * sd)
        by_log = by_log + (1 - share * standard**2) * (share - 1)
        return dot(by_standard, self.root), dot(by_log, one_hot(self.scale_of, scales))[:, None]


def effect_basis(centre: Centre) -> EffectBasis | None:
    if not any(centre.design.covariates):
        return None
    logs = to_host(centre.state.priors.log_scales)[0].astype(float)
    values, parts = [None, None], []
    for side, own in enumerate(centre.design.covariates):
        if own is None:
            continue
        shift, precision, *_ = effect_draws.likelihood(centre, side, own.columns)
        axes, scale_of = np.zeros_like(precision), own.columns.scale_of
        for scale in np.unique(scale_of):
            block = np.ix_(*[scale_of == scale] * 2)
            axes[block] = np.linalg.eigh(precision[block])[1]
        values[side] = own.columns.values @ axes.astype(own.columns.values.dtype)
        precision, penalty = axes.T @ precision @ axes, np.exp(-2 * logs[scale_of])
        information = np.maximum(np.diag(precision), 0)
        mean = np.linalg.solve(precision + np.diag(penalty), shift @ axes)
        scale = (information + penalty) ** -0.5
        root = np.linalg.cholesky((precision + np.diag(penalty)) * np.outer(scale, scale))
        parts.append((axes, scale_of, information, mean / scale**2, np.linalg.inv(root).T))
    with using(NUMPY):
        joined = (
            linalg.block_diag(*x) if x[0].ndim > 1 else np.concatenate(x)
            for x in zip(*parts, strict=True)
        )
        return EffectBasis(tuple(values), *joined)
