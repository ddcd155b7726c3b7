"""Continuous scores: normal on the real line, and censored at the ends of a range.

Arrays have the layer first. The layers of a cell are the metrics of one output.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jirt.arrays import Array, Float, as_float, linalg, loops, random, xp
from jirt.arrays.backend import in_jax
from jirt.arrays.functions import einsum, sigmoid, special, where_needed
from jirt.arrays.random import Key
from jirt.likelihoods.base import CellDerivatives, Likelihood
from jirt.likelihoods.hyperpriors import LKJ, Hyperpriors, LogNormal

_LOG_ROOT_TAU = float(np.log(2 * np.pi) / 2)
_MOST_UNROLLED = 6  # layers
_METRIC_SHRINKAGE = 0.01  # Nearer to singular, the evidence would overwhelm float32.
_LEAST_FREEDOM = 0.05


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
    noise: Float[Array, "layer layer *#cell"]  # the covariance of a cell's residuals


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

    runs_in_numpy = True

    def decode(self, arrays: tuple[Array, ...], parameter: Array | None = None) -> Readings:
        noise = as_float(*arrays[2:] or [parameter])
        return Readings(arrays[0], arrays[1], noise[None, None] if self.layers == 1 else noise)

    def hyperpriors(self) -> Hyperpriors:
        noise = LogNormal(0.3, 1.0)
        if self.layers == 1:
            return {"noise": noise}
        return {"noise": noise.each(self.layers), "residual_correlation": LKJ(self.layers)}

    def parameter(self, hyper: Mapping[str, Array]) -> Array:
        """The variance of the residuals, or their covariance within a cell."""
        noise = hyper["noise"]
        if self.layers == 1:
            return noise[..., None] ** 2
        scales = noise[..., None] * noise[..., None, :]
        return (scales * shrunk(hyper["residual_correlation"]))[..., None, :, :]

    def pairs(self, layers: int) -> tuple[np.ndarray, np.ndarray]:
        return np.divmod(np.arange(layers**2), layers)

    def _read(self, gap: Array, variance: Array, code: Array) -> tuple[Array, Array, Array]:
        """One reading's log density, its derivative in the mean, and minus its second."""
        precision = (code == 2) / variance
        density = ((code == 2) * (-xp.log(variance) / 2 - _LOG_ROOT_TAU)) - gap**2 * precision / 2
        exact = density, gap * precision, xp.broadcast_to(precision, density.shape)
        if not self.censored:
            return exact

        def tail(gap: Array, variance: Array, code: Array) -> tuple[Array, Array, Array]:
            side = (code - 2) / xp.sqrt(variance)
            depth = -side * gap
            mass = special.log_ndtr(depth)
            hazard = xp.exp(-(depth**2) / 2 - _LOG_ROOT_TAU - mass)
            return mass, side * hazard, side**2 * xp.clip(hazard * (hazard + depth), 0, 1)

        return where_needed(code % 2 == 1, tail, (gap, variance, code), exact)

    def condition(self, cells: Readings, logit: Array) -> Conditioned:
        """Take a cell's readings in turn, each given those before it, the censored ones last.

        That is exact with at most one censored reading in a cell. After it the rest are taken
        for normal still (Mendell and Elston, 1974).
        """
        layers, *shape = logit.shape
        square = (layers, layers, *shape)

        def spread(matrix: Array) -> Array:
            return xp.broadcast_to(matrix[(..., *[None] * (len(square) - matrix.ndim))], square)

        # Row p of `rates` is the gradient of layer p's conditional mean in the logits.
        def take(
            state: tuple[Conditioned, Array], turn: Array | tuple[int, int]
        ) -> tuple[tuple, None]:
            (total, residual, weight, mean, cov), rates = state
            layer, exact = turn
            code, column, rate = cells.code[layer], cov[layer], rates[layer]
            density, first, second = self._read(
                cells.value[layer] - logit[layer] - mean[layer],
                xp.maximum(column[layer], 1e-5 * cells.noise[layer, layer]),
                xp.where((code == 2) == exact, code, 0),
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
        zeros = xp.zeros_like(logit)
        start = Conditioned(
            zeros[0], zeros, xp.zeros(square, logit.dtype), zeros, spread(cells.noise)
        )
        state = start, spread(xp.eye(layers, dtype=logit.dtype))
        if layers > _MOST_UNROLLED and in_jax():
            return loops.scan(take, state, xp.array(turns))[0][0]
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

    def all_derivatives(
        self, arrays: tuple[Array, ...], parameter: Array | None, logit: Array, variance: Array
    ) -> tuple[Array, ...]:
        """By the heat equation. As in REML, a cell's leverage is taken from its information."""
        first, second = self.derivatives(self.decode(arrays, parameter), logit)
        freedom = xp.maximum(1 - second * variance, _LEAST_FREEDOM)
        return first, second, (first**2 - second) / 2, freedom * second**2 / 2

    def gradients(
        self, arrays: tuple[Array, ...], parameter: Array | None, logit: Array
    ) -> tuple[Array, Array]:
        """With several censored readings in a cell, they are as near as `condition` is."""
        if self.layers == 1:
            first, _, by_parameter, _ = self.all_derivatives(arrays, parameter, logit, 0.0)
            return first, by_parameter
        _, first, second, *_ = self.condition(self.decode(arrays, parameter), logit)
        return first, (first[:, None] * first[None] - second) / 2

    def averages(
        self,
        arrays: tuple[Array, ...],
        parameter: Array | None,
        mean: Array,
        variance: Array,
        nodes: int,
        higher: bool,
    ) -> list[Array]:
        """Only a censored reading needs the nodes."""
        first, second, *shared = CensoredNormal(()).all_derivatives(
            arrays, parameter, mean, variance
        )
        exact = first, second, shared[0] + second**2 * variance / 2, shared[1]
        exact += (xp.zeros_like(mean),) * 2 * higher
        if not self.censored:
            return list(exact)

        def averaged(value: Array, code: Array, *logit: Array) -> Any:
            return Likelihood.averages(
                self, (value, code), parameter, logit[0], logit[1], nodes, higher
            )

        return list(where_needed(arrays[1] % 2 == 1, averaged, (*arrays, mean, variance), exact))

    def expect(
        self,
        arrays: tuple[Array, ...],
        parameter: Array | None,
        mean: Array,
        variance: Array,
        nodes: int,
        higher: bool = False,
    ) -> CellDerivatives:
        """The log density is quadratic but for censoring, and with several layers is taken so."""
        if self.layers == 1:
            return super().expect(arrays, parameter, mean, variance, nodes, higher)
        layers, cells = self.layers, self.decode(arrays, parameter)
        _, gradient, curvature, *_ = self.condition(cells, mean)
        first = gradient.reshape(layers, -1)
        second, cov = (x.reshape(layers, layers, -1) for x in (curvature, variance))
        leverage = einsum("pqc,qtc->ptc", second, cov)
        squares = einsum("pc,qc->pq", first, first) + einsum("ptc,tqc->pq", leverage, second)
        seen = xp.maximum((cells.code > 0).sum(0).ravel(), 1)
        freedom = xp.maximum(1 - xp.trace(leverage) / seen, _LEAST_FREEDOM)
        information = einsum("pqc,tvc->ptqv", second, second * freedom[None, None]) / 2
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
        return xp.diag(cells.noise).reshape(-1, *[1] * (logit.ndim - 1)) * xp.ones_like(logit)

    def sample(self, key: Key, trials: Any, logit: Array, parameter: Any = None) -> Array:
        """The parameter may have a first axis, for the logit's last."""
        root = linalg.cholesky(xp.atleast_2d(parameter))
        terms = "dpq,q...d->p...d" if root.ndim > 2 else "pq,q...->p..."
        return logit + einsum(terms, root, random.normal(key, logit.shape))

    @staticmethod
    def share(latent: Array, margin: Array | float) -> Array:
        """The score, as a share of its range, that a latent value is read as."""
        share = sigmoid(latent)
        return xp.maximum(share * (share >= margin), share > 1 - margin)

    @classmethod
    def shares(cls, logit: Array, sd: Array, margin: Array, phase: Array, strata: int) -> list:
        """`share` at evenly spaced quantiles of the noise, which a `phase` from 0 to 1 shifts."""
        return [
            cls.share(logit + sd * special.ndtri((k + phase) / strata), margin)
            for k in range(strata)
        ]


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

    runs_in_numpy = True

    def decode(self, arrays: tuple[Array, ...], parameter: Any = None) -> Any:
        return arrays, parameter

    def log_density(self, cells: Any, logit: Array) -> Array:
        (value, code, _, *bins), scale = cells
        sd, normal = scale["noise"], CensoredNormal(tuple(range(len(logit))))
        z, between = (value - logit) / sd, xp.moveaxis(_correlations(scale, logit), 0, -1)
        noise = between[:, :, None] if len(logit) > 1 else xp.ones((1, 1), z.dtype)
        density = normal.log_density(Readings(z, code, noise), xp.zeros_like(z))
        density = density - ((code == 2) * xp.log(sd)).sum(0, keepdims=True)
        if not bins or len(logit) > 1:
            return density
        half = bins[0] / sd
        near, far = special.log_ndtr(half - xp.abs(z)), special.log_ndtr(-half - xp.abs(z))
        wide, narrow = near + xp.log(-xp.expm1(far - near)), density + xp.log(2 * bins[0])
        return xp.where(half > 0.01, wide, xp.where(half > 0, narrow, density))

    def log_constant(self, cells: Any) -> Array:
        return cells[0][2]

    def moments(self, trials: Array, logit: Array, parameter: Any = None) -> tuple[Array, Array]:
        return self.with_rise(logit, parameter)[:2]

    def with_rise(self, logit: Array, parameter: Any = None) -> tuple[Array, Array, Array]:
        sd, margin, phase = (parameter[x] for x in ("noise", "margin", "phase"))
        shares = CensoredNormal.shares(logit, sd, margin, phase, self.strata)
        mean = sum(shares) / self.strata
        # All the quantiles may be censored, and yet a score can jump by the margin.
        inside = special.ndtr((xp.log((1 - margin) / margin) - xp.abs(logit)) / sd)
        variance = sum((x - mean) ** 2 for x in shares) / self.strata
        rise, rate = mean * (1 - mean) - variance, 1.0  # A censored share has none.
        variance = xp.maximum(variance, margin**2 * inside * (1 - inside))
        if (power := parameter.get("power")) is not None:
            amount = xp.exp(power * logit + (power * sd) ** 2 / 2)  # the lognormal's mean
            logit, rate = (
                xp.where(power != 0, power * amount, logit),
                xp.where(power != 0, amount, 1),
            )
            sd = xp.where(power != 0, amount * xp.sqrt(xp.expm1((power * sd) ** 2)), sd)
        return (
            xp.where(margin > 0, mean, parameter["origin"] + parameter["span"] * logit),
            xp.where(margin > 0, variance, (parameter["span"] * sd) ** 2),
            xp.where(margin > 0, xp.maximum(rise, 0), parameter["span"] * rate),
        )

    def sample(self, key: Key, trials: Any, logit: Array, parameter: Any = None) -> Array:
        errors = CensoredNormal(()).sample(key, 1, 0 * logit, _correlations(parameter, logit))
        reading, margin = logit + parameter["noise"] * errors, parameter["margin"]
        share = CensoredNormal.share(reading, margin)
        if (power := parameter.get("power")) is not None:
            reading = xp.where(power != 0, power * xp.exp(power * reading), reading)
        return xp.where(margin > 0, share, parameter["origin"] + parameter["span"] * reading)

    def information(self, logit: Array, slope: Array, parameter: Any = None) -> Array:
        """Censoring z SDs away leaves ``Phi(z) - z phi(z) + phi(z)**2 / Phi(-z)`` of a normal's."""
        sd, margin = parameter["noise"], parameter["margin"]
        kept = -xp.ones_like(logit)
        for side in (1, -1):
            z = xp.clip((xp.log((1 - margin) / margin) + side * logit) / sd, -8, 8)
            height = xp.exp(-(z**2) / 2 - _LOG_ROOT_TAU)
            kept = kept + special.ndtr(z) - z * height + height**2 / special.ndtr(-z)
        signal = slope / sd * xp.sqrt(xp.maximum(kept, 0))
        precision = linalg.inv(_correlations(parameter, logit).mean(0))
        return einsum("aqd,ab,bqd->qd", signal, precision, signal)

    def conditional_mean(self, cells: Any, logit: Array) -> Array:
        """The mean score of the unread layers, given the others' residuals from the mean logit."""
        (value, code, *_), scale = cells
        sd, centre = (x.mean(2, keepdims=True) for x in (scale["noise"], logit))
        readings = Readings((value - centre) / sd, code, _correlations(scale, logit).mean(0))
        found = CensoredNormal(tuple(range(len(logit)))).condition(readings, 0 * centre)
        left = sd * xp.sqrt(xp.maximum(xp.einsum("pp...->p...", found.cov), 0))
        return self.moments(sd, logit + sd * found.mean, scale | {"noise": left})[0]


def _correlations(scale: Mapping[str, Array], logit: Array) -> Float[Array, "draw layer layer"]:
    layers, _, draws = logit.shape
    return xp.broadcast_to(scale["correlation"][:, 0].swapaxes(0, 1), (draws, layers, layers))
