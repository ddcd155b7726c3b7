"""How often 95% intervals hold the simulated truth.

Usage: python benchmarks/coverage_study.py [--method nuts] [--subjects N] [MODEL...]
"""

import argparse
import warnings
from itertools import product

import numpy as np
import pandas as pd
from common import covered, machine, row, table
from numpyro import distributions as dist

import jirt
from jirt.models import FourPL, Rasch, TwoPL

MODELS = {"2pl": TwoPL, "4pl": FourPL, "1pl": Rasch}
SHAPES = [(5, 500), (20, 500), (100, 200), (1000, 30)]
ITEM_PARAMETERS = ("discrimination", "intercept", "guessing", "ceiling")
REPLICATES = {"laplace": 100, "nuts": 5}
SETTINGS = {"laplace": {}, "nuts": {"chains": 2, "warmup": 250, "draws": 400, "thin": 1}}

# Mean 0 and SD 1, with a long tail of weak subjects: the skewness is -1.4.
SKEWED = dist.TransformedDistribution(
    dist.Gamma(2.0, 1.0),
    dist.transforms.AffineTransform(np.sqrt(2), -np.sqrt(0.5), dist.constraints.positive),
)
POPULATIONS = {"normal": None, "skewed": {"ability": SKEWED}}


def differences_covered(post, truth):
    """Of each subject from the next. Subjects are in random order."""
    lower, upper = np.quantile(np.diff(post.draws["ability"]), [0.025, 0.975], axis=(0, 1))
    true = np.diff(truth["ability"])
    return np.mean((lower <= true) & (true <= upper))


def replicate(model, priors, shape, method, seed):
    source = MODELS[model](priors=priors)
    data, truth = jirt.simulate(source, subjects=shape[0], items=shape[1], seed=seed)
    post = jirt.fit(data, model, method=method, seed=seed, **SETTINGS[method])
    return {
        "ability": covered(post, truth, "ability"),
        "difference": differences_covered(post, truth),
        **{x: covered(post, truth, x) if x in truth else np.nan for x in ITEM_PARAMETERS},
        "warned": bool(post.diagnostics["warnings"]),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=["2pl", "4pl"])
    parser.add_argument("--method", default="laplace", choices=SETTINGS)
    parser.add_argument("--replicates", type=int)
    parser.add_argument("--subjects", type=int, action="append", help="only the shape with so many")
    options = parser.parse_args()
    count = options.replicates or REPLICATES[options.method]
    warnings.simplefilter("ignore", jirt.FitWarning)
    print(f"{count} simulated replicates a row, by {options.method}, on {machine()}")
    table(
        "Model | Shape | Abilities | Ability (s.e.) | Difference | Discrimination | Intercept "
        "| Guessing | Ceiling | Warned"
    )
    shapes = [x for x in SHAPES if not options.subjects or x[0] in options.subjects]
    for model, shape, name in product(options.models, shapes, POPULATIONS):
        runs = 100 * pd.DataFrame(
            replicate(model, POPULATIONS[name], shape, options.method, seed)
            for seed in range(count)
        )
        ability = f"{runs['ability'].mean():.1f} ({runs['ability'].sem():.1f})"
        others = ["" if np.isnan(x) else f"{x:.0f}" for x in runs.mean().iloc[1:]]
        row(model, "{:,} x {:,}".format(*shape), name, ability, *others)


if __name__ == "__main__":
    main()
