"""How few items will do, to score a new subject or to tell it from a baseline?"""

from functools import cache

import numpy as np
import pandas as pd
from common import DATA, SEED, fitted, print_section, span, with_benchmarks, yardstick

import jirt
from jirt.analysis.verdicts.sequential import SequentialVersus

SIZES = {"math500": 50, "swebench": 50, "helm_lite": 100, "mmlu_pro": 100, "openllm_v2": 100}
SIZES |= {"metabench": 100, "cruxeval": 50}
GROUPED = ("helm_lite", "openllm_v2", "metabench")
SPLITS = {"Random": 20, "Stronger": 20, "Stronger, 15": 8}
BATCH, MOST_NEW, MOST_SUBJECTS = 5, 40, 800
MARGIN, TRIALS = 0.02, 300
GAPS = {"equal": (0, 1), "under 5": (0, 0.05), "5 to 10": (0.05, 0.1), "10 to 12": (0.1, 0.12)}
GAPS |= {"wide": (0.1, 1)}


def cruxeval():
    """The share of ten runs that were right."""
    return jirt.read(DATA / "repeats/cruxeval_output.csv.gz").to_wide()


@cache
def complete(name):
    """Without gaps, so that every subject's full score is known."""
    if name == "cruxeval":
        rates = cruxeval()
        frame = (np.random.default_rng(0).random(rates.shape) < rates).astype(float)  # one run each
    else:
        frame = yardstick.load(name)
    frame = max(frame.dropna(), frame.dropna(axis=1), key=lambda x: x.size)
    return frame.sample(MOST_SUBJECTS, random_state=0) if len(frame) > MOST_SUBJECTS else frame


