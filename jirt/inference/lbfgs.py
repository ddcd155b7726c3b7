"""Preconditioned L-BFGS with backtracking (Nocedal and Wright, 2006, algorithms 7.4 and 7.5)."""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jirt.arrays import jit
from jirt.inference.status import Reason, Status
from jirt.models.gaussians import apply

_MEMORY, _FEW_HALVINGS, _MOST_HALVINGS = 10, 4, 12
_ROUNDING = 1e-5  # of the loss: float32 terms may hide a smaller gain

History = deque[tuple[np.ndarray, np.ndarray]]  # steps, each with its change of the gradient


class Evaluation(NamedTuple):
    loss: float
    gradient: np.ndarray
    precondition: Callable[[np.ndarray], np.ndarray]  # multiplies by a guess at the inverse Hessian


class Minimum(NamedTuple):
    position: Any
    losses: np.ndarray  # at the position, after each evaluation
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
    *,
    history: History | None = None,
    step_tol: np.ndarray | float = 0.0,
    radius: float = np.inf,
    rounding: float = 0.0,
) -> Minimum:
    """Descend until three steps in a row gain under `tol` of the loss on average.

    Until there is a history, a step is `first_share` of the preconditioner's; a given `history` is
    added to. A step within `step_tol` is the last, and one that ends beyond `radius` of the start
    counts as the limit. A change in the loss under `rounding` is judged by the gradients instead
    (Hager and Zhang, 2005).
    """
    here, start, halvings = evaluate(position), position, 0
    history = History(maxlen=_MEMORY) if history is None else history
    losses, accepted = [here.loss], [here.loss]
    reason: Reason = "limit" if _is_finite(here) else "not finite"
    while reason == "limit" and len(losses) < max_evaluations:
        full = direction(here.gradient, history, here.precondition)
        if (np.abs(full) < step_tol).all():
            return Minimum(position + full, np.array(losses), Status("converged", len(losses)))
        full *= 1 if history else first_share
        step = full / max(1, np.abs(full).max() / longest_step) / 2**halvings
        trial, halvings = evaluate(position + step), halvings + 1
        promised = -np.vdot(full, here.gradient) / 2
        at_floor = _is_finite(trial) and promised <= max(tol, _ROUNDING) * abs(here.loss)
        # A step that was cut short gains little, however far off the minimum is.
        telling = at_floor or halvings <= _FEW_HALVINGS
        slopes = np.array([np.vdot(step, x.gradient) for x in (here, trial)])
        descends = trial.loss <= here.loss or (np.abs(slopes).sum() < rounding and slopes.sum() < 0)
        if _is_finite(trial) and descends:
            if slopes[1] > slopes[0]:
                history.append((step, trial.gradient - here.gradient))
            position, here, halvings = position + step, trial, 0
            accepted.append(here.loss)
        losses.append(here.loss)
        # Quasi-Newton steps gain unevenly, so three are judged together.
        stalled = len(accepted) > 3 and accepted[-4] - here.loss <= 3 * tol * abs(here.loss)
        if stalled and telling and not halvings:
            reason = "converged"
        elif halvings > _MOST_HALVINGS and history and not at_floor:
            history.clear()  # Rounding may have spoilt it, so start afresh, as L-BFGS-B does.
            halvings = 0
        elif halvings > _MOST_HALVINGS:
            reason = "converged" if at_floor else "line search"
        elif np.abs(position - start).max() > radius:
            break
    return Minimum(position, np.array(losses), Status(reason, len(losses)))


def _is_finite(found: Evaluation) -> bool:
    return bool(np.isfinite(found.loss) and np.isfinite(found.gradient).all())


class Point(NamedTuple):
    """Parameters, each as units by coordinates."""

    subjects: Any
    items: Any
    shared: Any


@jit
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
