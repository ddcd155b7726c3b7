"""The first screen: who leads, by how much, whether that is real, and who is level."""

import numpy as np

from jirt.analysis.ranking import Ranking
from jirt.analysis.ranking_text import units_of
from jirt.posterior.result import Posterior, view_of
from jirt.reporting import verdicts
from jirt.reporting.words import named, names
from jirt.support.text import counted, percent
from jirt.support.units import Units

WINS, ABILITY = Units(0.01, 1), Units(None, 2)

_MOST_NAMED = 12


def contests(post: Posterior) -> str:
    """What a subject wins, in a fit without scores."""
    return "votes" if list(view_of(post).sources) == ["votes"] else "comparisons"


def level_with_leader(ranking: Ranking) -> np.ndarray:
    """By rank, from the runner-up on."""
    return ~ranking._pairs.compare(0, slice(1, None))[1]


def answer(post: Posterior, ranking: Ranking) -> list[str]:
    table, pairs, level = ranking._table, ranking._pairs, level_with_leader(ranking)
    if pairs.scores is None:
        lead, units, unit = _by_wins(post, ranking), ABILITY, "ability"
    else:
        lead, units, unit = _by_score(ranking, level[0]), units_of(table, pairs), "score"
    gap = ranking.difference(*table.index[:2], unit=unit)
    sign = -1 if pairs.scores and pairs.scores.scale.lower_is_better else 1
    least, most = sorted(sign * gap[["lower", "upper"]])  # of the lead
    verdict = "The lead is real: it is too large to be luck."
    if level[0]:
        verdict = "The two are level: any gap between them may be luck."
    if np.isfinite(gap["sd"]):
        span = units.span(least, most) + " points" * bool(units.per_point)
        what = "Over more items like these, the lead is"
        if pairs.scores is None:
            what = "In ability, which allows for the rivals that each met, it is "
            what += f"{units.number(gap['mean'])}, and"
        verdict += f" {what} probably from {span} ({percent(pairs.prob)} interval)."
    if (least > 0 or most < 0) if level[0] else not least > 0:
        verdict += f" {verdicts.against_interval(pairs, not level[0])}"
    return [lead, verdict, _rivals(table.index[1:][level].tolist()), *_caveats(post, ranking)]


def _by_wins(post: Posterior, ranking: Ranking) -> str:
    first, second = map(named, ranking._table.index[:2])
    own, other = map(WINS.level, ranking._table["score"].iloc[:2])
    return (
        f"{first} ranks first, and won {own} of its {contests(post)}. Next is {second}, which won "
        f"{other} of its own."
    )


def _by_score(ranking: Ranking, is_level: bool) -> str:
    table, pairs = ranking._table, ranking._pairs
    assert pairs.scores is not None
    units, (first, second) = units_of(table, pairs), map(named, table.index[:2])
    own, other = map(units.level, table["expected_score"].iloc[:2])
    if own == other:
        start = (
            f"{first} and {second} share the lead:" if is_level else f"{first} leads {second}, yet"
        )
        return f"{start} both score {own}."
    gap = units.gap(abs(pairs.score_gap(0, 1).mean), "")
    if pairs.scores.rows.mean[0] > pairs.scores.rows.mean[1]:
        return f"{first} leads with {own}, {gap} ahead of {second} ({other})."
    return f"{first} ranks first by ability, though its {own} is {gap} behind {second} ({other})."


def _rivals(level: list[str]) -> str:
    if not level:
        return "No other subject is level with the leader."
    rest = ", all marked in the leaderboard" * (len(level) > _MOST_NAMED)
    return f"Level with the leader ({len(level):,}): {names(level, _MOST_NAMED)}{rest}."


def _caveats(post: Posterior, ranking: Ranking) -> list[str]:
    table, scores, found = ranking._table, ranking._pairs.scores, []
    if table.index[0] in post.diagnostics["empty_subjects"]:
        tested = table.index.difference(post.diagnostics["empty_subjects"], sort=False)
        found.append(
            f"The leader has no results, so its place is a prediction. Of those that have, "
            f"{named(tested[0])} ranks first."
        )
    if scores is None:
        return found
    units, items = units_of(table, ranking._pairs), len(scores.sampling.cluster)
    found += [
        f"{named(name)} answered {count:,} of the {counted(items, 'item')}; its score fills in the "
        "rest by prediction."
        for name, count in table["answered"].iloc[:2].items()
        if count < 0.9 * items
    ]
    best = int(scores.rows.mean.argmax())
    levels = [units.level(table["expected_score"].iloc[k]) for k in (0, 1, best)]
    if levels[2] not in levels[:2]:
        found.append(
            f"The best score, {levels[2]}, is that of {named(table.index[best])}, which ranks "
            f"{best + 1:,} by ability."
        )
    return found + ["Lower scores are better."] * scores.scale.lower_is_better
