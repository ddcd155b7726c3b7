"""Stopping early: wrong verdicts and items used, beside `versus` and beside naive peeking.

Arguments: the studies to run, as in `recorded,awkward`, and the runs for each row.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from common import SHARED, row, table, yardstick

import jirt
from jirt.analysis.verdicts.sequential import SequentialVersus

SEED, MARGIN = 2026, 0.02
HEADING = "Runs | Wrong | Wrong by peeking | Covered | Decided | By `versus` | Items used"
GAPS = {"equal": (0, 1), "0 to 5": (0, 0.05), "5 to 10": (0.05, 0.1), "10 to 12": (0.1, 0.12)}
GAPS |= {"10 or more": (0.1, 1)}


def cruxeval():
    return jirt.read(SHARED / "data/repeats/cruxeval_output.csv.gz").to_wide().to_numpy()


def sets():
    """Each one's chances by subject and item, and its clusters."""
    found = yardstick()
    yield "cruxeval_output, one run", cruxeval(), None
    for name in ("math500", "swebench"):
        yield name, found.load(name).dropna().to_numpy(), None
    scores, _, passage = found.clustered()
    kept = np.arange(len(passage)) % 10 <= passage % 10
    yield "simulated, 40 clusters of 1 to 10", scores[:, kept], passage[kept]


def resampled(rng, pair, cluster, is_equal):
    n = cluster.max() + 1
    members = [np.flatnonzero(cluster == x) for x in rng.integers(0, n, n)]
    pair, cluster = pair[:, np.concatenate(members)], np.repeat(range(n), [*map(len, members)])
    return np.where(is_equal & (rng.random(n) < 0.5)[cluster], pair[::-1], pair), cluster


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


def judged(rng, pair, truth, cluster=None, benchmark=0, budget=None):
    """One comparison's part in each column of `HEADING`."""
    cluster = np.arange(pair.shape[1]) if cluster is None else cluster
    data = jirt.Responses.from_array(pair := pair.astype(float), subjects="ab")
    about = pd.DataFrame({"cluster": cluster, "benchmark": benchmark}, data.items)
    data, seed = data.annotate(items=about), rng.integers(2**31)
    test = SequentialVersus(data.select(subjects=["a"]), margin=MARGIN, seed=seed, budget=budget)
    answers = data.to_wide().loc["b"].to_dict()
    while not test.done:  # Eight at a time, and the last begun finishes first.
        test.record({x: answers[x] for x in test.draw(8)[::-1]})
    found = test.result().table.iloc[0]
    whole = jirt.versus(data, "a", margin=MARGIN).table["verdict"].item()
    sums = rng.permutation(np.bincount(cluster, np.nan_to_num(pair[1] - pair[0])))
    return (
        is_wrong(found["verdict"], truth),
        is_wrong(peeked(sums[:budget]), truth),
        found["lower"] <= truth <= found["upper"],
        found["verdict"] != "undecided",
        whole != "undecided",
        len(test.items) / len(cluster),
    )


def report(found, *labels):
    row(*labels, len(found), *(f"{x:.1%}" for x in np.mean(found, 0)))


def recorded(count):
    """Every pair of CRUXEval's subjects. An equal pair is one subject's ten runs, in halves."""
    rng, rates = np.random.default_rng(SEED), cruxeval()
    table(f"Gap | {HEADING}")
    right = (10 * rates[rng.integers(len(rates), size=count)]).round().astype(int)
    first = rng.hypergeometric(right, 10 - right, 5)
    report([judged(rng, x, 0) for x in np.stack([first, right - first], 1) / 5], "equal")
    pairs = rates[rng.permuted(np.transpose(np.triu_indices(len(rates), 1)), axis=1)]
    gaps = np.diff(pairs.mean(2)).ravel()
    found = np.array([judged(rng, *x) for x in zip(pairs, gaps, strict=True)])
    for label, (low, high) in list(GAPS.items())[1:]:
        report(found[(abs(gaps) >= low) & (abs(gaps) < high)], label)


def redrawn(count):
    """Items or clusters are resampled, so the truth for items like these is the set's own gap.

    An equal pair is two real subjects whose places are swapped at random, cluster by cluster.
    """
    rng = np.random.default_rng(SEED)

    def trial(pair, cluster, is_equal):
        truth = 0 if is_equal else np.diff(pair.mean(1)).item()
        pair, cluster = resampled(rng, pair, cluster, is_equal)
        return judged(rng, rng.random(pair.shape) < pair, truth, cluster)

    table(f"Set | Gap | {HEADING}")
    for name, scores, cluster in sets():
        cluster = np.arange(scores.shape[1]) if cluster is None else cluster
        gaps = np.abs(scores.mean(1)[:, None] - scores.mean(1))
        np.fill_diagonal(gaps, np.nan)
        for label, (low, high) in GAPS.items():
            pairs = rng.choice(np.argwhere((gaps >= low) & (gaps < high)), count)
            report([trial(scores[x], cluster, label == "equal") for x in pairs], name, label)


def awkward(count):
    """Simulated pairs, each awkward in one way."""
    rng = np.random.default_rng(SEED)

    def run(chances, truth=0, **options):
        return judged(rng, rng.random(np.shape(chances)) < chances, truth, **options)

    def clustered(sizes, chances):
        """Each cluster goes wholly to one side or the other."""
        cluster = np.repeat(range(len(sizes)), sizes)
        wins = (rng.random(len(sizes)) < chances)[cluster]
        return run([~wins, wins], cluster=cluster)

    def uneven():
        is_large = rng.random(120) < 0.1
        return clustered(np.where(is_large, 9, 1), is_large)

    def missing():
        pair = rng.random((2, 400)) < 0.5
        return judged(rng, np.where(rng.random(pair.shape) < 0.2, np.nan, pair), 0)

    def skewed():
        loss = np.where(rng.random(400) < 0.02, -0.98, 0.02)
        return judged(rng, np.array([np.full(400, 0.98), 0.98 + loss]), 0)

    half, edge = np.arange(400) % 2, MARGIN + 1e-9
    cases = {
        "8 clusters of 25": lambda: clustered([25] * 8, 0.5),
        "40 clusters of 1 to 60": lambda: clustered(np.geomspace(1, 60, 40).astype(int), 0.5),
        "Large clusters gain, small ones lose": uneven,
        "A fifth of the scores missing": missing,
        "Small gains, rare large losses": skewed,
        "Opposed benchmarks, budget 100": lambda: run([half, 1 - half], benchmark=half, budget=100),
        "A loss exactly at the margin": lambda: run(np.repeat([[1], [1 - edge]], 500, 1), -edge),
    }
    table(f"Case | {HEADING}")
    for name, case in cases.items():
        report([case() for _ in range(count)], name)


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
    studies = {x.__name__: x for x in (recorded, redrawn, awkward, rivals)}
    names, count = sys.argv[1:] + [",".join(studies), "300"][len(sys.argv) - 1 :]
    for name in names.split(","):
        studies[name](int(count))
