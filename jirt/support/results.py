"""What the results of questions share: a table, findings in words, and a plot."""

from abc import ABC, abstractmethod
from copy import deepcopy
from html import escape
from typing import TYPE_CHECKING, Any

import pandas as pd

from jirt.support.plots import plotted
from jirt.support.text import aligned, more_rows, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ROWS_IN_REPR = 20


class Result(ABC):
    """A table and what it shows. Immutable."""

    __slots__ = ("_diagnostics", "_findings", "_table")

    def __init__(self, table: pd.DataFrame, findings: list[str], **diagnostics: Any) -> None:
        self._table, self._findings = table, findings
        self._diagnostics: dict[str, Any] = {"warnings": []} | diagnostics

    @property
    def table(self) -> pd.DataFrame:
        """The figures. The function that made this result describes the columns."""
        return self._table.copy()

    @property
    def diagnostics(self) -> dict[str, Any]:
        """What the figures rest on. ``warnings`` holds the text of every doubt about them."""
        return deepcopy(self._diagnostics)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the result, on new axes unless `ax` is given."""
        return plotted(self._draw, self._figure_size(), ax)

    def _figure_size(self) -> tuple[float, float]:
        return 6.5, 4.5

    @abstractmethod
    def _draw(self, ax: "Axes") -> None: ...

    def _shown(self) -> pd.DataFrame:
        """The columns that a terminal has room for."""
        return self._table

    def _conclusions(self) -> list[str]:
        return self._findings

    def _sentences(self) -> list[str]:
        return [*self._conclusions(), *(f"Warning: {x}" for x in self._diagnostics["warnings"])]

    def __repr__(self) -> str:
        shown = self._shown().head(_ROWS_IN_REPR)
        ids, shown = range(shown.index.nlevels), shown.reset_index()
        rows = [[*map(figure, row)] for row in shown.itertuples(index=False)]
        lines = aligned([[*shown.columns], *rows], left=ids)
        if hidden := len(self._shown()) - len(rows):
            lines.append(more_rows(hidden))
        return "\n".join([*lines, "", *map(printable, self._sentences())])

    def _repr_html_(self) -> str:
        shown = self._shown() if self._table.empty else self._table
        return as_html(self._sentences(), shown)


class FormattedResult(Result):
    """A result that lays out its own table, for its repr and for the command line."""

    __slots__ = ()

    @abstractmethod
    def _text(self, top: int) -> str:
        """The first `top` rows and the findings, as a terminal shows them."""

    def __repr__(self) -> str:
        warnings = map(printable, self._diagnostics["warnings"])
        return "\nwarning: ".join([self._text(_ROWS_IN_REPR), *warnings])


def as_html(sentences: list[str], frame: pd.DataFrame) -> str:
    """For a notebook."""
    table = frame.to_html(max_rows=_ROWS_IN_REPR, float_format=figure)
    body = "".join(f"<p>{escape(text)}</p>" for text in sentences) + table
    # The classes keep a notebook from typesetting the text between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def figure(value: object, digits: int = 4) -> str:
    """One cell of a table, for reading."""
    if value is None or value is pd.NA or value != value:
        return "-"
    if not isinstance(value, float):
        return printable(value)
    return f"{value:,.1f}" if abs(value) >= 100 else f"{value:.{digits}f}"
