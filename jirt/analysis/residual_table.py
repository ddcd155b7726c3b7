"""Where a subject did better or worse than its ability and the item explain."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jirt.analysis.auditing.cell_expectations import expectations_of
from jirt.posterior.observations import Outcomes
from jirt.posterior.result import Posterior, check_posterior, view_of
from jirt.support.errors import check_choice
from jirt.support.plots import BLUE, GREEN, ORANGE
from jirt.support.results import Result
from jirt.support.text import counted, quoted

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def residuals(post: Posterior) -> "Residuals":
    """Set what each subject did on each item or prompt against what the fit expects.

    Returns
    -------
    Residuals
        Its ``table`` is by source, subject and item, the largest residual first: the ``count`` of
        trials or votes, the ``observed`` and the ``expected`` mean, and ``residual``, their
        difference in SDs. Votes are scored as the subject's share of wins, with a tie as half, and
        the expectation leaves out any subject-by-prompt effect, so that it shows. Rewards are
        standardised. Votes without prompt ids have the item ``""``. Continuous and graded scores
        count as shares of their range, with several metrics averaged.
    """
    check_posterior(post)
    found, items = outcomes(post), post.data.items.append(pd.Index([""]))
    joined = Outcomes(*map(np.concatenate, zip(*found.values(), strict=True)))
    source = np.repeat(np.arange(len(found)), [len(x.item) for x in found.values()])
    index = pd.MultiIndex(
        [list(found), post.data.subjects, items],
        [source, joined.subject, joined.item % len(items)],
        names=["source", "subject", "item"],
    )
    columns = {
        name: getattr(joined, name) for name in ("count", "observed", "expected", "residual")
    }
    table = pd.DataFrame(columns, index).iloc[
        np.argsort(-np.abs(columns["residual"]), kind="stable")
    ]
    findings = [
        f"{name}: {counted(len(x.item), 'residual')}, with root mean square "
        f"{np.sqrt(np.mean(x.residual**2)):.2f}; the model expects about 1."
        for name, x in found.items()
    ]
    _, subject, item = table.index[0]
    findings.append(
        f"The largest is that of {quoted(subject)}{f' on {quoted(item)}' if item else ''}."
    )
    return Residuals(table, findings, warnings=post.diagnostics["warnings"])


def outcomes(post: Posterior) -> dict[str, Outcomes]:
    """By source, with positions among all the fit's subjects and items."""
    view, found = view_of(post), {}
    for name in view.sources:
        if (seen := view.observations(name)).counted or name != "static":
            found[name] = seen.outcomes()
        else:
            found[name] = expectations_of(post).outcomes(view.data.subjects, view.data.items)
    return found


class Residuals(Result):
    """The result of `jirt.residuals`."""

    __slots__ = ()

    @property
    def by_subject(self) -> pd.DataFrame:
        """By source and subject: the number of ``cells``, and their ``mean`` and ``rms``."""
        return self._by("subject")

    @property
    def by_item(self) -> pd.DataFrame:
        """The same, by source and item."""
        return self._by("item")

    def _by(self, level: str) -> pd.DataFrame:
        residual, levels = self._table["residual"], ["source", level]
        table = residual.groupby(level=levels).agg(cells="size", mean="mean")
        table["rms"] = (residual**2).groupby(level=levels).mean() ** 0.5
        return table.sort_values("rms", ascending=False)

    def to_wide(self, source: str | None = None) -> pd.DataFrame:
        """One source's residuals, as subjects by items. None will do where there is only one."""
        names = list(self._table.index.levels[0])
        source = names[0] if source is None and len(names) == 1 else source
        check_choice("source", source, names)
        return self._table["residual"].xs(source).unstack()

    def _draw(self, ax: "Axes") -> None:
        edges = np.linspace(-5, 5, 51)
        groups = self._table["residual"].clip(-5, 5).groupby(level="source")
        for (name, values), colour in zip(groups, (BLUE, ORANGE, GREEN), strict=False):
            ax.stairs(np.histogram(values, edges, density=True)[0], edges, color=colour, label=name)
        ax.set(xlabel="residual, in SDs; the end bins hold all beyond", ylabel="density")
        ax.legend()
