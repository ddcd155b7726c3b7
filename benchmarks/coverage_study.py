"""How often do 95% intervals hold the truth?"""

from functools import partial

import numpy as np
import pandas as pd
from common import fitted, inside, print_section, span, standardised, yardstick
from numpyro import distributions as dist

import jirt
from jirt.models import TwoPL

TABLES, SLOW_TABLES, SPLITS = 50, 12, 5
# Mean 0 and SD 1, with a long tail of weak subjects: the skewness is -1.4.
SKEWED = dist.TransformedDistribution(
    dist.Gamma(2.0, 1.0),
    dist.transforms.AffineTransform(np.sqrt(2), -np.sqrt(0.5), dist.constraints.positive),
)
OF_ITEMS = ["discrimination", "intercept", "difficulty", "guessing", "ceiling"]


def simulated(model, subjects, items, seed, **options):
    data, truth = jirt.simulate(model, subjects=subjects, items=items, seed=seed, **options)
    return data, {name: truth[name].to_series() for name in ["ability", *OF_ITEMS] if name in truth}


def unequal_cohorts(seed):
    scores, ability = yardstick.cohorts(shared=2, seed=seed)
    return jirt.Responses.from_array(scores), {
        "ability": pd.Series(standardised(ability)).rename(str)
    }


def covered(model, make, tables=TABLES):
    """By table and variable, the share of the intervals that hold the truth."""
    found = []
    for seed in range(tables):
        data, truth = make(seed)
        post = jirt.fit(data, model, seed=seed)
        ends = {name: post.summary(name) for name in truth if name in post.draws}
        found.append({k: inside(truth[k].loc[x.index], x).mean() for k, x in ends.items()})
    return pd.DataFrame(found)


def column(shares):
    ability, items = 100 * shares["ability"], 100 * shares.filter(OF_ITEMS).mean()
    return {
        "Ability": f"{ability.mean():.1f} ({ability.sem():.1f})",
        "Worst item parameter": f"{items.min():.0f}" if len(items) else "",
    }


def designs():
    """the percentage of a default 2PL's 95% intervals that hold the truth, with its standard error,
    in {TABLES} simulated tables of subjects by items, or {SLOW_TABLES} with skewed abilities.
    *Cohorts* are 15 strong subjects on hard items and 15 weak ones on easy items, with two items in
    common.
    """
    skewed = TwoPL(priors={"ability": SKEWED})
    cases = {
        "5 x 500": partial(simulated, "2pl", 5, 500),
        "20 x 500": partial(simulated, "2pl", 20, 500),
        "100 x 200": partial(simulated, "2pl", 100, 200),
        "1,000 x 30, skewed": partial(simulated, skewed, 1000, 30),
        "300 x 5": partial(simulated, "2pl", 300, 5),
        "40 x 120, 85% missing": partial(simulated, "2pl", 40, 120, missing=0.85),
        "Cohorts": unequal_cohorts,
    }
    tables = {name: SLOW_TABLES if "skewed" in name else TABLES for name in cases}
    return pd.DataFrame({k: column(covered("2pl", x, tables[k])) for k, x in cases.items()})


def models():
    """the same for other models, each on {TABLES} tables of 40 x 120 simulated from itself, or
    {SLOW_TABLES} for the 4PL and DualEval. Bradley-Terry and DualEval have 2,000 votes.
    """
    cases = {"4PL": "4pl", "Two dimensions": TwoPL(dims=2), "Graded": "graded"}
    cases |= {"LEGO-CM": "lego-cm", "LEGO-MM": "lego-mm", "LEGO-MB": "lego-mb"}
    cases |= {"Bradley-Terry": "bradley-terry", "DualEval": "dualeval"}
    found = {}
    for name, model in cases.items():
        options = {"votes": 2000} if model in ("bradley-terry", "dualeval") else {"missing": 0.1}
        make = partial(simulated, model, 40, 120, **options)
        tables = SLOW_TABLES if name in ("4PL", "DualEval") else TABLES
        found[name] = column(covered(model, make, tables))
    return pd.DataFrame(found)


def repeats():
    """with five simulated trials a cell that correlate 0.7, ability's intervals cover
    {correlated:.0%}, or {independent:.0%} if the trials are taken as independent.
    """
    make = partial(simulated, "2pl", 50, 200, trials=5, repeat_correlation=0.7)
    kinds = "correlated", "independent"
    return {x: covered(TwoPL(repeats=x), make)["ability"].mean() for x in kinds}


def halves():
    """on five real sets, abilities from two random halves of the items differ by {ratios} times
    what their intervals imply, over {SPLITS} splits each.
    """
    ratios = []
    for name in ("math500", "swebench", "helm_lite", "mmlu_pro", "psn"):
        frame, squares = yardstick.load(name), []
        for seed in range(SPLITS):
            parts = np.array_split(np.random.default_rng(seed).permutation(frame.columns), 2)
            a, b = (fitted(frame[x], seed=seed).summary() for x in parts)
            squares.append((a["mean"] - b["mean"]) ** 2 / (a["sd"] ** 2 + b["sd"] ** 2))
        ratios.append(np.sqrt(np.mean(squares)))
    return {"ratios": span(ratios, ".2f")}


if __name__ == "__main__":
    print_section("Coverage", designs, models, repeats, halves)
