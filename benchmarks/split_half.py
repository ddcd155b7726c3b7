"""Do intervals predict how far abilities differ between two random halves of the items?"""

import warnings

import numpy as np
from common import machine, row, table, yardstick

import jirt

SPLITS = 10
SETS = ("math500", "swebench", "helm_lite", "mmlu_pro", "psn")


def z_scores(data, seed):
    """Each subject's change in ability, over the SD that the two posteriors give it."""
    halves = np.array_split(np.random.default_rng(seed).permutation(data.items), 2)
    first, second = (jirt.fit(data.select(items=half), seed=seed).summary() for half in halves)
    return (first["mean"] - second["mean"]) / np.hypot(first["sd"], second["sd"])


def main():
    standard = yardstick()
    warnings.simplefilter("ignore", jirt.FitWarning)
    print(f"On {machine()}")
    table("Set | Splits | SD of z | Least in one split | Greatest")
    for name in SETS:
        data = jirt.Responses.from_wide(standard.load(name))
        squares = [np.mean(z_scores(data, seed) ** 2) for seed in range(SPLITS)]
        figures = np.sqrt([np.mean(squares), min(squares), max(squares)])
        row(name, SPLITS, *(f"{x:.2f}" for x in figures))


if __name__ == "__main__":
    main()
