"""Does a scale hold over time: under updates, across benchmarks, and against length and cost?"""

import numpy as np
import pandas as pd
from common import DATA, SEED, csv, fitted, folds, inside, print_section, span, yardstick
from rivals import logistic_horizons, sigmoid_index
from scipy.special import expit, logit

import jirt

MOST_ITEMS, DRIFT_TABLES, HORIZON_TABLES, COST_TABLES = 5000, 100, 50, 100


def updated(post, frame):
    return jirt.update(post, jirt.Responses.from_wide(frame))


def moves():
    """the three best subjects of a public set arrive, with a tenth more items; sets are cut to
    {MOST_ITEMS:,} items. In an `update` of {name} an earlier subject moves by {worst:.1f} of its
    SDs, and in the other six sets by at most {rest:.1f}. In a fresh fit they move by up to
    {fresh:.0f}.
    """
    moved, fresh = pd.Series(), []
    for name in yardstick.BINARY_SETS:
        frame = yardstick.load(name)
        frame = frame.iloc[:, np.random.default_rng(0).permutation(frame.shape[1])[:MOST_ITEMS]]
        best, known = frame.mean(axis=1).nlargest(3).index, frame.shape[1] * 10 // 11
        post = fitted(frame.drop(best).iloc[:, :known])
        later, before = updated(post, frame.loc[best]), post.summary()
        moved[name] = jirt.changes(later).table["move_sds"].abs().max()
        gaps = jirt.fit(later.data).summary()["mean"] - before["mean"]
        fresh.append((gaps / before["sd"]).abs().max())
    worst, rest = moved.nlargest(2)
    return {"name": moved.idxmax(), "worst": worst, "rest": rest, "fresh": max(fresh)}


def drift():
    """after 100 simulated subjects, 20 of 200 items become 2 logits easier. In {DRIFT_TABLES}
    tables, 3 new subjects reveal {found[3]:.0%} of them, 10 reveal {found[10]:.0%}, and 30 reveal
    {found[30]:.0%}. Of the flags, {false:.0%} are false.
    """
    planted, flags = np.arange(200) < 20, {3: [], 10: [], 30: []}
    for rng in map(np.random.default_rng, range(DRIFT_TABLES)):
        level = np.r_[rng.normal(size=100), rng.normal(0.5, 1, 30)]
        logits = np.outer(level, rng.lognormal(0, 0.3, 200)) + rng.normal(-0.5, 1.3, 200)
        logits[100:, planted] += 2
        frame = pd.DataFrame(1.0 * (rng.random(logits.shape) < expit(logits)))
        post = fitted(frame[:100], draws=200)
        for new, rows in flags.items():
            changes = jirt.changes(updated(post, frame[100 : 100 + new]))
            rows.append(changes.items["drifted"][post.data.items])
    counts = np.sum(list(flags.values()), (0, 1))
    found = {new: np.mean(rows, 0)[planted].mean() for new, rows in flags.items()}
    return {"found": found, "false": counts[~planted].sum() / counts.sum()}


def r_squared(scores, predicted):
    return 1 - np.nanmean((scores - predicted) ** 2) / np.nanvar(scores)


def in_interval(post, scores, hidden):
    """Whether each hidden score lies in its 95% predictive interval."""
    draws, edge = post.draws.isel(chain=0), post.model.resolution / 2
    mean = draws["ability"] * draws["discrimination"] + draws["intercept"]
    if "factor" in draws:
        mean += (draws["factor"] * draws["loading"]).sum("dim")
    mean = mean.transpose("draw", "subject", "item").values[:, hidden]
    drawn = np.random.default_rng(0).normal(mean, draws["noise"].values[:, None])
    lower, upper = np.quantile(drawn, [0.025, 0.975], 0).clip(logit(edge), -logit(edge))
    logits = logit(scores[hidden].clip(edge, 1 - edge))
    return (lower - 1e-9 <= logits) & (logits <= upper + 1e-9)


def index():
    """on Epoch AI's 143 models by 37 benchmarks, with 80% missing, Spearman with the published
    index is {spearman[0]:.3f}; least squares on a sigmoid has {spearman[1]:.3f}, and plain means
    {spearman[2]:.2f}. Five-fold R² is {ours:.2f} against least squares' {rival:.2f}, and the 95%
    intervals hold {covered:.0%} of the hidden scores.
    """
    frame = jirt.read(DATA / "epoch/scores.csv").to_wide().astype(float)
    scores, seen, covered = frame.to_numpy(), frame.notna().to_numpy(), []
    ours, rival = np.full((2, *frame.shape), np.nan)
    for fold in folds(seen.sum(), 5):
        hidden = seen.copy()
        hidden[seen] = fold
        post = fitted(frame.mask(hidden))
        ours[hidden] = post.predict().to_numpy()[hidden]
        rival[hidden] = sigmoid_index(frame.mask(hidden))[1][hidden]
        covered += [*in_interval(post, scores, hidden)]
    indices = fitted(frame).summary()["mean"], sigmoid_index(frame)[0], frame.mean(axis=1)
    published = csv("epoch/published_index.csv")["eci"]
    found = {"ours": r_squared(scores, ours), "rival": r_squared(scores, rival)}
    return found | {
        "covered": np.mean(covered),
        "spearman": [x.corr(published, "spearman") for x in indices],
    }


