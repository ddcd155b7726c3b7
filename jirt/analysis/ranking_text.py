"""A ranking in words, and as a terminal shows it."""

import numpy as np
import pandas as pd

from jirt.analysis.anchors import Anchoring
from jirt.analysis.pairs import Pairs
from jirt.support.text import aligned, counted, more_rows, percent, printable
from jirt.support.units import Units

_MOST_TO_COUNT_PAIRS = 1000  # subjects; beyond that, only when the table is asked for
_MOST_TO_SET_SIDE_BY_SIDE, _MOST_MARKED = 200, 3


def units_of(table: pd.DataFrame, pairs: Pairs) -> Units:
    assert pairs.scores is not None
    step = float(np.median(table["score_upper"] - table["score_lower"])) / 4
    return Units.of(pairs.scores.scale.bounds if pairs.scores.bounded else "", step)


def _score_gap(table: pd.DataFrame, pairs: Pairs, first: int, second: int) -> str:
    gap, units = pairs.score_gap(first, second), units_of(table, pairs)
    ends = units.span(*gap.interval(pairs.prob)) if np.isfinite(gap.sd) else "too few items to tell"
    return f"{units.gap(gap.mean)} ({ends})"


def lead(table: pd.DataFrame, pairs: Pairs) -> str:
    if "answered" in table and not table["answered"].iloc[0]:
        best = printable(table.index[table["answered"] > 0][0])
        return (
            f"{printable(table.index[0])} is predicted to lead, but has no scores. Of those that "
            f"have, {best} leads."
        )
    leader, rivals = printable(table.index[0]), int((table["tier"] == 1).sum()) - 1
    text = f"{leader} leads, and can be told apart from the runner-up."
    if rivals:
        others = "runner-up" if rivals == 1 else f"next {rivals:,}"
        text = f"{leader} leads, but cannot be told apart from the {others}."
    if pairs.scores is None:
        return text
    score = units_of(table, pairs).level(table["expected_score"].iloc[0])
    gap = _score_gap(table, pairs, 0, 1)
    return f"{text} It scores {score}, which is {gap} against {printable(table.index[1])}."


def difference(
    table: pd.DataFrame, pairs: Pairs, ability_unit: str, first: int, second: int
) -> str:
    a, b = (printable(table.index[k]) for k in (first, second))
    apart = pairs.compare(first, slice(second, second + 1))[1][0]
    text = f"{a} {'can' if apart else 'cannot'} be told apart from {b}, by {_criterion(pairs)}."
    if pairs.scores is not None:
        text += f" In score it is at {_score_gap(table, pairs, first, second)}."
    return f"{text} Ability is in {ability_unit}."


def _criterion(pairs: Pairs) -> str:
    return "both ability and score" if pairs.by == "both" else pairs.by


