"""Whether tables drawn from the model look like the real one."""

from collections.abc import Iterable, Iterator
from math import isqrt
from typing import TYPE_CHECKING

import jax
import numpy as np
import pandas as pd
from jax import Array
from numpy.typing import ArrayLike

from jirt.analysis.features import features
from jirt.data.responses import Responses, parts_of
from jirt.models.base import Model
from jirt.models.grouped.base import Grouped
from jirt.models.pairwise.base import Arena
from jirt.models.program import numpyro_model
from jirt.models.registry import data_for, model_for
from jirt.models.variables import DIMS, of_units
from jirt.posterior.intervals import interval
from jirt.posterior.marking import make_marking
from jirt.posterior.replicates import each_draw, replicate, replicate_merits, stored, thinned
from jirt.posterior.result import Posterior, of_answers
from jirt.support.errors import DataError, check_count, check_prob, check_seed
from jirt.support.plots import BLUE, ORANGE, label_rows
from jirt.support.results import Result
from jirt.support.text import percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def posterior_predictive_check(
    post: Posterior,
    *,
    replicates: int = 200,
    prob: float = 0.95,
    max_cells: int = 1_000_000,
    seed: int = 0,
) -> "PredictiveCheck":
    """Set features of the data against those of tables drawn from the fit.

    Each table has the same subjects, items, trials and missing cells as the real one. Scores
    that are not right or wrong count as shares of their range, with several metrics averaged.

    Parameters
    ----------
    max_cells
        A larger table is checked on a random selection of its subjects and items.

    Returns
    -------
    PredictiveCheck
        Its ``table`` is by statistic: the ``observed`` value, the median ``replicated`` one with
        its interval ``lower`` to ``upper``, ``p_value``, the share of replicates above the
        observed value (ties count half), and ``flagged``, where it is outside the interval.
        ``residual_dependence`` is flagged only above it, since little dependence is no fault.
    """
    post = of_answers(post)
    check_replicates(replicates, prob, seed)
    part, positions = _selection(post.data, max_cells, seed)
    parts, counts = parts_of(part), post.model._counts_only
    draws = post._parameters() if counts else post._all_pooled()
    chosen = thinned(len(draws["ability"]), replicates)

    def narrowed() -> Iterator[tuple[Array, dict[str, np.ndarray]]]:
        for key, draw in each_draw(draws, chosen, seed, "Drawing tables from the posterior"):
            roles = {name: DIMS[name][0] for name in draw if of_units(name)}
            yield key, draw | {name: draw[name][positions[x]] for name, x in roles.items()}

    if counts:
        arrays = stored(parts.cells)
        tables = (replicate(post.model.likelihood, arrays, *x) for x in narrowed())
        return _check(post.data, part, _counted(part), tables, prob, "posterior")

    marking = make_marking(post.model, post.data.items, parts_of(post.data), draws)
    marking = marking._replace(trait=marking.trait[:, positions["item"]])
    scores, trials = (
        x.reshape(*marking.trait.shape, -1) for x in (parts.cells.scores(), parts.cells.trials)
    )
    layers = (trials > 0).sum(0).T

    def of_outputs(merits: np.ndarray) -> np.ndarray:
        return np.where(trials > 0, merits, 0).sum(0).T / np.maximum(layers, 1)

    real = of_outputs(marking.merit(np.arange(part.shape[1]), scores)), np.minimum(layers, 1)
    drawn = (of_outputs(replicate_merits(marking, trials, *x)) for x in narrowed())
    return _check(post.data, part, real, drawn, prob, "posterior")


def prior_predictive_check(
    data: Responses,
    model: Model | str | None = None,
    *,
    replicates: int = 200,
    prob: float = 0.95,
    max_cells: int = 1_000_000,
    seed: int = 0,
) -> "PredictiveCheck":
    """Set features of the data against those of tables drawn from the prior, with no fit.

    The options and the result are those of `posterior_predictive_check`.
    """
    from numpyro import handlers

    data = data_for(data, model)  # type: ignore[assignment]
    if isinstance(chosen := model_for(data, model), Grouped | Arena):
        raise DataError(f"model {chosen.name!r} has no prior predictive check; try jirt.simulate.")
    check_replicates(replicates, prob, seed)
    part, _ = _selection(data, max_cells, seed)
    program, binary = numpyro_model(part, model), parts_of(part).cells.kind == "binary"

    @jax.jit
    def draw_table(key: Array) -> Array:
        prior_key, score_key = jax.random.split(key)
        scores = handlers.trace(handlers.seed(program, prior_key)).get_trace()["score"]["fn"]
        # As `handlers.uncondition` would, but a single trial is much quicker to draw than a count.
        return jax.random.bernoulli(score_key, scores.mean) if binary else scores.sample(score_key)

    walk = each_draw({}, np.arange(replicates), seed, "Drawing tables from the prior")
    return _check(data, part, _counted(part), (draw_table(key) for key, _ in walk), prob, "prior")


