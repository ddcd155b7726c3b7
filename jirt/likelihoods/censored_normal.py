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
from jax.scipy.special import log_ndtr, ndtr, ndtri
from jax.scipy.stats import norm
from jaxtyping import Float

from jirt.likelihoods.base import CellDerivatives, Likelihood

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

_LOG_ROOT_TAU = float(np.log(2 * np.pi) / 2)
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
        return Readings(*arrays[:2], jnp.atleast_2d(*arrays[2:] or [parameter]))  # type: ignore[call-arg]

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

    def mean(self, logit: Array) -> Array:
        """On the real line and before censoring, as are the next two."""
        return logit

    def variance(self, cells: Readings, logit: Array) -> Array:
        return jnp.diag(cells.noise).reshape(-1, *[1] * (logit.ndim - 1)) * jnp.ones_like(logit)

    def sample(self, key: Array, trials: Any, logit: Array, parameter: Any = None) -> Array:
        root = jnp.linalg.cholesky(jnp.atleast_2d(parameter))
        return logit + _einsum("pq,q...->p...", root, jax.random.normal(key, logit.shape))

    @staticmethod
    def share(latent: Array, margin: Array | float) -> Array:
        """The score, as a share of its range, that a latent value is read as."""
        share = jax.nn.sigmoid(latent)
        return jnp.where(share < margin, 0, jnp.where(share > 1 - margin, 1, share))

    @classmethod
    def shares(cls, logit: Array, sd: Array, margin: Array, phase: Array, strata: int) -> list:
        """`share` at evenly spaced quantiles of the noise, which a `phase` from 0 to 1 shifts."""
        return [cls.share(logit + sd * ndtri((k + phase) / strata), margin) for k in range(strata)]


@dataclass(frozen=True)
class ContinuousScore(Likelihood):
    """`CensoredNormal` on the scale of the scores. Arrays are by layer, cell and draw.

    The parameter is a mapping. ``noise`` is the SD of a reading, and ``correlation`` that between
    layers, with the other layer last. Where ``margin`` is above 0, a score is the censored share of
    its reading, whose noise each draw takes at the quantiles that its ``phase`` sets. Elsewhere it
    is ``origin + span * x``, with x the reading, or ``power * exp(power * reading)``.

    The cells are a value and a code, as from `encode`; the log of the Jacobian from a score to its
    value; and optionally the half-width of a bin around the value, for a mass and not a density.
    """

    strata: int = 4  # quantiles in each draw

    def decode(self, arrays: tuple[Array, ...], parameter: Any = None) -> Any:
        return arrays, parameter

    def log_density(self, cells: Any, logit: Array) -> Array:
        (value, code, _, *bins), scale = cells
        sd, normal = scale["noise"], CensoredNormal(tuple(range(len(logit))))

        def of_draw(z: Array, correlation: Array) -> Array:
            return normal.log_density(Readings(z, code[..., 0], correlation), jnp.zeros_like(z))

        z = (value - logit) / sd
        density = jax.vmap(of_draw, (2, 0), 2)(z, _correlations(scale, z))
        density -= ((code == 2) * jnp.log(sd)).sum(0, keepdims=True)
        if not bins or len(logit) > 1:
            return density
        half = bins[0] / sd
        near, far = log_ndtr(half - jnp.abs(z)), log_ndtr(-half - jnp.abs(z))
        wide, narrow = near + jnp.log(-jnp.expm1(far - near)), density + jnp.log(2 * bins[0])
        return jnp.where(half > 0.01, wide, jnp.where(half > 0, narrow, density))

    def log_constant(self, cells: Any) -> Array:
        return cells[0][2]

    def moments(self, trials: Array, logit: Array, parameter: Any = None) -> tuple[Array, Array]:
        sd, margin, phase = (parameter[x] for x in ("noise", "margin", "phase"))
        shares = CensoredNormal.shares(logit, sd, margin, phase, self.strata)
        mean = sum(shares) / self.strata
        # All the quantiles may be censored, and yet a score can jump by the margin.
        inside = ndtr((jnp.log((1 - margin) / margin) - jnp.abs(logit)) / sd)
        variance = sum((x - mean) ** 2 for x in shares) / self.strata
        variance = jnp.maximum(variance, margin**2 * inside * (1 - inside))
        if (power := parameter.get("power")) is not None:
            amount = jnp.exp(power * logit + (power * sd) ** 2 / 2)  # the lognormal's mean
            logit = jnp.where(power != 0, power * amount, logit)
            sd = jnp.where(power != 0, amount * jnp.sqrt(jnp.expm1((power * sd) ** 2)), sd)
        return (
            jnp.where(margin > 0, mean, parameter["origin"] + parameter["span"] * logit),
            jnp.where(margin > 0, variance, (parameter["span"] * sd) ** 2),
        )

    def sample(self, key: Array, trials: Any, logit: Array, parameter: Any = None) -> Array:
        errors = jax.vmap(CensoredNormal(()).sample, (0, None, 2, 0), 2)(
            jax.random.split(key, logit.shape[2]), 1, 0 * logit, _correlations(parameter, logit)
        )
        reading, margin = logit + parameter["noise"] * errors, parameter["margin"]
        share = CensoredNormal.share(reading, margin)
        if (power := parameter.get("power")) is not None:
            reading = jnp.where(power != 0, power * jnp.exp(power * reading), reading)
        return jnp.where(margin > 0, share, parameter["origin"] + parameter["span"] * reading)

    def information(self, logit: Array, slope: Array, parameter: Any = None) -> Array:
        """Censoring z SDs away leaves ``Phi(z) - z phi(z) + phi(z)**2 / Phi(-z)`` of a normal's."""
        sd, margin = parameter["noise"], parameter["margin"]
        kept = -jnp.ones_like(logit)
        for side in (1, -1):
            z = jnp.clip((jnp.log((1 - margin) / margin) + side * logit) / sd, -8, 8)
            kept += ndtr(z) - z * norm.pdf(z) + norm.pdf(z) ** 2 / ndtr(-z)
        signal = slope / sd * jnp.sqrt(jnp.maximum(kept, 0))
        precision = jnp.linalg.inv(_correlations(parameter, logit).mean(0))
        return _einsum("aqd,ab,bqd->qd", signal, precision, signal)

    def conditional_mean(self, cells: Any, logit: Array) -> Array:
        """The mean score of the unread layers, given the others' residuals from the mean logit."""
        (value, code, *_), scale = cells
        sd, centre = (x.mean(2, keepdims=True) for x in (scale["noise"], logit))
        readings = Readings((value - centre) / sd, code, _correlations(scale, logit).mean(0))
        found = CensoredNormal(tuple(range(len(logit)))).condition(readings, 0 * centre)
        left = sd * jnp.sqrt(jnp.maximum(jnp.einsum("pp...->p...", found.cov), 0))
        return self.moments(sd, logit + sd * found.mean, scale | {"noise": left})[0]


def _correlations(scale: Mapping[str, Array], logit: Array) -> Float[Array, "draw layer layer"]:
    layers, _, draws = logit.shape
    return jnp.broadcast_to(scale["correlation"][:, 0].swapaxes(0, 1), (draws, layers, layers))
