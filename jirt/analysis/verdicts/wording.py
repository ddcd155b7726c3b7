"""The result of `versus` in words, for a terminal or for a pull request."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from jirt.analysis.verdicts.pairing import BETTER, EQUIVALENT, UNDECIDED, WORSE
from jirt.analysis.verdicts.scores import PlainScores
from jirt.support.text import aligned, counted, listed, more_rows, percent, printable
from jirt.support.units import Units

Quote = Callable[[object], str]

_MOST_SENTENCES, _MOST_IN_COMMENT = 3, 50


def as_code(text: object) -> str:
    """Users' text in Markdown, where it can then make no link, tag, mention or table cell."""
    text = printable(text).replace("|", "\N{BROKEN BAR}")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


class Wording(NamedTuple):
    table: pd.DataFrame
    groups: pd.DataFrame | None
    plain: PlainScores
    baseline: str
    by: str | None
    margin: float
    prob: float
    tests: int  # the groups that could be decided
    clusters: int  # 0 where every item is alone
    is_sequential: bool = False

    @property
    def baseline_items(self) -> int:
        parts = self.plain.parts
        return int(parts.cells.answers[1][parts.subjects.index.get_loc(self.baseline)])

    @property
    def units(self) -> Units:
        step = float(np.median(self.table["upper"] - self.table["lower"])) / 4
        return Units.of(self.plain.bounds, min(step, self.margin or step))

    def _verdict(self, row: NamedTuple, quote: Quote) -> str:
        units, (name, base) = self.units, map(quote, (row.Index, self.baseline))  # type: ignore[attr-defined]
        own = row._asdict()
        claim = {
            BETTER: f"is better than {base}",
            WORSE: f"is worse than {base}",
            EQUIVALENT: f"is equivalent to {base}, within {units.gap(self.margin, '')}",
            UNDECIDED: f"cannot be told apart from {base}",
        }[own["verdict"]]
        return (
            f"{name} {claim}: {units.level(own['score'])} against "
            f"{units.level(own['baseline_score'])}, or {units.gap(own['difference'])} "
            f"({units.span(own['lower'], own['upper'])}). Of {own['items']:,} shared items "
            f"it gained {own['gained']:,} and lost {own['lost']:,}."
        )

    def _of_groups(self, quote: Quote) -> list[str]:
        if self.groups is None:
            return []
        names = [
            quote(group) if len(self.table) == 1 else f"{quote(candidate)} on {quote(group)}"
            for candidate, group in self.groups.index
        ]
        found = [
            f"{verdict}: {listed(own, quote=str)}"
            for verdict in (WORSE, BETTER, EQUIVALENT)
            if (own := np.array(names)[self.groups["verdict"] == verdict].tolist())
        ]
        start = f"By {quote(self.by)}, allowing for {counted(self.tests, 'comparison')}"
        return [f"{start}, {'; '.join(found) or 'none is decided'}."]

    def sentences(self, quote: Quote = printable) -> list[str]:
        table = self.table
        if len(table) <= _MOST_SENTENCES:
            found = [self._verdict(row, quote) for row in table.itertuples()]
        else:
            tally = ", ".join(
                f"{x:,} {name}" for name, x in table["verdict"].value_counts().items()
            )
            found = [f"Of {len(table):,} candidates against {quote(self.baseline)}: {tally}."]
        basis = f"Intervals are {percent(self.prob)}, in {self.units.name}, for items like these"
        if self.clusters:
            basis += f" in their {counted(self.clusters, 'cluster')}"
        if len(table) > 1:
            basis += f", and hold for all {len(table):,} candidates at once"
        if self.is_sequential:
            basis += ", and hold however early the test stops"
        direction = " Lower scores are better." if self.plain.lower_is_better else ""
        return [*found, *self._of_groups(quote), f"{basis}.{direction}", *self.plain.notes]

    def _of_changes(self, changes: pd.DataFrame | None, quote: Quote) -> list[str]:
        if changes is None:
            return []
        gain = changes["difference"].droplevel(0) * (1 - 2 * self.plain.lower_is_better)
        return [
            f"{word}: {listed(own.index, quote=quote)}."
            for word, own in (("Lost", gain[gain < 0]), ("Gained", gain[gain > 0]))
            if len(own)
        ]

    def _rows(self, table: pd.DataFrame, quote: Quote, top: int) -> list[list[str]]:
        """With a header. Of too many groups, the decided ones are kept."""
        units, levels = self.units, table.index.nlevels
        if levels > 1:
            table = table.iloc[
                np.sort(np.argsort(table["verdict"] == UNDECIDED, kind="stable")[:top])
            ]
        header = ["candidate", quote(self.by)][:levels]
        header += ["baseline", "score", "points" if units.per_point else "difference"]
        header += [f"{percent(self.prob)} interval", "verdict", "items", "gained", "lost"]
        rows = [
            [
                *map(quote, row.Index if levels > 1 else [row.Index]),
                units.level(row.baseline_score),
                units.level(row.score),
                units.number(row.difference, "+"),
                units.span(row.lower, row.upper),
                row.verdict,
                *(f"{x:,}" for x in (row.items, row.gained, row.lost)),
            ]
            for row in table.head(top).itertuples()
        ]
        return [header, *rows]

    def _tables(self, top: int, quote: Quote, lay_out: Callable[..., list[str]]) -> list[str]:
        lines = []
        for table in (x for x in (self.table, self.groups) if x is not None):
            lines += lay_out(self._rows(table, quote, top), range(table.index.nlevels))
            lines += ["", more_rows(len(table) - top), ""] if len(table) > top else [""]
        return lines

    def text(self, changes: pd.DataFrame | None, top: int) -> str:
        lines = self._tables(top, printable, aligned)
        return "\n".join([*lines, *self.sentences(), *self._of_changes(changes, printable)])

    def gate(self, met: pd.Series, quote: Quote = printable) -> str:
        wanted = f"better than {quote(self.baseline)}"
        if met.name != "better":
            wanted = (
                f"within {self.units.gap(self.margin, '')} of {quote(self.baseline)}, or better"
            )
        if self.table["items"].min() < self.baseline_items:
            wanted += f", on {self.table['items'].min():,} of its {self.baseline_items:,} items"
        if met.all():
            return f"Passed: {listed(met.index, quote=quote)} shown to be {wanted}."
        return f"Failed: {listed(met.index[~met], quote=quote)} not shown to be {wanted}."

    def markdown(
        self, changes: pd.DataFrame | None, met: pd.Series | None, warnings: list[str]
    ) -> str:
        def lay_out(rows: list[list[str]], left: range) -> list[str]:
            rule = [":--" if k in left else "--:" for k in range(len(rows[0]))]
            return [f"| {' | '.join(row)} |" for row in (rows[0], rule, *rows[1:])]

        first, *rest = self.sentences(as_code)
        opening = [first] if met is None else [f"**{self.gate(met, as_code)}**", first]
        closing = [*rest, *self._of_changes(changes, as_code)]
        closing += [f"**Warning.** {as_code(x)}" for x in warnings]
        tables = "\n".join(self._tables(_MOST_IN_COMMENT, as_code, lay_out)).strip()
        return "\n\n".join([*opening, tables, *closing])