def spread(table: pd.DataFrame, pairs: Pairs) -> str:
    subjects = len(table)
    text = f"{counted(subjects, 'subject')} in {counted(table['tier'].max(), 'tier')}"
    if subjects <= _MOST_TO_COUNT_PAIRS:
        apart, every = pairs.tables[1].sum() // 2, subjects * (subjects - 1) // 2
        text += f"; {apart:,} of {counted(every, 'pair')} can be told apart"
    elif not pairs.adjust:
        apart = pairs.among(slice(None, None, subjects // 400)).tables[1]
        text += f"; about {apart.sum() / (apart.size - len(apart)):.0%} of pairs can be told apart"
    adjusted = f", adjusted by {pairs.adjust}" if pairs.adjust else ""
    return f"{text} ({percent(pairs.prob)} level, by {_criterion(pairs)}{adjusted})."


def disagreements(table: pd.DataFrame, pairs: Pairs) -> list[str]:
    """The pairs that only one of ability and score tells apart, with the highest as an example."""
    if pairs.scores is None:
        return []
    top = slice(_MOST_TO_SET_SIDE_BY_SIDE)
    ability, score = (
        np.sign(superiority - 0.5) * apart
        for superiority, apart in (pairs.among(top, x).tables for x in ("ability", "score"))
    )
    seconds, firsts = np.nonzero(np.tril((ability != score) & np.outer(*[pairs.scored[top]] * 2)))
    if not len(firsts):
        return []
    first, second = int(firsts[0]), int(seconds[0])
    a, b = (printable(table.index[k]) for k in (first, second))
    said = {1: f"puts {a} ahead", 0: "cannot tell them apart", -1: f"puts {b} ahead"}
    among = f" among the top {len(ability)}" if len(ability) < len(table) else ""
    fate = ", so no win is claimed there" if pairs.by == "both" else ""
    return [
        f"Ability and score disagree on {counted(len(firsts), 'pair')}{among}{fate}. For {a} "
        f"against {b}, ability {said[ability[first, second]]}, and the score, at "
        f"{_score_gap(table, pairs, first, second)}, {said[score[first, second]]}."
    ]


def blanks(table: pd.DataFrame, pairs: Pairs) -> list[str]:
    if pairs.scores is None or not len(marked := table[table["many_blanks"]]):
        return []
    units, items = units_of(table, pairs), len(pairs.scores.sampling.cluster)
    could = "could" if pairs.scores.bounded else "could, with blanks like any score seen,"
    found = [
        f"{printable(row.Index)} answered {row.answered:,} of {counted(items, 'item')}. The fit "
        f"fills in its blanks, but its score {could} be anything from "
        f"{units.level(row.score_min)} to {units.level(row.score_max)}."
        for row in marked.head(_MOST_MARKED).itertuples()
    ]
    if more := len(marked) - len(found):
        found.append(f"Another {more:,} have many blanks too; see `score_min` and `score_max`.")
    return found


def _score_columns(shown: pd.DataFrame, table: pd.DataFrame, pairs: Pairs) -> dict[str, list[str]]:
    assert pairs.scores is not None
    units, score = units_of(table, pairs), shown["expected_score"]
    ends = zip(shown["score_lower"], shown["score_upper"], strict=True)
    columns = {
        "score": list(map(units.level, score)),
        f"{percent(pairs.prob)} interval ": [
            f"[{units.number(x)}, {units.number(y)}]" for x, y in ends
        ],
        "points" if units.per_point else "gap": [
            "",
            *(units.number(x - score.iloc[0], "+") for x in score.iloc[1:]),
        ],
    }
    if table["answered"].min() < len(pairs.scores.sampling.cluster):
        marks = shown["many_blanks"].map({True: "*", False: " "})
        columns["answered "] = [f"{x:,}{y}" for x, y in zip(shown["answered"], marks, strict=True)]
    return columns


def _legend(table: pd.DataFrame, pairs: Pairs, ability_unit: str, where: str) -> str:
    ability = f"Ability is in {ability_unit}, {where}."
    if "elo" in table:
        ability = f"Elo has 400 points for odds of ten to one, {where}."
    if pairs.scores is None:
        return f"{ability} Wins are the share of its comparisons, with a tie as half."
    units, sampling = units_of(table, pairs), pairs.scores.sampling
    items = counted(len(sampling.cluster), "item")
    if sampling.is_clustered:
        items += f" in {counted(len(sampling.sizes), 'cluster')}"
    text = f"Score is the mean over {items}"
    if units.per_point:
        text += ", in percent of full marks; points are its gap to the leader's."
    else:
        text += ", on the scores' own scale, as is its gap to the leader's."
    if pairs.scores.scale.lower_is_better:
        text += " Lower is better."
    if table["many_blanks"].any():
        text += " A * marks many blanks."
    return f"{text} {ability}"


def lines(
    table: pd.DataFrame, pairs: Pairs, ability_unit: str, anchoring: Anchoring, top: int
) -> list[str]:
    """The first `top` rows, and what their units are."""
    shown = table.head(top)
    middle, prefix = ("elo", "elo_") if "elo" in table else ("ability", "")
    digits = anchoring.digits
    ends = zip(shown[f"{prefix}lower"], shown[f"{prefix}upper"], strict=True)
    columns = {
        "rank": list(map(str, shown["rank"])),
        "subject": list(map(printable, shown.index)),
        **({} if pairs.scores is None else _score_columns(shown, table, pairs)),
        middle: [f"{x:.{digits}f}" for x in shown[middle]],
        f"{percent(pairs.prob)} interval": [f"[{x:5.{digits}f}, {y:5.{digits}f}]" for x, y in ends],
        "ranks": [f"{x}-{y}" for x, y in shown[["rank_lower", "rank_upper"]].to_numpy()],
        "tier": list(map(str, shown["tier"])),
    }
    if pairs.scores is None:
        columns["wins"] = list(map(Units(0.01, 1).level, shown["score"]))
    header = [name.rstrip() for name in columns]
    found = aligned([header, *map(list, zip(*columns.values(), strict=True))], left={1})
    if hidden := len(table) - len(shown):
        found.append(more_rows(hidden))
    return [*found, "", _legend(table, pairs, ability_unit, anchoring.where)]
