"""LEGO-MB on public results: from a few items, and on hidden cells."""

import warnings

import numpy as np
import pandas as pd
from common import held_out_loss, machine, row, table, with_benchmarks, yardstick

import jirt

SHARE, SPLITS = 0.03, 3


def benchmarks(frame):
    return with_benchmarks(frame).item_metadata.groupby("benchmark").groups.values()


def own_items(frame, rng):
    """Each subject answers its own random share of the items."""
    return frame.where(rng.random(frame.shape) < SHARE)


def same_items(frame, rng):
    """All answer the same share of each benchmark."""
    chosen = [rng.choice(x, round(SHARE * len(x)), replace=False) for x in benchmarks(frame)]
    return frame[np.concatenate(chosen)]


def benchmark_scores(frame):
    return frame.T.groupby(frame.columns.str.rpartition(".").get_level_values(0)).mean().T


def from_few(frame, few, full):
    """Spearman with the full fit, and that of plain scores; then the errors in benchmark scores."""
    post = jirt.fit(with_benchmarks(few), "lego-mb")
    alone = [jirt.fit(jirt.Responses.from_wide(few[x].dropna(how="all"))) for x in benchmarks(few)]
    predictions = post.predict(), pd.concat([x.predict() for x in alone], axis=1), few
    errors = [np.nanmean((benchmark_scores(x) - benchmark_scores(frame)) ** 2) for x in predictions]
    pairs = (post.summary()["mean"], full), (few.mean(axis=1), frame.mean(axis=1))
    return *(x.corr(y, method="spearman") for x, y in pairs), *errors


def main():
    standard = yardstick()
    warnings.simplefilter("ignore", jirt.FitWarning)
    frames = {name: standard.load(name) for name in ("helm_lite", "openllm_v2")}
    print(f"Means of {SPLITS} draws of {SHARE:.0%} of the items, on {machine()}")
    table(
        "Set | Items | Spearman: MB | Plain scores | Squared error: MB | 2PLs | Means | MB / 2PLs"
    )
    for name, frame in frames.items():
        full = jirt.fit(with_benchmarks(frame), "lego-mb").summary()["mean"]
        for label, choose in {"own": own_items, "same": same_items}.items():
            samples = (choose(frame, np.random.default_rng(seed)) for seed in range(SPLITS))
            found = np.mean([from_few(frame, few, full) for few in samples], axis=0)
            figures = [f"{x:.3f}" for x in found[:2]] + [f"{x:.5f}" for x in found[2:]]
            row(name, label, *figures, f"{found[2] / found[3]:.2f}")
    table("Set | Held-out log loss of MB")
    for name, frame in frames.items():
        train, hidden = standard.hold_out(frame)
        row(
            name, f"{held_out_loss(jirt.fit(with_benchmarks(train), 'lego-mb'), frame, hidden):.4f}"
        )


if __name__ == "__main__":
    main()
