"""How often the Laplace posterior's 95% intervals hold the simulated truth."""

import warnings

import numpy as np
from common import machine

import jirt

# Subjects, items and replicates.
SHAPES = [(2, 500, 200), (5, 500, 100), (12, 3000, 100), (100, 500, 40), (1000, 20, 40)]
PARAMETERS = ("ability", "discrimination", "intercept")


def covered(post, truth, name):
    summary = post.summary(name)
    return np.mean(
        (summary["lower"] <= truth[name].values) & (truth[name].values <= summary["upper"])
    )


def main():
    warnings.simplefilter("ignore", jirt.FitWarning)
    print(f"Simulated with jirt.simulate, on {machine()}\n")
    print(
        "| Model | Shape | Replicates | Ability | Discrimination | Intercept | Fits that warned |"
    )
    print("|---|---|---|---|---|---|---|")
    for model in ("2pl", "1pl"):
        for subjects, items, replicates in SHAPES:
            shares, warned = {name: [] for name in PARAMETERS}, 0
            for seed in range(replicates):
                data, truth = jirt.simulate(model, subjects=subjects, items=items, seed=seed)
                post = jirt.fit(data, model, seed=seed)
                warned += bool(post.diagnostics["warnings"])
                for name in set(PARAMETERS) & set(truth):
                    shares[name].append(covered(post, truth, name))
            cells = [f"{np.mean(values):.1%}" if values else "" for values in shares.values()]
            print(
                f"| {model} | {subjects:,} x {items:,} | {replicates} | {' | '.join(cells)} "
                f"| {warned} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
