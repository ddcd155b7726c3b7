"""NUTS at its defaults beside a plain NumPyro sampler, and Laplace against it.

Each sampler gets a fresh process, so that its time includes compilation and warm-up.

Usage: python benchmarks/nuts.py [SET...]
"""

import sys
import warnings

import arviz as az
import numpy as np
from common import in_fresh_process, machine, row, table, timed, yardstick

import jirt


def least_ess(ability):
    """Of any standardised ability, from draws by chain, draw and subject."""
    centred = ability - ability.mean(-1, keepdims=True)
    standard = centred / centred.std(-1, keepdims=True)
    return min(float(az.ess(subject)) for subject in np.moveaxis(standard, -1, 0))


def plain(name):
    scores = yardstick().load(name).to_numpy()
    ability, seconds = timed(lambda: yardstick().plain_nuts(scores))
    return seconds, least_ess(ability[None])


def ours(name):
    warnings.simplefilter("ignore", jirt.FitWarning)
    data = jirt.Responses.from_wide(yardstick().load(name))
    post, seconds = timed(lambda: jirt.fit(data, method="nuts"))
    exact, quick = post.summary(), jirt.fit(data).summary()
    gap = ((quick["mean"] - exact["mean"]) / exact["sd"]).abs().quantile(0.95)
    checks = f"{post.diagnostics['rhat']:.3f}", post.diagnostics["divergences"]
    agreement = f"{gap:.2f}", f"{(quick['sd'] / exact['sd']).median():.2f}"
    return seconds, least_ess(post.draws["ability"].values), *checks, *agreement


def main():
    yardstick()
    print(f"On {machine()}")
    table(
        "Set | Plain, s | Plain, ESS/s | jirt, s | jirt, ESS/s | Ratio | Worst R-hat "
        "| Divergences | Laplace: mean gap, SDs | Laplace: SD ratio"
    )
    for name in sys.argv[1:] or ["helm_lite", "math500", "swebench"]:
        seconds, ess, *checks = in_fresh_process(ours, name)
        plain_seconds, plain_ess = in_fresh_process(plain, name)
        rate, plain_rate = ess / seconds, plain_ess / plain_seconds
        times = f"{plain_seconds:.0f}", f"{plain_rate:.1f}", f"{seconds:.0f}", f"{rate:.1f}"
        row(name, *times, f"{rate / plain_rate:.1f}", *checks)


if __name__ == "__main__":
    main()
