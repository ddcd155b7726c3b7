"""Any model's items as curves over one subject's traits, for a few draws of their parameters.

Arrays are by layer, item and draw. A layer is a metric, or a split between two categories. Scores
count as *merit*: their share of the way from the worst to the best.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logit as log_odds_of
from jax.scipy.special import ndtr, ndtri
from jax.scipy.stats.norm import pdf
from jaxtyping import Float

from jirt.likelihoods.binomial import Binomial, Counts
from jirt.likelihoods.censored_normal import CensoredNormal, Readings
from jirt.likelihoods.ordinal import Ordinal
from jirt.models.curves import with_asymptotes
from jirt.support.sequences import golden_sequence

_STRATA = 4


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Curves:
    """`items` has ``slope``, ``intercept``, and whichever of these the model calls for.

    ``trait`` is the one that a slope reads; ``loading`` has the further dimension first;
    ``guessing`` and ``ceiling``. Continuous scores have ``noise``, which is 0 for the other items,
    ``margin``, which is 0 where they are unbounded, and ``origin`` and ``span`` for their merit.
    On a log scale, a score is ``exp(power * reading)``; ``power`` is 0 for the other items.
    """

    items: Mapping[str, Any]
    levels: Any = None  # the merit of each category
    correlation: Any = None  # of a cell's residuals, if any are continuous
    counted: bool = field(default=True, metadata={"static": True})  # any items right or wrong

    def take(self, items: Any, draws: Any = slice(None)) -> "Curves":
        cut = {
            k: x[:, items][..., draws if x.shape[2] > 1 else slice(None)]
            for k, x in self.items.items()
        }
        return replace(self, items=cut)

    def logit(self, traits: Float[Array, "draw dim"]) -> Float[Array, "layer item draw"]:
        items = self.items
        own = traits.T[items["trait"][..., 0]] if "trait" in items else traits.T[None, :1]
        logit = items["slope"] * own + items["intercept"]
        if "loading" in items:
            logit += (items["loading"] * traits.T[1:, None]).sum(0, keepdims=True)
        return logit

    def log_likelihood(self, answers: Mapping[str, Array], traits: Float[Array, "dim"]) -> Array:
        """Each item's, averaged over its draws. `answers` are by layer and item."""
        logit, seen = self.logit(traits[None]), {k: x[..., None] for k, x in answers.items()}
        density = jnp.zeros_like(logit[0])
        if self.levels is not None:
            density += Ordinal().log_density(Ordinal().decode((seen["sign"],)), logit).sum(0)
        if self.counted:
            counts = Counts(seen["successes"], seen["trials"])
            density += Binomial().log_density(counts, with_asymptotes(logit, self.items))[0]
        if self.correlation is not None:
            cells = Readings(seen["value"] / self._sd, seen["code"], self.correlation)
            density += CensoredNormal(tuple(range(len(logit)))).log_density(
                cells, logit / self._sd
            )[0]
        return jax.nn.logsumexp(density, 1) - np.log(logit.shape[2])

    @property
    def _sd(self) -> Array:
        return jnp.where(self.items["noise"] > 0, self.items["noise"], 1)

    def _merit(self, logit: Array) -> tuple[Array, Array]:
        """Its mean and its mean square."""
        if self.levels is not None:
            return Ordinal.mean(logit, self.levels)[None], Ordinal.mean(logit, self.levels**2)[None]
        chance = Binomial().mean(with_asymptotes(logit, self.items))
        if self.correlation is None:
            return chance, chance
        noise, margin, origin, span = (self.items[x] for x in ("noise", "margin", "origin", "span"))
        # Each draw takes the noise at other quantiles, so that together they cover it.
        phase = golden_sequence(np.arange(logit.shape[2]))[None, None]
        shares = [
            CensoredNormal.share(logit + noise * ndtri((k + phase) / _STRATA), margin)
            for k in range(_STRATA)
        ]
        spread = noise
        if (power := self.items.get("power")) is not None:
            amount = jnp.exp(power * logit + (power * noise) ** 2 / 2)  # the lognormal's mean
            logit = jnp.where(power != 0, power * amount, logit)
            spread = jnp.where(
                power != 0, amount * jnp.sqrt(jnp.expm1((power * noise) ** 2)), noise
            )
        level = origin + span * logit
        mean = jnp.where(margin > 0, sum(shares) / _STRATA, level)
        square = jnp.where(
            margin > 0, sum(x**2 for x in shares) / _STRATA, level**2 + (span * spread) ** 2
        )
        return jnp.where(noise > 0, mean, chance), jnp.where(noise > 0, square, chance)

    def moments(self, traits: Float[Array, "draw dim"]) -> Float[Array, "3 metric item"]:
        """Over the draws: the mean merit, its variance, and its derivative in the logit."""
        logit = self.logit(traits)
        (mean, square), (rise, _) = jax.jvp(self._merit, (logit,), (jnp.ones_like(logit),))
        mean, square, rise = (x.mean(2) for x in (mean, square, rise))
        return jnp.stack([mean, jnp.maximum(square - mean**2, 0), rise])

    def information(self, traits: Array, direction: Float[Array, "dim"]) -> Float[Array, "item"]:
        """Fisher's about a move of the traits in `direction`, averaged over the draws."""
        logit, slope = jax.jvp(
            self.logit, (traits,), (jnp.broadcast_to(direction[None], traits.shape),)
        )
        if self.levels is not None:
            # A category's score is the slope times P(above it) - P(below it), up to its sign.
            above = jnp.pad(jax.nn.sigmoid(logit), [(1, 1), (0, 0), (0, 0)]).at[0].set(1)
            squares = (above[:-1] - above[1:]) * (1 - above[:-1] - above[1:]) ** 2
            return (slope[0] ** 2 * squares.sum(0)).mean(1)
        odds, pace = jax.jvp(lambda x: with_asymptotes(x, self.items), (logit,), (slope,))
        found = (pace**2 * Binomial().variance(Counts(0, 1), odds))[0]  # type: ignore[arg-type]
        if self.correlation is not None:
            signal = slope / self._sd * jnp.sqrt(self._uncensored_share(logit))
            joint = jnp.einsum("aqd,ab,bqd->qd", signal, jnp.linalg.inv(self.correlation), signal)
            found = jnp.where(self.items["noise"][0] > 0, joint, found)
        return found.mean(1)

    def _uncensored_share(self, logit: Array) -> Array:
        """How much of a normal reading's information is left once its two ends are censored."""
        reach = log_odds_of(1 - self.items["margin"])
        kept = jnp.zeros_like(logit)
        for side in (1, -1):
            z = jnp.clip((reach + side * logit) / self._sd, -8, 8)
            kept += ndtr(z) - 0.5 - z * pdf(z) + pdf(z) ** 2 / ndtr(-z)
        return jnp.maximum(kept, 0)
