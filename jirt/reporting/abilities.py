"""The statistics of ability: its intervals, the pairs, the movers, and several kinds of it."""

from functools import partial

from jirt.analysis.auditing.explanation import Explanation
from jirt.analysis.correlations import correlation
from jirt.analysis.ranking import Ranking
from jirt.analysis.ranking_text import spread
from jirt.analysis.source_agreement import agreement
from jirt.posterior.result import Posterior, view_of
from jirt.reporting import verdicts
from jirt.reporting.document import Section
from jirt.reporting.figures import Figure
from jirt.reporting.headline import ABILITY, contests
from jirt.reporting.standings import ability_columns
from jirt.reporting.tables import columns_of, estimates, ids, intervals, numbers, table

_MOST_PAIRED = 25


def abilities(ranking: Ranking) -> Section:
    rows, pairs = ranking._table, ranking._pairs
    columns = [
        ids("subject", rows.index),
        *ability_columns(rows, pairs.prob),
        numbers("rank", rows["rank"], best="low"),
        intervals("its interval", rows["rank_lower"], rows["rank_upper"], "{:,}".format, False),
    ]
    sentences = [
        f"Ability is in {ranking._unit}, {ranking._anchoring.where}.",
        spread(rows, pairs),
        "Two subjects' own intervals may overlap though the gap between them is real."
        + " Among many pairs, a few pass by chance." * (not pairs.adjust),
    ]
    height = 1.5 + 0.2 * min(len(rows), _MOST_PAIRED)
    caption = "Each row against each column, in the order of the ranking."
    figure = Figure(caption, partial(ranking._draw_pairs, top=_MOST_PAIRED), (height + 3, height))
    tables = [table("ability", "Subjects by rank", columns)]
    return Section("ability", "Ability", sentences, tables, [figure], verdicts.of_pairs(pairs))


def movers(post: Posterior, ranking: Ranking, explained: Explanation | None) -> Section:
    sources = list(view_of(post).sources)
    meaning = (
        "The plain score is the mean over the items that a subject took, and counts them alike. "
        "Ability weighs each by how well it separates, and allows for which were taken."
    )
    if "static" not in sources:
        meaning = (
            f"Here the score is the share of its {contests(post)} that a subject won, with a tie "
            "as half. Ability allows for the strength of the rivals that it met."
        )
    elif len(sources) > 1:
        meaning = "Here the score is the mean of a subject's shares of right answers and of wins."
    figure = Figure("Each subject, with the interval of its ability.", ranking._draw_scores)
    section = Section("movers", "Score against ability", [meaning], figures=[figure])
    if explained is not None:
        section.sentences.append(explained._findings[-1])
        names = {"move": "places gained", "score_rank": "rank by score", "rank": "rank by ability"}
        if len(moved := explained._movers[explained._movers["move"] != 0]):
            columns = columns_of(moved, names | {"items": "items behind it"})
            section.tables.append(table("movers", "Subjects, the greatest move first", columns))
    return section


def correlations(post: Posterior, prob: float) -> Section | None:
    if not {"benchmark_ability", "metric_ability"} & set(view_of(post).names):
        return None
    rows = (found := correlation(post, prob=prob))._table
    columns = [
        ids("pair", (" and ".join(x) for x in rows.index)),
        *estimates("correlation", rows[["correlation", "lower", "upper"]], ABILITY.number, prob),
    ]
    title = "How far they measure the same thing"
    return Section("correlations", title, found._findings, [table("correlations", "", columns)])


def sources(post: Posterior, prob: float) -> Section | None:
    if "source_ability" not in view_of(post).names:
        return None
    found = agreement(post, prob=prob)
    caption = "Ability from each source alone; static means right and wrong answers"
    tables = [table("sources", caption, columns_of(found._shown()))]
    return Section("sources", "Do the sources agree?", found._findings, tables)