def splits(name, case):
    """For each seed: the fit, and the new subjects."""
    post, frame = None, complete(name)
    for seed in range(SPLITS[case]):
        rng = np.random.default_rng(seed)
        new, known = np.split(rng.permutation(frame.index), [len(frame) // 4])
        if case != "Random":
            ranked = frame.mean(axis=1).sort_values().index
            known, new = ranked[: max(len(frame) // 2, 15)], ranked[-int(0.3 * len(frame)) :]
        if case == "Stronger, 15":
            known = rng.permutation(known)[:15]
        if post is None or case != "Stronger":
            make = with_benchmarks if name in GROUPED else jirt.Responses.from_wide
            post = jirt.fit(make(frame.loc[known]), draws=200)
        yield seed, post, frame.loc[np.random.default_rng(seed).permutation(new)[:MOST_NEW]]


def selected(post, data, size, seed):
    """A fixed subset errs alike for all its subjects, so each split takes several."""
    for again in range(3):
        subset = jirt.select(post, size=size, strategy="balanced", seed=seed + 1000 * again)
        yield jirt.score(post, data.select(items=subset.items), subset=subset).table


def adaptive(post, data, size, seed):
    def replayed(number, subject):
        test = jirt.AdaptiveTest(post, seed=1000 * seed + number, budget=size)
        return test.replay(data, subject=subject, batch=BATCH).table

    yield pd.concat(replayed(*x) for x in enumerate(data.subjects))


def errors(name, case):
    """For each method, its error over a plain mean's, and its coverage."""
    size, found = SIZES[name], {selected: [], adaptive: []}
    for seed, post, new in splits(name, case):
        truth, plain = new.mean(axis=1), new.var(axis=1) * (1 / size - 1 / new.shape[1])
        for method, rows in found.items():
            for own in method(post, jirt.Responses.from_wide(new), size, seed):
                covered = truth.between(own["score_lower"], own["score_upper"])
                rows.append([x.mean() for x in ((own["score"] - truth) ** 2, plain, covered)])
    means = (np.mean(x, 0) for x in found.values())
    return [f"{np.sqrt(error / plain):.2f} ({covered:.0%})" for error, plain, covered in means]


def scores():
    """the error in a new subject's full score, over that of a plain mean of as many random items,
    with the coverage of its 95% interval. There are 50 items on math500, swebench and cruxeval, and
    100 elsewhere. *Random*: a quarter of the subjects is new. *Stronger*: the weaker half is
    fitted, or 15 of it, and the top 30% are new. A row has {SPLITS[Random]} splits, or
    {SPLITS[Stronger, 15]} with 15 fitted, and a ratio varies by about 0.04 with the seeds.
    Constants were chosen on the first three sets, and a correction for stronger subjects was added
    after a look at metabench.
    """
    rows = [f"{case}: {method}" for case in SPLITS for method in ("`select`", "adaptive")]
    return pd.DataFrame({x: [y for case in SPLITS for y in errors(x, case)] for x in SIZES}, rows)


def top_tenth():
    """on three sets, held-out subjects' abilities from the most informative tenth of the items have
    Spearman {informative} with those from all; from a random tenth, {random}.
    """
    found = []
    for name in ("math500", "swebench", "helm_lite"):
        frame = yardstick.load(name).dropna()
        for rng in map(np.random.default_rng, range(3)):
            new = frame.loc[rng.permutation(frame.index)[: len(frame) // 4]]
            post, data = fitted(frame.drop(new.index), draws=200), jirt.Responses.from_wide(new)
            best = jirt.information(post).table["information"].sort_values().index[::-1]
            tenths = (data.select(items=x[: len(x) // 10]) for x in (best, rng.permutation(best)))
            whole, *few = (jirt.score(post, x).table["ability"] for x in (data, *tenths))
            found.append([name, *(x.corr(whole, "spearman") for x in few)])
    means = pd.DataFrame(found, columns=["set", "informative", "random"]).groupby("set").mean()
    return {kind: span(x, ".2f") for kind, x in means.items()}


def information():
    """on psn, held-out scores from 50 to 1,000 items have Spearman {expected} with the full ones by
    expected information, {point} by point information, and {random} at random. At the top ability,
    point information is under 0.001 for {collapsed:.1%} of the items.
    """
    frame = yardstick.load("psn")
    data, truth = jirt.Responses.from_wide(frame), frame.mean(axis=1)
    thirds = np.split(np.random.default_rng(0).permutation(frame.index), 3)
    fits = [(fitted(frame.drop(who), draws=200), who) for who in thirds]

    def spearman(kind, size):
        found = []
        for post, who in fits:
            items = jirt.select(post, size=size, strategy=kind, balance=False).items
            found.append(jirt.score(post, data.select(subjects=who, items=items)).table["score"])
        return pd.concat(found).corr(truth, "spearman")

    kinds, sizes = ("expected", "point", "random"), (50, 100, 200, 500, 1000)
    found = {kind: span([spearman(kind, x) for x in sizes], ".2f") for kind in kinds}
    at_top = jirt.information(jirt.fit(data, draws=200), kind="point").table["at_top"]
    return found | {"collapsed": (at_top < 1e-3).mean()}


def is_wrong(verdict, truth):
    claims = {"better": truth > 0, "worse": truth < 0, "equivalent": abs(truth) <= MARGIN}
    return not claims.get(verdict, True)


def peeked(sums):
    """The verdict at the first ordinary interval that excludes 0, from the tenth cluster on."""
    count = np.arange(1, len(sums) + 1)
    mean = sums.cumsum() / count
    variance = ((sums**2).cumsum() / count - mean**2) / np.maximum(count - 1, 1)
    clear = (mean**2 > 1.96**2 * variance + 1e-12) & (count >= 10)
    return "undecided" if not clear.any() else "better" if mean[clear.argmax()] > 0 else "worse"


def raced(rng, pair, truth, cluster=None):
    """One comparison, stopped as soon as it is clear."""
    cluster = np.arange(pair.shape[1]) if cluster is None else cluster
    data = jirt.Responses.from_array(pair := pair.astype(float), subjects="ab")
    data = data.annotate(items=pd.DataFrame({"cluster": cluster, "benchmark": 0}, data.items))
    test = SequentialVersus(data.select(subjects=["a"]), margin=MARGIN, seed=rng.integers(2**31))
    answers = data.to_wide().loc["b"].to_dict()
    while not test.done:  # Eight at a time, and the last begun finishes first.
        test.record({x: answers[x] for x in test.draw(8)[::-1]})
    sums = rng.permutation(np.bincount(cluster, np.nan_to_num(pair[1] - pair[0])))
    return {
        "wrong": is_wrong(test.result().table["verdict"].item(), truth),
        "peeking": is_wrong(peeked(sums), truth),
        "used": len(test.items) / len(cluster),
    }


def stopping():
    """on cruxeval's real pairs, with no fit and a margin of 2 points, gaps of 10 points or more
    took {used[wide]:.0%} of the items and gaps under 5 took {used[under 5]:.0%}; {unequal:.0%} of
    verdicts were wrong. On {TRIALS} equal pairs, made by halving one subject's ten runs,
    {wrong:.1%} were wrong, against {peeking:.0%} by stopping at the first ordinary interval that
    excludes 0.
    """
    rng, rates = np.random.default_rng(SEED), cruxeval().to_numpy()
    right = (10 * rates[rng.integers(len(rates), size=TRIALS)]).round().astype(int)
    first = rng.hypergeometric(right, 10 - right, 5)
    equal = pd.DataFrame(raced(rng, x, 0) for x in np.stack([first, right - first], 1) / 5).mean()
    pairs = rates[rng.permuted(np.transpose(np.triu_indices(len(rates), 1)), axis=1)]
    gaps = np.diff(pairs.mean(2)).ravel()
    found = pd.DataFrame(raced(rng, *x) for x in zip(pairs, gaps, strict=True))
    used = {
        k: found["used"][(abs(gaps) >= a) & (abs(gaps) < b)].mean() for k, (a, b) in GAPS.items()
    }
    return dict(equal) | {"used": used, "unequal": found["wrong"].mean()}


def redrawn(rng, pair, cluster, is_equal):
    """The clusters are resampled, so the truth for items like these is the pair's own gap.

    An equal pair is two real subjects whose places are swapped at random, cluster by cluster.
    """
    truth, n = 0 if is_equal else np.diff(pair.mean(1)).item(), cluster.max() + 1
    members = [np.flatnonzero(cluster == x) for x in rng.integers(0, n, n)]
    pair, cluster = pair[:, np.concatenate(members)], np.repeat(range(n), [*map(len, members)])
    pair = np.where(is_equal & (rng.random(n) < 0.5)[cluster], pair[::-1], pair)
    return raced(rng, rng.random(pair.shape) < pair, truth, cluster)


def one_run():
    """with one run an item, resampled, {wrong} of {TRIALS} verdicts on equal pairs were wrong on
    three real sets. Gaps of 10 points or more took {used} of the items, but {clustered:.0%} in 40
    simulated clusters of 1 to 10 items.
    """
    rng, wrong, used = np.random.default_rng(SEED), [], []
    sets = [cruxeval(), *(yardstick.load(x).dropna() for x in ("math500", "swebench"))]
    sets = [(x.to_numpy(), np.arange(x.shape[1])) for x in sets]
    table, _, passage = yardstick.clustered()
    kept = np.arange(len(passage)) % 10 <= passage % 10
    for chances, cluster in [*sets, (table[:, kept], passage[kept])]:
        gaps, found = np.abs(chances.mean(1)[:, None] - chances.mean(1)), {}
        np.fill_diagonal(gaps, np.nan)
        for label, (low, high) in GAPS.items():
            pairs = rng.choice(np.argwhere((gaps >= low) & (gaps < high)), TRIALS)
            trials = (redrawn(rng, chances[x], cluster, label == "equal") for x in pairs)
            found[label] = pd.DataFrame(trials).mean()
        wrong.append(found["equal"]["wrong"])
        used.append(found["wide"]["used"])
    return {"wrong": span(wrong[:3], ".1%"), "used": span(used[:3], ".0%"), "clustered": used[3]}


if __name__ == "__main__":
    print_section("Few items", scores, top_tenth, information, stopping, one_run)
