"""Summaries of draws, with one definition of an interval for the whole package."""

import numpy as np

from jirt.support.errors import check_prob, warn


def check_resolution(prob: float, draws: int) -> None:
    """Check `prob`, and warn where the draws do not reach that far into the tails."""
    check_prob(prob)
    if (needed := round(2 / (1 - prob))) > draws:
        warn(
            f"prob={prob} needs at least {needed:,} draws and the fit has {draws:,}, so the "
            "intervals are too narrow; refit with more `draws`."
        )


def interval(draws: np.ndarray, prob: float) -> np.ndarray:
    """The lower and upper ends of the equal-tailed interval along the first axis."""
    return np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=0)


def summarise(draws: np.ndarray, prob: float) -> dict[str, np.ndarray]:
    """Summarise each column of an array of draws by units, a few columns at a time."""
    blocks = []
    for start in range(0, draws.shape[1], 4096):
        block = np.asarray(draws[:, start : start + 4096], np.float64, order="F")
        middle = block.mean(0), np.median(block, 0), block.std(0, ddof=1)
        blocks.append(np.stack([*middle, *interval(block, prob)]))
    return dict(zip(("mean", "median", "sd", "lower", "upper"), np.hstack(blocks), strict=True))
