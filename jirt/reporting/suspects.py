"""The sections on what may be wrong: items, runs, relatives, groups and covariates."""

from functools import partial

import pandas as pd

from jirt.analysis.auditing.explanation import Explanation
from jirt.analysis.auditing.group_audit import FEWEST_A_GROUP, dif
from jirt.analysis.auditing.item_audit import Audit
from jirt.analysis.auditing.lineage import lineage
from jirt.analysis.auditing.subject_audit import Anomalies
from jirt.posterior.result import Posterior
from jirt.reporting.blocks import Section, drawn, plot_of, tabulated
from jirt.support.text import printable

_MOST_GROUPINGS, _MOST_CELLS = 2, 200


def _same(*names: str) -> dict[str, str]:
    return {name: name for name in names}


def audit(post: Posterior, found: Audit) -> Section:
    about = post.data.item_metadata.filter(["benchmark", "text", "key"])
    table = found._table.join(about.drop(columns=found._table.columns, errors="ignore"))
    names = _same("verdict", "suspicion") | {"p_negative": "P(slope < 0)"}
    names |= _same("score", "slope", "twin", "benchmark", "key", "suggested_key", "text")
    tables = [tabulated("Items, the most suspect first", table, names)]
    return Section("Audit", found._findings, [plot_of(found, "Each item and its verdict.")], tables)


def anomalies(found: Anomalies) -> Section:
    flagged = found._table["leaked"] | found._table["erratic"]
    table = pd.concat([found._table[flagged], found._table[~flagged]])
    names = _same("leaked", "erratic", "leak_evidence", "leak_share", "person_fit")
    tables = [tabulated("Subjects, the flagged ones first", table, names | {"leaked": "leak flag"})]
    if len(cells := found.cells.set_index("subject")):
        tables.append(tabulated("The most surprising answers", cells, most=_MOST_CELLS))
    figure = plot_of(found, "Each subject, against those of like ability.")
    return Section("Anomalies", found._findings, [figure], tables)


def relatives(post: Posterior) -> Section:
    found = lineage(post)
    figure = plot_of(found, "Branches that join further left share more mistakes.")
    table = tabulated("Subjects, the most alike first", found._shown())
    return Section("Lineage", found._findings, [figure], [table])


def groupings(post: Posterior) -> list[str]:
    """The first columns of metadata that split the subjects in two."""
    sizes = {
        x: y.astype(object).dropna().astype(str).value_counts()
        for x, y in post.data.subject_metadata.items()
    }
    return [x for x, y in sizes.items() if len(y) == 2 and y.min() >= FEWEST_A_GROUP][
        :_MOST_GROUPINGS
    ]


def groups(post: Posterior, column: str, prob: float) -> Section:
    found = dif(post, column, prob=prob)
    first, name = found._table.index[0], printable(column)
    figures = [
        plot_of(found, f"Gaps by {name}, with their intervals."),
        drawn(
            f"The clearest item, {printable(first)}, by {name}.",
            partial(found._draw_item, item=first),
        ),
    ]
    table = tabulated(f"Items by {name}, the clearest first", found._shown(), most=_MOST_CELLS)
    own = [x for x in found._diagnostics["warnings"] if x not in post.diagnostics["warnings"]]
    return Section(f"Groups by {name}", found._findings + own, figures, [table])


def covariates(found: Explanation) -> Section | None:
    if found._table.empty:
        return None
    figure = plot_of(found, "The strongest association.")
    table = tabulated("Each column of metadata by itself", found._shown())
    return Section("What goes with ability", found._findings[:-1], [figure], [table])
