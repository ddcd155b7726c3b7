"""Covariates: held-out items and agents of real sets, coverage in simulation, and the cost.

Usage: python benchmarks/covariates.py [items] [noise] [agents] [coverage] [size]

The rival is two steps: a Rasch estimate, and then a ridge regression whose penalty is chosen by
leave-one-out. The rows for embeddings need sentence-transformers.
"""

import sys
import time
import warnings
import zlib
from importlib.util import find_spec

import numpy as np
import pandas as pd
from common import SHARED, in_fresh_process, peak_gigabytes, row, table, yardstick
from scipy.special import expit
from scipy.stats import rankdata

import jirt
from jirt.models import Rasch, TwoPL

SEEDS = range(3)


def read(path):
    return pd.read_csv(SHARED / "data" / path, index_col=0)


def folds(count, number, seed):
    return np.array_split(np.random.default_rng(seed).permutation(count), number)


def ridge(features, target, new):
    centre, level = features.mean(0), target.mean()
    left, sizes, right = np.linalg.svd(features - centre, full_matrices=False)
    along = left.T @ (target - level)

    def left_out_error(penalty):
        kept = sizes**2 / (sizes**2 + penalty)
        leverage = left**2 @ kept + 1 / len(target)
        return np.mean(((target - level - left @ (kept * along)) / (1 - leverage)) ** 2)

    penalty = min(np.logspace(-2, 4, 25), key=left_out_error)
    return level + (new - centre) @ right.T @ (sizes / (sizes**2 + penalty) * along)


def as_matrix(metadata):
    def block(column):
        if column.dtype.kind in "if":
            return ((column - column.mean()) / column.std()).to_numpy()[:, None]
        is_vector = isinstance(column.iloc[0], np.ndarray)
        return np.stack(column) if is_vector else pd.get_dummies(column).to_numpy(float)

    return np.hstack([block(column) for _, column in metadata.items()])


def two_steps(scores, metadata, hidden):
    seen = np.setdiff1d(np.arange(scores.shape[1]), hidden)
    found, features = (
        jirt.estimate(jirt.Responses.from_wide(scores.iloc[:, seen]), Rasch()),
        as_matrix(metadata),
    )
    ease = ridge(features[seen], found.items["intercept"].to_numpy(), features[hidden])
    return expit(found.subjects["ability"].to_numpy()[:, None] + ease[None])


def one_step(scores, metadata, hidden):
    train = scores.copy()
    train.iloc[:, hidden] = np.nan
    data = jirt.Responses.from_wide(train)
    data = data.annotate(items=metadata) if metadata.shape[1] else data
    post = jirt.fit(data, TwoPL(item_covariates=list(metadata.columns)))
    return post.predict(items=scores.columns[hidden]).to_numpy()


def judged(method, scores, metadata):
    """AUC and log loss on held-out items: five folds, and the mean over several deals."""
    found, right = [], scores.to_numpy() > 0
    for seed in SEEDS:
        chance = np.empty(scores.shape)
        for hidden in folds(scores.shape[1], 5, seed):
            chance[:, hidden] = method(scores, metadata.loc[scores.columns], hidden)
        ranks, hits = rankdata(chance).reshape(chance.shape), right.sum()
        auc = (ranks[right].sum() - hits * (hits + 1) / 2) / hits / (~right).sum()
        found.append((auc, yardstick().log_loss(right, chance)))
    return np.mean(found, 0)


def character_grams(texts, width=2048):
    """Hashed TF-IDF of runs of 2 to 4 characters."""
    counts = np.zeros((len(texts), width))
    for own, text in zip(counts, texts, strict=True):
        grams = (text[k : k + n] for n in (2, 3, 4) for k in range(len(text) - n + 1))
        np.add.at(own, [zlib.crc32(x.encode()) % width for x in grams], 1)
    weighted = np.log1p(counts) * np.log(len(texts) / np.maximum((counts > 0).sum(0), 1))
    return list(weighted / np.linalg.norm(weighted, axis=1, keepdims=True))


