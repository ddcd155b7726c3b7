"""The posterior of two subjects alone, against McNemar's test."""

import warnings

import numpy as np
from common import machine, row, table, yardstick
from scipy.stats import norm

import jirt

PAIRS = 40


def main():
    standard = yardstick()
    warnings.simplefilter("ignore", jirt.FitWarning)
    print(f"On {machine()}")
    table("Set | Pairs | Median gap in probability | Largest gap")
    rng = np.random.default_rng(0)
    for name in ("math500", "swebench"):
        frame = standard.load(name)
        # Neighbours in score, since both methods are certain about any other pair.
        ordered, gaps = frame.loc[frame.mean(axis=1).sort_values().index], []
        for first in rng.choice(len(ordered) - 10, PAIRS, replace=False):
            two = ordered.iloc[[first + rng.integers(1, 10), first]]
            lead = two.iloc[0] - two.iloc[1]
            paired = norm.cdf(lead.sum() / np.sqrt(lead.abs().sum()))
            ranking = jirt.rank(jirt.fit(jirt.Responses.from_wide(two), draws=4000))
            gaps.append(abs(ranking.superiority.loc[*two.index] - paired))
        row(name, PAIRS, f"{np.median(gaps):.3f}", f"{max(gaps):.3f}")


if __name__ == "__main__":
    main()
