"""Plain scores on one scale, from responses or from the data of a fit."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jirt.data.cells import Cells, not_counts
from jirt.data.direction import as_recorded, has_log_scale, reversed_items
from jirt.data.entry_errors import oddities, refuse_slips
from jirt.data.parts import Parts
from jirt.data.records import selection_warnings
from jirt.data.responses import Responses, parts_of
from jirt.data.scales import UNBOUNDED, Range, Scale, as_range, describe, recognise
from jirt.support.errors import DataError

SHARES = (0.0, 1.0)

_FEWEST_ITEMS = 10  # that show a benchmark's scale


class PlainScores(NamedTuple):
    parts: Parts  # of one metric
    bounds: Range
    lower_is_better: bool
    notes: list[str]
    warnings: list[str]


def answers_of(data: Any, metric: str | None) -> Parts:
    """One metric's scores. Only a posterior, which has imported JAX already, takes that import."""
    if not isinstance(data, Responses) and type(data).__name__ == "Posterior":
        from jirt.posterior.result import of_answers

        data = of_answers(data).data
    parts = as_recorded(parts_of(data))
    return parts._replace(cells=parts.layer(metric), metric=metric or parts.metric, metrics=())


class ItemScales(NamedTuple):
    codes: np.ndarray  # by item
    scales: list[Scale]
    warnings: list[str]

    def of(self, item: int) -> Scale:
        return self.scales[self.codes[item]]

    @property
    def _is_one(self) -> bool:
        return len({x[:2] for x in self.scales}) == 1

    @property
    def common(self) -> Scale:
        """That on which the scores are compared."""
        is_reversed = all(x.lower_is_better for x in self.scales)  # which then stays as it is
        return self.scales[0] if self._is_one else Scale(SHARES, is_reversed, 0)

    def merits(self, scores: np.ndarray) -> np.ndarray:
        """Each score as a share of its item's scale, with higher better. Items are the rows."""
        shares = np.zeros(scores.shape)
        for number, own in enumerate(self.scales):
            table = scores[self.codes == number]
            if isinstance(own.bounds, str):
                own = own._replace(bounds=(np.nanmin(table), np.nanmax(table) + 1e-300))
            shares[self.codes == number] = own.upwards(table)
        return shares

    def applied(self, parts: Parts) -> PlainScores:
        """These scores on the `common` scale."""
        common, notes = self.common, []
        if not self._is_one:
            shares = np.nan_to_num(common.restore(self.merits(parts.cells.scores())))
            trials = parts.cells.trials
            parts = parts._replace(cells=Cells.from_totals(shares * trials, trials))
            kinds = "; ".join(dict.fromkeys(describe(*x[:2]) for x in self.scales))
            notes.append(
                f"The items have several scales ({kinds}), so each score counts as a share of its "
                "own; `scale` sets one for all."
            )
        return PlainScores(parts, common.bounds, common.lower_is_better, notes, self.warnings)


def plain_scores(
    data: Any, metric: str | None, scale: Range | None, lower_is_better: bool | None
) -> PlainScores:
    parts = answers_of(data, metric)
    return item_scales(data, parts, metric, scale, lower_is_better).applied(parts)


def item_scales(
    data: Any, parts: Parts, metric: str | None, scale: Range | None, lower_is_better: bool | None
) -> ItemScales:
    """A fit knows its scales and their direction; for responses they are given, or read."""
    warnings: list[str] = []
    if lower_is_better not in (None, True, False):
        raise DataError(f"lower_is_better={lower_is_better!r} must be True or False.")
    if scale is not None:
        codes, scales = np.zeros(len(parts.items), int), [_declared(parts, scale)]
    elif isinstance(data, Responses):
        codes, scales, warnings = _recognised(parts)
    else:
        codes, scales = _fitted(data, metric)
    lower = reversed_items(parts) | np.array([x.lower_is_better for x in scales])[codes]
    lower = lower if lower_is_better is None else np.full(len(codes), bool(lower_is_better))
    pairs, codes = np.unique(2 * codes + lower, return_inverse=True)
    scales = [scales[x // 2]._replace(lower_is_better=bool(x % 2)) for x in pairs]
    return ItemScales(codes, scales, warnings + selection_warnings(parts))


def _declared(parts: Parts, scale: Range) -> Scale:
    bounds = as_range("scale", scale)
    item, subject, totals, trials = parts.cells.entries()
    scores = totals / trials
    if not isinstance(bounds, str):
        outside = np.abs(scores - np.mean(bounds)) > np.ptp(bounds) * (0.5 + 1e-6)
        if outside.any():
            at = outside.argmax()
            raise DataError(
                f"{parts.cell_name(subject[at], item[at])}: the score {scores[at]:g} is outside "
                f"the scale, {describe(bounds, False)}; correct it, or widen `scale`."
            )
    return Scale(bounds, False, 0)


def _recognised(parts: Parts) -> tuple[np.ndarray, list[Scale], list[str]]:
    """Items share a scale unless their metrics differ, or only some are right or wrong."""
    if parts.cells.kind != "continuous":
        return np.zeros(len(parts.items), int), [Scale(SHARES, False, 0)], []
    kinds = parts.items.filter(["metric"]).assign(apart=_right_or_wrong(parts))
    codes = kinds.groupby(list(kinds), dropna=False).ngroup().to_numpy()
    scales, warnings = [], []
    for items in (np.flatnonzero(codes == x) for x in range(codes.max() + 1)):
        cells = parts.cells.take(items, np.arange(len(parts.subjects)))
        bounds = recognise(cells.observed_scores()) if cells.count else SHARES
        own = parts._replace(cells=cells, items=parts.items.iloc[items])
        if has_log_scale(own):
            bounds = UNBOUNDED
        try:
            if bounds != SHARES and not parts.meaning.vouched:
                refuse_slips(own)
                warnings += oddities(own)
        except DataError as slip:
            raise DataError(f"{slip} If the scores are right, give their `scale`.") from None
        # A latency may lie from 0 to 100 too, so a lone guess of that kind bounds nothing.
        scales.append(Scale(bounds if codes.any() or bounds == SHARES else UNBOUNDED, False, 0))
    return codes, scales, warnings


def _right_or_wrong(parts: Parts) -> np.ndarray:
    """By item: whether its whole benchmark is. A range alone is no sign of another scale."""
    if "benchmark" not in parts.items:
        return np.zeros(len(parts.items), bool)
    benchmark = pd.factorize(parts.items["benchmark"], use_na_sentinel=False)[0]
    others = np.bincount(benchmark, not_counts(parts.cells.totals, parts.cells.trials).any(1))
    return ((np.bincount(benchmark) >= _FEWEST_ITEMS) & (others == 0))[benchmark]


def _fitted(post: Any, metric: str | None) -> tuple[np.ndarray, list[Scale]]:
    from jirt.posterior.encoding import make_encoding
    from jirt.posterior.result import of_answers

    parts = parts_of((post := of_answers(post)).data)
    encoding = make_encoding(post.model, post.data, {})
    traits = encoding.trait[parts.metrics.index(metric) if metric and parts.metrics else 0]
    present, codes = np.unique(traits, return_inverse=True)
    return codes, [encoding.latent[x] or encoding.ranges[x] for x in present]
