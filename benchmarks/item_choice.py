"""The papers' experiments on choosing items; fingerprints; and the time to choose an item.

python benchmarks/item_choice.py [top] [psn] [fingerprints] [latency]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from common import machine, row, table, timed, with_benchmarks, yardstick

import jirt

SIZES = (50, 100, 200, 500, 1000)


def spearman(post, frame, items):
    """Between ability from these items and from all."""
    new = jirt.Responses.from_wide(frame)
    few, whole = (jirt.score(post, x).table["ability"] for x in (new.select(items=items), new))
    return few.corr(whole, "spearman")


def needed(post, frame, order):
    """The fewest items, in steps of a quarter, from which Spearman stays at 0.99."""
    new, enough = jirt.Responses.from_wide(frame), len(order)
    whole = jirt.score(post, new).table["ability"]
    while (size := int(enough / 1.25)) > 5:
        few = jirt.score(post, new.select(items=order[:size])).table["ability"]
        if few.corr(whole, "spearman") < 0.99:
            break
        enough = size
    return enough


def top():
    table("Set | Items | Top 10%: in sample | held out | Items for 0.99: in sample | held out")
    for name in ("math500", "swebench", "helm_lite"):
        frame, found = yardstick().load(name).dropna(), {"expected": [], "random": []}
        everyone = jirt.fit(jirt.Responses.from_wide(frame), draws=200)
        for seed in range(3):
            rng = np.random.default_rng(seed)
            new = frame.loc[rng.permutation(frame.index)[: len(frame) // 4]]
            others = jirt.fit(jirt.Responses.from_wide(frame.drop(new.index)), draws=200)
            for kind, rows in found.items():
                figures = []
                for post in (everyone, others):
                    order = jirt.information(post).table["information"].sort_values().index[::-1]
                    order = rng.permutation(order) if kind == "random" else order
                    tenth = order[: len(order) // 10]
                    figures.append([spearman(post, new, tenth), needed(post, new, order)])
                rows.append(np.ravel(figures, "F"))
        for kind, rows in found.items():
            mean = np.mean(rows, 0)
            row(name, kind, *mean[:2].round(3), *mean[2:].round().astype(int))


def psn():
    """Held out: each third of the subjects is scored on a fit of the rest."""
    frame, rng = yardstick().load("psn"), np.random.default_rng(0)
    truth, data = frame.mean(axis=1), jirt.Responses.from_wide(frame)
    thirds = np.split(rng.permutation(frame.index), 3)
    table(f"Model | Items by | Subjects | {' | '.join(map(str, SIZES))} | Collapsed at the top")
    for model in ("2pl", "psn"):
        cases = {"in sample": [(jirt.fit(data, model, draws=200), frame.index)]}
        if model == "2pl":  # PSN's network takes minutes to train.
            rest = (data.select(subjects=frame.index.drop(x)) for x in thirds)
            cases["held out"] = [*zip((jirt.fit(x, draws=200) for x in rest), thirds, strict=True)]
        for kind in ("expected", "point", "random"):
            for case, fits in cases.items():
                figures, collapsed = [], ""
                for size in SIZES:
                    scores = []
                    for post, who in fits:
                        items = jirt.select(post, size=size, strategy=kind, balance=False).items
                        new = data.select(subjects=who, items=items)
                        scores.append(jirt.score(post, new).table["score"])
                    figures.append(f"{pd.concat(scores).corr(truth, 'spearman'):.3f}")
                if kind != "random" and case == "in sample":
                    own = jirt.information(fits[0][0], kind=kind).table["at_top"]
                    collapsed = f"{(own < 1e-3).mean():.1%}"
                row(model, kind, case, *figures, collapsed)


def fingerprints():
    frame, flags = yardstick().load("helm_lite").dropna(), {"clean": [], "half leaked": []}
    for seed in range(12):
        rng = np.random.default_rng(seed)
        new = frame.loc[rng.permutation(frame.index)[: len(frame) // 4]]
        post = jirt.fit(with_benchmarks(frame.drop(new.index)), "2pl", draws=200)
        marks = jirt.fingerprint(post, 3, private=100, seed=seed)
        for holder, items in marks.private.items():
            own = new[[*marks.anchor, *items]]
            leaked = own[new.mean(axis=1) < 0.75].assign(
                **dict.fromkeys(rng.permutation(items)[:50], 1)
            )
            for found, answers in zip(flags.values(), (own, leaked), strict=True):
                found += list(
                    marks.check(holder, jirt.Responses.from_wide(answers)).table["flagged"]
                )
    table("helm_lite, held-out subjects | Checks | Flagged")
    for name, found in flags.items():
        row(name, len(found), f"{np.mean(found):.1%}")


def latency():
    data, _ = jirt.simulate("2pl", subjects=20, items=40_000)
    test, answers, times = jirt.AdaptiveTest(jirt.fit(data, draws=200)), data.to_wide().iloc[0], []
    for _ in range(100):
        item, seconds = timed(test.next)
        test.record(item, answers[item])
        times.append(1000 * seconds)
    print(
        f"\nnext() on 40,000 items: first {times[0]:.0f} ms; then median "
        f"{np.median(times[5:]):.1f} ms, 95th percentile {np.quantile(times[5:], 0.95):.1f} ms"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", jirt.FitWarning)
    yardstick()
    print(machine())
    for part in sys.argv[1:] or ["top", "psn", "fingerprints", "latency"]:
        globals()[part]()
