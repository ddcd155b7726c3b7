"""What a section of the page is made of: sentences, figures and tables."""

import io
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from jirt.support.plots import BLUE, GREY
from jirt.support.results import Result, figure
from jirt.support.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ROWS = 1500

_INK = "#010203"  # stands for the colour of the page's text, light or dark
_STYLE = {
    "svg.fonttype": "none",  # so that the browser's fonts draw any script
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), _INK),
}
_MOST_VECTORS, _LONGEST_TEXT = 600, 300


class Figure(NamedTuple):
    caption: str
    svg: str
    width: int  # in pixels


class Table(NamedTuple):
    caption: str
    header: list[tuple[str, bool]]  # each column's name, and whether it holds numbers
    rows: list[tuple[str, ...]]
    bars: list[tuple[float, ...]]  # for each row, if any: an interval and its middle, in percent
    omitted: int


@dataclass
class Section:
    title: str
    sentences: list[str]
    figures: list[Figure] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)

    @property
    def anchor(self) -> str:
        return re.sub(r"\W+", "-", self.title.lower())


def drawn(
    caption: str, draw: "Callable[[Axes], Any]", size: tuple[float, float] = (5.2, 3.7)
) -> Figure:
    """A plot as SVG, whatever the user's own settings of Matplotlib."""
    import matplotlib.style
    from matplotlib.backends.backend_svg import FigureCanvasSVG
    from matplotlib.figure import Figure as Canvas

    salt = {"svg.hashsalt": caption}
    with matplotlib.style.context(["default", _STYLE, salt]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        canvas, text = Canvas(size, 72, layout="constrained"), io.StringIO()
        draw(ax := canvas.subplots())
        for marks in ax.collections:
            count = max(np.size(marks.get_offsets()) // 2, len(marks.get_paths()))
            marks.set_rasterized(count > _MOST_VECTORS)
        # Left to `savefig`, the layout would draw the whole figure twice.
        FigureCanvasSVG(canvas)
        canvas.get_layout_engine().execute(canvas)  # type: ignore[union-attr]
        canvas.set_layout_engine(None)
        blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        canvas.savefig(text, format="svg", transparent=True, dpi=160, metadata=blank)
    svg = text.getvalue()
    svg = svg[svg.index("<svg") :]

    def restyled(tag: re.Match) -> str:
        plain = re.sub(r"'DejaVu Sans'[^;\"]*", "system-ui, sans-serif", tag[0])
        plain = plain.replace(_INK, "currentColor").replace(BLUE.lower(), "var(--mark)")
        return re.sub(r' xmlns(:\w+)?="[^"]*"| id="[\w.]+_\d+"', "", plain)

    return Figure(caption, re.sub(r"<[^>]+>", restyled, svg), round(96 * size[0]))


def plot_of(result: Result, caption: str) -> Figure:
    width, height = result._figure_size()
    return drawn(
        caption, result._draw, (5.2, 3.7) if (width, height) == (6.5, 4.5) else (width, height)
    )


def tabulated(
    caption: str,
    frame: pd.DataFrame,
    names: Mapping[str, str] | None = None,
    most: int = MOST_ROWS,
    bars: Iterable[str] = (),
) -> Table:
    """The first rows, with their index. `names` picks the columns that it has, and renames them."""
    shown, spans = frame.head(most), []
    if bars:
        ends = shown[list(bars)].to_numpy(float)
        spans = list(map(tuple, (100 * (ends - ends.min()) / max(np.ptp(ends), 1e-9)).round(2)))
    if names is not None:
        shown = shown[[x for x in names if x in shown]].rename(columns=names)
    shown = shown.dropna(axis=1, how="all").reset_index(allow_duplicates=True)
    columns = [shown.iloc[:, k] for k in range(shown.shape[1])]
    header = [(printable(x.name), x.dtype.kind in "iuf") for x in columns]
    if frame.columns.name is None:  # They are jirt's own words, and no ids.
        header = [(name.replace("_", " "), numeric) for name, numeric in header]
    rows = list(zip(*map(_texts, columns), strict=True))
    return Table(caption, header, rows, spans, len(frame) - len(shown))


def _texts(column: pd.Series) -> list[str]:
    if column.dtype.kind == "b":
        return ["yes" if x else "" for x in column]
    if column.dtype.kind in "iuf":
        digits = 3 if column.abs().max() <= 1 else 2
        return [figure(x, digits) for x in column.tolist()]
    texts = (
        "" if pd.isna(x) is True else printable(re.sub(r"[\r\n\t]+", " ", str(x))) for x in column
    )
    return [x if len(x) <= _LONGEST_TEXT else f"{x[:_LONGEST_TEXT]}..." for x in texts]
