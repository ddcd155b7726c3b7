"""Continuous scores: normal on the real line, and censored at the ends of a range.

Arrays have the layer first. The layers of a cell are the metrics of one output.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import log_ndtr, ndtri
from jaxtyping import Float

from jirt.likelihoods.base import CellDerivatives, Likelihood

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

_LOG_ROOT_TAU = float(np.log(2 * np.pi) / 2)
_STRATA = 8
_MOST_UNROLLED = 6  # layers
_METRIC_SHRINKAGE = 0.01  # Nearer to singular, the evidence would overwhelm float32.
_LEAST_FREEDOM = 0.05
_einsum = partial(jnp.einsum, precision="highest")


def shrunk(correlation: Any) -> Any:
    """The correlation between metrics that the likelihood sees, given its site."""
    diagonal = np.broadcast_to(np.eye(correlation.shape[-1], dtype=np.float32), correlation.shape)
    return (1 - _METRIC_SHRINKAGE) * correlation + _METRIC_SHRINKAGE * diagonal


def encode(value: np.ndarray, side: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Store values with NaN for missing. The codes are 0 missing, 1 at most, 2 at, 3 at least."""
    seen = ~np.isnan(value)
    return np.where(seen, value, 0), np.where(seen, side + 2, 0).astype(np.int8)


class Readings(NamedTuple):
    value: Float[Array, "layer *cell"]
    code: Array
    noise: Float[Array, "layer layer"]  # the covariance of a cell's residuals


class Conditioned(NamedTuple):
    """What a cell's readings say."""

    log_density: Float[Array, "*cell"]
    residual: Float[Array, "layer *cell"]  # its gradient in the logits
    weight: Float[Array, "layer layer *cell"]  # minus its Hessian
    mean: Float[Array, "layer *cell"]  # of the residuals, those of unread layers included
    cov: Float[Array, "layer layer *cell"]


