"""The sections on score against cost, on time horizons, and on what an update changed."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pandas as pd

from jirt.analysis.amounts import amount
from jirt.analysis.changes import NEW, STEADY, changes
from jirt.analysis.costs import usage_names
from jirt.analysis.doubling import are_dates
from jirt.analysis.frontiers import frontier
from jirt.analysis.horizons import horizon
from jirt.analysis.ranking import Ranking
from jirt.analysis.ranking_text import units_of
from jirt.data.item_columns import column_named
from jirt.data.responses import parts_of
from jirt.data.sampling import CLUSTER
from jirt.posterior.result import Posterior, view_of
from jirt.reporting import verdicts
from jirt.reporting.document import Section
from jirt.reporting.figures import Figure
from jirt.reporting.headline import ABILITY
from jirt.reporting.tables import (
    Column,
    best_end,
    chance,
    estimates,
    flags,
    ids,
    intervals,
    numbers,
    table,
)
from jirt.reporting.words import Words, named, names, without_advice
from jirt.support.results import Result
from jirt.support.text import counted, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_USAGE = ("cost", "tokens", "output_tokens", "seconds")
_PRICES = ("cost", "price")
_LENGTHS = ("minutes", "human_minutes")
_FAMILIES = (CLUSTER, "task_family", "family")
_DATES = ("release_date", "released", "date")


def _column(metadata: pd.DataFrame, usual: Iterable[str]) -> str | None:
    return next(filter(None, (column_named(metadata, x) for x in usual)), None)


def usual_cost(post: Posterior) -> str | None:
    if (data := view_of(post).sources.get("static")) is None:
        return None
    logged = [x for x in _USAGE if x in usage_names(parts_of(data))]
    return logged[0] if logged else _column(data.subject_metadata, _PRICES)


def usual_length(post: Posterior) -> str | None:
    return _column(post.data.item_metadata, _LENGTHS)


def sentences_of(found: Result, post: Posterior) -> list[str]:
    """Its findings, and the warnings that are not the fit's."""
    own = [x for x in found._diagnostics["warnings"] if x not in post.diagnostics["warnings"]]
    return list(map(without_advice, found._findings + own))


def costs(post: Posterior, ranking: Ranking, cost: str, words: Words) -> Section:
    prob, found = ranking._pairs.prob, frontier(post, cost, prob=ranking._pairs.prob)
    rows, about = found._table.dropna(subset="cost"), found._diagnostics
    rows = rows.sort_values("on_frontier", ascending=False, kind="stable")
    units, name = units_of(ranking._table, ranking._pairs), named(about["cost"])
    name += " per item" * about["logged"]
    columns = [
        ids("subject", rows.index),
        numbers("score", rows["expected_score"], units.level, best_end(about["lower_is_better"])),
    ]
    if about["logged"]:
        spent = rows[["cost", "cost_lower", "cost_upper"]]
        columns += estimates(name, spent, amount, prob, "low", bars=False)
        columns.append(numbers("per success", rows["per_success"], amount, "low"))
    else:
        columns.append(numbers(name, rows["cost"], amount, "low"))
    columns += [
        flags(verdicts.FRONTIER, rows["on_frontier"]),
        numbers("chance of being on it", rows["p_frontier"], chance),
    ]

    def draw(ax: "Axes") -> None:
        found._draw(ax)
        for entry in ax.get_legend().get_texts():  # type: ignore[union-attr]
            entry.set_text(entry.get_text().rpartition(":")[0])  # The table has the chances.
        if ax.get_xscale() == "linear":
            ax.locator_params("x", nbins=4)
            ax.xaxis.set_major_formatter(lambda x, _: amount(x))
        ax.set_xlabel(words.text(name), parse_math=False)

    on = rows[rows["on_frontier"]]
    ends_of = [
        f"{named(x.Index)} ({units.level(x.expected_score)} for {amount(x.cost)})"
        for x in on.iloc[[0, -1]].itertuples()
    ]
    lead = (
        f"By {name}, {len(on):,} of {counted(len(rows), 'subject')} are on the frontier, from "
        f"{ends_of[0]} to {ends_of[1]}."
    )
    if len(on) == 1:
        lead = f"By {name}, only {ends_of[0]} is on the frontier."
    return Section(
        "cost",
        "Score against cost",
        [lead, *sentences_of(found, post)[1:]],
        [table("cost", "Subjects, the frontier first", columns)],
        [
            Figure(
                "Each subject with its intervals; the steps are the frontier.",
                draw,
                legend_has_ids=True,
            )
        ],
        verdicts.meanings([verdicts.FRONTIER]),
    )


