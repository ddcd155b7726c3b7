"""How well does a fit predict results that it has not seen?"""

import numpy as np
import pandas as pd
from common import DATA, auroc, csv, fitted, folds, print_section, span, with_benchmarks, yardstick
from rivals import PATIENCE, by_peer, installed_peers, ridge  # noqa: F401
from scipy.special import expit

import jirt
from jirt.models import PSN, Rasch, TwoPL
from jirt.posterior.calibration import calibration_error

METRICS = ["rouge-1_f1", "rouge-2_f1", "rouge-l_f1", "bertscore_f1", "METEOR"]


def held_out():
    """log loss of 2PLs on a hidden 20% of the cells of public results; lower is better. A dash is
    no result in {PATIENCE} s. The script runs mirt 1.2.0 from PyPI, py-irt 0.7.1 with hierarchical
    priors and R's mirt 1.46 where they are installed. Rows for the last two, and for the cBMM
    authors' code, are quoted from separate runs on the same split.
    """
    found, peers = {}, installed_peers()
    for name in yardstick.BINARY_SETS:
        frame = yardstick.load(name)
        train, hidden = yardstick.hold_out(frame)
        data = jirt.Responses.from_wide(train)
        fits = {"`fit`": jirt.fit(data), '`dims="auto"`': jirt.fit(data, TwoPL(dims="auto"))}
        fits |= {"`estimate`": jirt.estimate(data), "`cbmm`": jirt.cbmm(data)}
        chances = {method: x.predict().to_numpy() for method, x in fits.items()}
        chances |= {peer: by_peer(command, train) for peer, command in peers.items()}
        found[name] = {"Shape": "{:,} x {:,}".format(*frame.shape)} | {
            method: "-"
            if x is None
            else f"{yardstick.log_loss(frame.values[hidden], x[hidden]):.4f}"
            for method, x in chances.items()
        }
    return pd.DataFrame(found)


def psn():
    """on psn, the PSN model has log loss {joint[0]:.3f}, accuracy {joint[1]:.3f} and calibration
    error {joint[2]:.3f}. Its scoped posterior has {scoped[0]:.3f}, {scoped[1]:.3f} and
    {scoped[2]:.3f}, and tells {scoped[3]} of 66 pairs apart.
    """
    frame, found = yardstick.load("psn"), {}
    train, hidden = yardstick.hold_out(frame)
    for posterior in ("joint", "scoped"):
        post = fitted(train, PSN(posterior=posterior))
        scores, chance = frame.to_numpy()[hidden], post.predict().to_numpy()[hidden]
        found[posterior] = (
            yardstick.log_loss(scores, chance),
            np.mean((chance > 0.5) == scores),
            calibration_error(chance, scores, np.ones_like(scores)),
            np.triu(jirt.rank(post).distinguishable).sum(),
        )
    return found


def metrics():
    """with half of summeval's cells hidden, on five metrics, LEGO-MM leaves {cells[0]:.0%} of the
    variance, LEGO-CM {cells[1]:.0%} and row plus column means {cells[2]:.0%}. With whole outputs
    hidden, they leave {outputs[0]:.0%}, {outputs[1]:.0%} and {outputs[2]:.0%}.
    """
    data = jirt.read(DATA / "summeval/scores.csv.gz", metric=METRICS)
    frames, found = {x: data.to_wide(metric=x) for x in METRICS}, {"cells": [], "outputs": []}
    for rng in map(np.random.default_rng, range(3)):
        for kind, rows in found.items():
            kept = rng.random((len(METRICS), *data.shape)) < 0.5
            kept = kept if kind == "cells" else [kept[0]] * len(METRICS)
            trains = {x: frames[x].where(own) for x, own in zip(METRICS, kept, strict=True)}
            long = pd.DataFrame({x: train.stack(future_stack=True) for x, train in trains.items()})
            post = jirt.fit(jirt.Responses.from_long(long.reset_index(), score=METRICS))
            for name, train in trains.items():
                sums = np.add.outer(train.mean(axis=1).values, train.mean().values)
                guesses = post.predict(metric=name), fitted(train, "lego-cm").predict()
                guesses += (sums - train.mean(axis=None),)
                hidden, variance = frames[name].where(train.isna()), np.nanvar(frames[name])
                rows.append([np.nanmean((hidden - x) ** 2) / variance for x in guesses])
    return {kind: np.mean(rows, 0) for kind, rows in found.items()}


