"""Stopping early: wrong verdicts and items used, beside `versus` and beside naive peeking.

Items or clusters are resampled, so the truth for items like these is the set's own difference.
An equal pair is two real subjects whose places are swapped at random, cluster by cluster.
Name `verdicts` or `rivals`, or neither for both.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from common import SHARED, row, table, yardstick

import jirt
from jirt.analysis.verdicts.sequential import SequentialVersus

SEED, REPLICATES, MARGIN = 2026, 300, 0.02
GAPS = {"equal": (0, 1), "0 to 5": (0, 0.05), "5 to 10": (0.05, 0.1), "10 to 12": (0.1, 0.12)}
GAPS |= {"10 or more": (0.1, 1)}


def sets():
    """Each one's chances by subject and item, its clusters, and whether one run is drawn."""
    found = yardstick()
    rates = jirt.read(SHARED / "data/repeats/cruxeval_output.csv.gz").to_wide().to_numpy()
    yield "cruxeval_output, pass rates", rates, None, False
    yield "cruxeval_output, one run", rates, None, True
    for name in ("math500", "swebench"):
        yield name, found.load(name).dropna().to_numpy(), None, False
    scores, _, passage = found.clustered()
    yield "40 clusters of 10", scores, passage, False
    kept = np.arange(len(passage)) % 10 <= passage % 10
    yield "40 clusters of 1 to 10", scores[:, kept], passage[kept], False


def resampled(rng, pair, cluster, is_equal):
    n = cluster.max() + 1
    members = [np.flatnonzero(cluster == x) for x in rng.integers(0, n, n)]
    pair, cluster = pair[:, np.concatenate(members)], np.repeat(range(n), [*map(len, members)])
    return np.where(is_equal & (rng.random(n) < 0.5)[cluster], pair[::-1], pair), cluster


def is_wrong(verdict, truth):
    claims = {"better": truth > 0, "worse": truth < 0, "equivalent": abs(truth) <= MARGIN}
    return not claims.get(verdict, True)


def peeked(differences, cluster):
    """The verdict at the first ordinary interval that excludes 0, from the tenth cluster on."""
    sums = np.bincount(cluster, differences)
    count = np.arange(1, len(sums) + 1)
    mean = sums.cumsum() / count
    variance = ((sums**2).cumsum() / count - mean**2) / np.maximum(count - 1, 1)
    clear = (mean**2 > 1.96**2 * variance + 1e-12) & (count >= 10)
    return "undecided" if not clear.any() else "better" if mean[clear.argmax()] > 0 else "worse"


def trial(rng, pair, cluster, is_equal, draws_run):
    truth = 0 if is_equal else np.diff(pair.mean(1)).item()
    pair, cluster = resampled(rng, pair, cluster, is_equal)
    pair = rng.random(pair.shape) < pair if draws_run else pair
    data = jirt.Responses.from_array(pair.astype(float), subjects="ab")
    data = data.annotate(items=pd.DataFrame({"cluster": cluster}, data.items))
    test = SequentialVersus(data.select(subjects=["a"]), margin=MARGIN, seed=rng.integers(2**31))
    found = test.replay(data, subject="b").table.iloc[0]
    whole = jirt.versus(data, "a", margin=MARGIN).table["verdict"].item()
    return (
        is_wrong(found["verdict"], truth),
        is_wrong(peeked(np.diff(pair.astype(float), axis=0)[0], cluster), truth),
        found["lower"] <= truth <= found["upper"],
        found["verdict"] != "undecided",
        whole != "undecided",
        len(test.items) / len(cluster),
    )


def verdicts(count):
    rng = np.random.default_rng(SEED)
    table("Set | Gap | Wrong | Wrong by peeking | Covered | Decided | By `versus` | Items used")
    for name, scores, cluster, draws_run in sets():
        cluster = np.arange(scores.shape[1]) if cluster is None else cluster
        gaps = np.abs(scores.mean(1)[:, None] - scores.mean(1))
        np.fill_diagonal(gaps, np.nan)
        for label, (low, high) in GAPS.items():
            pairs = rng.choice(np.argwhere((gaps >= low) & (gaps < high)), count)
            found = [trial(rng, scores[x], cluster, label == "equal", draws_run) for x in pairs]
            row(name, label, *(f"{x:.1%}" for x in np.mean(found, 0)))


def rivals(count):
    """`AdaptiveTest(rival=)`: a quarter of the subjects are new, each against a fitted one."""
    rng, found = np.random.default_rng(SEED), yardstick()
    scores, _, passage = found.clustered()
    frames = {x: found.load(x).dropna() for x in ("math500", "swebench")}
    table("Set | Wrong | Decided | Items at 10 points or more | Score covered, at a decision")
    for name, frame in (frames | {"40 clusters of 10": pd.DataFrame(scores)}).items():
        data = jirt.Responses.from_wide(frame)
        if name not in frames:
            data = data.annotate(items=pd.DataFrame({"cluster": passage}, data.items))
        new, old = np.split(rng.permutation(data.subjects), [len(frame) // 4])
        post, means, rows = jirt.fit(data.select(subjects=old)), data.to_wide().mean(axis=1), []
        for seed in range(count):
            subject, rival = rng.choice(new), rng.choice(old)
            test = jirt.AdaptiveTest(post, rival=rival, seed=seed)
            own = test.replay(data, subject=subject).table.iloc[0]
            gap, is_decided = means[subject] - means[rival], test.decision is not None
            covered = own["score_lower"] - 1e-9 <= means[subject] <= own["score_upper"] + 1e-9
            wrong = is_decided and np.sign(gap) != (1 if test.decision == "above" else -1)
            used = own["items"] / frame.shape[1] if abs(gap) >= 0.1 else np.nan
            rows.append([wrong, is_decided, used, covered if is_decided else np.nan])
        row(name, *(f"{x:.1%}" for x in np.nanmean(rows, 0)))


if __name__ == "__main__":
    warnings.simplefilter("ignore", jirt.FitWarning)
    for study in sys.argv[1:] or ["verdicts", "rivals"]:
        {"verdicts": verdicts, "rivals": rivals}[study](REPLICATES)
