"""Continuous and graded scores: held-out error beside plain means, and what the fits say."""

import warnings

import numpy as np
import pandas as pd
from common import SHARED, machine, row, table, yardstick

import jirt

METRICS = ["rouge-1_f1", "rouge-2_f1", "rouge-l_f1", "bertscore_f1", "METEOR"]
SHARES, SPLITS = (0.1, 0.5, 0.8), 3


def means(train):
    """Predictions by subject means, by item means and by their sum."""
    overall = train.mean(axis=None)
    subject, item = ((train.mean(axis=x) - overall).fillna(0).to_numpy() for x in (1, 0))
    return {
        "Subject means": overall + subject[:, None],
        "Item means": overall + item[None],
        "Their sum": overall + subject[:, None] + item[None],
    }


def errors(frame, kept, predictions):
    """Squared error on the hidden cells, as a share of the scores' variance."""
    hidden, scores = ~kept & frame.notna().to_numpy(), frame.to_numpy()
    return {
        x: np.mean((scores - y)[hidden] ** 2) / np.nanvar(scores) for x, y in predictions.items()
    }


def alone(train, model):
    return jirt.fit(jirt.Responses.from_wide(train), model).predict().to_numpy()


def summeval_split(data, share, whole_pairs, seed):
    rng, frames = np.random.default_rng(seed), {x: data.to_wide(metric=x) for x in METRICS}
    pairs = rng.random(data.shape) < share
    kept = {x: pairs if whole_pairs else rng.random(data.shape) < share for x in METRICS}
    trains = {x: frames[x].where(kept[x]) for x in METRICS}
    long = pd.DataFrame({x: train.stack(future_stack=True) for x, train in trains.items()})
    post = jirt.fit(jirt.Responses.from_long(long.reset_index(), score=METRICS))
    found = []
    for name, train in trains.items():
        fits = {"CM": alone(train, "lego-cm"), "MM": post.predict(metric=name).to_numpy()}
        found.append(errors(frames[name], kept[name], means(train) | fits))
    return pd.DataFrame(found).mean()


def show(label, share, splits):
    row(label, f"{share:.0%}", *(f"{x:.3f}" for x in pd.DataFrame(splits).mean()))


def summeval():
    data = jirt.read(SHARED / "data/summeval/scores.csv.gz", metric=METRICS)
    table("Hidden | Training | Subject means | Item means | Their sum | CM | MM")
    for whole_pairs in (False, True):
        for share in SHARES:
            splits = [summeval_split(data, share, whole_pairs, seed) for seed in range(SPLITS)]
            show("summeval, whole outputs" if whole_pairs else "summeval, cells", share, splits)
    post = jirt.fit(data)
    table("With BERTScore F1 | Totals | Offsets | Residuals")
    found = [jirt.correlation(post, kind=x).table for x in ("total", "offset", "residual")]
    for name in METRICS[:3]:
        row(name, *("{:.2f} [{:.2f}, {:.2f}]".format(*x.loc[name, "bertscore_f1"]) for x in found))


def wildbench():
    long = pd.read_csv(SHARED / "data/wildbench/scores_long.csv.gz")
    long = long[(long["version"] == "v2.0522") & long["judge"].str.startswith("gpt-4-turbo")]
    frame = jirt.Responses.from_long(long).to_wide()
    table("Hidden | Training | Subject means | Item means | Their sum | CM | Graded")
    for share in SHARES:
        splits = []
        for seed in range(SPLITS):
            kept = np.random.default_rng(seed).random(frame.shape) < share
            train = frame.where(kept)
            fits = {model: alone(train, model) for model in ("lego-cm", "graded")}
            splits.append(errors(frame, kept, means(train) | fits))
        show("wildbench", share, splits)


def alpaca_eval():
    folder = SHARED / "data/alpaca_eval"
    data = jirt.read(folder / "v2_p_win.csv.gz")
    # The baseline's own row is 0.5 by definition.
    data = data.select(subjects=data.subjects.drop("gpt4_1106_preview", errors="ignore"))
    ranking = jirt.rank(jirt.fit(data, "lego-cm")).table
    arena = pd.read_csv(folder / "model_benchmarks_and_arena_elo.csv", index_col=0)
    both = ranking.join(arena.filter(like="Feb 2").squeeze().rename("elo")).dropna()
    table("With Arena Elo | Subjects | Spearman | Pearson")
    for name, column in {"LEGO-CM ability": "ability", "Win rate": "score"}.items():
        row(
            name,
            len(both),
            *(f"{both[column].corr(both['elo'], x):.3f}" for x in ("spearman", "pearson")),
        )


if __name__ == "__main__":
    yardstick()
    warnings.simplefilter("ignore", jirt.FitWarning)
    print(f"Means of {SPLITS} splits, on {machine()}")
    summeval()
    wildbench()
    alpaca_eval()
