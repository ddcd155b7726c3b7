"""Scoring new subjects from a few items, as a multiple of the error of a plain random mean.

python benchmarks/few_items.py [SEEDS] [METHOD,...] [SET,...]

Random: a quarter of the subjects is new, another for each seed. Stronger: the weaker half is
fitted and the top 30% are new.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from common import machine, row, table, with_benchmarks, yardstick

import jirt

SIZES = {"math500": 50, "swebench": 50, "helm_lite": 100, "mmlu_pro": 100, "openllm_v2": 100}
BATCH, MOST_NEW = 5, 40


def responses(frame, name):
    grouped = name in ("helm_lite", "openllm_v2")
    return with_benchmarks(frame) if grouped else jirt.Responses.from_wide(frame)


def splits(frame, name, stronger, seeds):
    """For each seed: the fit, and the new subjects."""
    ranked, post = frame.mean(axis=1).sort_values().index, None
    for seed in range(seeds):
        new, known = np.split(
            np.random.default_rng(seed).permutation(frame.index), [len(frame) // 4]
        )
        if stronger:
            known, new = ranked[: len(frame) // 2], ranked[-int(0.3 * len(frame)) :]
        if post is None or not stronger:
            post = jirt.fit(responses(frame.loc[known], name), draws=200)
        yield seed, post, frame.loc[np.random.default_rng(seed).permutation(new)[:MOST_NEW]]


def scored(method, post, new, size, seed):
    data = jirt.Responses.from_wide(new)
    if method == "adaptive":
        tests = (
            jirt.AdaptiveTest(post, seed=1000 * seed + k, budget=size) for k in range(len(new))
        )
        pairs = zip(tests, new.index, strict=True)
        return pd.concat(x.replay(data, subject=name, batch=BATCH).table for x, name in pairs)
    subset = jirt.select(post, size=size, strategy=method.removeprefix("bare "), seed=seed)
    design = None if method.startswith("bare ") else subset
    return jirt.score(post, data.select(items=subset.items), subset=design).table


def study(name, stronger, methods, seeds):
    frame, size = yardstick().load(name).dropna(), SIZES[name]
    found = {method: [] for method in methods}
    for seed, post, new in splits(frame, name, stronger, seeds):
        truth, plain = new.mean(axis=1), new.var(axis=1) * (1 / size - 1 / new.shape[1])
        for method in methods:
            # A fixed subset errs alike for all its subjects, so each split takes several.
            for again in range(3 if method in ("balanced", "random") else 1):
                table = scored(method, post, new, size, seed + 1000 * again)
                inside = truth.between(table["score_lower"], table["score_upper"])
                found[method].append(
                    [((table["score"] - truth) ** 2).mean(), plain.mean(), inside.mean()]
                )
    means = {method: np.mean(x, 0) for method, x in found.items()}
    return {method: (np.sqrt(x[0] / x[1]), x[2]) for method, x in means.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore", jirt.FitWarning)
    print(machine())
    defaults = ["20", "balanced,adaptive,random,bare random,expected", "math500,swebench,helm_lite"]
    count, *lists = sys.argv[1:] + defaults[len(sys.argv) - 1 :]
    methods, names = (x.split(",") for x in lists)
    table(f"New subjects | Items | {' | '.join(names)} | Mean")
    for case in ("random", "stronger"):
        results = [study(name, case == "stronger", methods, int(count)) for name in names]
        for method in methods:
            cells = [f"{x[method][0]:.2f} ({x[method][1]:.1%})" for x in results]
            row(case, method, *cells, f"{np.mean([x[method][0] for x in results]):.3f}")
