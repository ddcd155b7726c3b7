"""`report`: ask a fit every question, and set the answers in order."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import pandas as pd

from jirt.analysis.auditing.explanation import explain
from jirt.analysis.auditing.item_audit import audit
from jirt.analysis.auditing.subject_audit import Anomalies, anomalies
from jirt.analysis.predictive import posterior_predictive_check
from jirt.analysis.ranking import Ranking, rank
from jirt.analysis.verdicts.versus import Versus
from jirt.arrays import host
from jirt.data.metadata import column_of
from jirt.data.responses import Responses
from jirt.posterior.result import Posterior, check_posterior, view_of
from jirt.reporting import (
    abilities,
    bank,
    checks,
    comparer,
    effects,
    headline,
    standings,
    suspects,
    trends,
    versus_page,
)
from jirt.reporting.document import Document, Section
from jirt.reporting.words import Words, named, plain_warnings
from jirt.support.errors import DataError, FitWarning
from jirt.support.files import PathLike, check_writable
from jirt.support.progress import stage
from jirt.support.text import counted

T = TypeVar("T")

_STEPS = 14


class _Asked(NamedTuple):
    """What the caller named, and so must not be dropped quietly."""

    group: str | None
    choices: Any
    cost: str | None
    length: str | None
    dates: str | None


def report(
    post: Posterior | Versus,
    path: PathLike,
    *,
    title: str = "Evaluation report",
    nouns: str | Sequence[str] | None = None,
    by: str = "both",
    adjust: str | None = None,
    prob: float = 0.95,
    group: str | None = None,
    choices: pd.DataFrame | Responses | None = None,
    cost: str | None = None,
    length: str | None = None,
    dates: str | None = None,
) -> Path:
    """Write one HTML file with the findings of a fit, which works offline. Return its path.

    A question that the data cannot answer is left out. The page holds ids, each subject's score on
    each item, and any text and keys of the most suspect items, so share it as you would the
    benchmark.

    Parameters
    ----------
    post
        A fit; or a result of `jirt.versus`, for one page, which takes only `title` and `nouns`.
    nouns
        What to call a subject and an item, as in ``("agent", "task")``. By default they are
        "model" and "question", or "prompt" for votes. Give an odd plural as ``"person/people"``.
    by, adjust, prob
        As in `jirt.rank`, whose verdicts the page gives.
    group
        A column of subject metadata for `jirt.dif`. By default, the first two that have two groups.
    choices
        The chosen options, for `jirt.audit`.
    cost
        For `jirt.frontier`. By default the logged cost, tokens or seconds; or else a subject column
        ``cost`` or ``price``.
    length, dates
        For `jirt.horizon`. By default the item column ``minutes`` or ``human_minutes``, and the
        subject column ``release_date``, ``released`` or ``date``.
    """
    asked = _Asked(group, choices, cost, length, dates)
    if isinstance(post, Versus):
        if (by, adjust, prob) != ("both", None, 0.95) or any(x is not None for x in asked):
            raise DataError(
                "the page of a `versus` takes only `title` and `nouns`; give its other options to "
                "jirt.versus."
            )
        versus_page.write(post, target := check_writable(path), title, Words.of(nouns))
        return target
    check_posterior(post)
    words = Words.of(nouns, "question" if "static" in view_of(post).sources else "prompt")
    target, ranking = check_writable(path), rank(post, by=by, prob=prob, adjust=adjust)
    for name in filter(None, (group, dates)):
        column_of(post.data.subject_metadata, name)
    with stage("Writing the report", _STEPS) as advance, warnings.catch_warnings(), host.tuned():
        warnings.simplefilter("ignore", FitWarning)  # The page has them.
        _gather(post, ranking, title, words, asked, _Asker(advance)).write(target, words)
    return target


class _Asker:
    """Asks a question, and notes its topic if the fit cannot answer it."""

    def __init__(self, advance: Callable[[], None]) -> None:
        self._advance, self.refused = advance, list[str]()

    def __call__(self, topic: str, question: Callable[[], T], insist: object = None) -> T | None:
        try:
            return question()
        except DataError:
            if insist is not None:
                raise
            self.refused.append(topic)
            return None
        finally:
            self._advance()


def _gather(
    post: Posterior, ranking: Ranking, title: str, words: Words, asked: _Asked, ask: _Asker
) -> Document:
    prob, cost = ranking._pairs.prob, asked.cost or trends.usual_cost(post)
    answers = ask("each item's results", lambda: comparer.answers_of(post, ranking))
    audited = ask("faulty items", lambda: audit(post, choices=asked.choices), asked.choices)
    odd = ask("leaks and erratic runs", lambda: anomalies(post))
    news = [trends.update(post, words)]
    if cost:
        costs = partial(trends.costs, post, ranking, cost, words)
        news.append(ask("score against cost", costs, asked.cost))
    if length := asked.length or trends.usual_length(post) or (asked.dates and "minutes"):
        horizons = partial(trends.horizons, post, length, asked.dates, prob)
        news.append(ask("time horizons", horizons, asked.length or asked.dates))
    news += [
        effects.covariates(post, prob),
        standings.unanswered(post, ranking),
        suspects.items(post, ranking, audited) if audited else None,
        ask("leaks and erratic runs", lambda: suspects.runs(odd)) if odd else None,
    ]
    sections = [
        standings.leaderboard(post, ranking),
        comparer.section(ranking),
        standings.profiles(post, ranking, answers),
        *news,
    ]
    findings = [(x.sentences[0], x.anchor) for x in news if x]
    if few := ask("how few items would do", lambda: bank.how_few(post)):
        findings.append((few, "items"))
    document = Document(
        title,
        _extent(post),
        headline.answer(post, ranking),
        plain_warnings(post.diagnostics["warnings"]),
        list(filter(None, sections)),
        findings,
        _statistics(post, ranking, odd, words, asked.group, ask),
        comparer=comparer.packed(post, ranking, answers, words),
    )
    for section in document.sections + document.statistics:
        section.svgs = [x.svg(words) for x in section.figures]
    # Last, since ArviZ 1.x leaves a lazy stand-in for JAX, which Matplotlib would then import.
    trust = next(x for x in document.statistics if x.anchor == "trust")
    trust.tables += checks.summaries(post, prob)
    if not post.data.shape[1]:
        document.omissions.append("The votes name no items, so nothing is said of those.")
    elif ask.refused:
        document.omissions.append(f"These data do not allow a look at: {'; '.join(ask.refused)}.")
    if len(ranking._table) > comparer.MOST_SUBJECTS:
        document.omissions.append(
            f"Only the top {comparer.MOST_SUBJECTS:,} subjects can be compared."
        )
    return document


def _statistics(
    post: Posterior,
    ranking: Ranking,
    odd: Anomalies | None,
    words: Words,
    group: str | None,
    ask: _Asker,
) -> list[Section]:
    prob = ranking._pairs.prob
    explained = ask("what goes with ability", lambda: explain(post, prob=prob))
    check = ask(
        "predictive checks", lambda: posterior_predictive_check(post, max_cells=checks.MOST_CELLS)
    )
    sections = [
        abilities.abilities(ranking),
        abilities.movers(post, ranking, explained),
        abilities.correlations(post, prob),
        abilities.sources(post, prob),
        ask("what each item measures", lambda: bank.items(post)),
        suspects.surprises(odd) if odd else None,
        ask("lineage", lambda: suspects.relatives(post)),
    ]
    for number, name in enumerate(suspects.groupings(post) if group is None else [group], 1):
        question = partial(suspects.groups, post, name, number, prob)
        sections.append(ask(f"groups by {named(name)}", question, group))
    sections += [
        effects.associations(explained) if explained else None,
        checks.diagnostics(post, check, ask("calibration", lambda: checks.cells(post)), words),
        checks.making(post),
    ]
    return list(filter(None, sections))


def _extent(post: Posterior) -> str:
    (subjects, items), sources = post.data.shape, view_of(post).sources
    prompts = items - sources["static"].shape[1] if "static" in sources else 0
    votes = len(sources.get("votes", ()))
    sizes = {"subject": subjects, "item": items - prompts, "prompt": prompts, "vote": votes}
    return ", ".join(counted(count, name) for name, count in sizes.items() if count)
