"""Many small penalised regressions that share one design, by Newton's method."""

from typing import NamedTuple

import numpy as np

_BLOCK_CELLS, _MOST_STEPS = 2**16, 25
_WIDEST = 15.0  # logits


class Problems(NamedTuple):
    """A regression a row: logistic by quasi-likelihood where scores are `bounded`, else linear."""

    observed: np.ndarray  # finite throughout
    prior_weight: np.ndarray
    offset: np.ndarray
    bounded: bool


class Solutions(NamedTuple):
    coefficients: np.ndarray
    curvature: np.ndarray
    log_density: np.ndarray  # penalised, at the maximum


def solve(
    problems: Problems,
    design: np.ndarray,
    sds: np.ndarray,
    start: np.ndarray | None = None,
    floor: float = 0.0,
) -> Solutions:
    """The coefficients have normal priors about 0. A `floor` is the least expectation."""
    count, (cells, terms) = len(problems.observed), design.shape
    design = design.astype(np.float32)
    products = (design[:, :, None] * design[:, None]).reshape(cells, -1)
    precision, height = np.asarray(sds, float) ** -2, max(1, _BLOCK_CELLS // cells)

    def expansion(rows: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, ...]:
        value, gradient, curvature = (np.empty((len(rows), x)) for x in (1, terms, terms**2))
        for first in range(0, len(rows), height):  # in blocks that fit the cache
            block = slice(first, first + height)
            observed, prior_weight, offset = (x[rows[block]] for x in problems[:3])
            link = offset + at[block].astype(np.float32) @ design.T
            density, residual, weight = (
                _logistic(observed, link, floor) if problems.bounded else _linear(observed, link)
            )
            value[block, 0] = np.einsum("rc,rc->r", prior_weight, density)
            gradient[block], curvature[block] = (
                (prior_weight * residual) @ design,
                (prior_weight * weight) @ products,
            )
        return (
            value[:, 0] - at**2 @ precision / 2,
            gradient - at * precision,
            curvature.reshape(-1, terms, terms) + np.diag(precision),
        )

    best, rows = np.zeros((count, terms)) if start is None else start.copy(), np.arange(count)
    value, gradient, curvature = expansion(rows, best)
    share = np.ones(count)
    for _ in range(_MOST_STEPS):
        step = np.linalg.solve(curvature[rows], gradient[rows, :, None])[..., 0] * share[rows, None]
        gain = (step * gradient[rows]).sum(1) / 2
        # A small step does as its quadratic says, and needs no further look at the cells.
        near = (gain < 0.1) | (not problems.bounded)
        best[rows[near]] += step[near]
        value[rows[near]] += gain[near]
        if not len(rows := rows[~near]):
            break
        trial = expansion(rows, best[rows] + step[~near])
        better = trial[0] > value[rows]
        best[rows[better]] += step[~near][better]
        for held, found in zip((value, gradient, curvature), trial, strict=True):
            held[rows[better]] = found[better]
        share[rows] = np.where(better, 1, share[rows] / 3)
    return Solutions(best, curvature, value)


def _logistic(observed: np.ndarray, link: np.ndarray, floor: float) -> tuple[np.ndarray, ...]:
    """The log density, its derivative in the link, and Fisher's information."""
    odds = np.exp(link.clip(-_WIDEST, _WIDEST))
    total, success = 1 + odds, odds + np.float32(floor)  # the chance is their ratio
    density = observed * np.log(success / np.float32(1 - floor)) - np.log(total)
    earned = odds / success  # the share of successes that the floor does not explain
    return (
        density + np.float32(np.log1p(-floor)),
        observed * earned - odds / total,
        np.float32(1 - floor) * earned * odds / total**2,
    )


def _linear(observed: np.ndarray, link: np.ndarray) -> tuple[np.ndarray, ...]:
    error = observed - link
    return -(error**2) / 2, error, np.ones_like(error)
