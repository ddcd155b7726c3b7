"""The logistic models of right and wrong answers, from the 1PL to the 4PL."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from jirt.data.cells import Cells
from jirt.data.parts import Parts
from jirt.likelihoods.binomial import REPEAT_SITE
from jirt.models.hierarchical import Encoded, Hierarchical
from jirt.models.orientation import check_dims
from jirt.models.populations import (
    Abilities,
    Asymptotes,
    Independent,
    Intercepts,
    Loadings,
    Population,
    SlopesAndIntercepts,
)
from jirt.models.predictors import Predictor, WithAsymptotes
from jirt.models.slope_prior import FREE, sampled, slope_spread_for
from jirt.models.spec import Spec
from jirt.support.errors import DataError, check_choice, check_count, check_positive, check_share


@dataclass(frozen=True, kw_only=True, repr=False)
class Logistic(Hierarchical):
    """A model whose structure follows from its options alone."""

    @property
    def _predictor(self) -> Predictor:
        raise NotImplementedError

    @property
    def _items(self) -> tuple[Population, ...]:
        """The populations of an item's coordinates, in turn."""
        raise NotImplementedError

    def _build(self, scores: Encoded | None = None) -> Spec:
        likelihood, predictor = scores.likelihood if scores else self.likelihood, self._predictor
        return Spec(likelihood, predictor, Abilities(predictor.dims), Independent(self._items))

    def _sites(self) -> list[str]:
        layouts = self._predictor.layouts
        units = [site for side in layouts for site, at in side.items() if isinstance(at, int)]
        repeats = [REPEAT_SITE] if self.repeats == "correlated" else []
        return [*units, *self._build().hyperpriors(), *repeats, *self._skew_sites()]

    def _constants(self) -> dict[str, float]:
        return self._predictor.constants


@dataclass(frozen=True, kw_only=True, repr=False)
class Rasch(Logistic):
    """The 1PL, ``"1pl"``: ``logit = ability + intercept``. Abilities are in logits.

    Sites::

        ability_scale    ~ InverseGamma(2, 3)
        intercept_mean   ~ StudentT(3, 0, 2.5)
        intercept_scale  ~ LogNormal(0.5, 0.75)
        ability          ~ Normal(0, ability_scale)                 one a subject
        intercept        ~ Normal(intercept_mean, intercept_scale)  one an item
        score            ~ Binomial(trials, sigmoid(logit))         observed

    A posterior also holds ``difficulty``, which is ``-intercept``.

    Parameters
    ----------
    priors
        NumPyro distributions by site, in place of the defaults. One on a site of each subject or
        item holds for all of them, and removes the hyperparameters of that site.
    repeats
        ``"correlated"`` learns how far repeated trials of a cell agree, as the site
        ``repeat_correlation ~ Uniform(0, 1)``. ``"independent"`` takes each as new evidence.
    abilities
        ``"normal"``, or ``"skewed"``, which adds ``ability_skew ~ 1.8 * Beta(2, 2) - 0.9``.
        By default normal, unless a skew is evident and would bias the items. The result's `model`
        then says so.
    item_covariates, subject_covariates
        Columns of the metadata, or terms such as ``"log(minutes)"``, on which the prior means of
        difficulty and of ability are regressed. A posterior then holds ``item_effect`` and
        ``item_variance_explained``, or the subjects' two, and predicts units without scores.
    """

    name = "1pl"
    _free_slopes = False

    @property
    def _predictor(self) -> Predictor:
        return Predictor(slopes=None, given=self._given)

    @property
    def _items(self) -> tuple[Population, ...]:
        return (Intercepts(),)


@dataclass(frozen=True, kw_only=True, repr=False)
class Sloped(Logistic):
    """What the 2PL, 3PL and 4PL share: a slope for each item."""

    slope_spread: float | None = None
    slopes: Any = "signed"

    _free_slopes = True

    def __post_init__(self) -> None:
        check_choice("slopes", self.slopes, ("signed", "positive"))
        if self.slope_spread is not None:
            check_positive("slope_spread", self.slope_spread)
            object.__setattr__(self, "slope_spread", float(self.slope_spread))
        super().__post_init__()
        if self.slope_spread is not None and self._slopes_given:
            raise DataError("`slope_spread` and `priors` both set the slopes' prior; keep one.")
        if self.slopes == "positive" and "discrimination" in self._given:
            self._given.check_support("discrimination", 0.0, float("inf"))

    @property
    def _slopes_given(self) -> bool:
        return bool({"discrimination", "discrimination_scale"} & set(self._given))

    @property
    def _items(self) -> tuple[Population, ...]:
        is_linked = self.slopes == "positive" or "discrimination" in self._given
        bound = np.array([self.slope_spread or FREE])
        return (SlopesAndIntercepts(bound, slope_mean=0.0 if is_linked else 1.0),)

    def _settled(self, parts: Parts) -> Self:
        return super()._settled(parts)._with_slope_prior(parts.cells)

    def _with_slope_prior(self, cells: Cells) -> Self:
        # With several dimensions, ability is turned towards the score by construction.
        if self.slope_spread or self._slopes_given or self._predictor.dims > 1:
            return self
        return replace(self, slope_spread=slope_spread_for(sampled(cells), cells))


