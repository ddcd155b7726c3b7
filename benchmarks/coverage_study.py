"""How often 95% intervals hold the simulated truth, for every parameter that a fit prints.

Usage: python benchmarks/coverage_study.py [--method nuts] [--replicates N] [PATTERN...]

A pattern is a regular expression on the cases' names.
"""

import argparse
import re
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from common import covered, machine, row, table, yardstick
from numpyro import distributions as dist

import jirt
from jirt.data.cells import Cells
from jirt.data.responses import parts_of
from jirt.models import FourPL, Graded, ThreePL, TwoPL

SETTINGS = {"laplace": {}, "nuts": {"chains": 2, "warmup": 250, "draws": 400, "thin": 1}}
# Mean 0 and SD 1, with a long tail of weak subjects: the skewness is -1.4.
SKEWED = dist.TransformedDistribution(
    dist.Gamma(2.0, 1.0),
    dist.transforms.AffineTransform(np.sqrt(2), -np.sqrt(0.5), dist.constraints.positive),
)


def simulated(model, seed, **options):
    return jirt.simulate(model, seed=seed, **options)


def unequal_cohorts(shared, seed):
    """15 strong subjects on hard items and 15 weak ones on easy items."""
    scores, ability = yardstick().cohorts(shared, seed=seed)
    truth = pd.Series((ability - ability.mean()) / ability.std())
    return jirt.Responses.from_array(scores), {"ability": truth}


def weakly_linked(model, shared, ordered, seed):
    """Two halves of the subjects, each with its own items; if `ordered`, the weak have the easy."""
    data, truth = jirt.simulate(model, subjects=30, items=120 + shared, seed=seed)
    parts, rng = parts_of(data), np.random.default_rng(seed)
    ease = truth["intercept"].values.reshape(data.shape[1], -1).mean(1)
    strong, hard = (
        x > np.median(x)
        for x in (
            ordered * y + rng.normal(0, 0.3, len(y)) for y in (truth["ability"].values, -ease)
        )
    )
    seen = hard[:, None] == strong[None]
    seen[rng.choice(len(hard), shared, replace=False)] = True
    seen = np.tile(seen, (max(len(parts.metrics), 1), 1))
    cells = Cells.from_totals(parts.cells.totals * seen, parts.cells.trials * seen)
    return jirt.Responses(parts._replace(cells=cells)), truth


def cases():
    """By name: the model to fit, and a function from a seed to the data and their truth."""
    found = {}
    for kind in (TwoPL, ThreePL, FourPL):
        for subjects, items in [(5, 500), (20, 500), (100, 200), (1000, 30)]:
            for name, priors in {"normal": None, "skewed": {"ability": SKEWED}}.items():
                make = partial(simulated, kind(priors=priors), subjects=subjects, items=items)
                found[f"{kind.name} {subjects}x{items} {name}"] = kind(), make
    others = {name: name for name in ("1pl", "graded", "lego-cm", "lego-mm", "lego-mb")}
    others["dims=2"] = TwoPL(dims=2)
    for name, model in others.items():
        found[f"{name} 40x120"] = (
            model,
            partial(simulated, model, subjects=40, items=120, missing=0.1),
        )
    for name, model in {"2pl": TwoPL(), "graded": Graded(), "lego-cm": "lego-cm"}.items():
        found[f"{name} 300x5"] = model, partial(simulated, model, subjects=300, items=5)
    for name in ("2pl", "lego-mm"):
        make = partial(simulated, name, subjects=40, items=120, missing=0.85)
        found[f"{name} 40x120, 85% missing"] = name, make
    for shared in (2, 10, 40):
        found[f"2pl unequal cohorts, {shared} shared"] = "2pl", partial(unequal_cohorts, shared)
        for name, model in (others | {"4pl": "4pl"}).items():
            for ordered, label in enumerate(("like", "unequal")):
                make = partial(weakly_linked, model, shared, ordered)
                found[f"{name} {label} cohorts, {shared} shared"] = model, make
    return found


def replicate(model, make, method, seed):
    data, truth = make(seed)
    began = time.process_time()
    post = jirt.fit(data, model, method=method, seed=seed, **SETTINGS[method])
    found = {"seconds": time.process_time() - began, "warned": bool(post.diagnostics["warnings"])}
    return found | {name: covered(post, truth, name) for name in truth if name in post.draws}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("patterns", nargs="*", default=[""])
    parser.add_argument("--method", default="laplace", choices=SETTINGS)
    parser.add_argument("--replicates", type=int, default=50)
    options = parser.parse_args()
    warnings.simplefilter("ignore", jirt.FitWarning)
    print(f"{options.replicates} simulated replicates a row, by {options.method}, on {machine()}")
    table("Case | Ability (s.e.) | Other parameters | Warned | Median CPU s")
    for name, case in cases().items():
        if any(re.search(x, name) for x in options.patterns):
            seeds = range(options.replicates)
            runs = pd.DataFrame(replicate(*case, options.method, seed) for seed in seeds)
            seconds, shares = runs.pop("seconds").median(), 100 * runs.mean()
            ability = f"{shares.pop('ability'):.1f} ({100 * runs['ability'].sem():.1f})"
            warned = f"{shares.pop('warned'):.0f}"
            others = ", ".join(f"{site} {share:.0f}" for site, share in shares.items())
            row(name, ability, others, warned, f"{seconds:.1f}")


if __name__ == "__main__":
    main()