def horizons(post: Posterior, length: str, dates: str | None, prob: float) -> Section:
    subjects, families = post.data.subject_metadata, _column(post.data.item_metadata, _FAMILIES)
    usual = None if dates else _column(subjects, _DATES)
    dates = usual if usual and are_dates(subjects[usual]) else dates
    found = horizon(post, length, cluster=families, dates=dates, prob=prob)
    sentences = sentences_of(found, post)
    if found._table["horizon"].isna().all():  # Only its warning has anything to say.
        sentences = sentences[-1:]
    elif usual and not dates:
        sentences.append(f"There is no trend: {named(usual)} lacks some dates, or has only one.")
    by_chance = {
        x: found._table.xs(x, level="success") for x in found._table.index.unique("success")
    }
    columns = [ids("subject", found._table.index.unique("subject"))]
    for success, own in by_chance.items():
        name = f"{percent(success)} horizon"
        columns.append(numbers(name, own["horizon"], amount))
        columns.append(intervals(f"{name}: interval", own["lower"], own["upper"], amount, False))
    beyond = [[percent(x) for x, y in by_chance.items() if y["extrapolated"][k]] for k in own.index]
    columns.append(Column(verdicts.EXTRAPOLATED, list(map(" and ".join, beyond))))
    terms = {
        "50% horizon": f"The length of task, in {named(length)}, at which a subject succeeds half "
        "the time. At its 80% horizon it succeeds four times in five."
    }
    terms |= verdicts.meanings([verdicts.EXTRAPOLATED] * any(beyond))
    section = Section("horizons", "Time horizons", sentences, terms=terms)
    if found._table["horizon"].notna().any():
        section.tables.append(table("horizons", "", columns))
        if dates is not None:
            section.figures.append(Figure("The 50% horizon by date of release.", found._draw))
    return section


def update(post: Posterior, words: Words) -> Section | None:
    if view_of(post).record.history is None:
        return None
    rows, items = (found := changes(post))._table, found._items
    new, moved = rows[rows["reason"] == NEW], rows[~rows["reason"].isin([NEW, STEADY])]
    drifted = items[items["drifted"]]
    added = f"The update added {counted(len(new), 'subject')}"
    added += f" and {counted(found._diagnostics['new_items'], 'item')}."
    if len(new):
        best, place = named(new.index[0]), new["rank"].iloc[0]
        added += f" The best newcomer is {best}, at rank {place:,} by ability."
    moves = "No earlier subject moved."
    if len(moved):
        moves = f"{counted(len(moved), 'earlier subject')} moved: {names(moved.index)}."
    drift = f"{counted(len(drifted), 'item')} drifted: {names(drifted.index)}."
    if drifted.empty:
        drift = "No item drifted." if len(items) else "No item had new results to test for drift."
    columns = [
        ids("subject", rows.index),
        numbers("rank by ability", rows["rank"], best="low"),
        numbers("rank before", rows["rank_before"], best="low"),
        numbers("move in ability", rows["move"], lambda x: ABILITY.number(x, "+")),
        Column("why", list(map(words.text, rows["reason"]))),
        numbers("new results", rows["new_answers"]),
    ]
    tables = [table("changes", "Newcomers, and then those that moved most", columns)]
    if len(drifted):
        columns = [ids("item", drifted.index)]
        columns += [numbers(f"{x} score", drifted[x]) for x in ("expected", "observed")]
        columns.append(Column("now", ["harder" if x > 0 else "easier" for x in drifted["shift"]]))
        tables.append(table("drift", "Items that drifted", columns))
    terms = verdicts.meanings([*rows["reason"], verdicts.DRIFTED])
    title = "What changed in the last update"
    return Section("changes", title, [f"{added} {moves} {drift}"], tables, terms=terms)
