"""Train PSN by Adam, with early stopping.

An epoch is one step on all the cells. An id's weights hear only from its own cells, so smaller
batches would rewrite the whole table of ids many times an epoch to no purpose.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jirt.data.features import feature_matrix
from jirt.data.responses import Responses, parts_of
from jirt.inference.psn import network as net
from jirt.inference.psn.gauss_newton import Derivatives, sum_derivatives
from jirt.inference.psn.network import SCALES, Activations, Branch, Outputs, named
from jirt.inference.psn.validation_split import ValidationCells, split_cells
from jirt.inference.status import Status
from jirt.inference.tiling.tiles import Tiles, make_tiles
from jirt.likelihoods.binomial import REPEAT_SITE, Binomial, Counts
from jirt.models.cohorts import MOST_AXES, cohort_covariates
from jirt.models.psn import PSN
from jirt.support.errors import DataError
from jirt.support.progress import stage

_SMALLEST_GAIN = 1e-4  # as a share of the loss, or of 100 where that is more


class Network(NamedTuple):
    """What a posterior needs of the network. The pairs are subjects, then items."""

    activations: tuple[Activations, ...]
    repeats: Array | None
    level_scales: tuple[Array, ...]
    cohorts: tuple[Array, ...]  # `cohort_covariates`

    @property
    def outputs(self) -> Outputs:
        return Outputs(self.activations[0].outputs, self.activations[1].outputs, self.repeats)


class ValidationRun(NamedTuple):
    """The network before it saw the cells set aside, and the cells that it did see."""

    network: Network
    tiles: Tiles
    validation: ValidationCells


class Trained(NamedTuple):
    values: dict[str, np.ndarray]  # not standardised
    loss: np.ndarray  # by epoch, the best so far of what early stopping watches
    status: Status
    warnings: list[str]
    network: Network
    tiles: Tiles
    validation_run: ValidationRun | None


class _Weights(NamedTuple):
    branches: tuple[Branch, ...]
    repeats: Array | None


class _State(NamedTuple):
    weights: _Weights
    adam: Any
    network: Network


def train(model: PSN, data: Responses, seed: int) -> Trained:
    """Train on most cells until the others stop improving, then briefly on all."""
    parts, rng = parts_of(data), np.random.default_rng(seed)
    cohorts = cohort_covariates(parts.cells, MOST_AXES, np.asarray)
    features = (
        np.c_[feature_matrix(parts.subjects, model.subject_features), cohorts[0]],
        np.c_[feature_matrix(parts.items, model.item_features), cohorts[1]],
    )
    seen, validation = split_cells(parts.cells, model.validation, rng)
    correlated = model._correlates(seen)
    weights = _Weights(
        tuple(net.initialise(side, x, model.hidden, rng) for side, x in enumerate(features)),
        jax.device_put(np.zeros((1, 1))) if correlated else None,
    )
    inputs, watched = jax.device_put((features, validation))
    tiles = make_tiles(seen)

    def epoch(state: _State, tiles: Tiles, rate: float = model.learning_rate) -> tuple:
        derivatives = sum_derivatives(model.likelihood, 1, tiles, state.network.outputs)
        return _step(model.likelihood, state, derivatives, inputs, watched, rate)

    with stage("Training the network"):
        state = best = _begin(weights, inputs, cohorts)
        losses: list[float] = []
        converged, leapt = False, False
        untrained = float(epoch(state, tiles, 0.0)[1])
        while len(losses) < model.max_epochs and not converged:
            state, loss = epoch(state, tiles)
            _check_finite(model, loss)
            leapt |= float(loss) > 2 * untrained
            # The lowest training loss is an overshoot, and no reason to go back.
            if validation is None or not losses or float(loss) < losses[-1]:
                best = state
            losses.append(min([float(loss), *losses[-1:]]))
            if len(losses) > model.patience:
                gain = losses[-1 - model.patience] - losses[-1]
                converged = gain <= _SMALLEST_GAIN * max(losses[-1], 100)

        validation_run = None
        if validation is not None:
            validation_run = ValidationRun(best.network, tiles, validation)
            tiles = make_tiles(parts.cells)
            for _ in range(1 + int(np.argmin(losses)) // 4):
                best, _ = epoch(best, tiles)

    values = jax.device_get(named(best.network.outputs))
    _check_finite(model, *values.values())
    status = Status.of(converged, len(losses))
    warnings = status.warnings("the network", "epoch", "max_epochs")
    if leapt:
        warnings.append(
            "The loss leapt to twice that of an untrained network, so the result may be poor; "
            f"lower `learning_rate` from {model.learning_rate:g}."
        )
    return Trained(values, np.array(losses), status, warnings, best.network, tiles, validation_run)


def _check_finite(model: PSN, *arrays: Array) -> None:
    if not all(np.isfinite(array).all() for array in arrays):
        raise DataError(f"training overflowed at learning_rate={model.learning_rate:g}; lower it.")


def _forward(weights: _Weights, inputs: tuple[Array, ...]) -> tuple[Activations, ...]:
    return tuple(map(net.forward, range(2), weights.branches, inputs))


@jax.jit
def _begin(weights: _Weights, inputs: tuple[Array, ...], cohorts: tuple) -> _State:
    import optax

    scales = tuple(jnp.array(side[0], float) for side in SCALES[:2])
    network = Network(_forward(weights, inputs), weights.repeats, scales, cohorts)
    return _State(weights, optax.adam(1.0).init(weights), network)


@partial(jax.jit, static_argnames="likelihood")
def _step(
    likelihood: Binomial,
    state: _State,
    derivatives: Derivatives,
    inputs: tuple[Array, ...],
    validation: ValidationCells | None,
    learning_rate: float,
) -> tuple[_State, Array]:
    """Take one step, and return it with the loss that early stopping watches."""
    import optax

    gradients, blocks = derivatives.gradient[:2], derivatives.information[:2]
    scales, informed = [], []
    for side, active in enumerate(state.network.activations):
        information = blocks[side][:, 0, 0]
        variance = 1 / (information + state.network.level_scales[side] ** -2)
        # Where the id's effect is heading, since its present size shows only how young it is.
        effect = (active.outputs - active.expected)[:, 0]
        effect = variance * (information * effect + gradients[side][:, 0])
        scales.append(net.learnt_scale(side, effect, variance))
        informed.append(1 + (information * variance).sum())

    def objective(weights: _Weights) -> Array:
        """It has the gradient of the penalised loss."""
        activations = _forward(weights, inputs)
        total = jnp.zeros(())
        for side, (branch, active) in enumerate(zip(weights.branches, activations, strict=True)):
            total += net.penalty(side, branch, active, scales[side], informed[side])
            total -= (gradients[side] * active.outputs).sum()
        if weights.repeats is not None and derivatives.gradient.repeats is not None:
            total += jnp.square(weights.repeats / SCALES[2][0]).sum() / 2
            total -= (derivatives.gradient.repeats * weights.repeats).sum()
        return total

    updates, adam = optax.adam(learning_rate).update(jax.grad(objective)(state.weights), state.adam)
    weights = optax.apply_updates(state.weights, updates)
    network = Network(
        _forward(weights, inputs), weights.repeats, tuple(scales), state.network.cohorts
    )
    loss = derivatives.loss
    if validation is not None:
        values = named(network.outputs)
        cells = Counts(validation.successes, validation.trials, values.get(REPEAT_SITE))
        loss = -likelihood.log_density(cells, validation.log_odds(values)).sum()
    return _State(weights, adam, network), loss
