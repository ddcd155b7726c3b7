"""An index from benchmark-level scores with most cells missing, beside least squares and means.

Name any of `epoch`, `averaged` and `simulated` to run only those.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from common import SHARED, machine, row, table, yardstick
from scipy.optimize import least_squares
from scipy.special import expit, logit

import jirt

DATA = SHARED / "data"
SPLITS, TABLES = 3, 5


def by_mean(scores):
    """Each method gives an index, every cell's prediction, and any posterior."""
    index, overall = scores.mean(axis=1), scores.stack().mean()
    return index, np.add.outer(index.values, scores.mean().values - overall), None


def by_least_squares(frame):
    """On ``sigmoid(slope * (ability - difficulty))``, with a light ridge."""
    (subjects, items), (row, column) = frame.shape, np.nonzero(frame.notna().to_numpy())
    scores, cell = frame.to_numpy()[row, column], np.arange(len(row))
    start = np.r_[np.zeros(subjects + items), np.ones(items)]
    ridge = np.sqrt(0.1 / len(start))

    def residuals(x):
        ability, difficulty, slope = np.split(x, [subjects, subjects + items])
        fitted = expit(slope[column] * (ability[row] - difficulty[column]))
        return np.r_[fitted - scores, ridge * (x - start)]

    def jacobian(x):
        ability, difficulty, slope = np.split(x, [subjects, subjects + items])
        gap = ability[row] - difficulty[column]
        rise = expit(slope[column] * gap) * expit(-slope[column] * gap)
        found = np.zeros((len(row), len(x)))
        found[cell, row] = rise * slope[column]
        found[cell, subjects + column] = -rise * slope[column]
        found[cell, subjects + items + column] = rise * gap
        return np.r_[found, ridge * np.eye(len(x))]

    best = least_squares(residuals, start, jacobian, ftol=1e-5).x
    ability, difficulty, slope = np.split(best, [subjects, subjects + items])
    predicted = expit(slope[None] * (ability[:, None] - difficulty[None]))
    return pd.Series(ability, frame.index), predicted, None


def by_jirt(frame, model=None):
    post = jirt.fit(jirt.Responses.from_wide(frame), model)
    return post.summary()["mean"].set_axis(frame.index), post.predict().to_numpy(), post


METHODS = {
    "Means": by_mean,
    "Least squares": by_least_squares,
    "One dimension": lambda frame: by_jirt(frame, "lego-cm"),
    "Default": by_jirt,
}


def r_squared(scores, predicted):
    return 1 - np.nanmean((scores - predicted) ** 2) / np.nanvar(scores)


def in_interval(post, frame, hidden):
    """Whether each hidden score lies in its 95% predictive interval."""
    draws, edge = post.draws.isel(chain=0), post.model.resolution / 2
    mean = draws["ability"] * draws["discrimination"] + draws["intercept"]
    if "factor" in draws:
        mean += (draws["factor"] * draws["loading"]).sum("dim")
    mean = mean.transpose("draw", "subject", "item").values[:, hidden]
    drawn = np.random.default_rng(0).normal(mean, draws["noise"].values[:, None])
    lower, upper = np.quantile(drawn, [0.025, 0.975], 0).clip(logit(edge), -logit(edge))
    scores = logit(frame.to_numpy()[hidden].clip(edge, 1 - edge))
    return (lower - 1e-9 <= scores) & (scores <= upper + 1e-9)


def epoch():
    frame = jirt.read(DATA / "epoch/scores.csv").to_wide().astype(float)
    published = pd.read_csv(DATA / "epoch/published_index.csv", index_col=0)["eci"]
    seen = frame.notna().to_numpy()
    table("epoch | Spearman with the published index | Five-fold R², by split | Scores covered")
    for name, method in METHODS.items():
        found, covered = [], []
        for seed in range(SPLITS):
            fold, predicted = np.full(seen.shape, -1), np.full(seen.shape, np.nan)
            fold[seen] = np.random.default_rng(seed).permutation(seen.sum()) % 5
            for hidden in (fold == k for k in range(5)):
                _, own, post = method(frame.mask(hidden))
                predicted[hidden] = own[hidden]
                covered += [*in_interval(post, frame, hidden)] if post else []
            found.append(f"{r_squared(frame.to_numpy(), predicted):.3f}")
        spearman = method(frame)[0].corr(published, "spearman")
        row(name, f"{spearman:.3f}", ", ".join(found), f"{np.mean(covered):.1%}" if covered else "")


