"""Scoring new subjects from a few items, as a multiple of the error of a plain random mean.

python benchmarks/few_items.py [SEEDS] [METHOD,...] [SET,...] [CASE,...]

Random: a quarter of the subjects is new, another for each seed. Stronger: the weaker half is
fitted and the top 30% are new. With "15", only so many subjects are fitted; with "small", the
bank has 200 items and at most 45 subjects. Damaged: fitted subjects lose 5% of their passes.
Each cell has the error; the coverage of the 95% interval;
and its width, as a multiple of the plain mean's.
"""

import sys
import warnings
from functools import cache

import numpy as np
import pandas as pd
from common import SHARED, machine, row, table, with_benchmarks, yardstick

import jirt

SIZES = {"math500": 50, "swebench": 50, "cruxeval_output": 50}  # elsewhere 100
GROUPED = ("helm_lite", "openllm_v2", "metabench")
BATCH, MOST_NEW, MOST_SUBJECTS = 5, 40, 800
DEFAULTS = ["20", "balanced,adaptive", "math500,swebench,helm_lite", "random,stronger"]


@cache
def complete(name):
    """Without gaps, so that every subject's full score is known."""
    if name == "cruxeval_output":
        long = jirt.read(SHARED / "data/repeats/cruxeval_output.csv.gz").to_wide()
        frame = (np.random.default_rng(0).random(long.shape) < long).astype(float)  # one run each
    else:
        frame = yardstick().load(name)
    frame = max(frame.dropna(), frame.dropna(axis=1), key=lambda x: x.size)
    return frame.sample(MOST_SUBJECTS, random_state=0) if len(frame) > MOST_SUBJECTS else frame


def splits(name, case, seeds):
    """For each seed: the fit, and the new subjects."""
    post, words = None, case.split()
    for seed in range(seeds):
        frame, rng = complete(name), np.random.default_rng(seed)
        new, known = np.split(rng.permutation(frame.index), [len(frame) // 4])
        if "small" in words:
            frame = frame.iloc[:, np.sort(rng.permutation(frame.shape[1])[:200])]
        if "stronger" in words:
            ranked = frame.mean(axis=1).sort_values().index
            known, new = ranked[: max(len(frame) // 2, 15)], ranked[-int(0.3 * len(frame)) :]
        if len(words) > 1:
            known = rng.permutation(known)[: 15 if "15" in words else 45]
        if post is None or case != "stronger":
            make = with_benchmarks if name in GROUPED else jirt.Responses.from_wide
            post = jirt.fit(make(frame.loc[known]), draws=200)
        if case == "damaged":
            new, frame = known, frame * (rng.random(frame.shape) > 0.05)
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


def study(name, case, methods, seeds):
    size, found = SIZES.get(name, 100), {method: [] for method in methods}
    for seed, post, new in splits(name, case, seeds):
        truth, plain = new.mean(axis=1), new.var(axis=1) * (1 / size - 1 / new.shape[1])
        for method in methods:
            # A fixed subset errs alike for all its subjects, so each split takes several.
            for again in range(3 if method in ("balanced", "random") else 1):
                own = scored(method, post, new, size, seed + 1000 * again)
                lower, upper = own["score_lower"], own["score_upper"]
                squares = (own["score"] - truth) ** 2, ((upper - lower) / 3.92) ** 2, plain
                found[method].append([x.mean() for x in (*squares, truth.between(lower, upper))])
    means = {method: np.mean(x, 0) for method, x in found.items()}
    return {method: (*np.sqrt(x[:2] / x[2]), x[3]) for method, x in means.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore", jirt.FitWarning)
    print(machine())
    count, *lists = sys.argv[1:] + DEFAULTS[len(sys.argv) - 1 :]
    methods, names, cases = (x.split(",") for x in lists)
    table(f"New subjects | Items | {' | '.join(names)} | Mean")
    for case in cases:
        results = [study(name, case, methods, int(count)) for name in names]
        for method in methods:
            cells = ["{0:.2f}; {2:.1%}; {1:.2f}".format(*x[method]) for x in results]
            row(case, method, *cells, f"{np.mean([x[method][0] for x in results]):.3f}")
