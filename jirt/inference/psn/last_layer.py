"""PSN's last layers as a linear model, with the hidden layers frozen; and its scoped posterior.

The weights of 64 hidden units can move only 64 ids independently, and their uncertainty vanishes
as ids are added. So each id's effect on the outputs counts as one more weight of the last layer::

    outputs = expected + basis @ weights + effect,    effect ~ Normal(0, scale)

where `expected` and `basis` come from the branch with the id left blank.
"""

from typing import Any, NamedTuple

import numpy as np

from jirt.inference.psn.gauss_newton import sum_derivatives
from jirt.inference.psn.network import SCALES, STARTS, Outputs, learnt_scale
from jirt.inference.psn.training import Network
from jirt.inference.status import Status
from jirt.inference.tiling.tiles import Tiles
from jirt.likelihoods.binomial import Binomial
from jirt.models.cohorts import COHORT_SD

_WEIGHT_SCALE = 0.25  # of a last-layer weight about its trained value, in SDs of an id's effect
_MEAN_SCALES = ((0.0,), (2.5, 0.0, 1.5, 1.5), (0.0,))  # of each output's mean about its start
_MAX_SWEEPS, _TOLERANCE = 200, 0.02  # the root mean square step, in posterior SDs


class Layer(NamedTuple):
    expected: Any  # units by outputs
    basis: Any  # units by weights; the first column is 1, and all are orthogonal
    weight_scales: Any  # outputs by weights: their prior SDs
    effect_scales: Any  # by output: the scale of the prior on the effects' SD


def make_layers(network: Network) -> list[Layer]:
    """One for each side that the network has."""
    sides = [(x.expected, x.hidden) for x in network.activations]
    if network.repeats is not None:
        sides.append((network.repeats, network.repeats))
    layers = []
    for side, arrays in enumerate(sides):
        expected, hidden = (np.asarray(x, float) - np.asarray(x, float).mean(0) for x in arrays)
        known = np.c_[np.ones(len(expected)), network.cohorts[side] if side < 2 else hidden[:, :0]]
        if len(hidden) > 1:
            hidden -= known @ np.linalg.lstsq(known, hidden)[0]
        # Rotating leaves the prior as it was. Without features, all ids share one hidden state.
        rotated = hidden @ np.linalg.eigh(hidden.T @ hidden).eigenvectors
        rotated = rotated if len(hidden) > 1 else np.zeros((len(expected), 0))
        scales = np.outer(SCALES[side], np.full(rotated.shape[1], _WEIGHT_SCALE))
        of_cohorts = np.zeros((len(scales), known.shape[1] - 1))
        of_cohorts[0] = COHORT_SD
        basis = np.column_stack([known, rotated])
        scales = np.column_stack([_MEAN_SCALES[side], of_cohorts, scales])
        layers.append(Layer(expected + STARTS[side], basis, scales, np.array(SCALES[side])))
    return layers


def condition(layer: Layer, scale: float, shift: np.ndarray, precision: np.ndarray) -> tuple:
    """Multiply the levels' prior by ``exp(shift x - precision x**2 / 2)``, by Schur complement.

    They are then ``mean + factors @ Normal(0, 1) + Normal(0, sqrt(variance))``. Returned are those
    three, and the means and variances of the effects.
    """
    design, expected = layer.basis * layer.weight_scales[0], layer.expected[:, 0]
    variance = 1 / (precision + scale**-2)
    shrinkage, shift = variance / scale**2, shift - precision * expected
    schur = (design.T * shrinkage * precision) @ design + np.eye(design.shape[1])
    factors = design @ np.linalg.inv(np.linalg.cholesky(schur)).T
    shared = factors @ (factors.T @ (shrinkage * shift))
    mean = variance * shift + shrinkage * shared
    effects = mean - shared, variance + (1 - shrinkage) ** 2 * (factors**2).sum(1)
    return expected + mean, shrinkage[:, None] * factors, variance, effects


def sample_scoped(
    likelihood: Binomial, network: Network, tiles: Tiles, rng: np.random.Generator, draws: int
) -> tuple[Outputs, Status]:
    """Laplace-PSN-IRT: a Gaussian on each side's levels, with the other sides at their mode.

    Early stopping leaves the levels short of that mode, so Fisher scoring finds it first.
    """
    layers = make_layers(network)
    mode: list[Any] = [np.array(x) for x in network.outputs[: len(layers)]]
    scales, sweeps, size = [*map(float, network.level_scales), SCALES[2][0]], 0, np.inf
    while sweeps < _MAX_SWEEPS and size > _TOLERANCE:
        sides, sizes = [], []
        for side, layer in enumerate(layers):
            found: Any = sum_derivatives(likelihood, 1, tiles, Outputs(*mode))
            level, precision = mode[side][:, 0], np.asarray(found.information[side])[:, 0, 0]
            shift = np.asarray(found.gradient[side])[:, 0] + precision * level
            mean, factors, variance, effects = condition(layer, scales[side], shift, precision)
            sides.append((factors, variance))
            scales[side], step = learnt_scale(side, *effects), mean - level
            if side == 0:  # or the origin would creep, sweep after sweep
                step -= step.mean()
            sizes.append(np.sqrt(np.mean(step**2 / variance)))
            # Near an asymptote the Gauss-Newton curvature is too flat, and a full step overshoots.
            level += 0.7 * step.clip(-1, 1)
        sweeps, size = sweeps + 1, np.max(sizes)

    drawn: list[Any] = [np.repeat(x[None], draws, 0) for x in mode]
    for outputs, (factors, variance) in zip(drawn, sides, strict=True):
        outputs[..., 0] += rng.normal(size=(draws, factors.shape[1])) @ factors.T
        outputs[..., 0] += np.sqrt(variance) * rng.normal(size=(draws, len(variance)))
    return Outputs(*drawn), Status.of(size <= _TOLERANCE, sweeps, np.isfinite(size))
