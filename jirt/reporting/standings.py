"""The sections on how the subjects stand: the leaderboard, what they left blank, and profiles."""

import numpy as np
import pandas as pd

from jirt.analysis.expected_scores import expected_scores
from jirt.analysis.ranking import Ranking
from jirt.analysis.ranking_text import units_of
from jirt.data.responses import Responses
from jirt.posterior.result import Posterior, view_of
from jirt.reporting import verdicts
from jirt.reporting.comparer import Answers
from jirt.reporting.document import Section
from jirt.reporting.headline import ABILITY, WINS, Lead, contests
from jirt.reporting.tables import Column, best_end, estimates, ids, intervals, numbers, table
from jirt.reporting.words import named
from jirt.support.text import counted
from jirt.support.units import Units

_MOST_PROFILES = 20


def ability_columns(rows: pd.DataFrame, prob: float) -> list[Column]:
    return estimates("ability", rows[["ability", "lower", "upper"]], ABILITY.number, prob)


def leaderboard(post: Posterior, ranking: Ranking) -> Section:
    rows, pairs = ranking._table, ranking._pairs
    order = "score" if pairs.by == "score" else "ability, which can differ from that of the scores"
    if pairs.scores is None:
        own = [numbers("won", rows["score"], WINS.level), *ability_columns(rows, pairs.prob)]
        meaning = (
            f"Won is the share of its {contests(post)} that a subject won, with a tie as half. It "
            "depends on which rivals it met, so the order is by ability."
        )
    else:
        units, items = units_of(rows, pairs), len(pairs.scores.sampling.cluster)
        scores = rows[["expected_score", "score_lower", "score_upper"]]
        best = best_end(pairs.scores.scale.lower_is_better)
        own = estimates("score", scores, units.level, pairs.prob, best)
        meaning = f"The score is the mean over {counted(items, 'item')}"
        if units.per_point:
            meaning += ", in percent" + " of full marks" * (not pairs.scores.scale.lower_is_better)
        elif pairs.scores.bounded:
            meaning += ", on a scale from {:g} to {:g}".format(*pairs.scores.scale.bounds)
        if rows["answered"].min() < items:
            own.append(numbers("answered", rows["answered"]))
            meaning += ", with those that a subject did not answer filled in by prediction"
        meaning += f". The order is by {order}."
        if others := [x for x in view_of(post).sources if x != "static"]:
            meaning += f" Ability also takes in the {' and '.join(others)}."
    lead = Lead.of(post, ranking)
    cases = [np.arange(len(rows)) == lead.first, ~lead.is_tested, lead.is_level]
    against = np.select(cases, ["first", "no results", verdicts.LEVEL], verdicts.BEHIND)
    columns = [
        ids("subject", rows.index),
        *own,
        numbers("rank", rows["rank"], best="low"),
        Column("against the leader", against.tolist()),
        numbers("tier", rows["tier"], best="low"),
    ]
    tier = f"A new one starts at the first subject that is {verdicts.BEHIND} the top of the last."
    terms = verdicts.of_pairs(pairs) | {"tier": tier}
    return Section(
        "leaderboard", "Leaderboard", [meaning], [table("leaderboard", "", columns)], terms=terms
    )


def unanswered(post: Posterior, ranking: Ranking) -> Section | None:
    data, rows = view_of(post).sources.get("static"), ranking._table
    if not isinstance(data, Responses):
        return None
    counts = data.unanswered
    counts = counts.loc[
        counts.sum(axis=1).loc[lambda x: x > 0].sort_values(ascending=False, kind="stable").index
    ]
    if counts.empty:
        return None
    kinds = {
        "errored": ("errors", "The run failed. It counts as the log scored it, often as wrong."),
        "unscored": ("unscored", "It was run, and has no score."),
        "not_run": ("not run", "There is no record of it."),
    }
    kinds = {name: x for name, x in kinds.items() if counts[name].any()}
    units, rows = units_of(rows, ranking._pairs), rows.loc[counts.index]
    columns = [
        ids("subject", counts.index),
        *(numbers(label, counts[name]) for name, (label, _) in kinds.items()),
        numbers("score", rows["expected_score"], units.level),
        intervals("possible scores", rows["score_min"], rows["score_max"], units.level),
    ]
    totals = ", ".join(f"{counts[name].sum():,} {label}" for name, (label, _) in kinds.items())
    sentences = [
        f"Results are missing or failed for {len(counts):,} of "
        f"{counted(len(ranking._table), 'subject')} ({totals}), most of all for "
        f"{named(counts.index[0])}.",
        "The possible scores run from every blank at its worst to every blank at its best.",
    ]
    tables = [table("unanswered", "Subjects, by how much they lack", columns)]
    return Section("unanswered", "Unanswered items", sentences, tables, terms=dict(kinds.values()))


def profiles(post: Posterior, ranking: Ranking, answers: Answers | None) -> Section | None:
    """Scores on each benchmark or metric: as the fit has them, or else plain means."""
    view, rows, pairs = view_of(post), ranking._table, ranking._pairs
    role = next((x for x in ("benchmark", "metric") if f"{x}_ability" in view.names), None)
    columns, sentence = [ids("subject", rows.index)], "with any blanks filled in by prediction"
    if role is not None:
        parts = view.ids_of(role)
        order = post.data.subjects.get_indexer(rows.index)
        for part in parts[:_MOST_PROFILES]:
            own = expected_scores(post, part)
            assert own is not None
            step = float(
                np.median(np.diff(own.scale.restore(np.array(own.interval(0.95))), axis=0))
            )
            units = Units.of(own.scale.bounds if own.bounded else "", abs(step) / 4)
            scores = own.scale.restore(own.rows.mean[order])
            columns.append(
                numbers(named(part), scores, units.level, best_end(own.scale.lower_is_better))
            )
    elif answers and pairs.scores and "benchmark" in answers.topics:
        role, sentence = "benchmark", "over the items that it answered there"
        means = answers.scores.T.groupby(answers.topics["benchmark"]).mean().T
        units, best = units_of(rows, pairs), best_end(pairs.scores.scale.lower_is_better)
        parts = means.columns
        columns += [numbers(named(x), means[x], units.level, best) for x in parts[:_MOST_PROFILES]]
    else:
        return None
    sentence = f"Each subject's mean score on each {role}, {sentence}."
    if len(parts) > _MOST_PROFILES:
        sentence += f" These are the first {_MOST_PROFILES} of {len(parts):,}."
    return Section(f"by-{role}", f"By {role}", [sentence], [table(f"by-{role}", "", columns)])