def check_replicates(replicates: int, prob: float, seed: int) -> None:
    check_count("replicates", replicates)
    check_prob(prob)
    check_seed(seed)
    if replicates < (needed := round(2 / (1 - prob))):
        raise DataError(
            f"replicates={replicates} cannot resolve the tails of prob={prob}; "
            f"use at least {needed:,}, or a lower `prob`."
        )


def _selection(
    data: Responses, max_cells: int, seed: int
) -> tuple[Responses, dict[str, np.ndarray]]:
    """Subjects and items that have scores, with their positions. The longer side is cut first."""
    check_count("max_cells", max_cells, minimum=100)
    seen = np.logical_or.reduce(parts_of(data).cells.observed.reshape(-1, *data.shape[::-1]))
    rng = np.random.default_rng(seed)

    def pick(scored: ArrayLike, most: int) -> np.ndarray:
        return np.sort(rng.permutation(np.flatnonzero(scored))[:most])

    subjects = pick(seen.any(0), max(isqrt(max_cells), max_cells // seen.any(1).sum()))
    items = pick(seen[:, subjects].any(1), max_cells // len(subjects))
    subjects = subjects[seen[np.ix_(items, subjects)].any(0)]
    part = data.select(subjects=data.subjects[subjects], items=data.items[items])
    return part, {"subject": subjects, "item": items}


def _counted(part: Responses) -> tuple[np.ndarray, np.ndarray]:
    cells = parts_of(part).cells
    return cells.totals.T, cells.trials.T


def _check(
    data: Responses,
    part: Responses,
    real: tuple[np.ndarray, np.ndarray],
    tables: Iterable[ArrayLike],
    prob: float,
    source: str,
) -> "PredictiveCheck":
    """`real` has the totals and the trials of `part`, as subjects by items."""
    totals, trials = map(np.ascontiguousarray, real)
    observed = pd.Series(features(totals, trials)).dropna()
    drawn = pd.DataFrame([features(np.asarray(table), trials) for table in tables])
    rows = {}
    # Rounded, so that equal values tie whatever the order of their sums.
    for name, value in observed.round(10).items():
        if len(values := drawn[name].dropna().round(10).to_numpy()):
            tail = (1 + np.sign(values - value).mean()) / 2
            rows[name] = [value, np.median(values), *interval(values, prob), tail]
    table = pd.DataFrame(
        rows.values(),
        pd.Index(rows, name="statistic"),
        ["observed", "replicated", "lower", "upper", "p_value"],
    )
    too_low = (table["observed"] < table["lower"]) & (table.index != "residual_dependence")
    table["flagged"] = too_low | (table["observed"] > table["upper"])

    where = f"the {percent(prob)} interval of {len(drawn):,} tables drawn from the {source}"
    findings = [f"No statistic is flagged against {where}."]
    if table["flagged"].any():
        findings = [f"Outside {where}: {', '.join(table.index[table['flagged']])}."]
    if parts_of(part).cells.count < parts_of(data).cells.count:
        findings.append(
            f"Checked on {part.shape[0]:,} subjects x {part.shape[1]:,} items chosen at random; "
            "raise `max_cells` for more."
        )
    return PredictiveCheck(table, findings, subjects=part.shape[0], items=part.shape[1])


class PredictiveCheck(Result):
    """The result of `jirt.posterior_predictive_check` or of `jirt.prior_predictive_check`."""

    __slots__ = ()

    def _figure_size(self) -> tuple[float, float]:
        return 7.5, 1.2 + 0.4 * len(self._table)

    def _draw(self, ax: "Axes") -> None:
        table, rows = self._table, np.arange(len(self._table))
        half = ((table["upper"] - table["lower"]) / 2).clip(lower=1e-9)
        place = ((table["observed"] - table["lower"]) / half - 1).clip(-4, 4)
        ax.hlines(rows, -1, 1, color=BLUE, alpha=0.3, lw=8)
        ax.scatter(place, rows, c=np.where(table["flagged"], ORANGE, BLUE), zorder=3)
        label_rows(ax, table.index)
        label_rows(
            ax.twinx(),
            (f"{x.observed:.3f} [{x.lower:.3f}, {x.upper:.3f}]" for x in table.itertuples()),
        )
        ax.set_xticks([-4, -1, 1, 4], ["far below", "lower", "upper", "far above"])
        ax.set_xlim(-4.4, 4.4)
        ax.set_xlabel("observed value, against the replicates' interval")
