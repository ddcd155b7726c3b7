"""Which fit would predict best, from the draws alone."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from jirt.analysis.psis import k_threshold, leave_one_out
from jirt.data.responses import Responses, parts_of
from jirt.posterior import pointwise
from jirt.posterior.contest import Contest, named, standings, verdict
from jirt.posterior.pointwise import CellList
from jirt.posterior.result import Posterior, check_posterior, of_answers
from jirt.posterior.review import check_counts
from jirt.support.errors import DataError, check_choice, check_count, check_seed, located, warn
from jirt.support.text import counted, listed, quoted

# Among many thousands of cells, a few estimates of k are high by chance.
_TOLERATED_SHARE = 0.01


def compare(
    posteriors: Iterable[Posterior] | Mapping[str, Posterior],
    *,
    by: str = "cell",
    max_cells: int = 1_000_000,
    seed: int = 0,
) -> Contest:
    """Compare fits of the same data by Pareto-smoothed leave-one-out (PSIS-LOO).

    Parameters
    ----------
    posteriors
        A list, named after the models, or a mapping from names.
    by
        Leave out a ``"cell"`` with all its trials, or a whole ``"item"``. The second is seldom
        reliable, since nothing else informs that item's parameters.
    max_cells, seed
        By cell, a larger table is judged on this many random cells, the same for every model.

    Returns
    -------
    Contest
        Its ``table`` is by model, best first. ``elpd`` is the expected log predictive density
        and ``elpd_diff`` its difference from the best, each with a standard error (``_se``);
        ``log_loss`` is ``-elpd`` a cell; ``p_loo`` is the effective number of parameters; and
        ``high_k`` is the share of cells or items whose Pareto k is too high to trust.

    Warns
    -----
    FitWarning
        Where ``high_k`` is above 1%. Use `jirt.cross_validate` then.
    """
    check_choice("by", by, pointwise.UNITS)
    check_count("max_cells", max_cells, minimum=2)
    check_seed(seed)
    fits = named(posteriors, "posteriors", _model_name)
    fits = {name: of_answers(post) for name, post in fits.items()}
    for post in fits.values():
        check_counts(post.model)
    first = next(iter(fits))
    data = fits[first].data
    for name, post in fits.items():
        with located(f"the fits {quoted(first)} and {quoted(name)} are of different data"):
            _check_same(data, post.data)

    cells = CellList.of(parts_of(data).cells)
    observed = cells.size
    units = observed if by == "cell" else len(np.unique(cells.item))
    if by == "cell" and observed > max_cells:
        cells = cells.take(np.sort(np.random.default_rng(seed).choice(observed, max_cells, False)))

    densities, extras = {}, {}
    for name, post in fits.items():
        held_out, in_sample, k = _leave_out(post, data, cells, by)
        trusted = k <= k_threshold(len(post._pooled("ability")))
        densities[name] = held_out
        extras[name] = {"p_loo": units * (in_sample - held_out).mean(), "high_k": np.mean(~trusted)}
    table = standings(densities, units, observed).join(pd.DataFrame(extras).T)

    used = len(densities[first])
    basis = f"PSIS leave-one-out over {counted(units, by)}."
    if used < units:
        basis += f" Estimated from {used:,} of them at random; the standard errors allow for that."
    doubts = _doubts(table["high_k"], by)
    for doubt in doubts:
        warn(doubt)
    findings = [basis] if doubts else [*verdict(table), basis]  # No winner on doubtful figures.
    return Contest(table, findings, by=by, units=units, used=used, warnings=doubts)


def _model_name(post: Posterior) -> str:
    check_posterior(post)
    return post.model.name


def _check_same(data: Responses, other: Responses) -> None:
    """The order of the subjects and of the items does not matter."""
    remedy = "fit every model to the same Responses."
    for ids, others in ((data.subjects, other.subjects), (data.items, other.items)):
        if len(odd := ids.symmetric_difference(others, sort=False)):
            raise DataError(f"only one has the {ids.name} {listed(odd)}; {remedy}")
    ours = parts_of(data).cells
    theirs = parts_of(other.select(subjects=data.subjects, items=data.items)).cells
    differing = (ours.totals != theirs.totals) | (ours.trials != theirs.trials)
    if differing.any():
        item, subject = np.unravel_index(differing.argmax(), differing.shape)
        raise DataError(
            f"they differ in {counted(differing.sum(), 'cell')}, first at subject "
            f"{quoted(data.subjects[subject])}, item {quoted(data.items[item])}; {remedy}"
        )


def _leave_out(post: Posterior, data: Responses, cells: CellList, by: str) -> np.ndarray:
    """`leave_one_out` for each unit of `cells`, whose positions are those in `data`."""
    family, draws = post.model.likelihood, post._parameters()
    own = cells._replace(
        subject=post.data.subjects.get_indexer(data.subjects)[cells.subject],
        item=post.data.items.get_indexer(data.items)[cells.item],
    )
    if by == "cell":
        walk = pointwise.chunks(family, draws, own, "Leaving out each cell")
        return np.hstack([leave_one_out(chunk.log_likelihood) for chunk in walk])
    table = pointwise.log_likelihood(family, draws, own, by)
    found = np.hstack([leave_one_out(x) for x in np.split(table, range(512, len(table), 512))])
    return found[:, np.searchsorted(np.unique(own.item), pd.unique(own.item))]


def _doubts(high_k: pd.Series, by: str) -> list[str]:
    doubted = high_k[high_k > _TOLERATED_SHARE]
    if doubted.empty:
        return []
    shares = ", ".join(f"{share:.1%} under {quoted(name)}" for name, share in doubted.items())
    cause = " Without its cells, nothing informs an item's parameters." if by == "item" else ""
    return [
        f"Pareto k is too high for many {by}s ({shares}), so leave-one-out is unreliable and "
        f"tends to flatter those fits.{cause} Use jirt.cross_validate, which refits."
    ]
