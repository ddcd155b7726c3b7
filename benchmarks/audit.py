"""The audits against human labels, published figures and planted faults.

python benchmarks/audit.py [keys] [cells] [leaks] [groups] [kin] [cost]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from common import (
    SHARED,
    in_fresh_process,
    machine,
    peak_gigabytes,
    row,
    table,
    timed,
    with_benchmarks,
    yardstick,
)
from scipy.special import expit
from scipy.stats import mannwhitneyu

import jirt

warnings.simplefilter("ignore", jirt.FitWarning)


def csv(name, index=0):
    return pd.read_csv(SHARED / "data" / name, index_col=index)


def fitted(frame, **options):
    return jirt.fit(jirt.Responses.from_wide(frame), **options)


def auroc(truth, score):
    truth, score = np.ravel(truth), np.ravel(score)
    return mannwhitneyu(score[truth], score[~truth]).statistic / truth.sum() / (~truth).sum()


def keys():
    frame, label = csv("mmlu_redux/responses.csv.gz"), csv("mmlu_redux/items.csv")["error_type"]
    post, choices = fitted(frame), csv("mmlu_redux/choices.csv.gz")
    nameless = dict(zip(frame.columns, map("item {}".format, range(frame.shape[1])), strict=True))
    bare = fitted(frame.rename(columns=nameless))
    found = {
        "low accuracy": pd.DataFrame({"suspicion": -frame.mean(), "verdict": ""}),
        "audit": jirt.audit(post).table,
        "with choices": jirt.audit(post, choices=choices).table,
        "with choices, no topics": jirt.audit(bare, choices=choices.rename(columns=nameless))
        .table.loc[list(nameless.values())]
        .set_axis(frame.columns),
    }
    table("mmlu_redux | AUROC | Errors in the top 100 | Likely miskeyed | of them labelled")
    for name, own in found.items():
        own = own.sample(frac=1, random_state=0).sort_values("suspicion", ascending=False)
        labels, flagged = label[own.index], own["verdict"] == "likely miskeyed"
        area = auroc(labels == "wrong_groundtruth", own["suspicion"])
        counts = (labels[:100] != "ok").sum(), flagged.sum(), (labels[flagged] != "ok").sum()
        row(name, f"{area:.4f}", *counts)

    chosen = csv("classic/sat12_choices.csv", None)
    post = fitted(chosen == csv("classic/sat12_key.csv")["key"])
    print(jirt.audit(post, choices=chosen).table.head(3)[["suspicion", "suggested_key"]])
    frame, found = yardstick().load("math500"), []
    for seed in range(10):
        bad = np.random.default_rng(seed).choice(frame.columns, 10, replace=False)
        own = jirt.audit(fitted(frame.assign(**(1 - frame[bad])))).table
        planted, flagged = own.index.isin(bad), own["verdict"] == "likely miskeyed"
        found.append([auroc(planted, own["suspicion"]), flagged[planted].mean(), flagged.sum()])
    print("math500, 2% inverted: AUROC, share flagged, flags:", np.mean(found, 0).round(4))


def cells():
    """5% of each of three subjects' failures become successes, or their rewards rise by 2 SDs."""
    table("Set | Leaked | AUROC, all cells | among successes")
    rng = np.random.default_rng(0)
    for name in ("math500", "swebench", "helm_lite"):
        frame = yardstick().load(name)
        post, scores, seen = fitted(frame), frame.to_numpy(), frame.notna().to_numpy()
        for kind, order in (("least likely", post.predict().to_numpy()), ("random", None)):
            found = []
            for _ in range(5):
                leaked = np.zeros(frame.shape, bool)
                for subject in rng.choice(len(frame), 3, replace=False):
                    failed = rng.permutation(np.flatnonzero(scores[subject] == 0))
                    failed = failed if order is None else failed[order[subject, failed].argsort()]
                    leaked[subject, failed[: len(failed) // 20]] = True
                new = jirt.Responses.from_wide(frame.mask(leaked, 1))
                z = jirt.anomalies(post, new=new).residuals.to_numpy()
                found.append([auroc(leaked[x], z[x]) for x in (seen, leaked | (scores == 1))])
            row(name, kind, *np.mean(found, 0).round(4))
    frame = csv("wildbench/scores_long.csv.gz", None)
    frame = frame.pivot_table("score", "model", "item").dropna(axis=1)
    post = jirt.fit(jirt.Comparisons.from_rewards(jirt.Responses.from_wide(frame)), "dualeval")
    lowest = frame.rank(axis=1, method="first", pct=True) <= 0.5
    for kind, pool in (("random", True), ("random, below the subject's median", lowest)):
        leaked = (rng.random(frame.shape) < 0.02) & np.asarray(pool)
        raised = jirt.Responses.from_wide(frame + 2 * frame.stack().std() * leaked)
        z = jirt.anomalies(post, new=jirt.Comparisons.from_rewards(raised)).residuals
        row(
            "wildbench rewards",
            kind,
            round(auroc(leaked, z.loc[frame.index, frame.columns]), 4),
            "",
        )


def leaks(trials=60):
    table("Set | In the top three | Flagged | Mean share | Flagged as it stands: leaked | erratic")
    for name in ("math500", "swebench", "helm_lite"):
        frame, found = yardstick().load(name), []
        for seed in range(trials):
            rng, leaked = np.random.default_rng(seed), frame.copy()
            subject = rng.choice(frame.index)
            leaked.loc[subject, rng.choice(frame.columns, frame.shape[1] // 5, replace=False)] = 1
            own = jirt.anomalies(fitted(leaked, draws=200)).table
            found.append(
                [own.index.get_loc(subject) < 3, *own.loc[subject, ["leaked", "leak_share"]]]
            )
        clean = jirt.anomalies(fitted(frame)).table[["leaked", "erratic"]].mean()
        row(name, *np.mean(found, 0).round(2), *clean.round(3))
    flags = [
        jirt.anomalies(jirt.fit(jirt.simulate("2pl", subjects=140, seed=x)[0])).table
        for x in range(10)
    ]
    print("Clean simulated data:", pd.concat(flags)[["leaked", "erratic"]].mean().to_dict())


def groups():
    post = fitted(yardstick().load("swebench"))
    weights = csv("swebench_agents/swebench_verified_models.csv")["open_weights"]
    print(*repr(jirt.dif(post, weights)).splitlines()[-4:], sep="\n")
    rng, ability = np.random.default_rng(0), post.summary()["mean"]
    draws = {
        "shuffled": lambda: pd.Series(rng.permutation(weights), weights.index),
        "by ability, with noise": lambda: ability + rng.normal(size=len(ability)) > 0,
    }
    table("swebench groups | Items flagged")
    for name, draw in draws.items():
        shares = [jirt.dif(post, draw()).table["flagged"].mean() for _ in range(20)]
        row(name, f"{np.mean(shares):.2%}")
    table("Simulated, 100 subjects a group | Items | Found | Others flagged | Coverage")
    for lead, planted, count in ((0, 0.1, 200), (1, 0.1, 200), (1, 0, 200), (1, 0, 25)):
        found = []
        for _ in range(10):
            focal, gap = np.arange(200) % 2, 1.5 * (np.arange(count) < planted * count)
            logit = np.outer(
                rng.normal(size=200) - lead * (focal - 0.5), rng.lognormal(0, 0.4, count)
            )
            logit += rng.normal(0, 1.2, count) - np.outer(focal, gap)
            own = fitted(pd.DataFrame(rng.random(logit.shape) < expit(logit)), draws=200)
            own = jirt.dif(own, dict(enumerate(focal)), reference=0).table.loc[own.data.items]
            inside = ((own["lower"] <= gap) & (gap <= own["upper"])).sum() / own["gap"].count()
            found.append([own["flagged"][gap > 0].mean(), own["flagged"][gap == 0].mean(), inside])
        row(f"{lead} SD apart, {planted:.0%} planted", count, *np.mean(found, 0).round(3))


def kin():
    for name in ("helm_lite", "openllm_v2"):
        about = csv(f"{name}/models.csv")
        post = jirt.fit(with_benchmarks(yardstick().load(name)), "2pl").annotate(subjects=about)
        home = post.data.subject_metadata["organisation"]
        nearest = jirt.lineage(post).table["nearest"][home.index[home.duplicated(keep=False)]]
        same = home[nearest].to_numpy() == home[nearest.index].to_numpy()
        print(f"{name}: the nearest is a sibling for {same.sum()} of {len(same)}")
    print(jirt.explain(post, subjects="log(params_b_from_name)").table.round(3).to_string())
    post = fitted(yardstick().load("math500")).annotate(items=csv("math500/math500_items.csv"))
    print(jirt.explain(post, items="level").table.round(3).to_string())


def costs(name):
    data = jirt.Responses.from_wide(yardstick().load(name))
    (post, cold), warm = timed(lambda: jirt.fit(data)), timed(lambda: jirt.fit(data))[1]
    halves = dict(zip(data.subjects, np.arange(data.shape[0]) % 2, strict=True))
    found = [f"{cold:.1f} / {warm:.1f}"]
    for ask in (
        jirt.audit,
        jirt.anomalies,
        lambda x: jirt.dif(x, halves),
        jirt.lineage,
        jirt.explain,
    ):
        # A fresh copy holds nothing that an earlier analysis worked out.
        times = [timed(lambda: ask(post.annotate()))[1] for _ in range(2)]  # noqa: B023
        found.append("{:.1f} / {:.1f}".format(*times))
    return *found, f"{peak_gigabytes():.1f} GB"


def cost():
    table("Seconds, cold / warm | fit | audit | anomalies | dif | lineage | explain | Peak")
    for name in ("metabench", "psn"):
        row(name, *in_fresh_process(costs, name))


if __name__ == "__main__":
    yardstick()
    print(machine())
    for part in sys.argv[1:] or ["keys", "cells", "leaks", "groups", "kin", "cost"]:
        globals()[part]()
