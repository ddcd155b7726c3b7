"""Any model's items as response curves, for some draws of their parameters.

Arrays are by layer, item and draw. A layer is a metric, or a split between two categories. Scores
count as *merit*: their share of the way from the worst to the best.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from jirt.arrays import Array, Float, as_float, trees, xp
from jirt.arrays.functions import logsumexp, sigmoid
from jirt.arrays.random import Key
from jirt.arrays.trees import STATIC
from jirt.likelihoods.base import Likelihood
from jirt.likelihoods.binomial import Binomial
from jirt.likelihoods.censored_normal import ContinuousScore
from jirt.models.curves import asymptote_rates, linear_predictor, with_asymptotes

Encoded = Sequence[tuple[Any, ...]]  # for each likelihood, its arrays by layer and item

_SHARED = ("parameter", "correlation", "phase")  # by all the items


@trees.node
@dataclass(frozen=True)
class ItemCurves:
    """`values` has the items' parameters, with any further dimension last.

    ``trait`` is the ability that each item reads, where there are several, and ``parameter`` the
    likelihood's own. With two likelihoods, the second is that of the items marked ``continuous``.
    """

    values: Mapping[str, Any]
    likelihoods: tuple[Likelihood, ...] = field(metadata=STATIC)

    @property
    def runs_in_numpy(self) -> bool:
        return all(x.runs_in_numpy for x in self.likelihoods)

    def take(self, items: Any, draws: Any = slice(None)) -> Self:
        cut = {k: x if k in _SHARED else x[:, items] for k, x in self.values.items()}
        return replace(
            self, values={k: x[:, :, draws] if x.shape[2] > 1 else x for k, x in cut.items()}
        )

    def with_strata(self, count: int) -> Self:
        """With the moments of continuous scores taken at this many quantiles in each draw."""
        own = (ContinuousScore(count) if x == ContinuousScore() else x for x in self.likelihoods)
        return replace(self, likelihoods=tuple(own))

    def at(self, traits: Float[Array, "draw dim"]) -> Self:
        """With one subject's ``ability``, and any ``factor``, among the values."""
        trait = self.values.get("trait")
        own = {"ability": traits.T[None, :1] if trait is None else traits.T[trait[..., 0]]}
        if "loading" in self.values:
            own["factor"] = traits[None, None, :, 1:]
        return replace(self, values={**self.values, **own})

    def _parameter(self, likelihood: Likelihood) -> Any:
        is_continuous = isinstance(likelihood, ContinuousScore)
        return dict(self.values) if is_continuous else self.values.get("parameter")

    def _by_item(self, function: Callable[[Likelihood, Any], Any]) -> Any:
        """``function(likelihood, parameter)``, under each item's own likelihood."""
        first, *rest = (function(x, self._parameter(x)) for x in self.likelihoods)
        if not rest:
            return first
        return trees.map(partial(xp.where, self.values["continuous"]), *rest, first)

    def _bent(self, logit: Array | None = None) -> Array:
        logit = linear_predictor(self.values) if logit is None else logit
        return with_asymptotes(logit, self.values)

    def cells(self, encoded: Encoded) -> list[tuple[Likelihood, Any]]:
        """Each likelihood with its cells, which are missing on the items of the other."""
        return [
            (x, x.decode(tuple(array[..., None] for array in arrays), self._parameter(x)))
            for x, arrays in zip(self.likelihoods, encoded, strict=True)
        ]

    def log_likelihood(self, encoded: Encoded) -> tuple[Any, Any]:
        """By item and draw; and apart, since fused it would be redone each draw, its constant."""
        terms = self.cells(encoded)
        density = sum(x.log_density(cells, self._bent()).sum(0) for x, cells in terms)
        return density, sum(x.log_constant(cells).sum(0) for x, cells in terms)

    def moments(self, trials: Array, logit: Array | None = None) -> tuple[Array, Array]:
        """The mean and the variance of the total merit, by metric, item and draw."""
        return self._by_item(lambda x, parameter: x.moments(trials, self._bent(logit), parameter))

    def mean(self) -> Array:
        """One trial's."""
        if self.likelihoods == (Binomial(),):
            return sigmoid(self._bent())
        return self.moments(as_float(xp.ones((1, 1, 1))))[0]

    def sample(self, key: Key, trials: Any) -> Array:
        return self._by_item(lambda x, own: as_float(x.sample(key, trials, self._bent(), own)))

    def marginal_moments(self) -> Float[Array, "4 metric item"]:
        """Over the draws: one trial's mean, variance and derivative, and the logit's variance."""
        logit = linear_predictor(self.values)
        mean, variance, rise = self._by_item(lambda x, own: x.with_rise(self._bent(logit), own))
        if "guessing" in self.values:
            rise = rise * asymptote_rates(logit, self.values)[0]
        spread = xp.broadcast_to(logit.var(2).mean(0), mean.shape[:2])
        return xp.stack([mean.mean(2), variance.mean(2) + mean.var(2), rise.mean(2), spread])

    def marginal_log_likelihood(self, encoded: Encoded, traits: Float[Array, "*node dim"]) -> Array:
        """One subject's, less its constant, with each item's averaged over that item's draws."""
        draws = max(x.shape[2] for x in self.values.values())
        nodes = traits.reshape(-1, traits.shape[-1])
        # The nodes take turns along the axis of the draws.
        tiled = self.take(slice(None), np.tile(np.arange(draws), len(nodes)))
        cells, logit = tiled.cells(encoded), tiled.at(xp.repeat(nodes, draws, 0))._bent()
        density = sum(x.log_density(own, logit).sum(0) for x, own in cells)
        by_item = logsumexp(xp.reshape(density, (-1, len(nodes), draws))) - float(np.log(draws))
        return by_item.sum(0).reshape(traits.shape[:-1])

    def information(self, traits: Array, direction: Float[Array, "dim"]) -> Float[Array, "item"]:
        """Fisher's about a move of the traits in `direction`, averaged over the draws."""
        plain, moved = linear_predictor(self.at(traits).values), self.at(direction[None]).values
        slope = linear_predictor({**moved, "intercept": 0.0})
        logit, slope = self._bent(plain), slope * asymptote_rates(plain, self.values)[0]
        return self._by_item(lambda x, own: x.information(logit, slope, own)[None])[0].mean(1)
