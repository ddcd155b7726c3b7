"""`report`: gather every answer, and write the page."""

import base64
import hashlib
import warnings
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from jirt.analysis import ranking_text
from jirt.analysis.auditing.cell_expectations import expectations_of
from jirt.analysis.auditing.explanation import explain
from jirt.analysis.auditing.item_audit import MISKEYED, Audit, audit
from jirt.analysis.auditing.subject_audit import Anomalies, anomalies
from jirt.analysis.predictive import posterior_predictive_check
from jirt.analysis.ranking import Ranking, rank
from jirt.analysis.residual_table import outcomes
from jirt.arrays import host
from jirt.data.metadata import column_of
from jirt.data.responses import Responses
from jirt.posterior.observations import Outcomes
from jirt.posterior.result import Posterior, check_posterior, view_of
from jirt.posterior.review import extent
from jirt.reporting import bank, checks, standings, suspects
from jirt.reporting.blocks import Section
from jirt.support.errors import DataError, FitWarning
from jirt.support.files import PathLike, check_writable, write_atomically
from jirt.support.progress import stage
from jirt.support.text import counted, encodable, listed, printable

T = TypeVar("T")

_STEPS, _MOST_CHECKED = 14, 200_000


def report(
    post: Posterior,
    path: PathLike,
    *,
    title: str = "Evaluation report",
    group: str | None = None,
    choices: pd.DataFrame | Responses | None = None,
    prob: float = 0.95,
) -> Path:
    """Write one HTML file with the findings of a fit, which works offline. Return its path.

    A question that does not apply to this fit is left out, and the page says why. It shows ids,
    and any text and keys of the most suspect items, so share it as you would the benchmark.

    Parameters
    ----------
    group
        A column of subject metadata for `jirt.dif`. By default, the first two that have two groups.
    choices
        The chosen options, for `jirt.audit`.
    """
    check_posterior(post)
    target, ranking = check_writable(path), rank(post, prob=prob)
    if group is not None:
        column_of(post.data.subject_metadata, group)
    with stage("Writing the report", _STEPS) as advance, warnings.catch_warnings(), host.tuned():
        warnings.simplefilter("ignore", FitWarning)  # The page has them.
        content = _gather(post, ranking, group, choices, _Asker(advance))
    size = extent(post.data.shape[0], post.data.shape[1] if view_of(post).has_items else 0)
    subtitle = f"{size}, model {post.model.name}, by {post.diagnostics['method']}"
    write_atomically(
        target, encodable(_render(title=printable(title), subtitle=subtitle, **content)).encode()
    )
    return target


class _Asker:
    """Asks a question, and notes why if the fit cannot answer it."""

    def __init__(self, advance: Callable[[], None]) -> None:
        self._advance, self.refusals = advance, dict[str, list[str]]()

    def __call__(self, topic: str, question: Callable[[], T]) -> T | None:
        try:
            return question()
        except DataError as error:
            self.refusals.setdefault(str(error), []).append(topic)
            return None
        finally:
            self._advance()


def _gather(
    post: Posterior, ranking: Ranking, group: str | None, choices: Any, ask: _Asker
) -> dict[str, Any]:
    prob = ranking._pairs.prob
    # What the caller asked for by name must not be dropped quietly.
    audited = (
        ask("the audit", lambda: audit(post)) if choices is None else audit(post, choices=choices)
    )
    odd = ask("anomalies", lambda: anomalies(post))
    explained = ask("the movers", lambda: explain(post, prob=prob))
    check = ask(
        "predictive checks", lambda: posterior_predictive_check(post, max_cells=_MOST_CHECKED)
    )
    sections: list[Section | None] = [
        standings.leaderboard(ranking),
        standings.pairs(ranking),
        standings.scores(ranking, explained),
        ask("profiles", lambda: standings.profiles(post, ranking)),
        standings.sources(post, prob),
        ask("the items", lambda: bank.items(post)),
        suspects.audit(post, audited) if audited else None,
        suspects.anomalies(odd) if odd else None,
        ask("lineage", lambda: suspects.relatives(post)),
    ]
    if group is not None:
        sections.append(suspects.groups(post, group, prob))
    else:
        for name in suspects.groupings(post):
            sections.append(ask(f"groups by {name}", lambda: suspects.groups(post, name, prob)))  # noqa: B023
    sections.append(suspects.covariates(explained) if explained else None)
    sections.append(checks.diagnostics(post, check, ask("calibration", lambda: _cells(post)), prob))
    kept = [x for x in (*sections, checks.making(post)) if x]

    findings = [
        (_lead(ranking), "leaderboard"),
        (ranking_text.spread(ranking._table, ranking._pairs), "who-really-differs"),
        (audited and _to_look_at(audited), "audit"),
        (odd and _odd_runs(odd), "anomalies"),
        (ask("how few items would do", lambda: bank.how_few(expectations_of(post))), "the-items"),
        (checks.trust(post, check), "can-the-fit-be-trusted-"),
    ]
    comparer = standings.comparer(ranking)
    omissions = [f"Not shown: {', '.join(y)}; {printable(x)}" for x, y in ask.refusals.items()]
    omissions += [
        f"{table.caption}: {counted(table.omitted, 'further row')}."
        for section in kept
        for table in section.tables
        if table.omitted
    ]
    if comparer["count"] < (draws := view_of(post).count):
        omissions.append(
            f"Comparing two subjects uses {comparer['count']:,} of the {draws:,} draws."
        )
    anchors = {section.anchor for section in kept}
    return {
        "findings": [(text, x if x in anchors else None) for text, x in findings if text],
        "warnings": list(map(printable, post.diagnostics["warnings"])),
        "sections": kept,
        "omissions": omissions,
        "comparer": comparer,
    }


def _lead(ranking: Ranking) -> str:
    ability = ranking._pairs.ability
    first = np.mean(ability.argmax(0) == 0)
    chance = "over 99%" if first > 0.99 else f"{first:.0%}"
    lead = ranking_text.lead(ranking._table, ranking._pairs)
    return f"{lead} The chance that its ability is the highest is {chance}."


def _to_look_at(found: Audit) -> str:
    table = found._table
    wrong = table.index[table["verdict"] == MISKEYED]
    idle = table["verdict"].isin(["saturated", "unsolved", "noisy", "redundant"]).mean()
    start = f"{counted(len(wrong), 'item')} may have a wrong key: {listed(wrong, 3)}."
    if not len(wrong):
        start = f"No item is flagged as miskeyed; the most suspect are {listed(table.index[:3])}."
    rest = f" {idle:.0%} of the items are too easy, too hard, noisy or repeated to tell much."
    return start + rest * bool(idle >= 0.005)


def _odd_runs(found: Anomalies) -> str:
    caveat = ["A flag is a reason to look, and no proof."] if found._table["leaked"].any() else []
    return " ".join(found._findings[:2] + caveat)


def _cells(post: Posterior) -> Outcomes:
    """Scores beside their expectations; of a huge table, an even sample."""
    if not post.data.shape[1]:
        return next(iter(outcomes(post).values()))
    expectations = expectations_of(post)
    return expectations.outcomes(
        post.data.subjects, post.data.items, 1 + expectations.seen.sum() // _MOST_CHECKED
    )


def _render(**content: Any) -> str:
    import jinja2

    folder = resources.files("jirt.reporting") / "assets"
    page, style, script = ((folder / f"page.{x}").read_text("utf-8") for x in ("html", "css", "js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    template = jinja2.Template(
        page,
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    return template.render(style=style, script=script, digest=digest, **content)
