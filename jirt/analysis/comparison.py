"""Which fit would predict best, from the draws alone."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from jirt.analysis.psis import k_threshold, leave_one_out
from jirt.data.comparisons import Comparisons
from jirt.data.responses import Responses, parts_of
from jirt.data.rewards import Rewards
from jirt.posterior.encoding import common_bins
from jirt.posterior.model_comparison import BINNED, ModelComparison, named, standings, verdict
from jirt.posterior.observations import UNITS, Bins, Observations
from jirt.posterior.result import Posterior, view_of
from jirt.posterior.score_observations import ScoreObservations
from jirt.support.errors import DataError, check_choice, check_count, check_seed, located, warn
from jirt.support.text import counted, listed, quoted

# Among many thousands of cells, a few estimates of k are high by chance.
_TOLERATED_SHARE = 0.01
_REMEDY = "fit every model to the same data."


def compare(
    posteriors: Iterable[Posterior] | Mapping[str, Posterior],
    *,
    by: str = "cell",
    max_cells: int = 1_000_000,
    seed: int = 0,
) -> ModelComparison:
    """Compare fits of the same data by Pareto-smoothed leave-one-out (PSIS-LOO).

    Continuous scores are judged on their recorded scale. Where one model gives a score a
    probability and another a density, all are judged on the probability. Fits of several sources
    are judged on those that they all have.

    Parameters
    ----------
    posteriors
        A list, named after the models, or a mapping from names.
    by
        Leave out a ``"cell"`` with all its trials and metrics, or a whole ``"item"``. The second is
        seldom reliable, since nothing else informs that item's parameters. A vote or a reward
        counts as a cell.
    max_cells, seed
        By cell, a larger table is judged on this many random cells, the same for every model.

    Returns
    -------
    ModelComparison
        Its ``table`` is by model, best first. ``elpd`` is the expected log predictive density
        and ``elpd_diff`` its difference from the best, each with a standard error (``_se``);
        ``log_loss`` is ``-elpd`` a cell; ``p_loo`` is the effective number of parameters; and
        ``high_k`` is the share of cells or items whose Pareto k is too high to trust.

    Warns
    -----
    FitWarning
        Where ``high_k`` is above 1%. Use `jirt.cross_validate` then.
    """
    check_choice("by", by, UNITS)
    check_count("max_cells", max_cells, minimum=2)
    check_seed(seed)
    entries = named(posteriors, "posteriors", lambda post: view_of(post).record.model.name)
    fits = {name: view_of(post) for name, post in entries.items()}
    first, reference = next(iter(fits.items()))
    sources = dict(reference.sources)
    for name, fit in fits.items():
        with located(f"the fits {quoted(first)} and {quoted(name)} are of different data"):
            if not (sources := {k: x for k, x in sources.items() if k in fit.sources}):
                raise DataError(f"they share no kind of data; {_REMEDY}")
            for source, data in sources.items():
                _check_same(data, fit.sources[source])

    # Every fit sees the units in the order of the first fit's data.
    seen = {name: [x.observations(*pair) for pair in sources.items()] for name, x in fits.items()}
    sizes, nouns = zip(*((x.size, x.noun) for x in seen[first]), strict=True)
    observed = sum(sizes)
    if by == "cell" and observed > max_cells:
        chosen = np.sort(np.random.default_rng(seed).choice(observed, max_cells, False))
        starts = np.cumsum([0, *sizes])
        shares = [
            x - k
            for x, k in zip(
                np.split(chosen, np.searchsorted(chosen, starts[1:-1])), starts, strict=False
            )
        ]
        seen = {
            k: [x.take(at) for x, at in zip(own, shares, strict=True)] for k, own in seen.items()
        }
    bins = _bins([own[0] for own in seen.values()])

    densities, extras = {}, {}
    for name, fit in fits.items():
        if by == "cell":
            held_out, in_sample, k = np.hstack([y for x in seen[name] for y in _by_unit(x, bins)])
        else:
            held_out, in_sample, k = _by_item(seen[name], bins, fit.data.items)
        units, trusted = observed if by == "cell" else len(k), k <= k_threshold(fit.count)
        densities[name] = held_out
        extras[name] = {"p_loo": units * (in_sample - held_out).mean(), "high_k": np.mean(~trusted)}
    table = standings(densities, units, observed).join(pd.DataFrame(extras).T)

    used, what = len(densities[first]), " and ".join(map(counted, sizes, nouns))
    basis = f"PSIS leave-one-out over {what if by == 'cell' else counted(units, by)}."
    if used < units:
        basis += f" Estimated from {used:,} of them at random; the standard errors allow for that."
    if bins is not None:
        basis += f" {BINNED}"
    if any(len(x.sources) > len(sources) for x in fits.values()):
        basis += f" Only the {' and '.join(sources)} data are in every fit."
    warnings = _warnings(table["high_k"], by)
    for text in warnings:
        warn(text)
    findings = [basis] if warnings else [*verdict(table), basis]  # No winner on doubtful figures.
    return ModelComparison(table, findings, by=by, units=units, used=used, warnings=warnings)


def _check_same(data: Any, other: Any) -> None:
    """The order of the subjects, the items, the metrics and the votes does not matter."""
    if data is other:
        return
    roles = ["subjects", "items", *(["metrics"] if isinstance(data, Responses) else [])]
    for role in roles:
        if len(odd := getattr(data, role).symmetric_difference(getattr(other, role), sort=False)):
            raise DataError(f"only one has the {role[:-1]} {listed(odd)}; {_REMEDY}")
    if not isinstance(data, Responses):
        if len(data) != len(other) or not np.allclose(
            _sorted(data, data), _sorted(other, data), 0, 1e-6
        ):
            raise DataError(f"their comparisons differ; {_REMEDY}")
        return
    metrics = data.metrics if parts_of(data).metrics else None
    other = other.select(subjects=data.subjects, items=data.items, metrics=metrics)
    ours, theirs = (parts_of(x).cells.entries() for x in (data, other))
    if all(map(np.array_equal, ours, theirs)):
        return
    both = pd.concat([pd.DataFrame(x._asdict(), dtype=float) for x in (ours, theirs)])
    differing = both.drop_duplicates(keep=False).groupby(["item", "subject"]).size().index
    item, subject = map(int, differing[0])
    raise DataError(
        f"they differ in {counted(len(differing), 'cell')}, first at subject "
        f"{quoted(data.subjects[subject])}, item {quoted(data.items[item % data.shape[1]])}; "
        f"{_REMEDY}"
    )


def _sorted(pairs: Comparisons, like: Comparisons) -> np.ndarray:
    """The rewards or the votes, in an order that their ids alone decide."""
    if isinstance(rewards := pairs._contents.evidence, Rewards):
        at = np.ix_(pairs.items.get_indexer(like.items), pairs.subjects.get_indexer(like.subjects))
        return np.nan_to_num(rewards.values[at], nan=1e9)
    votes = pairs._votes_among(like.subjects, like.items)
    rows = np.array([x for x in (*votes[:5], votes.weights) if x is not None])
    return rows[:, np.lexsort(rows)]


def _bins(rivals: list[Observations]) -> Bins | None:
    if not (scored := [x for x in rivals if isinstance(x, ScoreObservations)]):
        return None
    encodings, items = [x.predictor.encoding for x in scored], [x.item for x in scored]
    return common_bins(encodings, items, scored[0].scores, scored[0].units["trials"])


def _by_unit(own: Observations, bins: Bins | None) -> list[np.ndarray]:
    """`leave_one_out` for each chunk."""
    walk = own.log_likelihood(f"Leaving out each {own.noun}")
    if (coarse := own.coarsened(bins)) is own:
        return [leave_one_out(x) for _, x in walk]
    return [
        leave_one_out(x, y) for (_, x), (_, y) in zip(walk, coarse.log_likelihood(), strict=True)
    ]


def _by_item(sources: list[Observations], bins: Bins | None, items: pd.Index) -> np.ndarray:
    """`leave_one_out` for each item, in the order of their first units."""
    coarse = [x.coarsened(bins) for x in sources]
    tables = np.zeros((1 if coarse == sources else 2, len(items), sources[0].predictor.count))
    for table, views in zip(tables, (sources, coarse), strict=False):
        for own in views:
            own.add_log_likelihood(table)
    order = pd.unique(np.concatenate([x.item for x in sources]))
    runs = np.split(order, range(512, len(order), 512))
    return np.hstack([leave_one_out(*tables[:, at]) for at in runs])


def _warnings(high_k: pd.Series, by: str) -> list[str]:
    unreliable = high_k[high_k > _TOLERATED_SHARE]
    if unreliable.empty:
        return []
    shares = ", ".join(f"{share:.1%} under {quoted(name)}" for name, share in unreliable.items())
    cause = " Without its cells, nothing informs an item's parameters." if by == "item" else ""
    return [
        f"Pareto k is too high for many {by}s ({shares}), so leave-one-out is unreliable and "
        f"tends to flatter those fits.{cause} Use jirt.cross_validate, which refits."
    ]
