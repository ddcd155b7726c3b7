"""R-hat and effective sample sizes (Vehtari et al., 2021), for many parameters at once.

The definitions are ArviZ's, which takes one parameter at a time. Inside, arrays are shaped
``(parameter, chain, draw)``.
"""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np

_CHUNK_VALUES = 2**18  # Small enough to stay in the cache.
_MAX_THREADS = 8
_MIN_DRAWS = 4


def mixing(values: Mapping[str, np.ndarray]) -> dict[str, dict[str, float]]:
    """Each variable's worst R-hat, bulk ESS and tail ESS, from ``(chain, draw, *units)`` arrays.

    NaN means that some parameter never moved or is not finite, or that a chain has under 4 draws.
    """
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as pool:
        return {name: _worst(np.asarray(draws), pool) for name, draws in values.items()}


def _worst(draws: np.ndarray, pool: ThreadPoolExecutor) -> dict[str, float]:
    chains, length = draws.shape[:2]
    rhat = bulk = tail = np.array(np.nan)
    if draws.size and length >= _MIN_DRAWS:
        flat = draws.reshape(chains, length, -1)
        width = max(1, _CHUNK_VALUES // (chains * length))
        chunks = (flat[..., start : start + width] for start in range(0, flat.shape[2], width))
        rhat, bulk, tail = np.concatenate(list(pool.map(_diagnose, chunks)), axis=1)
    return {"rhat": float(rhat.max()), "ess_bulk": float(bulk.min()), "ess_tail": float(tail.min())}


def _diagnose(chunk: np.ndarray) -> np.ndarray:
    """The three diagnostics, in rows, of each parameter in a ``(chain, draw, parameter)`` array."""
    draws = np.ascontiguousarray(chunk.transpose(2, 0, 1), np.result_type(chunk, np.float32))
    halves = _split(draws)
    with np.errstate(all="ignore"):
        scores, ordered = _normal_scores(halves)
        middle = ordered.shape[1] // 2
        median = (ordered[:, middle - 1] + ordered[:, middle]) / 2
        folded, _ = _normal_scores(np.abs(halves - median[:, None, None]))
        # Draws of two values fold into one, which leaves the bulk to speak.
        rhat = np.fmax(_rhat(scores), _rhat(folded))
        if halves.size < draws.size:  # Splitting dropped the middle draw, which quantiles count.
            ordered = np.sort(draws.reshape(len(draws), -1))
        # A draw is at most an interpolated quantile just if it is at most the draw below that.
        cuts = (ordered[:, int(prob * (ordered.shape[1] - 1)), None, None] for prob in (0.05, 0.95))
        tail = np.minimum(*(_ess((halves <= cut).astype(np.float32)) for cut in cuts))
        moved = np.isfinite(ordered[:, [0, -1]]).all(axis=1) & (ordered[:, 0] < ordered[:, -1])
        return np.where(moved, [rhat, _ess(scores), tail], np.nan)


def _split(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[2] // 2
    return np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)


@lru_cache(maxsize=4)
def _score_table(count: int) -> np.ndarray:
    """The normal scores of the ranks 1, 1.5, 2 and so on; ties make the halves."""
    from scipy.special import ndtri

    return ndtri((np.arange(2, 2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4)).astype(np.float32)


def _normal_scores(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each parameter's rank-normalised draws, and its draws in order."""
    flat = draws.reshape(len(draws), -1)
    count = flat.shape[1]
    order = (np.argsort(flat) + count * np.arange(len(flat))[:, None]).ravel()
    ordered = flat.ravel()[order].reshape(flat.shape)
    table = _score_table(count)
    in_order = np.tile(table[::2], len(flat))
    repeats = np.zeros(flat.shape, bool)
    repeats[:, 1:] = ordered[:, 1:] == ordered[:, :-1]
    tied = np.flatnonzero(repeats | np.roll(repeats, -1))
    if tied.size:
        starts = np.flatnonzero(~repeats.ravel()[tied])
        sizes = np.diff(starts, append=tied.size)
        in_order[tied] = np.repeat(table[2 * (tied[starts] % count) + sizes - 1], sizes)
    scores = np.empty_like(in_order)
    scores[order] = in_order
    return scores.reshape(draws.shape), ordered


def _centre(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Draws less their chain's mean, and the variance of those means."""
    means = draws.mean(axis=2, dtype=float)  # Exact for a stuck chain, which float32 is not.
    return draws - means[..., None].astype(draws.dtype), means.var(axis=1, ddof=1)


def _rhat(draws: np.ndarray) -> np.ndarray:
    length = draws.shape[2]
    centred, between = _centre(draws)
    within = np.square(centred).mean(axis=(1, 2)) * length / (length - 1)
    return np.sqrt(between / within + (length - 1) / length)


def _ess(draws: np.ndarray) -> np.ndarray:
    from scipy import fft

    count, chains, length = draws.shape
    centred, between = _centre(draws)
    padded = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(centred, padded)
    power = (np.square(spectrum.real) + np.square(spectrum.imag)).mean(axis=1)
    covariance = fft.irfft(power, padded)[:, :length].astype(float) / length
    variance = covariance[:, :1] + between[:, None]
    correlation = 1 - (covariance[:, :1] * length / (length - 1) - covariance) / variance
    correlation[:, 0] = 1

    # Geyer's rule: add pairs of lags while they are positive, and never let them grow.
    last = max((length - 3) // 2, 0)
    pairs = correlation[:, : 2 * last + 2].reshape(count, -1, 2).sum(axis=2)
    stop = np.argmax((pairs <= 0) | (np.arange(last + 1) == last), axis=1)
    kept = np.where(np.arange(last + 1) < stop[:, None], np.minimum.accumulate(pairs, axis=1), 0)
    rows = np.arange(count)
    even = correlation[rows, 2 * stop]
    time = -1 + 2 * kept.sum(axis=1) + np.where((even > 0) | (pairs[rows, stop] >= 0), even, 0)
    size = chains * length
    # Ties can leave a tail empty, and then it says nothing against the draws.
    return np.where(variance[:, 0] > 0, size / np.maximum(time, 1 / np.log10(size)), size)