def horizons():
    """of the 16 models of Payne, Miller and Peters (2026), {ours} have their 50% horizon in the
    published interval, and {plain} by a logistic regression for each. jirt's are {ratio:.2f} of the
    published ones at the median.
    """
    study = csv("horizons/published.csv")
    data = jirt.read(DATA / "horizons/runs.csv.gz").annotate(items=csv("horizons/items.csv"))
    table = jirt.horizon(jirt.fit(data), "minutes", cluster="task_family").table
    ours = table["horizon"].xs(0.5, level=1)[study.index]
    plain = np.exp(logistic_horizons(data)["horizon"])[study.index]
    within = [x.between(study["p50q0.025"], study["p50q0.975"]).sum() for x in (ours, plain)]
    return {"ours": within[0], "plain": within[1], "ratio": (ours / study["p50"]).median()}


def timed_tasks(rng, subjects=12, items=240, count=8):
    """Data, and the true log 50% horizons. Families differ in size, length and difficulty."""
    family = rng.choice(count, items, p=rng.dirichlet(np.full(count, 3.0)))
    family[:count] = np.arange(count)
    logs = 3 + rng.normal(0, 1.4, count)[family] + rng.normal(0, 1.4, items)
    ability = rng.normal(0.3, 0.5, subjects)

    def chance(ability, logs, noise, log_slope):
        return expit(2.2 * np.exp(log_slope) * (ability - 0.5 * (logs - 3) - noise))

    noise = rng.normal(0, 0.4, count)[family] + rng.normal(0, 0.6, items)
    scores = rng.binomial(1, chance(ability[:, None], logs, noise, rng.normal(0, 0.35, items)))
    about = pd.DataFrame({"minutes": np.exp(logs), "cluster": family})
    # The noise is symmetric, so the chance is a half where difficulty equals ability.
    truth = pd.Series(3 + 2 * ability).rename(str)
    return jirt.Responses.from_array(scores).annotate(items=about), truth


def families():
    """in {HORIZON_TABLES} simulated tables of tasks in 8 families, intervals for the 50% horizon
    cover {ours:.0%}, and the logistic regression's {plain:.0%}.
    """
    rng, found = np.random.default_rng(SEED), []
    for _ in range(HORIZON_TABLES):
        data, truth = timed_tasks(rng)
        ours = jirt.horizon(jirt.fit(data), "minutes").table.xs(0.5, level=1).loc[truth.index]
        plain = logistic_horizons(data)
        found.append(
            {"ours": inside(np.exp(truth), ours).mean(), "plain": inside(truth, plain).mean()}
        )
    return dict(pd.DataFrame(found).mean())


def priced_tasks(rng, clusters=0, noise=0.6, subjects=12, items=200):
    """Data, and the true means. Stronger subjects, harder items and failures all cost more."""
    ability = rng.normal(0, 0.7, subjects)
    rate = np.exp(ability + rng.normal(0, 0.35, subjects))[:, None]

    def answers(items, groups):
        group = np.arange(items) % groups
        hard = rng.normal(0, 1, groups)[group] + rng.normal(0, 0.8, items)
        own = rng.normal(0, [[[0.5]], [[0.2]]], (2, subjects, groups))[..., group]
        right = rng.random((subjects, items)) < expit(ability[:, None] - hard + own[0])
        logs = 0.4 * hard - 0.3 * right + own[1] + rng.normal(0, noise, right.shape)
        return right, rate * np.exp(logs), group

    score, cost = (x.mean(1) for x in answers(200_000, 200_000)[:2])
    right, spent, group = answers(items, clusters or items)
    subject, item = np.divmod(np.arange(right.size), items)
    long = {"subject": subject, "item": item, "score": right.ravel(), "cost": spent.ravel()}
    long |= {"cluster": group[item]} if clusters else {}
    truth = pd.DataFrame({"score": score, "cost": cost}).rename(str)
    return jirt.Responses.from_long(pd.DataFrame(long)), truth


def frontier():
    """in {COST_TABLES} simulated tables a case, intervals cover {scores} for scores. For costs they
    cover {plain:.0%}, or {clustered:.0%} in 20 clusters, or {tailed:.0%} with long tails.
    """
    cases, found = {"plain": {}, "clustered": {"clusters": 20}, "tailed": {"noise": 1.3}}, {}
    for name, options in cases.items():
        rng, rows = np.random.default_rng(SEED), []
        for _ in range(COST_TABLES):
            data, truth = priced_tasks(rng, **options)
            table = jirt.frontier(jirt.fit(data)).table.loc[truth.index]
            rows.append({x: inside(truth[x], table, f"{x}_").mean() for x in truth})
        found[name] = pd.DataFrame(rows).mean()
    found = pd.DataFrame(found)
    return dict(found.loc["cost"]) | {"scores": span(found.loc["score"], ".0%")}


if __name__ == "__main__":
    print_section("Trends", moves, drift, index, horizons, families, frontier)
