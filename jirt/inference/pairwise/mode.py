"""The mode of the marginal posterior, and its curvature there."""

from typing import Any, NamedTuple

import numpy as np

from jirt.inference import lbfgs
from jirt.inference.pairwise.item import Message, NodeWeights
from jirt.inference.pairwise.marginal import SCALARS, SCALE, Marginal, kernels_for
from jirt.inference.status import Reason, Status
from jirt.models.pairwise.hyperpriors import SITES
from jirt.support.errors import DataError

# In posterior SDs, for the move of one round: a settled one, a harmless one, and a long one.
_TOLERANCE, _HARMLESS, _FAR = 0.1, 1.0, 3.0
_FIRST_UPDATES, _UPDATES, _EVALUATIONS, _MEMORY = 3, 2, 14, 20
_RADIUS = 1.5  # of one round, in prior SDs or in units of ability: the nodes serve no further
_GAMMA, _MEDIAN = SITES.index("gamma"), SITES.index("prompt_discrimination_median")


class Laplace(NamedTuple):
    position: np.ndarray
    cov: np.ndarray
    messages: list[Message]
    posteriors: list[NodeWeights]
    reference: Any  # the point that the nodes' weights are for
    concave: bool
    status: Status


def _inverse(matrix: np.ndarray) -> tuple[np.ndarray, bool]:
    """Invert, with any negative curvature turned round; and say whether there was none."""
    if not np.isfinite(matrix).all():
        raise DataError("the curvature overflowed; enable float64 with JAX_ENABLE_X64=1.")
    try:
        np.linalg.cholesky(matrix)
        return np.linalg.inv(matrix), True
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(matrix)
        return vectors / np.where(values < 0, 1 - values, values + 1e-3) @ vectors.T, False


def _rescale(
    marginal: Marginal, position: np.ndarray, messages: list[Message]
) -> tuple[np.ndarray, list[Message]]:
    """Rescale the abilities against the slopes, which changes no logit, as the priors ask.

    This is parameter expansion (Liu, Rubin and Wu, 1998). EM alone crawls in that direction.
    """
    learnt, prefixes = marginal.spec.learnt, [x.spec.prefix for x in marginal.blocks]
    anchor, (raw, jacobian) = "" if "" in prefixes else "prompt_", marginal.raw(position)
    if anchor not in prefixes or "ability_scale" not in learnt or (anchor and None in prefixes):
        return position, messages
    point = marginal.point(raw)
    logs = [
        np.asarray(kernels_for(block).mean_log_slopes(block, message, point))[
            np.asarray(block.items) >= 0
        ]
        for block, message in zip(marginal.blocks, messages, strict=True)
        if block.spec.prefix == anchor
    ]
    along = np.zeros(SCALARS)
    along[SCALE] = 1 / jacobian[SCALE]
    if jacobian[_MEDIAN] or None in prefixes:
        follower = _MEDIAN if jacobian[_MEDIAN] else _GAMMA
        along[follower] = -1 / jacobian[follower]
    own = np.concatenate(logs)
    precision = np.exp(-2 * raw[SITES.index(f"{anchor}discrimination_scale")])
    gradient = own.sum() * precision - along @ position[:SCALARS]
    stretch = gradient / (len(own) * precision + along @ along)
    moved = np.append(position[:SCALARS] + stretch * along, position[SCALARS:] * np.exp(stretch))
    shifts = (np.asarray(x.shift) - stretch * np.asarray(x.precision)[..., 0] for x in messages)
    return moved, [x._replace(shift=y) for x, y in zip(messages, shifts, strict=True)]


def descend(
    marginal: Marginal, start: np.ndarray, messages: list[Message], cov: np.ndarray, **options: Any
) -> lbfgs.Minimum:
    """Minimise minus the bound with the messages held, preconditioned by `cov`."""

    def evaluate(position: np.ndarray) -> lbfgs.Evaluation:
        value, gradient = marginal.value_and_grad(position, messages)
        return lbfgs.Evaluation(-value, -gradient, cov.dot)

    return lbfgs.minimise(evaluate, start, longest_step=_RADIUS / 2, **options)


def solve(marginal: Marginal, ability: np.ndarray, max_sweeps: int) -> Laplace:
    """Variational EM from the given abilities: each round updates the messages, then descends."""
    position = np.append(np.zeros(SCALARS), ability)
    messages = marginal.flat_messages()
    messages, distance = marginal.update_messages(position, messages, _FIRST_UPDATES), np.inf
    damping, last, due = 1.0, np.zeros(marginal.size), 0
    # The curvature takes a pass for each subject of an item with votes, so is kept for as many.
    cost = max(x.subjects.shape[1] * (x.pairs is not None) for x in marginal.blocks)
    options = {"tol": 0.0, "max_evaluations": _EVALUATIONS, "radius": _RADIUS, "rounding": 0.5}
    while True:
        if distance > _FAR and damping == 1:
            position, messages = _rescale(marginal, position, messages)
        messages = marginal.update_messages(position, messages, _UPDATES + (distance > _FAR))
        if fresh := marginal.passes >= min(due, max_sweeps) or damping * distance < _TOLERANCE:
            matrix, posteriors = marginal.curvature(position, messages)
            (cov, concave), due = _inverse(matrix), marginal.passes + cost
            history, sd = lbfgs.History(maxlen=_MEMORY), np.sqrt(np.diag(cov))
        start, small = position, sd * _TOLERANCE / 4
        found = descend(marginal, start, messages, cov, history=history, step_tol=small, **options)
        move = (found.position - start) / sd
        # The messages lag behind, and on a curved ridge whole rounds can swing to and fro.
        if move @ last < 0 and np.abs(move).max() > distance / 2:
            damping /= 2
        position, last, distance = start + damping * move * sd, move, float(np.abs(move).max())
        if fresh and (damping * distance < 2 * _TOLERANCE or marginal.passes >= max_sweeps):
            break

    reason: Reason = "converged"
    if found.status.reason in ("line search", "not finite"):
        reason = found.status.reason
    elif distance > _HARMLESS:
        reason = "limit" if marginal.passes >= max_sweeps else "oscillating"
    if not marginal.spec.model._has_items:
        cov = _inverse(marginal.with_free_variances(position, matrix))[0]
    status, reference = Status(reason, marginal.passes), marginal.point(marginal.raw(start)[0])
    return Laplace(position, cov, messages, posteriors, reference, concave, status)
