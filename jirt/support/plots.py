"""What the plots share: Okabe and Ito's colour-blind-safe colours, and labels that stay text."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from jirt.support.text import printable

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

BLUE, ORANGE, GREEN = "#0072B2", "#D55E00", "#009E73"
SKY, YELLOW, PINK, GREY = "#56B4E9", "#E69F00", "#CC79A7", "#8C8C8C"

# Matplotlib's own font has no Chinese, Japanese or Korean.
_WIDE_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "Source Han Sans SC", "PingFang SC"),
    *("Hiragino Sans GB", "Microsoft YaHei", "WenQuanYi Zen Hei", "Arial Unicode MS"),
)


def plotted(draw: "Callable[[Axes], None]", size: tuple[float, float], ax: "Axes | None") -> "Axes":
    import matplotlib.pyplot as plt
    from matplotlib.font_manager import fontManager
    from matplotlib.text import Text

    if ax is None:
        _, ax = plt.subplots(figsize=size, layout="constrained")
    draw(ax)
    installed = set(fontManager.get_font_names())
    for text in ax.findobj(Text):
        if not text.get_text().isascii():
            text.set_fontfamily(
                [*text.get_fontfamily(), *(x for x in _WIDE_FONTS if x in installed)]
            )
    return ax


def short(name: object, width: int = 48) -> str:
    """An id as a label in a plot, where it also needs ``parse_math=False``."""
    text, half = printable(name), width // 2 - 2
    return text if len(text) <= width else f"{text[:half]}...{text[-half:]}"


def label_rows(ax: "Axes", names: Iterable[object]) -> None:
    """Name the rows 0, 1, ... of a plot from the top down."""
    labels = [short(name) for name in names]
    ax.set_yticks(range(len(labels)), labels, parse_math=False)
    ax.tick_params("y", labelsize="x-small" if len(labels) > 25 else "small")
    ax.set_ylim(len(labels) - 0.5, -0.5)


def draw_intervals(ax: "Axes", middle: "pd.Series", lower: "pd.Series", upper: "pd.Series") -> None:
    """A named row for each, from the top down."""
    rows = range(len(middle))
    ax.hlines(rows, lower, upper, color=BLUE)
    ax.plot(middle, rows, "o", color=BLUE, markersize=4)
    label_rows(ax, (", ".join(map(str, x)) if isinstance(x, tuple) else x for x in middle.index))


def dot_size(count: int) -> float:
    """In square points: smaller as a scatter grows crowded."""
    return min(max(300 / max(count, 1) ** 0.5, 1.5), 28)


def legend_above(ax: "Axes", columns: int) -> None:
    """Where it hides no data."""
    legend = ax.legend(
        loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, frameon=False, fontsize="small"
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    for handle in legend.legend_handles:
        if hasattr(handle, "set_sizes"):
            handle.set_sizes([28])  # type: ignore[union-attr]


def name_points(ax: "Axes", names: Iterable[object], x: Iterable, y: Iterable) -> None:
    """Label a few points, on the side that has room, and skip any that would overprint another."""
    ax.autoscale_view()
    to_axes, taken = ax.transScale + ax.transLimits, list[float]()
    for name, *point in zip(names, x, y, strict=True):
        across, height = to_axes.transform(point)
        flip = across > 0.5
        if all(abs(height - other) > 0.06 for other in taken):
            taken.append(height)
            ax.annotate(
                short(name, 32),
                (point[0], point[1]),
                (-5 if flip else 5, 0),
                textcoords="offset points",
                ha="right" if flip else "left",
                va="center",
                fontsize="x-small",
                parse_math=False,
            )