def with_holes(frame, seed):
    """Each subject keeps half the benchmarks, and at most 7: the stronger, the harder ones."""
    strength, hardness = frame.mean(axis=1).rank(pct=True), (-frame.mean()).rank(pct=True)
    distance = np.abs(np.subtract.outer(strength.to_numpy(), hardness.to_numpy()))
    distance += np.random.default_rng(seed).normal(0, 0.25, frame.shape)
    return frame.where(distance.argsort(1).argsort(1) < np.clip(frame.shape[1] // 2, 3, 7))


def judge(label, cases, is_true=False):
    """Each case is a whole table, and the index that it should give."""
    for name, method in METHODS.items():
        found = []
        for seed, (frame, index) in enumerate(cases):
            kept = with_holes(frame, seed)
            hidden = (kept.isna() & frame.notna()).to_numpy()
            own, predicted, post = method(kept)
            figures = {"Spearman": own.corr(index, "spearman")}
            figures["R²"] = r_squared(frame.to_numpy()[hidden], predicted[hidden])
            if post:
                figures["scores"] = in_interval(post, frame, hidden).mean()
            if post and is_true:
                ends = post.summary()[["lower", "upper"]].to_numpy().T
                figures["abilities"] = index.between(*ends).mean()
            found.append(figures)
        means = pd.DataFrame(found).mean()
        shares = (f"{means[x]:.1%}" if x in means else "" for x in ("scores", "abilities"))
        row(label, name, *(f"{x:.3f}" for x in means[:2]), *[*shares][: 1 + is_true])


def averaged_tables():
    """Real answers, averaged by benchmark or topic; and by fifths of each in difficulty."""
    categories = pd.read_csv(DATA / "mmlu_pro/items.csv.gz", index_col=0)["category"]
    for name in ("mmlu_pro", "psn", "helm_lite", "openllm_v2", "metabench"):
        answers = yardstick().load(name)
        answers = answers[answers.notna().mean(axis=1) > 0.95]
        answers = answers.sample(min(len(answers), 150), random_state=0)
        labels = answers.columns.to_series().str.partition(".")[0]
        labels = categories[answers.columns] if name == "mmlu_pro" else labels
        if labels.nunique() < 10:
            fifths = np.ceil(5 * answers.mean().groupby(labels).rank(method="first", pct=True))
            name, labels = f"{name}, in fifths", labels + fifths.astype(str)
        yield name, answers.T.groupby(labels).mean().T


def averaged():
    table(
        "Table | Method | Spearman with the whole table's mean | R² in the holes | Scores covered"
    )
    for name, frame in averaged_tables():
        judge("{}, {} x {}".format(name, *frame.shape), [(frame, frame.mean(axis=1))] * SPLITS)


def simulated_table(seed, second):
    """Shares of 200 questions. Each benchmark has its own noise, which the model does not."""
    rng = np.random.default_rng(seed)
    ability, factor = rng.normal(size=(2, 140))
    difficulty, slope = rng.normal(0, 1.2, 36), rng.lognormal(0, 0.4, 36)
    logits = slope[None] * (ability[:, None] - difficulty[None])
    logits += np.outer(factor, rng.normal(0, second, 36))
    logits += rng.normal(0, rng.uniform(0.15, 0.45, 36), logits.shape)
    scores = pd.DataFrame(rng.binomial(200, expit(logits)) / 200)
    return scores, pd.Series((ability - ability.mean()) / ability.std())


def simulated():
    table(
        "Second ability | Method | Spearman | R² in the holes | Scores covered | Abilities covered"
    )
    for second in (0, 0.3):
        judge(second, [simulated_table(seed, second) for seed in range(TABLES)], is_true=True)


if __name__ == "__main__":
    yardstick()
    warnings.simplefilter("ignore", jirt.FitWarning)
    print(f"On {machine()}")
    for study in (epoch, averaged, simulated):
        if study.__name__ in sys.argv[1:] or not sys.argv[1:]:
            study()
