"""Held-out votes on llmfao, and a joint fit of AlpacaEval with metabench."""

import warnings

import numpy as np
import pandas as pd
from common import SHARED, machine, row, table, timed, yardstick
from scipy.special import expit

import jirt
from jirt.models import DualEval

BASELINE = "gpt4_1106_preview"


def judged(post, frame, **columns):
    """Agreement and log loss on the decisive comparisons."""
    votes = jirt.Comparisons.from_frame(frame, **columns)
    target = votes.to_frame()["target"].to_numpy()
    chance, target = post.predict(votes)[target != 0.5], target[target != 0.5]
    return np.mean((chance > 0.5) == (target > 0.5)), yardstick().log_loss(target, chance)


def llmfao():
    frame = pd.read_csv(SHARED / "data/llmfao/crowd-comparisons.csv.gz")
    columns = {"a": "left", "b": "right", "item": "prompt"}
    models = {"Bradley-Terry": "bradley-terry", "DualEval": "dualeval"}
    models["DualEval, no interaction"] = DualEval(interaction=False)
    table("Model | Agreement | Log loss | Seconds: first | last | Fits that warned")
    for name, model in models.items():
        found = []
        for seed in range(5):
            hidden = np.random.default_rng(seed).random(len(frame)) < 0.2
            votes = jirt.Comparisons.from_frame(frame[~hidden], **columns)
            post, seconds = timed(lambda: jirt.fit(votes, model))  # noqa: B023
            doubtful = bool(post.diagnostics["warnings"])
            found.append([*judged(post, frame[hidden], **columns), seconds, doubtful])
        agreement, loss, seconds, warned = np.transpose(found)
        times = (f"{x:.1f}" for x in seconds[[0, -1]])
        row(name, f"{agreement.mean():.1%}", f"{loss.mean():.4f}", *times, int(warned.sum()))


def calibrated(ability, scores):
    """Chances on items that a fit never saw: a ridge logistic fit of each on the given ability."""
    design = np.stack([(ability - ability.mean()) / ability.std(), np.ones(len(ability))], 1)
    seen, prior, weights = (
        scores.notna().to_numpy().T,
        np.diag([1.0, 0.1]),
        np.zeros((scores.shape[1], 2)),
    )
    for _ in range(30):
        chance = expit(weights @ design.T)
        gradient = (seen * (scores.fillna(0).to_numpy().T - chance)) @ design - (
            weights - [1, 0]
        ) @ prior
        hessian = np.einsum("qs,sa,sb->qab", seen * chance * (1 - chance), design, design) + prior
        weights += np.linalg.solve(hessian, gradient[..., None])[..., 0].clip(-1, 1)
    return expit(design @ weights.T)


def alpaca():
    folder = SHARED / "data/alpaca_eval"
    links = pd.read_csv(folder / "model_links.csv").query("dataset == 'metabench' and in_v2")
    scores = yardstick().load("metabench").loc[links["dataset_model"]].set_axis(links["model"])
    training, hidden = yardstick().hold_out(scores.dropna(axis=1, how="all"))
    truth = scores[training.columns].to_numpy()[hidden]
    wins = pd.read_csv(folder / "v2_p_win.csv.gz", index_col=0).drop(BASELINE)
    frame = wins.stack().dropna().rename_axis(["model_a", "item"]).reset_index(name="winner")
    frame["model_b"], held = BASELINE, np.random.default_rng(0).random(len(frame)) < 0.2
    static = jirt.Responses.from_wide(training)
    votes = jirt.Comparisons.from_frame(frame[~held], item="item")
    print(f"\n{static}\n{votes}")
    linked, fits = frame[held & frame["model_a"].isin(static.subjects)], {}

    table("Fit | Static: accuracy | log loss | Pairs: agreement | log loss | Seconds")
    for name, data in {"joint": [static, votes], "static": static, "arena": votes}.items():
        post, seconds = timed(lambda: jirt.fit(data, "dualeval"))  # noqa: B023
        if name == "arena":
            chance = calibrated(post.summary()["mean"][static.subjects].to_numpy(), training)
        else:
            chance = post.predict().loc[static.subjects, static.items].to_numpy()
        figures = [
            np.mean((chance[hidden] > 0.5) == truth),
            yardstick().log_loss(truth, chance[hidden]),
        ]
        # A static fit lacks the baseline.
        figures += [np.nan] * 2 if name == "static" else judged(post, frame[held], item="item")
        row(name, *(f"{x:.4f}" for x in figures), round(seconds))
        fits[name] = post
        for doubt in post.diagnostics["warnings"]:
            print(f"  warning: {doubt}")
    print(
        f"\nAlways the baseline: {(frame[held].query('winner != 0.5')['winner'] < 0.5).mean():.4f}"
    )
    print(repr(jirt.agreement(fits["joint"])).partition("\n\n")[2])

    # Between two linked subjects, the one that did better against the baseline is preferred.
    pairs = linked.merge(linked, on="item").query("model_a_x < model_a_y and winner_x != winner_y")
    pairs["winner"] = np.where(pairs["winner_x"] > pairs["winner_y"], "model_a", "model_b")
    table("Fit | Agreement between linked subjects")
    for name, post in fits.items():
        row(name, f"{judged(post, pairs, a='model_a_x', b='model_a_y', item='item')[0]:.4f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", jirt.FitWarning)
    yardstick()
    print(machine())
    llmfao()
    alpaca()
