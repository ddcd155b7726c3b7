"""The sections on what may be wrong: items, runs, relatives and groups."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jirt.analysis.auditing.cell_expectations import expectations_of
from jirt.analysis.auditing.group_audit import FEWEST_A_GROUP, dif
from jirt.analysis.auditing.item_audit import MISKEYED, Audit
from jirt.analysis.auditing.lineage import lineage
from jirt.analysis.auditing.subject_audit import Anomalies, flawless
from jirt.analysis.ranking import Ranking
from jirt.analysis.ranking_text import units_of
from jirt.posterior.result import Posterior
from jirt.reporting import verdicts
from jirt.reporting.document import Section
from jirt.reporting.figures import Figure
from jirt.reporting.tables import (
    Column,
    best_end,
    chance,
    columns_of,
    estimates,
    flags,
    ids,
    numbers,
    table,
    text,
)
from jirt.reporting.trends import sentences_of
from jirt.reporting.words import named, names
from jirt.support.errors import DataError
from jirt.support.text import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_GROUPINGS, _MOST_CELLS, _MOST_QUOTED, _MOST_IN_TREE, _FEW_SUBJECTS = 2, 2000, 200, 60, 30
_ABOUT = ("benchmark", "text", "key")
_IDLE = ("saturated", "unsolved", "noisy", "redundant")


def _tally(flagged: pd.Index, role: str, what: str) -> str:
    if flagged.empty:
        return f"No {role} is flagged {what}."
    verb = "is" if len(flagged) == 1 else "are"
    return f"{counted(len(flagged), role)} {verb} flagged {what}: {names(flagged)}."


def items(post: Posterior, ranking: Ranking, found: Audit) -> Section:
    cells, about = expectations_of(post), post.data.item_metadata.filter(_ABOUT)
    rows = found._table.join(about.drop(columns=found._table.columns, errors="ignore"))
    keyed = rows["key"].notna() if "key" in rows else pd.Series(False, rows.index)
    fault = verdicts.MISGRADED if cells.source == "static" else verdicts.UPSET
    is_suspect = rows["verdict"] == MISKEYED
    verdict = rows["verdict"].mask(is_suspect & ~keyed, fault)
    fault = MISKEYED if keyed.any() and keyed[is_suspect].all() else fault
    lead = _tally(rows.index[is_suspect], "item", f"as {fault}")
    if (idle := verdict.isin(_IDLE).mean()) >= 0.005:
        lead += f" {idle:.0%} of the items are too easy, too hard, noisy or repeated to tell much."
    few = (
        f"With only {len(cells.subjects)} subjects, a hard item and a faulty one look alike."
    ) * (len(cells.subjects) < _FEW_SUBJECTS)

    columns = [
        ids("item", rows.index),
        numbers("chance of a fault", rows["suspicion"], chance),
        Column("verdict", verdict.tolist()),
    ]
    if scores := ranking._pairs.scores:  # Among votes, every prompt's mean is a half.
        means, units = scores.scale.restore(rows["score"]), units_of(ranking._table, ranking._pairs)
        columns.append(
            numbers("mean score", means, units.level, best_end(scores.scale.lower_is_better))
        )
    columns.append(ids("repeats", rows["twin"]))
    # The page gets passed around, so it quotes no more of the benchmark than needs reading.
    is_quoted = is_suspect | (np.arange(len(rows)) < _MOST_QUOTED)
    for name in rows.columns.intersection(["benchmark", "key", "suggested_key", "text"]):
        values = rows[name].astype(object).where(is_quoted | (name == "benchmark"))
        columns.append(text(name.replace("_", " "), values))
    counts = verdict.value_counts()
    terms = {f"{x} ({counts[x]:,})": y for x, y in verdicts.meanings(verdict).items()}
    terms = verdicts.meanings([fault] * (fault not in counts)) | terms

    def draw(ax: "Axes") -> None:
        found._draw(ax)
        for entry in ax.get_legend().get_texts():  # type: ignore[union-attr]
            entry.set_text(entry.get_text().replace(MISKEYED, fault))

    figures = [Figure("The higher an item, the better it separates strong from weak.", draw)]
    tables = [table("audit", "Items, the most suspect first", columns)]
    return Section(
        "audit",
        "Which items to check",
        [lead, few],
        tables,
        figures * (cells.source == "static"),
        terms,
    )


def runs(found: Anomalies) -> Section:
    if (rows := found._table)["leak_evidence"].isna().all():
        raise DataError("no subject has enough items to be judged.")
    is_flagged = rows["leaked"] | rows["erratic"]
    rows = pd.concat([rows[is_flagged], rows[~is_flagged]])
    erratic = rows[rows["erratic"]].sort_values("person_fit").index
    lead = _tally(rows.index[rows["leaked"]], "subject", f"for {verdicts.LEAK}")
    lead += f" {_tally(erratic, 'subject', f'as {verdicts.ERRATIC}')}"
    sentences = [lead + flawless(found._expectations)]
    if short := int(rows["leak_evidence"].isna().sum()):
        sentences.append(f"Not judged, with too few items: {counted(short, 'subject')}.")
    columns = [
        ids("subject", rows.index),
        numbers("leak evidence", rows["leak_evidence"]),
        numbers("consistency", rows["person_fit"]),
        flags(verdicts.LEAK, rows["leaked"]),
        flags(verdicts.ERRATIC, rows["erratic"]),
    ]
    tables = [table("anomalies", "Subjects, the flagged ones first", columns)]
    terms = verdicts.meanings([verdicts.LEAK, verdicts.ERRATIC])
    terms["leak evidence, consistency"] = (
        "Among subjects of like strength, 0 is usual. Evidence above 3 is rare, and so is "
        "consistency below -3."
    )
    return Section("anomalies", "Which subjects to check", sentences, tables, terms=terms)


def surprises(found: Anomalies) -> Section:
    sentence = (
        "Leak evidence, person fit (the consistency above) and residuals are in standard "
        "deviations. Chance alone makes some results surprising."
    )
    figure = Figure("Each subject, against those of like ability.", found._draw)
    section = Section("surprises", "Surprising results", [sentence], figures=[figure])
    if len(cells := found.cells.set_index(["subject", "item"])):
        caption = "The most surprising first"
        section.tables.append(table("surprises", caption, columns_of(cells), _MOST_CELLS))
    return section


def relatives(post: Posterior) -> Section:
    rows = (found := lineage(post))._shown()
    sentence = (
        f"{rows['related'].sum():,} of {counted(len(rows), 'subject')} resemble another beyond "
        "chance. Similarity is the correlation of their residuals, and stability the chance that a "
        "subject would stay in its cluster on other items."
    )
    tables = [table("lineage", "Subjects, the most alike first", columns_of(rows))]
    section = Section("lineage", "Lineage", [sentence], tables)
    section.terms = verdicts.meanings([verdicts.RELATED])
    if len(rows) <= _MOST_IN_TREE:
        caption = "Branches that join further left share more mistakes."
        section.figures.append(Figure(caption, found._draw, (8, 1.2 + 0.19 * len(rows))))
    return section


def groupings(post: Posterior) -> list[str]:
    """The first columns of metadata that split the subjects in two."""
    sizes = {
        x: y.astype(object).dropna().astype(str).value_counts()
        for x, y in post.data.subject_metadata.items()
    }
    return [x for x, y in sizes.items() if len(y) == 2 and y.min() >= FEWEST_A_GROUP][
        :_MOST_GROUPINGS
    ]


def groups(post: Posterior, column: str, number: int, prob: float) -> Section:
    rows, key = (found := dif(post, column, prob=prob))._table, f"groups-{number}"
    columns = [
        ids("item", rows.index),
        *estimates("gap", rows[["gap", "lower", "upper"]], "{:+.2f}".format, prob),
        flags("flagged", rows["flagged"]),
    ]
    others = named(found._diagnostics["groups"][1])
    caption = f"Items, the clearest first; a positive gap is harder for {others}"
    figure = Figure(
        f"The clearest item, {named(rows.index[0])}, by {named(column)}.",
        partial(found._draw_item, item=rows.index[0]),
        legend_has_ids=True,
    )
    title = f"Groups by {named(column)}"
    return Section(key, title, sentences_of(found, post), [table(key, caption, columns)], [figure])
