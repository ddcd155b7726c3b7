"""Laplace against NUTS, both at their defaults, and two subjects against McNemar's test."""

import warnings

import numpy as np
from common import SHARED, machine, timed, yardstick
from scipy.stats import norm

import jirt


def against_nuts(sets):
    print("| Set | NUTS, s | Worst R-hat | Least ESS | Divergences | Mean gap, SDs | SD ratio |")
    print("|---|---|---|---|---|---|---|")
    for name, data in sets.items():
        quick = jirt.fit(data).summary()
        post, seconds = timed(lambda data=data: jirt.fit(data, method="nuts"))
        exact, found = post.summary(), post.diagnostics
        ess = min(found["ess_bulk"], found["ess_tail"])
        gap = ((quick["mean"] - exact["mean"]) / exact["sd"]).abs().quantile(0.95)
        print(
            f"| {name} | {seconds:.0f} | {found['rhat']:.3f} | {ess:.0f} "
            f"| {found['divergences']} | {gap:.2f} | {(quick['sd'] / exact['sd']).median():.2f} |",
            flush=True,
        )


def against_mcnemar(frames, pairs=40):
    print("\n| Set | Pairs | Median gap in probability | Largest gap |\n|---|---|---|---|")
    rng = np.random.default_rng(0)
    for name, frame in frames.items():
        # Neighbours in score, since both methods are certain about any other pair.
        ordered, gaps = frame.loc[frame.mean(axis=1).sort_values().index], []
        for first in rng.choice(len(ordered) - 10, pairs, replace=False):
            two = ordered.iloc[[first + rng.integers(1, 10), first]]
            lead = two.iloc[0] - two.iloc[1]
            paired = norm.cdf(lead.sum() / np.sqrt(lead.abs().sum()))
            ranking = jirt.rank(jirt.fit(jirt.Responses.from_wide(two), draws=4000))
            gaps.append(abs(ranking.superiority.loc[*two.index] - paired))
        print(f"| {name} | {pairs} | {np.median(gaps):.3f} | {max(gaps):.3f} |", flush=True)


def main():
    standard = yardstick()
    warnings.simplefilter("ignore", jirt.FitWarning)
    print(f"On {machine()}\n")
    frames = {name: standard.load(name) for name in ("math500", "swebench")}
    sets = {name: jirt.Responses.from_wide(frame) for name, frame in frames.items()}
    against_nuts(sets | {"lsat7": jirt.read(SHARED / "data/classic/lsat7.csv")})
    against_mcnemar(frames)


if __name__ == "__main__":
    main()
