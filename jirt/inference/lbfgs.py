"""Preconditioned L-BFGS with backtracking (Nocedal and Wright, 2006, algorithms 7.4 and 7.5)."""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jirt.inference.status import Reason, Status
from jirt.models.gaussians import apply

_MEMORY, _MOST_HALVINGS = 10, 12
_ROUNDING = 1e-5  # of the loss: float32 terms may hide a smaller gain

History = deque[tuple[np.ndarray, np.ndarray]]  # steps, each with its change of the gradient


class Evaluation(NamedTuple):
    loss: float
    gradient: np.ndarray
    precondition: Callable[[np.ndarray], np.ndarray]  # multiplies by a guess at the inverse Hessian


class Minimum(NamedTuple):
    position: Any
    losses: np.ndarray  # the least so far, after each evaluation
    status: Status


def direction(
    gradient: np.ndarray, history: History, precondition: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """The two-loop recursion."""
    shares = []
    for step, change in reversed(history):
        shares.append(np.vdot(step, gradient) / np.vdot(step, change))
        gradient = gradient - shares[-1] * change
    found = precondition(gradient)
    for (step, change), share in zip(history, reversed(shares), strict=True):
        found += step * (share - np.vdot(change, found) / np.vdot(step, change))
    return -found


def minimise(
    evaluate: Callable[[np.ndarray], Evaluation],
    position: np.ndarray,
    tol: float,
    max_evaluations: int,
    longest_step: float = 2.0,
    first_share: float = 1.0,
) -> Minimum:
    """Descend until three steps in a row gain under `tol` of the loss on average.

    Until there is a history, a step is `first_share` of the preconditioner's.
    """
    here, history, halvings = evaluate(position), History(maxlen=_MEMORY), 0
    losses, accepted = [here.loss], [here.loss]
    reason: Reason = "limit" if _is_finite(here) else "not finite"
    while len(losses) < max_evaluations and reason == "limit":
        full = direction(here.gradient, history, here.precondition)
        full *= 1 if history else first_share
        step = full / max(1, np.abs(full).max() / longest_step) / 2**halvings
        trial, halvings = evaluate(position + step), halvings + 1
        if _is_finite(trial) and trial.loss <= here.loss:
            if np.vdot(step, trial.gradient - here.gradient) > 0:
                history.append((step, trial.gradient - here.gradient))
            position, here, halvings = position + step, trial, 0
            accepted.append(here.loss)
        losses.append(here.loss)
        # Quasi-Newton steps gain unevenly, so three are judged together.
        if len(accepted) > 3 and accepted[-4] - here.loss <= 3 * tol * abs(here.loss):
            reason = "converged"
        elif halvings > _MOST_HALVINGS:
            promised = -np.vdot(full, here.gradient) / 2
            at_floor = _is_finite(trial) and promised <= max(tol, _ROUNDING) * abs(here.loss)
            reason = "converged" if at_floor else "line search"
    return Minimum(position, np.array(losses), Status(reason, len(losses)))


def _is_finite(found: Evaluation) -> bool:
    return bool(np.isfinite(found.loss) and np.isfinite(found.gradient).all())


class Point(NamedTuple):
    """Parameters, each as units by coordinates."""

    subjects: Any
    items: Any
    shared: Any


@jax.jit
def _by_block(inverse: Point, gradient: Point) -> Point:
    return Point(*map(apply, inverse, gradient))


def minimise_by_blocks(
    value_and_grad: Callable[[Point], tuple[Any, Point, Point]],
    first: Point,
    tol: float,
    max_sweeps: int,
) -> Minimum:
    """`value_and_grad` gives the loss in terms, its gradient, and each unit's inverse curvature."""
    ends = np.cumsum([part.size for part in first])[:-1]

    def pack(point: Point) -> np.ndarray:
        return np.concatenate([np.ravel(part) for part in point], dtype=float)

    def unpack(vector: np.ndarray) -> Point:
        return Point(*map(np.reshape, np.split(vector, ends), (part.shape for part in first)))

    def evaluate(position: np.ndarray) -> Evaluation:
        terms, gradient, inverse = value_and_grad(unpack(position))
        loss = float(np.asarray(terms).sum(dtype=float))
        # Both sides move at once, so neither goes all the way.
        return Evaluation(loss, pack(gradient), lambda x: 0.8 * pack(_by_block(inverse, unpack(x))))

    found = minimise(evaluate, pack(first), tol, max_sweeps, first_share=0.625)
    return found._replace(position=unpack(found.position))