@dataclass(frozen=True, kw_only=True, repr=False)
class TwoPL(Sloped):
    """The 2PL, ``"2pl"``: ``logit = discrimination * ability + intercept``.

    Sites::

        ability_scale         ~ InverseGamma(2, 3)
        discrimination_scale  ~ slope_spread * Beta(2, 5)
        intercept_mean        ~ StudentT(3, 0, 2.5)
        intercept_scale       ~ LogNormal(0.5, 0.75)
        item_correlation      ~ 2 * Beta(2, 2) - 1
        ability               ~ Normal(0, ability_scale)          one a subject
        discrimination        ~ Normal(1, discrimination_scale)   one an item
        intercept             ~ Normal(intercept_mean, intercept_scale), one an item,
                                with correlation item_correlation to its discrimination
        score                 ~ Binomial(trials, sigmoid(logit))  observed

    Each dimension after the first adds ``loading * factor`` to the logit::

        loading_scale         ~ HalfNormal(1)                     one a dimension
        factor                ~ Normal(0, 1)                      by subject and dimension
        loading               ~ Normal(0, loading_scale)          by item and dimension

    A slope may be negative, which is how a wrong key shows, but slopes average 1, so that ability
    cannot be mirrored. A posterior is on the standardised scale, where their mean is
    ``discrimination_mean``. It also holds ``difficulty``.

    Parameters
    ----------
    dims
        The number of dimensions, general ability included. ``"auto"`` keeps as many as the data
        support, up to 16, and the result's `model` holds the number.
    slopes
        ``"positive"`` gives the logarithm of the discrimination the prior above, with mean 0.
    slope_spread
        The greatest SD of the slopes, as a multiple of their mean. By default 2, or less where
        free slopes would make ability a contrast between subjects and not their general level.
        The result's `model` then holds the value.
    priors, repeats, abilities, item_covariates, subject_covariates
        As for every model of scores; see `Rasch`.
    """

    dims: int | Literal["auto"] = 1

    name = "2pl"

    def __post_init__(self) -> None:
        if not (isinstance(self.dims, str) and self.dims == "auto"):
            check_count("dims", self.dims)
            object.__setattr__(self, "dims", int(self.dims))
        super().__post_init__()
        if self.dims != 1 and not self._predictor.is_affine:
            raise DataError(
                f"dims={self.dims!r} needs signed slopes and the usual priors on ability, "
                "discrimination and intercept; change their hyperpriors instead, or use dims=1."
            )

    def _check_shape(self, subjects: int, items: int) -> None:
        if self.dims != "auto":
            check_dims(self.dims, subjects, items, ", or dims='auto'")

    @property
    def _predictor(self) -> Predictor:
        # Until a fit chooses, "auto" has the sites of any model with several dimensions.
        dims = 2 if self.dims == "auto" else self.dims
        return Predictor(slopes=self.slopes, dims=dims, given=self._given)

    @property
    def _items(self) -> tuple[Population, ...]:
        further = self._predictor.dims - 1
        return (*super()._items, Loadings(further)) if further else super()._items


@dataclass(frozen=True, kw_only=True, repr=False)
class ThreePL(Sloped):
    """The 3PL, ``"3pl"``: ``P(right) = guessing + (1 - guessing) * sigmoid(logit)``.

    It has the sites and the options of `TwoPL`, `dims` aside, and also::

        guessing_median  ~ Beta(1.5, 7)
        guessing_scale   ~ LogNormal(-1, 0.6)
        guessing         ~ sigmoid(Normal(logit(guessing_median), guessing_scale))  one an item

    Parameters
    ----------
    guessing
        Hold every item's floor at this chance, such as 0.25 for four options. By default each
        item has its own, pooled with the others.
    """

    guessing: float | None = None

    name = "3pl"

    def __post_init__(self) -> None:
        if self.guessing is not None:
            check_share("guessing", self.guessing)
            object.__setattr__(self, "guessing", float(self.guessing))
        super().__post_init__()

    @property
    def _predictor(self) -> WithAsymptotes:
        return WithAsymptotes(slopes=self.slopes, guessing=self.guessing, given=self._given)

    @property
    def _items(self) -> tuple[Population, ...]:
        if self.guessing is not None:
            return super()._items
        return *super()._items, Asymptotes("guessing", (1.5, 7.0))


@dataclass(frozen=True, kw_only=True, repr=False)
class FourPL(ThreePL):
    """The 4PL, ``"4pl"``: ``P(right) = guessing + (ceiling - guessing) * sigmoid(logit)``.

    A subject that knows the answer may slip, and is then left to guess; so the ceiling is always
    above the floor. It has the sites and the options of `ThreePL`, and also::

        slip_median  ~ Beta(1.5, 15)
        slip_scale   ~ LogNormal(-1, 0.6)
        ceiling      ~ 1 - (1 - guessing) * sigmoid(Normal(logit(slip_median), slip_scale))
    """

    name = "4pl"

    @property
    def _predictor(self) -> WithAsymptotes:
        return replace(super()._predictor, ceiling=True)

    @property
    def _items(self) -> tuple[Population, ...]:
        return *super()._items, Asymptotes("slip", (1.5, 15.0), sign=-1)
