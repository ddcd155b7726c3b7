"""Right and wrong answers in some groups of items, and continuous scores in the others."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jirt.likelihoods.base import CellDerivatives, Likelihood
from jirt.likelihoods.binomial import REPEAT_SITE, Binomial
from jirt.likelihoods.censored_normal import CensoredNormal

if TYPE_CHECKING:
    from numpyro.distributions import Distribution


@dataclass(frozen=True)
class Mixed(Likelihood):
    """The last two arrays are the continuous scores', and any others the answers'.

    A cell is missing from one of the two. A group's parameter is its noise's variance, or else the
    correlation between repeated trials.
    """

    binomial: Binomial | None
    normal: CensoredNormal
    is_continuous: tuple[bool, ...]  # by group

    @property
    def _correlated(self) -> bool:
        return self.binomial is not None and self.binomial.correlated

    def hyperpriors(self) -> dict[str, "Distribution"]:
        noise = {"noise": self.normal.hyperpriors()["noise"].expand([sum(self.is_continuous)])}
        return noise | (self.binomial.hyperpriors() if self.binomial else {})

    def parameter(self, hyper: Mapping[str, Array]) -> Array:
        others = jnp.full(len(self.is_continuous), hyper.get(REPEAT_SITE, 0.5), float)
        return others.at[np.flatnonzero(self.is_continuous)].set(hyper["noise"] ** 2)

    def decode(self, arrays: tuple[Array, ...], parameter: Array | None = None) -> Any:
        return *arrays, parameter

    def log_density(self, cells: Any, logit: Array) -> Array:
        """The parameter may be by cell."""
        *arrays, value, code, parameter = cells
        sd = jnp.sqrt(parameter)
        readings = self.normal.decode((value / sd, code), jnp.ones(()))
        density = self.normal.log_density(readings, logit / sd) - (code == 2) * jnp.log(sd)
        if self.binomial is None:
            return density
        counts = self.binomial.decode(tuple(arrays), parameter if self._correlated else None)
        return density + self.binomial.log_density(counts, logit)

    def expect(
        self, arrays: tuple[Array, ...], parameter: Any, mean: Array, variance: Array, nodes: int
    ) -> CellDerivatives:
        """The cells are those of one group."""
        normal = partial(self.normal.expect, arrays[-2:], parameter, mean, variance, nodes)
        if self.binomial is None:
            return normal()
        correlation = parameter if self._correlated else None
        binomial = partial(self.binomial.expect, arrays[:-2], correlation, mean, variance, nodes)
        return lax.cond(arrays[-1].any(), normal, binomial)
