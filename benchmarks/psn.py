"""PSN-IRT's two posteriors: hidden cells of public result matrices, and simulated coverage.

Usage: python benchmarks/psn.py [held_out] [coverage]
"""

import sys
import warnings
from itertools import product

import jax
import numpy as np
import pandas as pd
from common import covered, machine, row, table, timed, yardstick

import jirt
from jirt.models import PSN
from jirt.posterior.calibration import calibration_error

POSTERIORS = ("scoped", "joint")
SHAPES = ((12, 500), (40, 100), (300, 20))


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


def coverage(replicates=50):
    """The 2PL's truth has no guessing or ceiling. Shapes are subjects by items."""
    names = ["ability", "difficulty", "intercept", "discrimination", "guessing", "ceiling"]
    table("Shape | Truth | " + " | ".join(names) + " | Warned")
    for (subjects, items), truth_of in product(SHAPES, ("2pl", "4pl")):
        found = []
        for seed in range(replicates):
            data, truth = jirt.simulate(truth_of, subjects=subjects, items=items, seed=seed)
            post = jirt.fit(data, "psn", seed=seed)
            shares = {name: covered(post, truth, name) for name in truth}
            found.append(shares | {"warned": bool(post.diagnostics["warnings"])})
        means = pd.DataFrame(found).mean()
        cells = (f"{means[x]:.1%}" if x in means else "" for x in (*names, "warned"))
        row(f"{subjects} x {items}", truth_of, *cells)


if __name__ == "__main__":
    warnings.simplefilter("ignore", jirt.FitWarning)
    for part in sys.argv[1:] or ("held_out", "coverage"):
        {"held_out": held_out, "coverage": coverage}[part]()
