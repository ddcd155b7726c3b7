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
from jirt.inference.contrast import contrast_doubts
from jirt.inference.psn.gauss_newton import Evidence, gather
from jirt.inference.psn.network import (
    CORRELATION_SPREAD,
    SPREADS,
    Branch,
    Outputs,
    Pass,
    forward,
    initialise,
    learnt_spread,
    named,
    penalty,
)
from jirt.inference.psn.validation_split import Aside, set_aside
from jirt.inference.tiling.table import Table
from jirt.inference.tiling.tiles import Tiles, make_tiles
from jirt.likelihoods.binomial import Binomial
from jirt.models.psn import PSN
from jirt.support.errors import DataError
from jirt.support.progress import stage
from jirt.support.text import counted

_SMALLEST_GAIN = 1e-4  # as a share of the loss, or of 100 where that is more


class Snapshot(NamedTuple):
    """What a posterior needs of the network. The pairs are subjects, then items."""

    passes: tuple[Pass, ...]
    repeats: Array | None
    level_spreads: tuple[Array, ...]

    @property
    def outputs(self) -> Outputs:
        return Outputs(self.passes[0].outputs, self.passes[1].outputs, self.repeats)


class Rehearsal(NamedTuple):
    """The network before it saw the cells set aside, and the cells that it did see."""

    network: Snapshot
    tiles: Tiles
    aside: Aside


class Trained(NamedTuple):
    values: dict[str, np.ndarray]  # not standardised
    loss: np.ndarray  # by epoch, the best so far of what early stopping watches
    converged: bool
    doubts: list[str]
    network: Snapshot
    tiles: Tiles
    rehearsal: Rehearsal | None


class _Weights(NamedTuple):
    sides: tuple[Branch, ...]
    repeats: Array | None


class _State(NamedTuple):
    weights: _Weights
    adam: Any
    network: Snapshot


def train(model: PSN, data: Responses, seed: int) -> Trained:
    """Train on most cells until the others stop improving, then briefly on all."""
    parts, rng = parts_of(data), np.random.default_rng(seed)
    features = (
        feature_matrix(parts.subjects, model.subject_features),
        feature_matrix(parts.items, model.item_features),
    )
    seen, aside = set_aside(parts.cells, model.validation, rng)
    correlated = model._correlates(seen)
    weights = _Weights(
        tuple(initialise(side, x, model.hidden, rng) for side, x in enumerate(features)),
        jax.device_put(np.float64(0)) if correlated else None,
    )
    inputs, watched = jax.device_put((features, aside))
    tiles = make_tiles(seen)

    def epoch(
        state: _State, tiles: Tiles, rate: float = model.learning_rate
    ) -> tuple[_State, Array]:
        evidence = gather(model.likelihood, 1, tiles, state.network.outputs)
        return _step(model.likelihood, state, evidence, inputs, watched, rate)

    with stage("Training the network"):
        state = best = _begin(weights, inputs)
        losses: list[float] = []
        converged, leapt = False, False
        untrained = float(epoch(state, tiles, 0.0)[1])
        while len(losses) < model.max_epochs and not converged:
            state, loss = epoch(state, tiles)
            _check_finite(model, loss)
            leapt |= float(loss) > 2 * untrained
            # The lowest training loss is an overshoot, and no reason to go back.
            if aside is None or not losses or float(loss) < losses[-1]:
                best = state
            losses.append(min([float(loss), *losses[-1:]]))
            if len(losses) > model.patience:
                gain = losses[-1 - model.patience] - losses[-1]
                converged = gain <= _SMALLEST_GAIN * max(losses[-1], 100)

        rehearsal = None
        if aside is not None:
            rehearsal, tiles = Rehearsal(best.network, tiles, aside), make_tiles(parts.cells)
            for _ in range(1 + int(np.argmin(losses)) // 4):
                best, _ = epoch(best, tiles)

    values = jax.device_get(jax.jit(named)(best.network.outputs))
    _check_finite(model, *values.values())
    doubts = []
    if not converged:
        doubts.append(
            f"Training had not settled after {counted(len(losses), 'epoch')}; raise `max_epochs`."
        )
    if leapt:
        doubts.append(
            "The loss leapt to twice that of an untrained network, so the result may be poor; "
            f"lower `learning_rate` from {model.learning_rate:g}."
        )
    doubts += contrast_doubts(Table(parts.cells), values["ability"], values["discrimination"])
    return Trained(values, np.array(losses), converged, doubts, best.network, tiles, rehearsal)


def _check_finite(model: PSN, *arrays: Array) -> None:
    if not all(np.isfinite(array).all() for array in arrays):
        raise DataError(f"training overflowed at learning_rate={model.learning_rate:g}; lower it.")


def _forward(weights: _Weights, inputs: tuple[Array, ...]) -> tuple[Pass, ...]:
    return tuple(map(forward, range(2), weights.sides, inputs))


@jax.jit
def _begin(weights: _Weights, inputs: tuple[Array, ...]) -> _State:
    import optax

    spreads = tuple(jnp.array(side[0], float) for side in SPREADS)
    network = Snapshot(_forward(weights, inputs), weights.repeats, spreads)
    return _State(weights, optax.adam(1.0).init(weights), network)


@partial(jax.jit, static_argnames="family")
def _step(
    family: Binomial,
    state: _State,
    evidence: Evidence,
    inputs: tuple[Array, ...],
    aside: Aside | None,
    learning_rate: float,
) -> tuple[_State, Array]:
    """Take one step, and return it with the loss that early stopping watches."""
    import optax

    pulls, blocks = evidence.pull[:2], evidence.information[:2]
    spreads, informed = [], []
    for side, passed in enumerate(state.network.passes):
        information = blocks[side][:, 0, 0]
        variance = 1 / (information + state.network.level_spreads[side] ** -2)
        # Where the id's effect is heading, since its present size shows only how young it is.
        effect = (passed.outputs - passed.expected)[:, 0]
        effect = variance * (information * effect + pulls[side][:, 0])
        spreads.append(learnt_spread(side, effect, variance))
        informed.append(1 + (information * variance).sum())

    def objective(weights: _Weights) -> Array:
        """It has the gradient of the penalised loss."""
        passes = _forward(weights, inputs)
        total = jnp.zeros(())
        for side, (branch, passed) in enumerate(zip(weights.sides, passes, strict=True)):
            total += penalty(side, branch, passed, spreads[side], informed[side])
            total -= (pulls[side] * passed.outputs).sum()
        if weights.repeats is not None and evidence.pull.repeats is not None:
            total += (weights.repeats / CORRELATION_SPREAD) ** 2 / 2
            total -= evidence.pull.repeats * weights.repeats
        return total

    updates, adam = optax.adam(learning_rate).update(jax.grad(objective)(state.weights), state.adam)
    weights = optax.apply_updates(state.weights, updates)
    network = Snapshot(_forward(weights, inputs), weights.repeats, tuple(spreads))
    loss = evidence.loss
    if aside is not None:
        values = named(network.outputs)
        cells = aside.counts(values.get("repeat_correlation"))
        loss = -family.log_density(cells, aside.log_odds(values)).sum()
    return _State(weights, adam, network), loss