def benchmarks():
    """from three draws of 3% of the items of helm_lite and of openllm_v2, LEGO-MB's abilities have
    Spearman {ours} with those from all the items, and plain scores {plain}.
    """
    found = []
    for frame in map(yardstick.load, ("helm_lite", "openllm_v2")):
        data = with_benchmarks(frame)
        full = jirt.fit(data, "lego-mb").summary()["mean"]
        for seed in range(3):
            few = data.item_metadata.groupby("benchmark").sample(frac=0.03, random_state=seed).index
            ability = jirt.fit(data.select(items=few), "lego-mb").summary()["mean"]
            pairs = (ability, full), (frame[few].mean(axis=1), frame.mean(axis=1))
            found.append([x.corr(y, "spearman") for x, y in pairs])
    ours, plain = np.transpose(found)
    return {"ours": span(ours, ".2f"), "plain": span(plain, ".2f")}


def votes():
    """of a hidden fifth of llmfao's decisive human votes, DualEval predicts {dualeval:.0%} and
    Bradley-Terry {bradley-terry:.0%}.
    """
    frame = csv("llmfao/crowd-comparisons.csv.gz", None)
    hidden = folds(len(frame), 5)[0]
    train, test = (
        jirt.Comparisons.from_frame(x, a="left", b="right", item="prompt")
        for x in (frame[~hidden], frame[hidden])
    )
    target = test.to_frame()["target"].to_numpy()
    chances = {x: jirt.fit(train, x).predict(test) for x in ("dualeval", "bradley-terry")}
    return {k: ((x > 0.5) == (target > 0.5))[target != 0.5].mean() for k, x in chances.items()}


def rasch(scores):
    found = jirt.estimate(jirt.Responses.from_wide(scores), Rasch())
    return found.subjects["ability"].to_numpy(), found.items["intercept"].to_numpy()


def new_items():
    """from 15 ratings by a language model, held-out swebench tasks have AUC {ours[0]:.3f} and log
    loss {ours[1]:.3f}. A Rasch fit and then a ridge regression have {ridge[0]:.3f} and
    {ridge[1]:.3f}, and a fit without ratings {bare[0]:.3f} and {bare[1]:.3f}.
    """
    scores = yardstick.load("swebench")
    ratings = csv("swebench_agents/swebench_verified_features.csv").loc[scores.columns]
    features = ((ratings - ratings.mean()) / ratings.std()).to_numpy()
    found = {name: np.empty(scores.shape) for name in ("ours", "bare", "ridge")}
    for hidden in folds(scores.shape[1], 5):
        train = scores.loc[:, ~hidden]
        data = jirt.Responses.from_wide(train.reindex_like(scores)).annotate(items=ratings)
        for name, terms in {"ours": list(ratings), "bare": []}.items():
            post = jirt.fit(data, TwoPL(item_covariates=terms))
            found[name][:, hidden] = post.predict(items=scores.columns[hidden])
        ability, ease = rasch(train)
        ease = ridge(features[~hidden], ease, features[hidden])
        found["ridge"][:, hidden] = expit(ability[:, None] + ease)
    right = scores.to_numpy() > 0
    return {name: (auroc(right, x), yardstick.log_loss(right, x)) for name, x in found.items()}


def new_subjects():
    """from its language model and scaffold, a held-out Terminal-Bench subject's score has a mean
    error of {ours:.1f} points, and {covered:.0%} lie in their 95% intervals. Rasch and ridge err by
    {ridge:.1f}.
    """
    scores, terms = csv("swebench_agents/terminalbench.csv.gz").astype(float), ["llm", "scaffold"]
    about = csv("swebench_agents/terminalbench_models.csv").loc[scores.index]
    features, found = pd.get_dummies(about[terms]).to_numpy(float), []
    for hidden in (x for seed in range(3) for x in folds(len(scores), 10, seed)):
        train, actual = scores[~hidden], scores[hidden].mean(axis=1)
        data = jirt.Responses.from_wide(train.reindex_like(scores)).annotate(subjects=about)
        own = jirt.rank(jirt.fit(data, TwoPL(subject_covariates=terms))).table.loc[actual.index]
        ability, ease = rasch(train)
        guess = expit(ridge(features[~hidden], ability, features[hidden])[:, None] + ease).mean(1)
        errors = {"ours": own["expected_score"] - actual, "ridge": guess - actual}
        covered = actual.between(own["score_lower"], own["score_upper"])
        found.append((100 * pd.DataFrame(errors).abs()).assign(covered=covered))
    return dict(pd.concat(found).mean())


if __name__ == "__main__":
    studies = held_out, psn, metrics, benchmarks, votes, new_items, new_subjects
    print_section("Predictions", *studies)
