"""DualEval on simulated data of the paper's size: coverage, error, a bad reward model, and NUTS.

python benchmarks/arena_simulated.py [REPLICATES]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from common import covered, machine, row, table, timed
from scipy.special import expit

import jirt

SIZE = {"subjects": 18, "items": 2000, "prompts": 1000}
KINDS = {"rewards": {}, "10,000 votes": {"votes": 10_000}}


def coverage(replicates):
    table("Beside the answers | Coverage | Alone: static | arena | Error: joint | static | arena")
    for kind, options in KINDS.items():
        found = []
        for seed in range(replicates):
            data, truth = jirt.simulate("dualeval", **SIZE, **options, seed=seed)
            post, true = jirt.fit(data, seed=seed), truth["ability"].to_series()
            sides, names = jirt.agreement(post).table.loc[true.index], post.draws["source"].values
            inside = [true.between(sides[f"{x}_lower"], sides[f"{x}_upper"]).mean() for x in names]
            errors = [((sides[x] - true) ** 2).mean() for x in ("ability", *names)]
            doubtful = bool(post.diagnostics["warnings"])
            found.append([covered(post, truth, "ability"), *inside, *errors, doubtful])
        means = np.mean(found, 0)
        row(kind, *(f"{x:.1%}" for x in means[:3]), *(f"{x**0.5:.4f}" for x in means[3:6]))
        print(f"{means[6]:.0%} of the fits warned.")


def every_parameter(replicates):
    """Coverage of each variable in the simulator's truth."""
    small = {"subjects": 30, "items": 100, "missing": 0.1}
    cases = {
        "Bradley-Terry": ("bradley-terry", {"subjects": 12, "votes": 1500}),
        "DualEval, rewards": ("dualeval", small),
        "DualEval, votes": ("dualeval", small | {"votes": 2000}),
    }
    table("Model | Coverage")
    for kind, (model, options) in cases.items():
        found = []
        for seed in range(replicates):
            data, truth = jirt.simulate(model, **options, seed=seed)
            post = jirt.fit(data, seed=seed)
            truth = truth.sel({x: post.draws[x] for x in truth.dims})
            found.append({name: covered(post, truth, name) for name in truth})
        row(kind, ", ".join(f"{k} {x:.1%}" for k, x in pd.DataFrame(found).mean().items()))


def bad_reward_model(replicates):
    """Twice the noise, and a liking for some subjects that has nothing to do with ability."""
    table("SD of the bias | Spearman: joint | arena only | static only | Warned")
    for bias in (0.25, 0.5):
        found = []
        for seed in range(replicates):
            (static, good), truth = jirt.simulate("dualeval", **SIZE, seed=seed)
            true, rng = truth.sel(item=good.items.to_numpy()), np.random.default_rng([seed, 2])
            worth = 4 * expit((true["ability"] * true["discrimination"] + true["intercept"]).values)
            rewards = worth + rng.normal(0, 0.7, worth.shape[1]) + rng.normal(0, 2, worth.shape)
            rewards += rng.normal(0, bias, (len(worth), 1))
            frame = pd.DataFrame(rewards, good.subjects, good.items)
            bad = jirt.Comparisons.from_rewards(jirt.Responses.from_wide(frame))
            post = jirt.fit([static, bad], seed=seed)
            sides = jirt.agreement(post).table[["ability", "rewards", "static"]]
            warned = any("sources disagree" in x for x in post.diagnostics["warnings"])
            found.append([*sides.corrwith(true["ability"].to_series(), method="spearman"), warned])
        means = np.mean(found, 0)
        row(bias, *(f"{x:.3f}" for x in means[:3]), f"{means[3]:.0%}")


def against_nuts():
    table("Data | Variable | 95% of gaps under, in SD | SD ratio | NUTS: R-hat | ESS | seconds")
    for kind, options in {"rewards": {}, "3,000 votes": {"votes": 3000}}.items():
        data, _ = jirt.simulate("dualeval", subjects=18, items=300, **options)
        post = jirt.fit(data)
        exact, seconds = timed(lambda: jirt.fit(data, method="nuts", chains=2, draws=500))  # noqa: B023
        for name in ("ability", "discrimination", "intercept", "gamma"):
            one, other = post.summary(name), exact.summary(name)
            gap = ((one["mean"] - other["mean"]) / other["sd"]).abs().quantile(0.95)
            mixing = exact.diagnostics["by_variable"][name]
            figures = gap, (one["sd"] / other["sd"]).median(), mixing["rhat"]
            row(
                kind,
                name,
                *(f"{x:.2f}" for x in figures),
                round(mixing["ess_bulk"]),
                round(seconds),
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore", jirt.FitWarning)
    print(machine())
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 30
    against_nuts()
    coverage(count)
    every_parameter(max(count, 50))
    bad_reward_model(count // 2)
