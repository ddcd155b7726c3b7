"""The first screen: who leads, by how much, whether that is real, and who is level."""

from typing import NamedTuple

import numpy as np

from jirt.analysis.pairs import Pairs
from jirt.analysis.ranking import Ranking
from jirt.analysis.ranking_text import units_of
from jirt.posterior.result import Posterior, view_of
from jirt.reporting import verdicts
from jirt.reporting.words import named, names
from jirt.support.text import counted, percent
from jirt.support.units import Units

WINS, ABILITY = Units(0.01, 1), Units(None, 2)

_MOST_NAMED, _NEARLY_ALL = 12, 0.9


def contests(post: Posterior) -> str:
    """What a subject wins, in a fit without scores."""
    return "votes" if list(view_of(post).sources) == ["votes"] else "comparisons"


class Lead(NamedTuple):
    """Among the subjects that have results. Places count from 0."""

    first: int
    second: int
    is_tested: np.ndarray  # by place
    is_level: np.ndarray  # with the first

    @classmethod
    def of(cls, post: Posterior, ranking: Ranking) -> "Lead":
        is_tested = ~ranking._table.index.isin(post.diagnostics["empty_subjects"])
        first, second = np.argsort(~is_tested, kind="stable")[:2].tolist()
        is_level = ~ranking._pairs.compare(first, slice(None))[1]
        return cls(first, second, is_tested, is_level & (np.arange(len(is_level)) > first))


def answer(post: Posterior, ranking: Ranking) -> list[str]:
    lead, ids = Lead.of(post, ranking), ranking._table.index
    said = (
        _by_wins(post, ranking, lead) if ranking._pairs.scores is None else _by_score(ranking, lead)
    )
    rivals = "No other subject is level with the leader."
    if len(level := ids[lead.is_level & lead.is_tested]):
        rest = ", all marked in the leaderboard" * (len(level) > _MOST_NAMED)
        rivals = f"Level with the leader ({len(level):,}): {names(level, _MOST_NAMED)}{rest}."
    return [*said, rivals, *_caveats(ranking, lead)]


def _verdict(lead: Lead) -> str:
    if lead.is_level[lead.second]:
        return "The two are level: any gap between them may be luck."
    return "The lead is real: it is too large to be luck."


def _by_wins(post: Posterior, ranking: Ranking, lead: Lead) -> list[str]:
    wins = ranking._table["score"].iloc[list(lead[:2])]
    (first, second), (own, other) = map(named, wins.index), map(WINS.level, wins)
    gap = wins.iloc[0] - wins.iloc[1]
    than = f"{WINS.gap(abs(gap), '')} {'more' if gap > 0 else 'less'} than"
    return [
        f"{first} ranks first. It won {own} of its {contests(post)}, "
        f"{'as much as' if own == other else than} the next, {second} ({other}).",
        f"{_verdict(lead)} That allows for the rivals that each one met.",
    ]


def _by_score(ranking: Ranking, lead: Lead) -> list[str]:
    pairs, is_level = ranking._pairs, lead.is_level[lead.second]
    assert pairs.scores is not None
    units = units_of(ranking._table, pairs)
    scores = ranking._table["expected_score"].iloc[list(lead[:2])]
    (first, second), (own, other) = map(named, scores.index), map(units.level, scores)
    gap, sign = pairs.score_gap(*lead[:2]), 1 - 2 * pairs.scores.scale.lower_is_better
    size, gap = units.gap(abs(gap.mean), ""), gap._replace(mean=sign * gap.mean)
    if own == other:
        start = (
            f"{first} and {second} share the lead:" if is_level else f"{first} leads {second}, yet"
        )
        headline = f"{start} both score {own}."
    elif gap.mean > 0:
        headline = f"{first} leads with {own}, {size} ahead of {second} ({other})."
    else:
        headline = (
            f"{first} ranks first by ability, which weighs the items, though its {own} is "
            f"{size} behind {second} ({other})."
        )
    least, most = np.clip(gap.interval(pairs.prob), -widest(pairs), widest(pairs))
    verdict = _verdict(lead)
    if (least > 0 or most < 0) if is_level else least <= 0:
        verdict = "The two count as level." if is_level else "The lead counts as real."
        verdict += f" {verdicts.against_interval(pairs, not is_level)}"
    if np.isfinite(gap.sd):
        span = units.span(least, most) + " points" * bool(units.per_point)
        verdict += (
            f" Over more items like these, the gap is probably from {span} "
            f"({percent(pairs.prob)} interval)."
        )
    return [headline, verdict]


def widest(pairs: Pairs) -> float:
    """The greatest gap that the scale allows."""
    is_bounded = pairs.scores is not None and pairs.scores.bounded
    return float(np.ptp(pairs.scores.scale.bounds)) if is_bounded else 1e300  # type: ignore[union-attr]


def _caveats(ranking: Ranking, lead: Lead) -> list[str]:
    table, scores, found = ranking._table, ranking._pairs.scores, []
    if lead.first:
        found.append(f"Ranked higher, by prediction alone: {names(table.index[: lead.first])}.")
    if scores is None:
        return found
    items, answered = len(scores.sampling.cluster), table["answered"]
    found += [
        f"{named(name)} answered {count:,} of the {counted(items, 'item')}; its score fills in the "
        "rest by prediction."
        for name, count in answered.iloc[list(lead[:2])].items()
        if count < _NEARLY_ALL * items
    ]
    is_thin = lead.is_level & lead.is_tested & (answered < answered.iloc[lead.first] / 2)
    if len(thin := table.index[is_thin].difference([table.index[lead.second]], sort=False)):
        found.append(f"Level, but on under half as many items as the leader: {names(thin)}.")
    best = int(np.where(lead.is_tested, scores.rows.mean, -np.inf).argmax())
    units = units_of(table, ranking._pairs)
    *top, highest = (units.level(table["expected_score"].iloc[k]) for k in (*lead[:2], best))
    if highest not in top:
        found.append(
            f"The best score, {highest}, is that of {named(table.index[best])}. It ranks "
            f"{best + 1:,} by ability, which weighs the items."
        )
    return found + ["Lower scores are better."] * scores.scale.lower_is_better
