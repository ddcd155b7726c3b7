"""PSN-IRT's two posteriors: hidden cells of public result matrices, and simulated coverage.

Usage: python benchmarks/psn.py [held_out] [coverage]
"""

import sys
import warnings

import jax
import numpy as np
import pandas as pd
from common import machine, timed, yardstick
from scipy.special import expit

import jirt
from jirt.models import PSN
from jirt.posterior.calibration import calibration_error

POSTERIORS = ("scoped", "joint")
SHAPES = ((12, 500, 10), (50, 500, 4), (300, 500, 2), (300, 20, 6), (12, 5000, 6), (50, 5000, 2))
PARAMETERS = ("ability", "difficulty", "intercept", "discrimination", "guessing", "ceiling")


def held_out():
    standard = yardstick()
    print(f"20% of cells hidden, on {machine()}\n")
    print("| Set | Posterior | Log loss | Accuracy | ECE | Pairs apart | Cold, s | Warm, s |")
    print("|---|---|---|---|---|---|---|---|")
    for name in ("psn", "math500", "swebench", "helm_lite"):
        frame = standard.load(name)
        train, hidden = standard.hold_out(frame)
        data, scores = jirt.Responses.from_wide(train), frame.to_numpy()[hidden]
        for posterior in POSTERIORS:
            jax.clear_caches()
            model = PSN(posterior=posterior)
            _, cold = timed(lambda data=data, model=model: jirt.fit(data, model))
            post, warm = timed(lambda data=data, model=model: jirt.fit(data, model))
            predicted = post.predict().to_numpy()[hidden]
            apart = np.triu(jirt.rank(post).distinguishable).sum()
            print(
                f"| {name} | {posterior} | {standard.log_loss(scores, predicted):.4f} "
                f"| {np.mean((predicted > 0.5) == scores):.3f} "
                f"| {calibration_error(predicted, scores, np.ones_like(scores)):.3f} "
                f"| {apart:,} of {len(frame) * (len(frame) - 1) // 2:,} "
                f"| {cold:.0f} | {warm:.1f} |",
                flush=True,
            )


def simulate(subjects, items, seed):
    """A 4PL on the standardised scale, whose items follow none of the fit's priors."""
    rng = np.random.default_rng(seed)
    ability = rng.normal(size=subjects)
    truth = {
        "ability": (ability - ability.mean()) / ability.std(),
        "discrimination": rng.lognormal(0.3, 0.5, items),
        "intercept": rng.normal(0, 1.5, items),
        "guessing": rng.beta(2, 18, items),
        "ceiling": rng.beta(29, 1, items),
    }
    truth["difficulty"] = -truth["intercept"] / truth["discrimination"]
    curve = expit(np.outer(truth["ability"], truth["discrimination"]) + truth["intercept"])
    chance = truth["guessing"] + (truth["ceiling"] - truth["guessing"]) * curve
    return jirt.Responses.from_array(rng.binomial(1, chance)), truth


def covered(post, truth):
    names = [name for name in PARAMETERS if name not in post.diagnostics["held"]]
    tables = {name: post.summary(name) for name in names}
    shares = {x: np.mean((t.lower <= truth[x]) & (truth[x] <= t.upper)) for x, t in tables.items()}
    return shares | {"warned": any("too narrow" in x for x in post.diagnostics["warnings"])}


def coverage():
    columns = (*PARAMETERS, "warned")
    print("\nCoverage of 95% intervals\n")
    print("| Shape | Data sets | Posterior | " + " | ".join(columns) + " |")
    print("|---" * (3 + len(columns)) + "|")
    for subjects, items, count in SHAPES:
        cases = [simulate(subjects, items, seed) for seed in range(count)]
        for posterior in POSTERIORS:
            model = PSN(posterior=posterior)
            rows = [covered(jirt.fit(data, model, draws=500), truth) for data, truth in cases]
            shares = pd.DataFrame(rows).mean()
            cells = [f"{shares[x]:.0%}" if x in shares else "held" for x in columns]
            print(
                f"| {subjects} x {items:,} | {count} | {posterior} | {' | '.join(cells)} |",
                flush=True,
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore", jirt.FitWarning)
    for part in sys.argv[1:] or ("held_out", "coverage"):
        {"held_out": held_out, "coverage": coverage}[part]()
