"""Plots as SVG, narrow enough for a phone."""

import io
import re
import textwrap
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jirt.analysis.amounts import amount
from jirt.reporting.words import Words
from jirt.support.plots import BLUE, GREY

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_INK = "#010203"  # stands for the colour of the page's text, light or dark
_FONT = 10.5
_STYLE = {
    "svg.fonttype": "none",  # so that the browser's fonts draw any script
    "font.size": _FONT,
    "date.converter": "concise",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), _INK),
}
_MOST_VECTORS, _LETTERS_AN_INCH = 600, 11


class Figure(NamedTuple):
    caption: str
    draw: "Callable[[Axes], Any]"
    size: tuple[float, float] = (4.6, 3.8)  # in inches; a wider one scrolls on a phone
    legend_has_ids: bool = False

    def svg(self, words: Words) -> str:
        """The same whatever the user's own settings of Matplotlib."""
        import matplotlib.style
        from matplotlib.backends.backend_svg import FigureCanvasSVG
        from matplotlib.figure import Figure as Canvas

        salt = {"svg.hashsalt": self.caption}
        with matplotlib.style.context(["default", _STYLE, salt]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            canvas, text = Canvas(self.size, 72, layout="constrained"), io.StringIO()
            self.draw(ax := canvas.subplots())
            self._relabel(ax, words)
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
        return re.sub(r"<[^>]+>", _restyled, svg[svg.index("<svg") :])

    def _relabel(self, ax: "Axes", words: Words) -> None:
        """With the page's nouns, in one size of type, and wrapped to fit."""
        for axis, inches in zip((ax.xaxis, ax.yaxis), self.size, strict=True):
            label = axis.label.get_text()
            label = words.text(label) if axis.label.get_parse_math() else label  # else an id
            axis.label.set_text(textwrap.fill(label, int((inches - 0.7) * _LETTERS_AN_INCH)))
            axis.set_tick_params(labelsize=_FONT)
            if axis.get_scale() == "log":  # Exponents would be too small to read.
                axis.set_major_formatter(lambda x, _: amount(x))
                axis.set_minor_formatter("")
        for note in ax.texts:
            note.set_fontsize(_FONT)
        if (legend := ax.get_legend()) is None:
            return
        labels = [x.get_text() for x in legend.get_texts()]
        labels = labels if self.legend_has_ids else list(map(words.text, labels))
        columns = int(self.size[0] * _LETTERS_AN_INCH / (max(map(len, labels), default=0) + 4)) or 1
        legend.remove()
        style = {"frameon": False, "handlelength": 1, "columnspacing": 1, "ncols": columns}
        legend = ax.figure.legend(legend.legend_handles, labels, loc="outside upper left", **style)  # type: ignore[call-overload]
        for entry in legend.get_texts():
            entry.set_parse_math(False)
        ax.figure.set_figheight(self.size[1] + 0.22 * (len(labels) // columns))  # type: ignore[union-attr]


def _restyled(tag: re.Match) -> str:
    plain = re.sub(r"'DejaVu Sans'[^;\"]*", "system-ui, sans-serif", tag[0])
    plain = plain.replace(_INK, "currentColor").replace(BLUE.lower(), "var(--mark)")
    return re.sub(r' xmlns(:\w+)?="[^"]*"| id="[\w.]+_\d+"', "", plain)
