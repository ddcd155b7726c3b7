"""`bootstrap`: how far an estimate moves when the items, or the subjects, are drawn again."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jirt.data.responses import Responses, parts_of
from jirt.data.sampling import CLUSTER, group_codes
from jirt.inference.batches import estimates, summed_up
from jirt.inference.estimation import estimate
from jirt.inference.tiling.placement import Devices
from jirt.models.base import Model
from jirt.posterior.intervals import interval
from jirt.support.errors import DataError, check_count, check_prob, check_seed, warn
from jirt.support.plots import draw_intervals
from jirt.support.progress import tracked
from jirt.support.results import Result
from jirt.support.text import counted, listed, quoted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FEW_CLUSTERS, _ROWS_IN_PLOT = 20, 40


def bootstrap(
    data: Responses,
    model: Model | str | None = None,
    *,
    replicates: int = 200,
    over: str = "items",
    prob: float = 0.95,
    seed: int = 0,
    devices: Devices = None,
    backend: str = "auto",
) -> "Bootstrap":
    """Resample the data with replacement, and run `jirt.estimate` on each replicate, as one batch.

    Parameters
    ----------
    over
        ``"items"``, ``"subjects"``, or a metadata column of either, whose clusters are drawn whole.
        Items are drawn by their ``cluster``, where they have one.
    devices, backend
        As in `jirt.fit`.

    Returns
    -------
    Bootstrap
        Over items, its ``table`` is by subject: ``ability`` with its ``sd``, ``lower`` and
        ``upper``, and ``rank`` with ``rank_lower`` and ``rank_upper``. Over subjects it is by item:
        ``discrimination``, ``intercept`` and ``difficulty``, each with ``_lower`` and ``_upper``.
    """
    check_count("replicates", replicates, 2)
    check_prob(prob)
    check_seed(seed)
    of_items, clusters = _clusters(data, over)
    whole = estimate(data, model, devices=devices, backend=backend)
    names = ["ability"] if of_items else ["discrimination", "intercept", "difficulty"]
    drawn = _replicates(data, of_items, clusters, replicates, np.random.default_rng(seed))
    rows, raised = [], []
    batch = estimates(drawn, whole.model, devices=devices, backend=backend, count=replicates)
    for found in tracked("Bootstrap", batch, replicates):
        rows.append((found.subjects if of_items else found.items)[names].to_numpy())
        own = set(found.diagnostics["warnings"]) - set(whole.diagnostics["warnings"])
        raised += [("the replicates", text) for text in sorted(own)]
    values, table = np.array(rows), (whole.subjects if of_items else whole.items)[names]
    if of_items:
        table["sd"] = values[..., 0].std(0, ddof=1)
        table["lower"], table["upper"] = interval(values[..., 0], prob)
        table["rank"] = table["ability"].rank(method="first", ascending=False).astype(int)
        ends = interval(pd.DataFrame(-values[..., 0]).rank(axis=1).to_numpy(), prob)
        table["rank_lower"], table["rank_upper"] = np.int64([np.floor(ends[0]), np.ceil(ends[1])])  # type: ignore[arg-type, misc]
    else:
        for name, (lower, upper) in zip(
            names, np.moveaxis(interval(values, prob), -1, 0), strict=True
        ):
            table[f"{name}_lower"], table[f"{name}_upper"] = lower, upper
    # What has no scores rests on its prior, whose spread no resampling shows.
    unscored = whole.diagnostics["empty_subjects" if of_items else "empty_items"]
    if unscored:
        spreads = [x for x in table if x.endswith(("sd", "lower", "upper"))]
        table[spreads] = table[spreads].mask(
            pd.Series(table.index.isin(unscored), table.index), axis=0
        )
    warnings = summed_up(raised, replicates)
    if len(clusters) < _FEW_CLUSTERS:
        warnings.append(
            f"There are only {len(clusters)} to draw from, so the intervals are too narrow; draw "
            "smaller units, or use jirt.fit."
        )
    for doubt in warnings:
        warn(doubt)
    column = CLUSTER if over == "items" and CLUSTER in data.item_metadata else over
    unit = over if column in ("items", "subjects") else f"clusters by {quoted(column)}"
    finding = f"{counted(replicates, 'replicate')}, each of {len(clusters):,} {unit}."
    frame = pd.DataFrame(values[..., 0], columns=table.index).rename_axis("replicate")
    return Bootstrap(
        table.sort_values("rank") if of_items else table,
        [finding],
        replicates=frame,
        warnings=whole.diagnostics["warnings"] + warnings,
    )


def _clusters(data: Responses, over: str) -> tuple[bool, list[np.ndarray]]:
    """Whether items are drawn, and the positions in each cluster."""
    parts = parts_of(data)
    for of_items, name, frame in (
        (True, "items", parts.items),
        (False, "subjects", parts.subjects),
    ):
        if isinstance(over, str) and (over == name or (over in frame and over != "subjects")):
            column = {"items": CLUSTER, "subjects": None}.get(over, over)
            codes = group_codes(frame[column]) if column in frame else np.arange(len(frame))
            clusters = list(pd.Series(codes).groupby(codes).indices.values())
            if len(clusters) < 2:
                raise DataError(f"over={over!r} gives one thing to draw from; draw smaller units.")
            return of_items, clusters
    known = ["items", "subjects", *parts.items.columns, *parts.subjects.columns]
    raise DataError(f"over={quoted(over)} is unknown; use one of {listed(known, 12)}.")


def _replicates(
    data: Responses,
    of_items: bool,
    clusters: list[np.ndarray],
    count: int,
    rng: np.random.Generator,
) -> Iterator[tuple[str, Responses]]:
    parts = parts_of(data)._replace(choices=None, notes=(), records={}, questions=None)
    role, places = "items" if of_items else "subjects", [np.arange(x) for x in data.shape[::-1]]
    for number in range(count):
        drawn = np.concatenate(
            [clusters[k] for k in rng.integers(len(clusters), size=len(clusters))]
        )
        places[not of_items] = drawn
        rows = np.concatenate(
            [places[0] + k * data.shape[1] for k in range(len(parts.metrics) or 1)]
        )
        frame = getattr(parts, role).iloc[drawn]
        frame.index = (frame.index + "#" + np.arange(len(drawn)).astype(str)).rename(role[:-1])
        own = parts._replace(cells=parts.cells.take(rows, places[1]), **{role: frame})
        yield f"replicate {number + 1}", Responses(own)


class Bootstrap(Result):
    """The result of `jirt.bootstrap`."""

    __slots__ = ()

    @property
    def replicates(self) -> pd.DataFrame:
        """Replicates by subjects, of ability; or over subjects, by items, of discrimination."""
        return self._diagnostics["replicates"].copy()

    def _figure_size(self) -> tuple[float, float]:
        return 7, 1.3 + 0.2 * min(len(self._table), _ROWS_IN_PLOT)

    def _draw(self, ax: "Axes") -> None:
        name = self._table.columns[0]
        shown, prefix = (
            self._table.nlargest(_ROWS_IN_PLOT, name),
            (f"{name}_" if name != "ability" else ""),
        )
        draw_intervals(ax, shown[name], shown[f"{prefix}lower"], shown[f"{prefix}upper"])
        ax.set_xlabel(f"{name}: the top {len(shown):,} of {len(self._table):,}")
