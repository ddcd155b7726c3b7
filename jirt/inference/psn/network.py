"""PSN's architecture: two branches of one hidden layer, and the prior that regularises them."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient

from jirt.arrays import Float
from jirt.arrays.functions import dot

# By side: subjects, items, and the correlation of a cell's trials. A subject's output is its
# ability. An item's are its intercept, its slope and the logits of its asymptotes. The first of
# each is its *level*.
STARTS = ((0.0,), (0.0, 1.0, -3.0, 3.0), (0.0,))
# The SD of an id's effect on each output, or the prior's scale for it where it is learnt.
SCALES = ((1.0,), (2.0, 0.5, 1.0, 1.0), (2.0,))
PRIOR_DF = 4  # of a learnt variance's scaled inverse chi-square prior
ANCHORED = (0, 1)  # the output whose mean stays at its start: abilities average 0, and slopes 1

_DECAY = 1.5  # on the features' weights, as a multiple of the gradient that noise gives them


class Outputs(NamedTuple):
    subjects: Float[Array, "subject 1"]
    items: Float[Array, "item 4"]
    repeats: Float[Array, "1 1"] | None = None  # the logit of the correlation, if there is one


class Branch(NamedTuple):
    ids: Float[Array, "unit hidden"]  # the weights of the one-hot id
    features: Float[Array, "feature hidden"]
    hidden_bias: Float[Array, "1 hidden"]
    last: Float[Array, "hidden output"]
    means: Float[Array, "1 output"]  # the last layer's bias


class Activations(NamedTuple):
    """A branch's outputs; and its outputs and hidden layer with the id left blank."""

    outputs: Float[Array, "unit output"]
    expected: Float[Array, "unit output"]
    hidden: Float[Array, "unit hidden"]


def initialise(side: int, features: np.ndarray, hidden: int, rng: np.random.Generator) -> Branch:
    """Ids start with no effect, so that one without scores never has any."""
    bias = rng.normal(0, 1, (1, hidden))
    # Enough units are live for the outputs to move apart, even in a narrow layer.
    bias[:, :8] = 1 + np.abs(bias[:, :8])
    last = rng.normal(0, hidden**-0.5, (hidden, len(STARTS[side])))
    arrays = (
        np.zeros((len(features), hidden)),
        rng.normal(0, 0.1, (features.shape[1], hidden)),
        bias,
        last,
        np.array([STARTS[side]]),
    )
    return Branch(*jax.device_put(arrays))


def forward(side: int, branch: Branch, features: Array) -> Activations:
    drive = dot(features, branch.features) if features.shape[1] else 0.0
    hidden = jax.nn.relu(branch.hidden_bias + drive)
    # Features learn to explain the ids' effects, through `expected`. If they heard from the scores
    # directly they would outrun the ids, and memorise them.
    outputs = dot(jax.nn.relu(branch.hidden_bias + stop_gradient(drive) + branch.ids), branch.last)
    expected = jnp.broadcast_to(dot(hidden, branch.last), outputs.shape)
    # Only the bias moves an output's mean. Otherwise Adam's first steps, which push every weight
    # the same way, would throw the asymptotes to 0 and 1, where no gradient brings them back.
    column = ANCHORED[side]
    shift = branch.means.at[0, column].set(STARTS[side][column]) - outputs.mean(0, keepdims=True)
    return Activations(outputs + shift, expected + shift, hidden)


def penalty(
    side: int, branch: Branch, active: Activations, level_scale: Array, informed: Array
) -> Array:
    """Minus the log prior. `informed` is how many units' levels the scores pin down."""
    scales = jnp.array([[level_scale, *SCALES[side][1:]]])
    effects = (active.outputs - active.expected) / scales
    means = branch.means[0] - np.array(STARTS[side])
    # Weight decay on both layers comes to this sum of paths. Features that are noise have a
    # gradient of about the root of `informed`, and must not stand in for the ids.
    paths = dot(_length(branch.features, axis=0), _length(branch.last / scales, axis=1))
    gaussian = jnp.square(effects).sum() + jnp.square(means / np.array(SCALES[side])).sum()
    return gaussian / 2 + _DECAY * jnp.sqrt(informed) * paths


def _length(matrix: Array, axis: int) -> Array:
    return jnp.sqrt(jnp.square(matrix).sum(axis) + 1e-8)


def learnt_scale(side: int, effects: Any, variances: Any) -> Any:
    """One EM step for the SD of the ids' effects on the level."""
    total = (effects**2 + variances).sum() + PRIOR_DF * SCALES[side][0] ** 2
    return (total / (len(effects) + PRIOR_DF)) ** 0.5


def asymptotes(lower: Array, upper: Array) -> dict[str, Array]:
    """The ceiling takes a share of the room above guessing, and so stays above it."""
    guessing = jax.nn.sigmoid(jnp.clip(lower, -15, 6))  # beyond, float32 would let them meet
    share = jax.nn.sigmoid(jnp.clip(upper, -6, 15))
    return {"guessing": guessing, "ceiling": guessing + (1 - guessing) * share}


@jax.jit
def named(outputs: Outputs) -> dict[str, Array]:
    """The parameters by their public names. The arrays may have a leading axis of draws."""
    items = outputs.items
    values = {
        "ability": outputs.subjects[..., 0],
        "discrimination": items[..., 1],
        "intercept": items[..., 0],
    } | asymptotes(items[..., 2], items[..., 3])
    if outputs.repeats is not None:
        values["repeat_correlation"] = jax.nn.sigmoid(outputs.repeats[..., 0, 0])
    return values
