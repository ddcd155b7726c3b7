"""`frontier`: against a paired bootstrap on public data, and its calibration in simulation.

Name "bootstrap", "calibration" or some of the cases, or none for all. A number sets the replicates.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from common import SHARED, row, table
from scipy.special import expit

import jirt

SEED, REPLICATES, SUBJECTS, ITEMS = 2026, 50, 12, 200
CASES = {
    "complete": {},
    "20 clusters": {"clusters": 20},
    "half missing": {"missing": 0.5},
    "some skip the dear items": {"skip": True},
    "long-tailed costs": {"noise": 1.3},
}
ENDS = {"expected_score": "score", "cost": "cost", "per_success": "per_success"}


def undominated(score, cost):
    """By the definition, a pair at a time."""
    score, cost = np.asarray(score), np.asarray(cost)
    no_worse = (score[None] >= score[:, None]) & (cost[None] <= cost[:, None])
    return ~(no_worse & ~no_worse.T).any(1)


def simulate(rng, clusters=0, missing=0, skip=False, noise=0.6):
    """Stronger subjects, harder items and failures all cost more."""
    ability = rng.normal(0, 0.7, SUBJECTS)
    rate = np.exp(ability + rng.normal(0, 0.35, SUBJECTS))[:, None]

    def answers(items, groups):
        group = np.arange(items) % groups
        hard = rng.normal(0, 1, groups)[group] + rng.normal(0, 0.8, items)
        own = rng.normal(0, [[[0.5]], [[0.2]]], (2, SUBJECTS, groups))[..., group]
        right = rng.random((SUBJECTS, items)) < expit(ability[:, None] - hard + own[0])
        logs = 0.4 * hard - 0.3 * right + own[1] + rng.normal(0, noise, right.shape)
        return right, rate * np.exp(logs), group, hard

    score, cost = (x.mean(1) for x in answers(200_000, 200_000)[:2])
    truth = pd.DataFrame({"expected_score": score, "cost": cost, "per_success": cost / score})
    right, spent, group, hard = answers(ITEMS, clusters or ITEMS)
    kept = rng.random(right.shape) >= missing
    kept[:4] &= (hard < 0) | (not skip)
    subject, item = np.nonzero(kept)
    long = {"subject": subject, "item": item, "score": right[kept], "cost": spent[kept]}
    long |= {"cluster": group[item]} if clusters else {}
    data = jirt.Responses.from_long(pd.DataFrame(long))
    return data, truth.assign(on=undominated(score, cost)).rename(str)


def calibration(cases, replicates):
    table("Case | Covered: score | Cost | Cost of a success | p_frontier: said, and came true")
    for name in cases:
        rng, found = np.random.default_rng(SEED), []
        for _ in range(replicates):
            data, truth = simulate(rng, **CASES[name])
            found.append(jirt.frontier(jirt.fit(data)).table.join(truth.add_prefix("true_")))
        found = pd.concat(found, ignore_index=True)
        inside = [
            found[f"true_{k}"].between(found[f"{x}_lower"], found[f"{x}_upper"]).mean()
            for k, x in ENDS.items()
        ]
        bins = pd.cut(found["p_frontier"], [-1, 0.05, 0.35, 0.65, 0.95, 1])
        means = found.groupby(bins, observed=True)[["p_frontier", "true_on"]].mean()
        said = "; ".join(f"{a:.2f}, {b:.2f}" for a, b in means.to_numpy())
        row(name, *(f"{x:.1%}" for x in inside), said)


def bootstrap():
    if not (SHARED / "data/horizons").exists():
        return print(f"Skipped: {SHARED} lacks the data; set JIRT_SHARED.")
    sets = {
        "swebench_agents/swebench_bash_only_costs": "cost",
        "horizons/runs": "tokens",
    }
    table(
        "Data | Subjects | On the frontier | p_frontier: largest gap | Width over the bootstrap's: "
        "score | Cost | Cost of a success"
    )
    for name, column in sets.items():
        data = jirt.read(SHARED / f"data/{name}.csv.gz")
        ours = jirt.frontier(jirt.fit(data), column).table.dropna()
        score, cost = data.to_wide().loc[ours.index], data.usage[column].unstack().loc[ours.index]
        rng, draws = np.random.default_rng(SEED), []
        for _ in range(2000):
            items = rng.choice(score.columns, score.shape[1])
            a, b = score[items].mean(axis=1), cost[items].mean(axis=1)
            draws.append([a, b, b / a, undominated(a, b)])
        draws = np.array(draws)
        widths = np.diff(np.quantile(draws[:, :3], [0.025, 0.975], axis=0), axis=0)[0]
        ratios = (
            ((ours[f"{x}_upper"] - ours[f"{x}_lower"]) / own).median()
            for x, own in zip(ENDS.values(), widths, strict=True)
        )
        gap = (ours["p_frontier"] - draws[:, 3].mean(0)).abs().max()
        row(name, len(ours), ours["on_frontier"].sum(), *(f"{x:.2f}" for x in (gap, *ratios)))
    return None


if __name__ == "__main__":
    warnings.simplefilter("ignore", jirt.FitWarning)
    asked = [x for x in sys.argv[1:] if not x.isdigit()] or ["bootstrap", "calibration"]
    if "bootstrap" in asked:
        bootstrap()
    if cases := [x for x in CASES if x in asked or "calibration" in asked]:
        calibration(cases, next((int(x) for x in sys.argv[1:] if x.isdigit()), REPLICATES))
