"""The LEGO family: continuous scores, several metrics and several benchmarks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from jirt.data.parts import Parts
from jirt.likelihoods.binomial import REPEAT_SITE
from jirt.models.grouped.base import Continuous, Trait
from jirt.models.grouped.options import as_positive
from jirt.models.hierarchical import Encoded
from jirt.models.orientation import check_dims
from jirt.models.populations import (
    Abilities,
    GeneralPlusOffsets,
    Independent,
    Loadings,
    Population,
    SlopesAndIntercepts,
)
from jirt.models.predictors import Predictor
from jirt.models.spec import Spec
from jirt.support.errors import DataError, check_count
from jirt.support.text import counted, listed


@dataclass(frozen=True, kw_only=True, repr=False)
class LegoCM(Continuous):
    """LEGO-CM, ``"lego-cm"``: a continuous score, normal on the logit scale.

    Sites::

        ability_scale         ~ LogNormal(0, 1)
        discrimination_scale  ~ slope_spread * Beta(2, 5)
        intercept_mean        ~ StudentT(3, 0, 2.5)
        intercept_scale       ~ LogNormal(0.5, 0.75)
        item_correlation      ~ 2 * Beta(2, 2) - 1
        noise                 ~ LogNormal(0.3, 1)
        ability, discrimination, intercept   as in `TwoPL`
        logit(score)          ~ Normal(discrimination * ability + intercept, noise)

    The priors see the logits moved to mean 0 and SD 2, so that they suit any metric. A posterior
    is in the logits' own units. A cell's mean over its trials counts as one score.

    Parameters
    ----------
    dims
        The number of dimensions, general ability included, with the further sites of `TwoPL`. The
        default fit takes 2 for the scores of many subjects on a few of some dozens of benchmarks.
    scale
        The least and the greatest possible score, such as ``(0, 100)``; or ``"unbounded"``, where
        the score itself is normal. By default it is recognised. The result's `model` holds it.
    lower_is_better
        For a loss, an error rate or a cost. Higher ability still means better scores.
    resolution
        A score within half of this from an end of the range is censored there. By default it is
        how near the other scores come to an end, the nearest 1% aside.
    slope_spread
        As in `TwoPL`.
    priors
        NumPyro distributions for the hyperparameters above.
    """

    dims: int = 1

    name = "lego-cm"

    def __post_init__(self) -> None:
        check_count("dims", self.dims)
        self._set(dims=int(self.dims))
        super().__post_init__()

    def _sites(self) -> list[str]:
        return [*super()._sites(), "item_correlation", *["loading_scale"] * (self.dims > 1)]

    def _check_shape(self, subjects: int, items: int) -> None:
        check_dims(self.dims, subjects, items)

    def _with_slope_prior(self, parts: Parts, traits: list[Trait]) -> Self:
        # With several dimensions, ability is turned towards the score by construction.
        return self if self.dims > 1 else super()._with_slope_prior(parts, traits)

    def _build(self, scores: Encoded) -> Spec:
        subjects = Abilities(self.dims, in_logits=False)
        items: Population = SlopesAndIntercepts(self._slope_bounds(scores.names))
        if self.dims > 1:
            items = Independent((items, Loadings(self.dims - 1)))
        predictor = Predictor(dims=self.dims, given=self._given)
        return Spec(scores.likelihood, predictor, subjects, items)


@dataclass(frozen=True, kw_only=True, repr=False)
class _WithOffsets(Continuous):
    concentration: float = 2.0

    def __post_init__(self) -> None:
        self._set(concentration=as_positive("concentration", self.concentration))
        super().__post_init__()

    def _sites(self) -> list[str]:
        return [*super()._sites(), "offset_scale"]


@dataclass(frozen=True, kw_only=True, repr=False)
class LegoMM(_WithOffsets):
    """LEGO-MM, ``"lego-mm"``: several metrics of the same outputs.

    Each metric has the ``ability_scale``, ``intercept_mean``, ``intercept_scale`` and ``noise`` of
    `LegoCM`. The other sites are::

        offset_scale           ~ exp(Logistic(0, 0.5))            one a metric
        offset_correlation     ~ LKJ(concentration)
        intercept_correlation  ~ LKJ(1)
        residual_correlation   ~ LKJ(1)                           within one output
        discrimination_scale   ~ slope_spread * Beta(2, 5)
        ability                ~ Normal(0, 1)                     one a subject
        metric_ability         = ability + offset, rescaled to SD ability_scale, where a subject's
                                 offsets are normal with offset_scale and offset_correlation
        discrimination         ~ Normal(1, discrimination_scale)  one an item
        intercept              ~ normal, by item and metric, with intercept_correlation

    A posterior also holds ``metric_correlation``, that of the metric abilities. There
    ``discrimination`` is by item and metric, since each metric's abilities have SD 1.

    Parameters
    ----------
    scale, resolution
        As in `LegoCM`: one value for all the metrics, or a mapping from the names of some.
    lower_is_better
        True, or the names of the metrics for which it is.
    concentration
        Above 1, it draws the offsets' correlations towards 0.
    """

    name = "lego-mm"
    _across = "metric"

    def __post_init__(self) -> None:
        if isinstance(self.slope_spread, Mapping):
            raise DataError("the metrics share each item's slope; give `slope_spread` one number.")
        super().__post_init__()

    def _names(self, parts: Parts) -> list[str]:
        return list(parts.metrics)

    def _traits(self, parts: Parts) -> list[Trait]:
        if not parts.metrics:
            raise DataError(
                "model 'lego-mm' needs several metrics of the same items, and the data have one; "
                "read them from a `metric` column or a column each, or use 'lego-cm'."
            )
        items = np.arange(len(parts.items))
        return [Trait(name, items, parts.layer(name)) for name in parts.metrics]

    def _build(self, scores: Encoded) -> Spec:
        metrics = len(scores.names)
        predictor = Predictor(layers=metrics, ability="metric_ability", given=self._given)
        subjects = GeneralPlusOffsets(metrics, self.concentration)
        items = SlopesAndIntercepts(self._slope_bounds(scores.names[:1]), intercepts=metrics)
        return Spec(scores.likelihood, predictor, subjects, items)

    def _dims_of(self, name: str) -> tuple[str, ...] | None:
        if name in ("discrimination", "intercept", "difficulty"):
            return "item", "metric"
        return super()._dims_of(name)


@dataclass(frozen=True, kw_only=True, repr=False)
class LegoMB(_WithOffsets):
    """LEGO-MB, ``"lego-mb"``: several benchmarks, named by the item column ``benchmark``.

    A benchmark of right and wrong answers is a `TwoPL`, and any other a `LegoCM`. Each has all the
    hyperparameters of `LegoCM` to itself; ``noise`` is 0 for the first kind. The other sites are::

        offset_scale        ~ exp(Logistic(0, 0.5))   one a benchmark
        offset_correlation  ~ LKJ(concentration)
        repeat_correlation  ~ Uniform(0, 1)           where there are repeated trials
        ability             ~ Normal(0, 1)            one a subject
        benchmark_ability   = ability + offset, rescaled to SD ability_scale, where a subject's
                              offsets are normal with offset_scale and offset_correlation

    A posterior also holds ``benchmark_correlation``, that of the benchmark abilities.

    Parameters
    ----------
    scale, resolution, slope_spread
        As in `LegoCM`: one value for all the benchmarks, or a mapping from the names of some.
        A benchmark that `scale` names is continuous, whatever its scores.
    lower_is_better
        True, or the names of the benchmarks for which it is.
    concentration
        Above 1, it draws the offsets' correlations towards 0.
    repeats
        As in `Rasch`.
    """

    name = "lego-mb"
    _across = "benchmark"

    def _sites(self) -> list[str]:
        repeats = [REPEAT_SITE] if self.repeats == "correlated" else []
        return [*super()._sites(), "item_correlation", *repeats]

    def _names(self, parts: Parts) -> list[str]:
        return list(benchmarks_of(parts)[1])

    def _traits(self, parts: Parts) -> list[Trait]:
        self._check_one_metric(parts)
        codes, names = benchmarks_of(parts)
        if "metric" in parts.items.columns and parts.cells.kind == "continuous":
            metrics = parts.items["metric"].groupby(names[codes]).nunique()
            if metrics.max() > 1:
                raise DataError(
                    f"the benchmark {listed([metrics.idxmax()])} has items of several metrics, "
                    "which cannot share a scale; split it by metric with `data.annotate`."
                )
        members = [np.flatnonzero(codes == number) for number in range(len(names))]
        everyone = np.arange(len(parts.subjects))
        return [
            Trait(name, items, parts.cells.take(items, everyone))
            for name, items in zip(names, members, strict=True)
        ]

    def _build(self, scores: Encoded) -> Spec:
        benchmarks = len(scores.names)
        predictor = Predictor(groups=benchmarks, ability="benchmark_ability", given=self._given)
        subjects = GeneralPlusOffsets(benchmarks, self.concentration)
        items = SlopesAndIntercepts(self._slope_bounds(scores.names))
        return Spec(scores.likelihood, predictor, subjects, items)

    @property
    def _counts_only(self) -> bool:
        return self.scale is None and not self.lower_is_better

    def _is_counted(self, trait: Trait) -> bool:
        named = isinstance(self.scale, Mapping) and trait.name in self.scale
        return trait.cells.kind != "continuous" and not named


def benchmarks_of(parts: Parts) -> tuple[np.ndarray, pd.Index]:
    """Each item's benchmark as a number, and their names."""
    remedy = "give every item one, in a long table's `benchmark` column or with `data.annotate`."
    if "benchmark" not in parts.items.columns:
        raise DataError(f"model 'lego-mb' needs benchmarks, and the data have none; {remedy}")
    labels = parts.items["benchmark"]
    if len(lacking := labels.index[labels.isna()]):
        raise DataError(
            f"no benchmark for {counted(len(lacking), 'item')} ({listed(lacking)}); {remedy}"
        )
    codes, names = pd.factorize(labels.astype(str))
    if len(names) < 2:
        raise DataError(
            f"model 'lego-mb' needs several benchmarks, and every item is in {listed(names)}; "
            "use '2pl' or 'lego-cm'."
        )
    return codes, names