def item_sets():
    for name in ("swebench_verified", "terminalbench"):
        scores = read(f"swebench_agents/{name}.csv.gz")
        yield name, "15 ratings", scores, read(f"swebench_agents/{name}_features.csv")
        yield name, "Human labels", scores, read(f"swebench_agents/{name}_items.csv")
    scores, texts = read("math500/cbmm_math500.csv.gz"), read("math500/math500_text.csv.gz")["text"]
    length = np.log(texts.str.len()).to_frame("length")
    yield "math500", "Level and subject", scores, read("math500/math500_items.csv")
    yield (
        "math500",
        "Character n-grams and length",
        scores,
        length.assign(grams=character_grams(texts)),
    )
    if find_spec("sentence_transformers"):
        from sentence_transformers import SentenceTransformer

        vectors = list(
            SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode(list(texts))
        )
        yield "math500", "all-MiniLM-L6-v2 and length", scores, length.assign(embedding=vectors)


def items():
    table("Set | Covariates | jirt: AUC, log loss | Two steps | No covariates")
    for name, what, scores, metadata in item_sets():
        ways = (one_step, metadata), (two_steps, metadata), (one_step, metadata[[]])
        found = (judged(method, scores.astype(float), own) for method, own in ways)
        row(name, what, *(f"{auc:.3f}, {loss:.3f}" for auc, loss in found))


def noise():
    table("Set | Added log loss: one number | 15 numbers | 10 levels | A vector of 384")
    sets = (
        "swebench_agents/swebench_verified",
        "swebench_agents/terminalbench",
        "math500/cbmm_math500",
    )
    for path in sets:
        scores = read(f"{path}.csv.gz").astype(float)
        count, costs = scores.shape[1], []
        plain = judged(one_step, scores, pd.DataFrame(index=scores.columns))[1]
        for rng in map(np.random.default_rng, range(3)):
            numbers = pd.DataFrame(rng.normal(size=(count, 15)), scores.columns).add_prefix("x")
            kinds = [
                numbers[["x0"]],
                numbers,
                numbers[[]].assign(level=rng.choice(list("abcdefghij"), count)),
                numbers[[]].assign(vector=list(rng.normal(size=(count, 384)))),
            ]
            costs.append([judged(one_step, scores, x)[1] - plain for x in kinds])
        row(path.rpartition("/")[2], *(f"{x:.4f}" for x in np.mean(costs, 0)))


def agents():
    table("Held-out agents of terminalbench | Mean error, points | Coverage of 95% intervals")
    scores = read("swebench_agents/terminalbench.csv.gz").astype(float)
    metadata = read("swebench_agents/terminalbench_models.csv").loc[scores.index]
    actual, features = scores.mean(axis=1), as_matrix(metadata[["llm", "scaffold"]])
    found = {}
    for seed in SEEDS:
        for hidden in folds(len(scores), 10, seed):
            ids, seen = scores.index[hidden], np.setdiff1d(np.arange(len(scores)), hidden)
            train = scores.copy()
            train.loc[ids] = np.nan
            data = jirt.Responses.from_wide(train).annotate(subjects=metadata)
            for terms in (["llm", "scaffold"], []):
                own = jirt.rank(jirt.fit(data, TwoPL(subject_covariates=terms))).table.loc[ids]
                inside = actual[ids].between(own["score_lower"], own["score_upper"])
                error = (own["expected_score"] - actual[ids]).abs()
                found.setdefault(" and ".join(terms) or "No covariates", []).append(
                    np.c_[error, inside]
                )
            rasch = jirt.estimate(jirt.Responses.from_wide(scores.iloc[seen]), Rasch())
            ability = ridge(features[seen], rasch.subjects["ability"].to_numpy(), features[hidden])
            guess = expit(ability[:, None] + rasch.items["intercept"].to_numpy()[None]).mean(1)
            found.setdefault("Two steps", []).append(
                np.c_[abs(guess - actual[ids]), np.nan * guess]
            )
    for name, own in found.items():
        error, inside = np.concatenate(own).mean(0)
        row(name, f"{100 * error:.2f}", "" if np.isnan(inside) else f"{inside:.1%}")


