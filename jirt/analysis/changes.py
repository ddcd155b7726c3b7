"""What an update changed: who moved and why, and which items have drifted."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jirt.posterior.result import Posterior, view_of
from jirt.support.errors import DataError
from jirt.support.plots import BLUE, GREEN, GREY, ORANGE, dot_size, legend_above, name_points
from jirt.support.results import Result
from jirt.support.text import counted, listed, percent, quoted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NOTABLE, _NAMED = 0.5, 3  # SDs; subjects
NEW, OWN, RECALIBRATED, STEADY = "new subject", "own new answers", "recalibration", "steady"


def changes(post: Posterior) -> "Changes":
    """Compare a fit from `jirt.update` with the one that it was made from.

    Returns
    -------
    Changes
        Its ``table`` is by subject: the new ones, and then those that moved furthest. It has the
        mean ability ``before`` and now, the ``move``, and that in SDs of the earlier ability as
        ``move_sds``. The move is split into ``own``, by the subject's ``new_answers``, and
        ``recalibration``, by what others' answers taught of the items and the population. With
        votes that split is unknown for a subject that has new ones. ``reason`` is the greater
        part, or ``"steady"`` within half an SD. Ranks are by ability, and ``new_above`` counts
        the new subjects that rank higher. `Changes.items` has the drift.
    """
    view = view_of(post)
    if (history := view.record.history) is None:
        raise DataError("this fit is no update of another; pass the result of jirt.update.")
    past, facts = history.subjects, view.record.diagnostics["update"]
    ability = pd.Series(view.pooled("ability").mean(0, float), post.data.subjects)
    move, is_new = ability - past["before"], past["before"].isna()
    sds, rest = move / past["before_sd"], move - past["own"]
    is_own = (past["new_answers"] > 0) & ~(rest.abs() > past["own"].abs())
    cases = [is_new, sds.abs() <= _NOTABLE, is_own]
    newcomers = np.sort(ability[is_new])
    columns = {
        "before": past["before"],
        "ability": ability,
        "move": move,
        "move_sds": sds,
        "own": past["own"],
        "recalibration": rest,
        "reason": np.select(cases, [NEW, STEADY, OWN], RECALIBRATED),
        "new_answers": past["new_answers"],
        "rank_before": past["before"].rank(method="first", ascending=False).astype("Int64"),
        "rank": ability.rank(method="first", ascending=False).astype(int),
        "new_above": len(newcomers) - np.searchsorted(newcomers, ability, "right"),
    }
    table = pd.DataFrame(columns).iloc[np.lexsort([-ability, -sds.abs().fillna(np.inf)])]
    items = history.items.sort_values("p_drift", ascending=False, kind="stable")
    anchors = past["new_answers"][past["anchor"]]
    found = Changes(
        table,
        [_added(table, facts), *_moves(table), _link(anchors), *_drift(items, facts)],
        **{x: facts[x] for x in ("new_subjects", "new_items", "fdr")},
        anchors=len(anchors),
        drifted=items.index[items["drifted"]].tolist(),
        warnings=post.diagnostics["warnings"],
    )
    found._items = items
    return found


def _added(table: pd.DataFrame, facts: dict) -> str:
    again = int(((table["new_answers"] > 0) & (table["reason"] != NEW)).sum())
    subjects, items = (counted(facts[f"new_{x}s"], x) for x in ("subject", "item"))
    return f"Added {subjects}, {items}, and new answers of {counted(again, 'earlier subject')}."


def _moves(table: pd.DataFrame) -> list[str]:
    found = []
    causes = {OWN: "their own new answers", RECALIBRATED: "the items' recalibration"}
    for reason, cause in causes.items():
        if len(moves := table["move"][table["reason"] == reason]):
            named = listed(moves.index, _NAMED, lambda x, of=moves: f"{quoted(x)} ({of[x]:+.2f})")  # type: ignore[misc]
            found.append(
                f"{counted(len(moves), 'subject')} moved by over half an SD, through {cause}: "
                f"{named}."
            )
    most = table["move_sds"].abs().max()
    return found or [f"No earlier subject moved by over half its SD; the most is {most:.2f} SD."]


def _link(new_answers: pd.Series) -> str:
    who = counted(len(new_answers), "earlier subject")
    if new_answers.any():
        return f"Too few subjects are unchanged to hold the scale alone, so all {who} do."
    return f"The scale is held by {who} with unchanged answers."


def _drift(items: pd.DataFrame, facts: dict) -> list[str]:
    if items.empty:
        return ["No item was tested for drift, which takes new scores on the earlier items."]
    tested, shifts = counted(len(items), "item"), items["shift"][items["drifted"]]
    if shifts.empty:
        return [f"No drift was found in {tested} with new answers."]
    ways = {"easier": shifts.index[shifts < 0], "harder": shifts.index[shifts >= 0]}
    named = " and ".join(
        f"{len(x):,} {way} ({listed(x, _NAMED)})" for way, x in ways.items() if len(x)
    )
    fate = (
        "Their new answers are left out."
        if facts["omitted"]
        else "Their new answers count; drifted='omit' (--drifted omit) leaves them out."
    )
    return [
        f"Of {tested} with new answers, {len(shifts):,} drifted, at a false discovery rate of "
        f"{percent(facts['fdr'])}: {named}. {fate}"
    ]


class Changes(Result):
    """The result of `jirt.changes`."""

    __slots__ = ("_items",)
    _items: pd.DataFrame

    @property
    def items(self) -> pd.DataFrame:
        """By earlier item with ``new_answers``, the likeliest to have drifted first.

        It has their mean score, as ``expected`` from the earlier fit and as ``observed``; with
        several metrics, as a share of the way from worst to best. ``shift`` is how much harder the
        item has become, in logits, if it has changed at all, and has ``shift_sd``. For continuous
        scores a logit is 0.55 SD of their noise. ``p_drift`` is the chance of a shift of about a
        logit or more, and ``drifted`` marks the surest, at the update's `fdr`.
        """
        return self._items.copy()

    def _shown(self) -> pd.DataFrame:
        return self._table[["before", "ability", "move_sds", "rank_before", "rank", "reason"]]

    def _draw(self, ax: "Axes") -> None:
        table = self._table
        ax.axhspan(-_NOTABLE, _NOTABLE, color="0.93", lw=0)
        for reason, colour in {STEADY: GREY, OWN: BLUE, RECALIBRATED: ORANGE}.items():
            if len(own := table[table["reason"] == reason]):
                style = {"s": dot_size(len(table)), "color": colour, "lw": 0, "label": reason}
                ax.scatter(own["ability"], own["move_sds"], **style)  # type: ignore[arg-type]
        if len(new := table["ability"][table["reason"] == NEW]):
            foot = np.full(len(new), 0.03)
            ax.plot(new, foot, "^", color=GREEN, label=NEW, transform=ax.get_xaxis_transform())
        ax.set(xlabel="ability", ylabel="move, in SDs of the earlier ability")
        ax.margins(y=0.15)
        moved = table[table["reason"].isin([OWN, RECALIBRATED])].head(8)
        name_points(ax, moved.index, moved["ability"], moved["move_sds"])
        legend_above(ax, 4)
