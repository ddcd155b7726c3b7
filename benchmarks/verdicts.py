"""When jirt says that one subject beats another, is that so?"""

from itertools import product

import numpy as np
import pandas as pd
from common import DATA, SEED, inside, print_section, span, standardised, yardstick
from scipy.special import expit

import jirt

CLUSTERED_TABLES, PAIRS = 100, 1000
# The slopes' prior was set on math500, swebench, helm_lite and other fields of cruxeval.
OTHER_SETS = (
    "mmlu_pro/responses.csv.gz",
    "mmlu_redux/responses.csv.gz",
    "openllm_v2/ifeval.csv.gz",
    "openllm_v2/musr.csv.gz",
    "swebench_agents/swebench_bash_only.csv.gz",
    "metabench/gsm8k.csv.gz",
)


def small_fields(rng):
    """Of cruxeval, sixty with a chain-of-thought row, twenty without, and twenty bare pairs."""
    crux = jirt.read(DATA / "repeats/cruxeval_output.csv.gz")
    reasons = crux.subjects.str.endswith("+cot")
    for number in range(80):
        names = list(rng.choice(crux.subjects[~reasons], rng.integers(3, 9), replace=False))
        if number < 60:
            names[0] = rng.choice(crux.subjects[reasons])
        yield crux.select(subjects=names)
    for _ in range(20):
        yield crux.select(subjects=[rng.choice(crux.subjects[x]) for x in (reasons, ~reasons)])
    for path in OTHER_SETS:
        frame = jirt.read(DATA / path).to_wide()
        frame = frame[frame.notna().mean(axis=1) > 0.99].dropna(axis=1)
        frame = frame.loc[frame.mean(axis=1).sort_values().index]
        for number in range(10):  # Every other field is of near-equal subjects.
            width = len(frame) if number % 2 else 12
            places = rng.integers(len(frame) - width + 1) + rng.permutation(width)
            yield jirt.Responses.from_wide(frame.iloc[places[: rng.integers(3, 9)]])


def fields():
    """in {fields} real fields of 2 to 8 subjects, with {pairs:,} pairs, the default ranking claimed
    {extra} wins that a paired test lacks, and missed {missed} of the {clear:,} with a paired z over
    3.5. The slopes' prior was set on other fields.
    """
    found = []
    for data in small_fields(np.random.default_rng(SEED)):
        ranking = jirt.rank(jirt.fit(data))
        scores = data.to_wide().loc[ranking.table.index].to_numpy()
        both = np.dstack([yardstick.paired_z(scores), ranking.distinguishable])
        found.append(both[np.triu_indices(len(scores), 1)])
    z, won = np.concatenate(found).T
    is_clear = abs(z) > 3.5
    counts = {"extra": np.sum((won == 1) & (z < 1.96)), "missed": np.sum(is_clear & (won == 0))}
    return counts | {"fields": len(found), "pairs": len(z), "clear": is_clear.sum()}


def clusters():
    """in {CLUSTERED_TABLES} simulated tables of ten-item passages, {absent[0]:.0%} of equal pairs
    are told apart, abilities cover {absent[1]:.0%}, and {warned:.0%} of the fits warn. With a
    `cluster` column, {given[0]:.0%} are told apart and abilities cover {given[1]:.0%}.
    """
    found, warned = {"absent": [], "given": []}, []
    for seed in range(SEED, SEED + CLUSTERED_TABLES):
        scores, ability, passage = yardstick.clustered(seed=seed)
        post = jirt.fit(jirt.Responses.from_array(scores))
        warned.append(any("runs of about 10" in x for x in post.diagnostics["warnings"]))
        given = post.annotate(items=pd.DataFrame({"cluster": passage}, post.data.items))
        for rows, own in zip(found.values(), (post, given), strict=True):
            ids = post.data.subjects
            apart = np.diag(jirt.rank(own).distinguishable.loc[ids[::2], ids[1::2]])
            rows.append([apart.mean(), inside(standardised(ability), own.summary()).mean()])
    return {name: np.mean(x, 0) for name, x in found.items()} | {"warned": np.mean(warned)}


def chances(rng, items, level, gain):
    """Two subjects' chances on items of varied difficulty, on which each has its own luck."""
    logit = level + rng.normal(0, 1.2, items)[None] + rng.normal(0, 0.8, (2, items))
    return expit(logit + np.array([[0], [gain]]))


def true_gap(rng, level, gain):
    return np.diff(chances(rng, 10**6, level, gain).mean(1)).item()


def compared(rng, items, level, gain):
    scores = rng.binomial(1, chances(rng, items, level, gain))
    return jirt.versus(jirt.Responses.from_array(scores, subjects="ab"), "a")


def repeated(*design):
    return pd.concat(compared(*design).table for _ in range(PAIRS))


def versus():
    """without a fit, 95% intervals hold the true gap for {on[20]} of pairs on 20 items, {on[200]}
    on 200 and {on[2000]} on 2,000. The ranges are over scores near 0, middling and near 1, each
    with {PAIRS:,} simulated pairs.
    """
    rng, found = np.random.default_rng(SEED), {20: [], 200: [], 2000: []}
    for items, level in product(found, (-4.0, 0.0, 3.6)):
        found[items].append(
            inside(true_gap(rng, level, 0.4), repeated(rng, items, level, 0.4)).mean()
        )
    return {"on": {items: span(x, ".1%") for items, x in found.items()}}


def power():
    """three simulated plans for 80% power, of {items} items, reach {power}."""
    rng, sizes, found = np.random.default_rng(SEED), [], []
    for gain in (0.2, 0.5, 1.2):
        plan = compared(rng, 100_000, 0, gain).plan(true_gap(rng, 0, gain))
        sizes.append(plan.table["items"].item())
        found.append((repeated(rng, sizes[-1], 0, gain)["verdict"] == "better").mean())
    return {"items": span(sizes, ","), "power": span(found, ".0%")}


if __name__ == "__main__":
    print_section("Verdicts", fields, clusters, versus, power)
