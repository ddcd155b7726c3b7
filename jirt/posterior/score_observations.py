"""What a fit expects of scores: in any cells, and in the observed ones."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from jirt.arrays import Array, Float, as_float, loops, trees, xp
from jirt.arrays.backend import to_device, using
from jirt.arrays.random import Key
from jirt.arrays.threads import in_threads
from jirt.data.direction import as_recorded
from jirt.data.ids import locate
from jirt.data.parts import Parts
from jirt.data.responses import Responses, parts_of
from jirt.data.scales import LOG
from jirt.data.sources import Sources
from jirt.likelihoods.binomial import REPEAT_SITE, Binomial
from jirt.models.blocking import tile_cells
from jirt.models.curves import linear_predictor
from jirt.models.item_curves import Encoded, ItemCurves
from jirt.models.rescaling import BY_TRAIT
from jirt.models.variables import DIMS
from jirt.posterior.encoding import ScoreEncoding, make_encoding
from jirt.posterior.observations import (
    Bins,
    Draws,
    Observations,
    backend_for,
    in_chunks,
    on_cells,
    thinned,
)
from jirt.posterior.offset import Offset
from jirt.posterior.record import Record
from jirt.support.errors import DataError
from jirt.support.memory import check_memory
from jirt.support.progress import tracked
from jirt.support.sequences import golden_sequence
from jirt.support.text import listed

_FEW_DRAWS, _MOST_EVALUATIONS = (64, 8, 1), 5 * 10**7  # Few sizes, so that few programs compile.
_MEANS_A_CELL = 3  # A table's means take NumPy so much less time than chosen cells' moments.
_FEWEST_PHASES, _STRATA, _STRATA_ALONE = 64, 8, 24


def traits_of(draws: Draws) -> np.ndarray:
    """What the items read, as draws by subjects by dimensions."""
    for name in BY_TRAIT:
        if name in draws:
            return draws[name]
    ability = draws["ability"][..., None]
    return np.concatenate([ability, draws["factor"]], -1) if "factor" in draws else ability


def _phases(count: int) -> np.ndarray:
    return golden_sequence(np.arange(count)).clip(1e-4, 1 - 1e-4)[None, None]


def make_curves(encoding: ScoreEncoding, draws: Draws) -> ItemCurves:
    """The arrays are views of the draws."""
    intercept, likelihood = draws.get("threshold", draws["intercept"]), encoding.likelihood
    own = {"discrimination": np.ones_like(intercept[:1]), "intercept": intercept}
    own |= {
        name: draws[name] for name in ("discrimination", "guessing", "ceiling") if name in draws
    }
    values = {name: x.reshape(*x.shape[:2], -1).T for name, x in own.items()}
    if "loading" in draws:
        values["loading"] = draws["loading"].swapaxes(0, 1)[None]
    if isinstance(likelihood, Binomial):
        values |= {"parameter": draws[REPEAT_SITE][None, None]} if REPEAT_SITE in draws else {}
    elif sites := {x: xp.asarray(draws[x]) for x in likelihood.hyperpriors()}:
        values["parameter"] = np.asarray(loops.batched(likelihood.parameter, sites)).T[None]
    trait, continuous = encoding.trait, encoding.is_continuous(encoding.trait)[..., None]
    if len(encoding.ranges) > 1:
        values["trait"] = trait[..., None]
    if any(encoding.latent):
        signs = np.array([1 - 2 * x.lower_is_better for x in encoding.ranges])
        ends = np.array(
            [x.upwards(np.array([0, k])) for x, k in zip(encoding.ranges, signs, strict=True)]
        )
        by_trait = {"origin": ends[:, 0], "span": ends[:, 1] - ends[:, 0]}
        by_trait["margin"] = np.array([x.margin if x else 0.0 for x in encoding.latent])
        if any(logs := [x is not None and x.bounds == LOG for x in encoding.latent]):
            by_trait["power"] = signs * logs
        values |= {k: x[trait][..., None].astype(intercept.dtype) for k, x in by_trait.items()}
        noise = draws["noise"].reshape(len(draws["noise"]), -1).T
        values |= {"noise": np.where(noise > 0, noise, 1)[trait], "continuous": continuous}
        between = draws.get("residual_correlation", np.ones((1, 1, 1), intercept.dtype))
        values["correlation"] = between.swapaxes(0, 1)[:, None]
        values["phase"] = _phases(len(intercept))
    return ItemCurves(values, encoding.likelihoods)


@on_cells(static="kernel")
def _apply(kernel: Callable[..., Array], curves: ItemCurves, *more: Any) -> Array:
    return kernel(curves, *more)[..., None]


@dataclass(frozen=True, eq=False)
class ScorePredictor:
    """Draws of the items and of the subjects. Cells are given by their positions."""

    encoding: ScoreEncoding
    curves: ItemCurves
    traits: Float[np.ndarray, "subject dim draw"]
    offset: Offset | None = None

    @classmethod
    def of(cls, record: Record, draws: Draws | None = None) -> Self:
        """With all the fit's draws. Other `draws` of its parameters take no offset."""
        own = record.pooled() if draws is None else draws
        encoding = make_encoding(record.model, record.data, own)
        offset = record.offset if draws is None else None
        return cls(encoding, make_curves(encoding, own), traits_of(own).transpose(1, 2, 0), offset)

    @classmethod
    def rough(cls, record: Record, cells: int, most_draws: int = _FEW_DRAWS[0]) -> Self:
        """The more `cells` will be asked for, the fewer draws it has."""
        draws = record.pooled()
        most = min(most_draws, len(draws["ability"]), max(_MOST_EVALUATIONS // max(cells, 1), 1))
        at = thinned(len(draws["ability"]), next(x for x in _FEW_DRAWS if x <= most))

        def few(x: np.ndarray, is_moved: bool) -> np.ndarray:
            """Moved to the mean of all the draws, a few err only in their spread."""
            move = x.mean(0, float) - x[at].mean(0, float) if is_moved else 0
            return (x[at] + move).astype(x.dtype)

        own = {
            k: few(x, k not in ("guessing", "ceiling"))
            if k in DIMS
            else x.mean(0, float)[None].astype(x.dtype)
            for k, x in draws.items()
        }
        offset = record.offset and record.offset._replace(draws=few(record.offset.draws, True))
        return replace(cls.of(record, own), offset=offset)

    @property
    def count(self) -> int:
        return self.traits.shape[2]

    @property
    def depth(self) -> int:
        """About how many numbers a cell takes."""
        return self.count * len(self.encoding.trait) * len(self.curves.values["intercept"])

    @property
    def runs_in_numpy(self) -> bool:
        return self.curves.runs_in_numpy

    def with_draws(self, at: np.ndarray) -> Self:
        offset = self.offset and self.offset._replace(draws=self.offset.draws[at])
        curves = self.curves.take(slice(None), at)
        if "phase" in curves.values:
            curves = replace(curves, values={**curves.values, "phase": _phases(len(at))})
        return replace(self, curves=curves, traits=self.traits[..., at], offset=offset)

    @cached_property
    def _contiguous(self) -> tuple[ItemCurves, np.ndarray]:
        return trees.map(np.ascontiguousarray, (self.curves, self.traits))

    def at(self, item: np.ndarray, subject: np.ndarray) -> ItemCurves:
        """Curves with an item for each cell, at that cell's subject."""
        curves, traits = self._contiguous
        values = dict(curves.take(item).values)
        trait = values.pop("trait")[..., 0] if "trait" in values else 0
        values["ability"] = traits[subject[None], trait]
        if "loading" in values:
            values["factor"] = traits[subject, 1:].swapaxes(1, 2)[None]
        if self.offset is not None:
            values["intercept"] = values["intercept"] + self.offset.at(subject, item)
        return replace(curves, values=values)

    def each(self, kernel: Callable, item: np.ndarray, subject: np.ndarray, *more: Any) -> Any:
        """``kernel(curves, *more)`` for some cells, which are the last axis of all the arrays."""

        def of_chunk(at: np.ndarray) -> Array:
            own = trees.map(lambda x: x[..., at], more)
            return _apply(kernel, self.at(item[at], subject[at]), *own)

        if not len(item):  # One cell gives the shape.
            blank = trees.map(
                lambda x: np.zeros((*x.shape[:-1], 1), x.dtype), (item, subject, *more)
            )
            return self.each(kernel, *blank)[..., :0]
        walk = in_chunks(of_chunk, len(item), self.depth, "", self.runs_in_numpy)
        return np.concatenate([x[..., 0] for _, x in walk], -1)

    def moments(self, item: np.ndarray, subject: np.ndarray) -> np.ndarray:
        """`ItemCurves.marginal_moments` of these cells."""
        return self.each(ItemCurves.marginal_moments, item, subject)


def cell_units(parts: Parts) -> dict[str, np.ndarray]:
    """The observed cells, item by item, with their ``totals`` and ``trials`` by metric."""
    item, subject, totals, trials = parts.cells.entries()
    if not parts.metrics:
        return {"item": item, "subject": subject, "totals": totals[None], "trials": trials[None]}
    (layer, item), subjects = np.divmod(item, len(parts.items)), np.int64(len(parts.subjects))
    keys, unit = np.unique(item * subjects + subject, return_inverse=True)
    units = {"item": keys // subjects, "subject": keys % subjects}
    for name, values in (("totals", totals), ("trials", trials)):
        units[name] = np.zeros((len(parts.metrics), len(keys)), values.dtype)
        units[name][layer, unit] = values
    return units


class _Cells(NamedTuple):
    curves: ItemCurves
    trials: Array | None  # None for single ones, which are much quicker to draw

    def log_likelihood(self, scores: Encoded) -> tuple[Array, Array]:
        return self.curves.log_likelihood(scores)

    def moments(self) -> tuple[Array, Array]:
        return self.curves.moments(
            as_float(xp.ones((1, 1, 1))) if self.trials is None else self.trials
        )

    def sample(self, key: Key, whole: Key) -> Array:
        return self.curves.sample(key, 1 if self.trials is None else self.trials)


@dataclass(frozen=True, eq=False)
class ScoreObservations(Observations):
    """The units have the ``totals`` and the ``trials`` as recorded."""

    predictor: ScorePredictor
    repeated: bool
    bins: Bins | None = None

    noun = "cell"

    @classmethod
    def of(cls, record: Record, data: Responses) -> Self:
        """The cells of `data`, matched with the fit's by id."""
        predictor, parts = ScorePredictor.of(record), as_recorded(parts_of(data))
        fitted = parts_of(record.data).metrics if isinstance(record.data, Responses) else ()
        names = parts.metrics or ((parts.metric,) if fitted else ())
        if not set(names) <= set(fitted):
            raise DataError(
                f"the data have the metrics {listed(names)}, and the fit "
                f"{listed(fitted) or 'one'}; keep the fit's with `data.select(metrics=[...])`."
            )
        if not any(predictor.encoding.latent):
            predictor.encoding.likelihood.check(parts)
        units = cell_units(parts)
        for role in ("subject", "item"):
            places = locate(getattr(data, f"{role}s"), getattr(record.data, f"{role}s"))
            units[role] = places.astype(np.int32)[units[role]]
        if fitted:  # in the fit's order, with blanks for those that the data lack
            layers = pd.Index(names).get_indexer(fitted)
            units |= {x: units[x][layers] * (layers >= 0)[:, None] for x in ("totals", "trials")}
        return cls(units, predictor, parts.cells.most_trials > 1)

    @property
    def scores(self) -> np.ndarray:
        """The recorded means, with NaN for a metric that is missing."""
        with np.errstate(invalid="ignore"):
            return self.units["totals"] / self.units["trials"]

    def _trials(self, at: Any) -> np.ndarray:
        encoding, trials = self.predictor.encoding, self.units["trials"][:, at]
        is_mean = encoding.is_continuous(encoding.trait[:, self.item[at]])
        return np.where(is_mean, np.minimum(trials, 1), trials)

    @cached_property
    def trials(self) -> np.ndarray:
        """A continuous mean counts as one."""
        return self._trials(slice(None))

    @cached_property
    def totals(self) -> np.ndarray:
        encoding = self.predictor.encoding
        totals = encoding.merit(self.item, encoding.as_fitted(self.item, self.scores)) * self.trials
        return np.nan_to_num(totals.round() if self.counted else totals, copy=False)

    @property
    def counted(self) -> bool:
        return self.predictor.encoding.counted

    @property
    def bounded(self) -> bool:
        return self.predictor.encoding.bounded

    def recorded(self, means: np.ndarray) -> np.ndarray:
        return self.predictor.encoding.recorded(self.item, means)

    def coarsened(self, bins: Bins | None) -> Self:
        return replace(self, bins=bins) if bins and any(self.predictor.encoding.latent) else self

    @cached_property
    def encoded(self) -> Encoded:
        encoding = self.predictor.encoding
        scores = encoding.as_fitted(self.item, self.scores)
        return encoding.encode(self.item, scores, self.units["trials"], self.bins, False)

    def check(self) -> None:
        self._scores(np.arange(0))

    def _chunk(self, at: np.ndarray) -> _Cells:
        trials = self._trials(at)[..., None].astype(float) if self.repeated else None
        curves = self.predictor.at(self.item[at], self.subject[at])
        if self.predictor.count < _FEWEST_PHASES:  # Each draw's moments must stand by themselves.
            curves = curves.with_strata(_STRATA_ALONE)
        return _Cells(curves, trials)

    def _scores(self, at: np.ndarray) -> Encoded:
        return trees.map(lambda x: x[:, at], self.encoded)


def _mean(curves: ItemCurves) -> Array:
    return curves.mean().mean(2)


def _mean_given_others(curves: ItemCurves, others: Encoded) -> Array:
    ((likelihood, cells),) = curves.cells(others)
    return likelihood.conditional_mean(cells, linear_predictor(curves.values)).mean(2)  # type: ignore[attr-defined]


@on_cells
def _table_mean(curves: ItemCurves, traits: Array) -> Float[Array, "subject item"]:
    """`_mean` for a whole block, a draw at a time, which spares gathering each cell's draws.

    Moments are elementwise, so here the values are by draw, layer, subject and item.
    """
    drawn = dict(curves.values)
    fixed = {k: drawn.pop(k)[0] for k in list(drawn) if len(drawn[k]) == 1}

    def add(total: Array, draw: tuple[dict, Array]) -> tuple[Array, None]:
        values, own = fixed | draw[0], draw[1][None]
        values["ability"] = own[..., fixed["trait"][0, 0]] if "trait" in fixed else own[..., :1]
        if "loading" in values:
            values["factor"] = own[:, :, None, 1:]
        return total + replace(curves, values=values).mean()[0], None

    (subjects, _, count), items = traits.shape, curves.values["intercept"].shape[3]
    steps = drawn, xp.moveaxis(traits, 2, 0)
    return (
        loops.scan(add, as_float(xp.zeros((subjects, items))), steps, unroll=min(4, count))[0]
        / count
    )


def predicted_table(
    record: Record,
    metric: str | None,
    subjects: Iterable[object] | None,
    items: Iterable[object] | None,
) -> pd.DataFrame:
    """The mean score of these subjects on these items, or of all, on the data's own scale."""
    model, data = record.model, record.data
    if isinstance(data, Sources) and ("intercept" not in record.values or metric is not None):
        lacks = "items" if metric is None else "metrics"
        raise DataError(f"model {model.name!r} has no {lacks}; pass the Comparisons to predict.")
    metrics = () if isinstance(data, Sources) else parts_of(data).metrics
    if isinstance(data, Responses):
        parts_of(data).layer(metric)  # which refuses a wrong name
    rows, columns = (
        np.arange(len(ids)) if asked is None else locate(asked, ids)
        for asked, ids in ((subjects, data.subjects), (items, data.items))
    )
    what = f"a table of {len(rows):,} x {len(columns):,} predictions"
    remedy = "pass `subjects=` or `items=` to `predict`, and take them in parts"
    check_memory(8 * len(rows) * len(columns), what, remedy)

    predictor = ScorePredictor.of(record)
    encoding, layer = predictor.encoding, metrics.index(metric) if metrics else 0
    if any(encoding.latent):
        # As shares of their range, the small scores of a log scale would be lost to rounding.
        pairs = zip(encoding.latent, encoding.ranges, strict=True)
        encoding = encoding._replace(ranges=[x if x and x.bounds == LOG else y for x, y in pairs])
        curves = make_curves(encoding, record.pooled()).with_strata(_STRATA)
        at = np.arange(predictor.count).repeat(-(-_FEWEST_PHASES // predictor.count))
        predictor = replace(predictor, curves=curves).with_draws(at)
    scores, is_plain = np.empty((len(rows), len(columns))), not metrics and record.offset is None

    def fill(start: int) -> None:
        # The last block overlaps the one before, so that one shape is compiled.
        block = slice(min(start, len(rows) - height), start + height)
        item, subject = np.tile(columns, height), np.repeat(rows[block], len(columns))
        if is_plain:
            merit = np.asarray(_table_mean(placed, predictor.traits[rows[block]])).reshape(1, -1)
        elif metrics:
            cells = parts_of(data).cells.take(np.arange(len(metrics) * data.shape[1]), rows[block])
            others = parts_of(data).unstacked(cells.scores())[:, columns].swapaxes(1, 2)
            others = others.reshape(len(metrics), -1)
            others[layer] = np.nan
            given = predictor.encoding.encode(item, others, np.ones(others.shape))
            merit = predictor.each(_mean_given_others, item, subject, given)
        else:
            merit = predictor.each(_mean, item, subject)
        scores[block] = encoding.recorded(item, merit.astype(float))[layer].reshape(height, -1)

    with using(backend_for(scores.size * predictor.depth / _MEANS_A_CELL, predictor.runs_in_numpy)):
        blocks = -(-scores.size // tile_cells())
        starts = range(0, len(rows), height := -(-len(rows) // blocks))
        if is_plain:
            asked = predictor.curves if items is None else predictor.curves.take(columns)
            placed = to_device(
                trees.map(lambda x: np.ascontiguousarray(np.moveaxis(x, 2, 0))[:, :, None], asked)
            )
        list(tracked("Predicting", in_threads(fill, starts), len(starts)))
    return pd.DataFrame(scores, data.subjects[rows], data.items[columns], copy=False)
