"""Right and wrong answers in some groups of items, and continuous scores in the others."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from jirt.arrays import Array, loops, xp
from jirt.arrays.functions import at
from jirt.likelihoods.base import CellDerivatives, Likelihood
from jirt.likelihoods.binomial import REPEAT_SITE, Binomial
from jirt.likelihoods.censored_normal import CensoredNormal
from jirt.likelihoods.hyperpriors import Hyperpriors


@dataclass(frozen=True)
class Mixed(Likelihood):
    """The last two arrays are the continuous scores', and any others the answers'.

    A cell is missing from one of the two. A group's parameter is its noise's variance, or else the
    correlation between repeated trials.
    """

    binomial: Binomial | None
    normal: CensoredNormal
    is_continuous: tuple[bool, ...]  # by group

    runs_in_numpy = True

    @property
    def _correlated(self) -> bool:
        return self.binomial is not None and self.binomial.correlated

    def hyperpriors(self) -> Hyperpriors:
        noise = {
            "noise": replace(self.normal.hyperpriors()["noise"], shape=(sum(self.is_continuous),))
        }
        return noise | (self.binomial.hyperpriors() if self.binomial else {})

    def parameter(self, hyper: Mapping[str, Array]) -> Array:
        shape = *hyper["noise"].shape[:-1], len(self.is_continuous)
        others = xp.broadcast_to(xp.asarray(hyper.get(REPEAT_SITE, 0.5), float)[..., None], shape)
        return at(others)[..., np.flatnonzero(self.is_continuous)].set(hyper["noise"] ** 2)

    def decode(self, arrays: tuple[Array, ...], parameter: Array | None = None) -> Any:
        return *arrays, parameter

    def log_density(self, cells: Any, logit: Array) -> Array:
        """The parameter may be by cell."""
        *arrays, value, code, parameter = cells
        density = self.normal.log_density(self.normal.decode((value, code), parameter), logit)
        if self.binomial is None:
            return density
        counts = self.binomial.decode(tuple(arrays), parameter if self._correlated else None)
        return density + self.binomial.log_density(counts, logit)

    def gradients(
        self, arrays: tuple[Array, ...], parameter: Array | None, logit: Array
    ) -> tuple[Array, Array]:
        first, by_parameter = self.normal.gradients(arrays[-2:], parameter, logit)
        if self.binomial is None:
            return first, by_parameter
        own = self.binomial.gradients(arrays[:-2], parameter if self._correlated else None, logit)
        return first + own[0], by_parameter if own[1] is None else by_parameter + own[1]

    def expect(
        self,
        arrays: tuple[Array, ...],
        parameter: Any,
        mean: Array,
        variance: Array,
        nodes: int,
        higher: bool = False,
    ) -> CellDerivatives:
        """The cells are those of one group."""
        rule = mean, variance, nodes, higher
        normal = partial(self.normal.expect, arrays[-2:], parameter, *rule)
        if self.binomial is None:
            return normal()
        correlation = parameter if self._correlated else None
        binomial = partial(self.binomial.expect, arrays[:-2], correlation, *rule)
        return loops.cond(arrays[-1].any(), normal, binomial)
