"""What `jirt.update` keeps in place, how quick it is, and how well it finds drifted items.

python benchmarks/updates.py [moves] [speed] [chain] [drift] [real-drift] [coverage]
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from common import row, table, yardstick
from scipy.special import expit

import jirt

SETS = ("math500", "swebench", "helm_lite", "mmlu_pro", "psn", "openllm_v2", "metabench")
MOST_ITEMS = 5000  # of a public set, drawn at random


def public(name, seed=0):
    frame = yardstick().load(name)
    return frame.iloc[:, np.random.default_rng(seed).permutation(frame.shape[1])[:MOST_ITEMS]]


def wide(frame):
    return jirt.Responses.from_wide(frame)


def ability(post):
    return post.summary("ability")["mean"]


def moves():
    """The three best subjects arrive, with a tenth more items that only they have taken."""
    table("Set | Table | Greatest move, in SDs | Over half an SD | In a fresh fit | Spearman")
    for name in SETS:
        frame = public(name)
        best, known = frame.mean(axis=1).nlargest(3).index, frame.shape[1] * 10 // 11
        post = jirt.fit(wide(frame.drop(best).iloc[:, :known]))
        later = jirt.update(post, wide(frame.loc[best]))
        fresh, before = jirt.fit(later.data), post.summary("ability")
        moved = jirt.changes(later).table["move_sds"].abs().dropna()
        unlinked = ((ability(fresh) - before["mean"]) / before["sd"]).abs().max()
        spearman = ability(later).corr(ability(fresh), method="spearman")
        shape = "{:,} x {:,}".format(*frame.shape)
        row(
            name,
            shape,
            f"{moved.max():.2f}",
            (moved > 0.5).sum(),
            f"{unlinked:.1f}",
            f"{spearman:.4f}",
        )


def cpu_seconds(call):
    began = time.process_time()
    return call(), time.process_time() - began


def speed():
    frame = yardstick().load("metabench")
    post, new, whole = jirt.fit(wide(frame.iloc[:-10])), wide(frame.iloc[-10:]), wide(frame)
    calls = {
        "fit": lambda: jirt.fit(whole),
        "update": lambda: jirt.update(post, new),
        "update(redraw=True)": lambda: jirt.update(post, new, redraw=True),
    }
    runs = [{name: cpu_seconds(call) for name, call in calls.items()} for _ in range(3)]
    seconds = {name: np.median([x[name][1] for x in runs]) for name in calls}
    exact = runs[0]["update(redraw=True)"][0].summary("ability")
    table("metabench, 10 subjects | CPU seconds | Share | Sweeps")
    for name, taken in seconds.items():
        row(
            name,
            f"{taken:.2f}",
            f"{taken / seconds['fit']:.2f}",
            runs[0][name][0].diagnostics["sweeps"],
        )
    quick = runs[0]["update"][0].summary("ability")
    gap, ratio = ((quick["mean"] - exact["mean"]) / exact["sd"]).abs(), quick["sd"] / exact["sd"]
    print(
        f"\nKept draws against new ones: abilities differ by at most {gap.max():.3f} SD; the ratio "
        f"of SDs averages {ratio.mean():.3f}, and {ratio.iloc[-10:].mean():.3f} for the new ones."
    )


def chain():
    """The better half of the subjects arrives in ten updates, the best last."""
    table("Set | Mean and SD of the first subjects | Greatest gap from one update, in SDs")
    for name in ("math500", "swebench", "helm_lite"):
        frame = public(name)
        frame, half = frame.loc[frame.mean(axis=1).sort_values().index], len(frame) // 2
        later = post = jirt.fit(wide(frame.iloc[:half]))
        for rows in np.array_split(np.arange(half, len(frame)), 10):
            later = jirt.update(later, wide(frame.iloc[rows]))
        once = jirt.update(post, wide(frame.iloc[half:])).summary("ability")
        gap = ((ability(later) - once["mean"]) / once["sd"]).abs().max()
        first = [ability(x).iloc[:half] for x in (post, later)]
        row(name, " to ".join(f"{x.mean():.3f}, {x.std(ddof=0):.3f}" for x in first), f"{gap:.2f}")


def simulated(old, new, items, share, shift, seed):
    """Of the items, a `share` is easier by `shift` logits for the new, stronger subjects."""
    rng = np.random.default_rng(seed)
    level = np.r_[rng.normal(size=old), rng.normal(0.5, 1, new)]
    logits = np.outer(level, rng.lognormal(0, 0.3, items)) + rng.normal(-0.5, 1.3, items)
    planted = np.arange(items) < round(share * items)
    logits[old:, planted] += shift
    frame = pd.DataFrame(1.0 * (rng.random(logits.shape) < expit(logits)))
    level = (level - level[:old].mean()) / level[:old].std()
    return wide(frame.iloc[:old]), wide(frame.iloc[old:]), planted, level[old:]


def drift(repeats=10):
    table(
        "Earlier and new subjects | Runs with an alarm, without drift | Found | False among the "
        "flags | Bias of the new: kept | omitted"
    )
    for old, new in ((100, 3), (100, 10), (100, 30), (30, 300), (300, 300)):
        alarms, found = 0, []
        for seed in range(repeats):
            first, calm, *_ = simulated(old, new, 200, 0, 0, seed)
            post = jirt.fit(first, draws=200)
            alarms += jirt.changes(jirt.update(post, calm)).items["drifted"].any()
            _, later, planted, level = simulated(old, new, 200, 0.1, 2, seed)
            fits = [jirt.update(post, later, drifted=x) for x in ("keep", "omit")]
            flags = jirt.changes(fits[0]).items["drifted"].reindex(first.items).to_numpy()
            false = (flags & ~planted).sum() / max(flags.sum(), 1)
            biases = [(ability(x).iloc[old:] - level).mean() for x in fits]
            found.append([flags[planted].mean(), false, *biases])
        power, false, kept, omitted = np.mean(found, 0)
        figures = f"{power:.0%}", f"{false:.1%}", f"{kept:+.2f}", f"{omitted:+.2f}"
        row(f"{old}, {new}", f"{alarms} of {repeats}", *figures)


def real_drift():
    """A random fifth of the subjects arrives, so nothing has drifted; then 5% of the keys leak."""
    table(
        "Set | New subjects | Flagged, without drift | Leaked items found | False among the flags"
    )
    for name in ("math500", "swebench", "helm_lite", "mmlu_pro", "metabench"):
        frame = public(name).sample(frac=1, random_state=0)
        count = min(len(frame) // 5, 100)
        post, new = jirt.fit(wide(frame.iloc[count:])), frame.iloc[:count].copy()
        calm = jirt.changes(jirt.update(post, wide(new))).items["drifted"]
        hard = frame.columns[frame.mean() < 0.5][: frame.shape[1] // 20]
        new[hard] = 1.0
        flags = jirt.changes(jirt.update(post, wide(new))).items["drifted"]
        false = flags.drop(hard).sum() / max(flags.sum(), 1)
        row(
            name,
            count,
            f"{calm.sum()} of {len(calm):,}",
            f"{flags[hard].mean():.0%}",
            f"{false:.0%}",
        )


def coverage(repeats=100):
    table("Earlier and new subjects | 95% intervals that hold the new subjects' ability")
    for old, new in ((10, 10), (50, 10)):
        inside = []
        for seed in range(repeats):
            first, later, _, level = simulated(old, new, 200, 0, 0, seed)
            found = jirt.update(jirt.fit(first), later).summary("ability").iloc[old:]
            inside += list((found["lower"] <= level) & (level <= found["upper"]))
        row(f"{old}, {new}", f"{np.mean(inside):.1%}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", jirt.FitWarning)
    studies = {"moves": moves, "speed": speed, "chain": chain, "drift": drift}
    studies |= {"real-drift": real_drift, "coverage": coverage}
    for study in sys.argv[1:] or studies:
        studies[study]()
