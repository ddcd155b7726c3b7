"""Do the audits find wrong keys, leaks and differences between groups, and only those?"""

import numpy as np
import pandas as pd
from common import auroc, csv, fitted, print_section, span, yardstick
from scipy.special import expit

import jirt

SETS, LEAKS, GROUPED_TABLES = ("math500", "swebench", "helm_lite"), 40, 100


def keys():
    """MMLU-Redux's human annotators found errors in {audit} of the top 100 suspects, and in
    {confirmed} of the {flagged} called likely miskeyed. Low accuracy alone finds {plain} in 100.
    The prior by topic was added after a look at this set, so the figures without it are the safer
    guide: {bare}, or {choices} given the chosen options.
    """
    frame = csv("mmlu_redux/responses.csv.gz")
    is_faulty = csv("mmlu_redux/items.csv")["error_type"] != "ok"
    nameless = [f"item {k}" for k in range(frame.shape[1])]  # An id would give away the topic.
    audit, post = jirt.audit(fitted(frame)).table, fitted(frame.set_axis(nameless, axis=1))
    choices = csv("mmlu_redux/choices.csv.gz")[frame.columns].set_axis(nameless, axis=1)
    suspicions = {"audit": audit["suspicion"], "plain": -frame.mean()}
    for name, own in {"bare": None, "choices": choices}.items():
        suspicion = jirt.audit(post, choices=own).table["suspicion"]
        suspicions[name] = suspicion[nameless].set_axis(frame.columns)
    # Shuffled, so that ties fall at random.
    tops = {k: x.sample(frac=1, random_state=0).nlargest(100) for k, x in suspicions.items()}
    flagged = is_faulty[audit.index[audit["verdict"] == "likely miskeyed"]]
    found = {name: is_faulty[x.index].sum() for name, x in tops.items()}
    return found | {"flagged": len(flagged), "confirmed": flagged.sum()}


def cells():
    """when 5% of three subjects' failures are made successes, on three real sets, `anomalies` finds
    those cells with AUROC {unlikely} if they were the least likely, and {random} if chosen at
    random. For wildbench rewards raised by 2 SDs it is {rewards:.2f}.
    """
    rng, found = np.random.default_rng(0), {"unlikely": [], "random": []}
    for frame in map(yardstick.load, SETS):
        post, seen = fitted(frame), frame.notna().to_numpy()
        orders = post.predict().to_numpy(), rng.random(frame.shape)
        for means, order in zip(found.values(), orders, strict=True):
            areas = []
            for _ in range(5):
                leaked = np.zeros(frame.shape, bool)
                for subject in rng.choice(len(frame), 3, replace=False):
                    failed = np.flatnonzero(frame.iloc[subject] == 0)
                    failed = failed[order[subject, failed].argsort()]
                    leaked[subject, failed[: len(failed) // 20]] = True
                new = jirt.Responses.from_wide(frame.mask(leaked, 1))
                z = jirt.anomalies(post, new=new).residuals.to_numpy()
                areas.append(auroc(leaked[seen], z[seen]))
            means.append(np.mean(areas))
    found = {"unlikely": span(found["unlikely"], ".4f"), "random": span(found["random"], ".2f")}
    return found | {"rewards": raised_rewards(rng)}


def raised_rewards(rng):
    frame = csv("wildbench/scores_long.csv.gz", None)
    frame = frame.pivot_table("score", "model", "item").dropna(axis=1)
    leaked = rng.random(frame.shape) < 0.02
    old, new = (
        jirt.Comparisons.from_rewards(jirt.Responses.from_wide(x))
        for x in (frame, frame + 2 * frame.stack().std() * leaked)
    )
    z = jirt.anomalies(jirt.fit(old, "dualeval"), new=new).residuals
    return auroc(leaked, z.loc[frame.index, frame.columns])


def leaks():
    """when a fifth of the items leak to one subject, it is flagged in {found} of {LEAKS} trials on
    each of those sets. With nothing planted, {leaked} of subjects are flagged as leaked, and
    {erratic} as erratic.
    """
    found, clean = [], []
    for frame in map(yardstick.load, SETS):
        flags = []
        for rng in map(np.random.default_rng, range(LEAKS)):
            subject, leaked = rng.choice(frame.index), frame.copy()
            leaked.loc[subject, rng.choice(frame.columns, frame.shape[1] // 5, replace=False)] = 1
            flags.append(jirt.anomalies(fitted(leaked, draws=200)).table.loc[subject, "leaked"])
        found.append(np.mean(flags))
        clean.append(jirt.anomalies(fitted(frame)).table[["leaked", "erratic"]].mean())
    return {k: span(x, ".0%") for k, x in pd.DataFrame(clean).assign(found=found).items()}


def groups():
    """in {GROUPED_TABLES} simulated tables of two groups of 100, 1 SD apart, `dif` finds
    {found:.0%} of gaps of 1.5 logits and flags {false:.1%} of other items. Between swebench's
    open-weight and closed subjects it flags {real} of {items} items.
    """
    rng, flags = np.random.default_rng(0), []
    focal, gap = np.arange(200) % 2, 1.5 * (np.arange(200) < 20)
    for _ in range(GROUPED_TABLES):
        logit = np.outer(rng.normal(size=200) - (focal - 0.5), rng.lognormal(0, 0.4, 200))
        logit += rng.normal(0, 1.2, 200) - np.outer(focal, gap)
        post = fitted(pd.DataFrame(rng.random(logit.shape) < expit(logit)), draws=200)
        own = jirt.dif(post, dict(enumerate(focal)), reference=0).table
        flags.append(own.loc[post.data.items, "flagged"])
    shares = np.mean(flags, 0)
    weights = csv("swebench_agents/swebench_verified_models.csv")["open_weights"]
    real = jirt.dif(fitted(yardstick.load("swebench")), weights).table
    found = {"found": shares[gap > 0].mean(), "false": shares[gap == 0].mean()}
    return found | {"real": real["flagged"].sum(), "items": real["gap"].count()}


if __name__ == "__main__":
    print_section("Audits", keys, cells, leaks, groups)