@dataclass(frozen=True)
class CensoredNormal(Likelihood):
    censored: tuple[int, ...]  # the layers that have a censored reading somewhere
    layers: int = 1

    def decode(self, arrays: tuple[Array, ...], parameter: Array | None = None) -> Readings:
        return Readings(*arrays[:2], jnp.atleast_2d(*arrays[2:] or [parameter]))

    def hyperpriors(self) -> dict[str, "Distribution"]:
        from numpyro import distributions as dist

        noise = dist.LogNormal(0.3, 1.0)
        if self.layers == 1:
            return {"noise": noise}
        return {"noise": noise.expand([self.layers]), "residual_correlation": dist.LKJ(self.layers)}

    def parameter(self, hyper: Mapping[str, Array]) -> Array:
        """The variance of the residuals, or their covariance within a cell."""
        noise = hyper["noise"]
        if self.layers == 1:
            return noise[None] ** 2
        return (jnp.outer(noise, noise) * shrunk(hyper["residual_correlation"]))[None]

    def pairs(self, layers: int) -> tuple[np.ndarray, np.ndarray]:
        return np.divmod(np.arange(layers**2), layers)

    def _read(self, gap: Array, variance: Array, code: Array) -> tuple[Array, Array, Array]:
        """One reading's log density, its derivative in the mean, and minus its second."""
        precision = jnp.ones_like(gap) / variance
        found = (jnp.log(precision) - gap**2 * precision) / 2 - _LOG_ROOT_TAU, gap * precision
        terms = [jnp.where(code == 2, x, 0) for x in (*found, precision)]
        if self.censored:
            side = jnp.where(code == 0, 0, code - 2) * jnp.sqrt(precision)
            depth = -side * gap
            mass = log_ndtr(depth)
            hazard = jnp.exp(-(depth**2) / 2 - _LOG_ROOT_TAU - mass)
            tail = mass, side * hazard, side**2 * jnp.clip(hazard * (hazard + depth), 0, 1)
            terms = [jnp.where(side == 0, x, y) for x, y in zip(terms, tail, strict=True)]
        return terms[0], terms[1], terms[2]

    def condition(self, cells: Readings, logit: Array) -> Conditioned:
        """Take a cell's readings in turn, each given those before it, the censored ones last.

        That is exact with at most one censored reading in a cell. After it the rest are taken
        for normal still (Mendell and Elston, 1974).
        """
        layers, *shape = logit.shape
        square = (layers, layers, *shape)

        def spread(matrix: Array) -> Array:
            return jnp.broadcast_to(matrix.reshape(layers, layers, *[1] * len(shape)), square)

        # Row p of `rates` is the gradient of layer p's conditional mean in the logits.
        def take(
            state: tuple[Conditioned, Array], turn: Array | tuple[int, int]
        ) -> tuple[tuple, None]:
            (total, residual, weight, mean, cov), rates = state
            layer, exact = turn
            code, column, rate = cells.code[layer], cov[layer], rates[layer]
            density, first, second = self._read(
                cells.value[layer] - logit[layer] - mean[layer],
                jnp.maximum(column[layer], 1e-5 * cells.noise[layer, layer]),
                jnp.where((code == 2) == exact, code, 0),
            )
            gain = (column * second[None])[:, None]
            after = Conditioned(
                total + density,
                residual + rate * first[None],
                weight + (rate * second[None])[:, None] * rate[None],
                mean + column * first[None],
                cov - gain * column[None],
            )
            return (after, rates - gain * rate[None]), None

        turns = [(layer, 1) for layer in range(layers)] + [(layer, 0) for layer in self.censored]
        zeros = jnp.zeros_like(logit)
        start = Conditioned(zeros[0], zeros, jnp.zeros(square), zeros, spread(cells.noise))
        state = start, spread(jnp.eye(layers))
        if layers > _MOST_UNROLLED:
            return lax.scan(take, state, jnp.array(turns))[0][0]
        for turn in turns:
            state, _ = take(state, turn)
        return state[0]

    def log_density(self, cells: Readings, logit: Array) -> Array:
        """To be summed over the first axis."""
        if len(logit) > 1:
            return self.condition(cells, logit).log_density[None]
        return self._read(cells.value - logit, cells.noise[0, 0], cells.code)[0]

    def derivatives(self, cells: Readings, logit: Array) -> tuple[Array, Array]:
        """The first derivative of `log_density` and minus the second, for a single layer."""
        return self._read(cells.value - logit, cells.noise[0, 0], cells.code)[1:]

    def parameter_derivatives(
        self, arrays: tuple[Array, ...], parameter: Array | None, logit: Array, variance: Array
    ) -> tuple[Array, Array]:
        """By the heat equation. As in REML, a cell's leverage is taken from its information."""
        first, second = self.derivatives(self.decode(arrays, parameter), logit)
        freedom = jnp.maximum(1 - second * variance, _LEAST_FREEDOM)
        return (first**2 - second) / 2, freedom * second**2 / 2

    def expect(
        self,
        arrays: tuple[Array, ...],
        parameter: Array | None,
        mean: Array,
        variance: Array,
        nodes: int,
    ) -> CellDerivatives:
        """The log density is quadratic but for censoring, and with several layers is taken so."""
        if self.layers == 1:
            nodes = nodes if self.censored else min(nodes, 3)
            return super().expect(arrays, parameter, mean, variance, nodes)
        layers, cells = self.layers, self.decode(arrays, parameter)
        _, gradient, curvature, *_ = self.condition(cells, mean)
        first = gradient.reshape(layers, -1)
        second, cov = (x.reshape(layers, layers, -1) for x in (curvature, variance))
        leverage = _einsum("pqc,qtc->ptc", second, cov)
        squares = _einsum("pc,qc->pq", first, first) + _einsum("ptc,tqc->pq", leverage, second)
        seen = jnp.maximum((cells.code > 0).sum(0).ravel(), 1)
        freedom = jnp.maximum(1 - jnp.trace(leverage) / seen, _LEAST_FREEDOM)
        information = _einsum("pqc,tvc->ptqv", second, second * freedom[None, None]) / 2
        return CellDerivatives(
            gradient,
            curvature.reshape(variance.shape),
            (squares - second.sum(2)).ravel() / 2,
            information.reshape(layers**2, -1),
        )

    @staticmethod
    def share(latent: Array, margin: Array | float) -> Array:
        """The score, as a share of its range, that a latent value is read as."""
        share = jax.nn.sigmoid(latent)
        return jnp.where(share < margin, 0, jnp.where(share > 1 - margin, 1, share))

    @classmethod
    def mean_share(cls, logit: Array, sd: Array, margin: Array, phase: Array) -> Array:
        """The expected `share`, once averaged over phases that are spread evenly from 0 to 1."""
        nodes = ndtri((jnp.arange(_STRATA) + phase) / _STRATA)
        return sum(cls.share(logit + sd * node, margin) for node in nodes) / _STRATA  # type: ignore[return-value]