def simulated(rng, subjects, count, width, heavy_tails=False):
    """Difficulty follows a length, a topic and a vector; slopes are log-normal."""
    metadata = pd.DataFrame(index=[f"item_{k}" for k in range(count)])
    topic, vectors = rng.integers(8, size=count), rng.normal(size=(count, width)).astype(np.float32)
    topic[-count // 20 :] = 8  # a level that no item with scores has
    length = rng.normal(size=count)
    residual = rng.standard_t(3, count) / 2 if heavy_tails else rng.normal(0, 0.8, count)
    hardness = 0.7 * length + rng.normal(0, 0.5, 9)[topic] + residual
    hardness += vectors @ rng.normal(0, 0.7 / width**0.5, width)
    ability, slope = rng.normal(size=subjects), rng.lognormal(0, 0.35, count)
    ability = (ability - ability.mean()) / ability.std()
    scores = rng.random((subjects, count)) < expit(np.outer(ability, slope) - hardness)
    metadata = metadata.assign(
        minutes=np.exp(length), topic=[f"t{x}" for x in topic], text=list(vectors)
    )
    return pd.DataFrame(scores, columns=metadata.index, dtype=float), metadata, slope, hardness


def coverage(replicates=30):
    table(
        "Simulated | Held-out difficulty | Held-out intercept | Of an unseen level | Effect of length"
    )
    model = TwoPL(item_covariates=["log(minutes)", "topic", "text"])
    designs = (50, 300, 16, False), (12, 500, 384, False), (200, 60, 8, False), (50, 300, 16, True)
    for subjects, count, width, heavy_tails in designs:
        found = []
        for rng in map(np.random.default_rng, range(replicates)):
            scores, metadata, slope, hardness = simulated(rng, subjects, count, width, heavy_tails)
            held = slice(-count // 5, None)
            scores.iloc[:, held] = np.nan
            post = jirt.fit(jirt.Responses.from_wide(scores).annotate(items=metadata), model)
            truths = {"difficulty": hardness / slope, "intercept": -hardness, "item_effect": 0.7}
            inside = [
                (x <= (own := post.summary(k))["upper"]) & (own["lower"] <= x)
                for k, x in truths.items()
            ]
            shares = [x.iloc[held].mean() for x in inside[:2]]
            found.append([*shares, inside[1].iloc[-count // 20 :].mean(), inside[2].iloc[0]])
        name = f"{subjects} x {count}, a vector of {width}" + ", heavy tails" * heavy_tails
        row(name, *(f"{x:.1%}" for x in np.mean(found, 0)))


def _cost(subjects, terms):
    scores, metadata, *_ = simulated(np.random.default_rng(0), subjects, 10_000, 768)
    data, seconds = jirt.Responses.from_wide(scores).annotate(items=metadata), []
    for _ in range(2):
        began = time.perf_counter()
        jirt.fit(data, TwoPL(item_covariates=terms))
        seconds.append(time.perf_counter() - began)
    return *seconds, peak_gigabytes()


def size():
    table("Subjects, on 10,000 items | Cold, s: plain, 768 covariates | Warm, s | Peak, GB")
    for subjects in (30, 100, 500, 2000):
        plain, wide = (in_fresh_process(_cost, subjects, x) for x in ([], ["text"]))
        row(
            subjects, *(f"{a:.2f}, {b:.2f} ({b / a:.1f})" for a, b in zip(plain, wide, strict=True))
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", jirt.FitWarning)
    yardstick()
    for part in (items, noise, agents, coverage, size):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
