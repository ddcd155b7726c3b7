"""Repeated trials: identical reruns of public results, and simulated correlated ones."""

import warnings

import numpy as np
from common import covered, machine, row, table, yardstick

import jirt
from jirt.models import TwoPL

TRIALS, CORRELATION, REPLICATES = 5, 0.7, 30


def width(post):
    summary = post.summary()
    return summary["upper"] - summary["lower"]


def main():
    warnings.simplefilter("ignore", jirt.FitWarning)
    once = jirt.Responses.from_wide(yardstick().load("math500"))
    reruns = jirt.Responses.from_long(once.to_long().assign(trials=TRIALS), trials="trials")
    single = width(jirt.fit(once))
    simulated = [
        jirt.simulate(items=200, trials=TRIALS, repeat_correlation=CORRELATION, seed=seed)
        for seed in range(REPLICATES)
    ]
    print(f"On {machine()}")
    table("`repeats` | Width with identical reruns | Simulated coverage | Learnt correlation")
    for repeats in ("correlated", "independent"):
        model = TwoPL(repeats=repeats)
        ratio = (width(jirt.fit(reruns, model)) / single).median()
        fits = [(jirt.fit(data, model), truth) for data, truth in simulated]
        coverage = np.mean([covered(post, truth, "ability") for post, truth in fits])
        learnt = ""
        if repeats == "correlated":
            learnt = f"{np.mean([post.draws['repeat_correlation'] for post, _ in fits]):.3f}"
        row(repeats, f"{ratio:.2f}", f"{coverage:.1%}", learnt)


if __name__ == "__main__":
    main()
