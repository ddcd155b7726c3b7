"""The LEGO and graded models on simulated data: coverage, and Laplace against NUTS."""

import warnings

import numpy as np
import pandas as pd
from common import covered, machine, row, table

import jirt
from jirt.models import LegoCM

REPLICATES = 100
MIXED = ["binary", "continuous", "binary"]
CASES = {
    "CM, 30 x 100, censored": (LegoCM(scale=(1, 10), resolution=1), 30, 100, {}),
    "MM, 16 x 60 x 3, residuals 0": ("lego-mm", 16, 60, {"residual_correlation": 0}),
    "MM, 16 x 60 x 3, residuals 0.8": ("lego-mm", 16, 60, {"residual_correlation": 0.8}),
    "MB, 30 x 180, mixed": ("lego-mb", 30, 180, {"benchmarks": MIXED}),
    "Graded, 30 x 100": ("graded", 30, 100, {}),
}


def replicate(model, subjects, items, options, seed):
    data, truth = jirt.simulate(
        model, subjects=subjects, items=items, missing=0.1, seed=seed, **options
    )
    return jirt.fit(data, model, seed=seed), truth


def shares(post, truth):
    role = "metric" if "metric_ability" in truth else "benchmark"
    names = ["ability", f"{role}_ability", f"{role}_correlation", "discrimination", "intercept"]
    found = [covered(post, truth, name) if name in truth else np.nan for name in names]
    if names[2] in truth:  # Over the pairs, without the diagonal.
        pairs, true = jirt.correlation(post).table, truth[names[2]].to_series()
        found[2] = true[pairs.index].between(pairs["lower"], pairs["upper"]).mean()
    return found


def against_nuts(post):
    """The largest gap in means and the median ratio of SDs, over general and specific abilities."""
    exact = jirt.fit(post.data, post.model, method="nuts", chains=2, warmup=300)
    names = [name for name in post.draws if name.endswith("ability")]
    one, other = (
        pd.concat([x.summary(name) for name in names], ignore_index=True) for x in (post, exact)
    )
    gap = ((one["mean"] - other["mean"]) / other["sd"]).abs().max()
    return f"{gap:.2f}", f"{(one['sd'] / other['sd']).median():.2f}"


def main():
    warnings.simplefilter("ignore", jirt.FitWarning)
    print(f"{REPLICATES} simulated replicates a row, with 10% missing, on {machine()}")
    table(
        "Case | General | Specific | Correlation | Discrimination | Intercept | Gap, SDs | SD ratio"
    )
    for name, case in CASES.items():
        found = np.mean([shares(*replicate(*case, seed)) for seed in range(REPLICATES)], axis=0)
        percent = ["" if np.isnan(x) else f"{100 * x:.1f}" for x in found]
        row(name, *percent, *against_nuts(replicate(*case, 0)[0]))


if __name__ == "__main__":
    main()
