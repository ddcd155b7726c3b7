"""Families: the distribution of a cell's score given its logit.

Every engine, prediction and simulation take the likelihood from here.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln

from jirt.data.cells import not_counts
from jirt.data.tables import Parts
from jirt.support.errors import DataError
from jirt.support.text import quoted


class Counts(NamedTuple):
    """Cells as floats. A missing cell has no trials, and so adds nothing to any sum."""

    successes: Array
    trials: Array


@dataclass(frozen=True)
class Binomial:
    """Successes in independent trials, each with probability ``sigmoid(logit)``."""

    def check(self, parts: Parts) -> None:
        """Name the first cell that is no count of successes."""
        cells = parts.cells
        if cells.kind != "continuous":
            return
        totals, trials = cells.totals.T, cells.trials.T
        unfit = not_counts(totals, trials)
        subject, item = np.unravel_index(np.argmax(unfit), unfit.shape)
        score = totals[subject, item] / trials[subject, item]
        if 1 < score <= trials[subject, item]:
            remedy = "a score is the mean over its trials, so divide a count of successes by them"
        elif score != -1 and unfit[:, item].mean() > 0.5 and unfit.any(axis=0).sum() == 1:
            remedy = "if that column holds totals or metadata, remove it"
        elif score != -1 and unfit[subject].sum() > 1 and unfit.any(axis=1).sum() == 1:
            remedy = "if that row holds totals, remove it"
        elif score == -1:
            remedy = "write every wrong answer as 0 or every one as -1; leave missing cells empty"
        else:
            remedy = (
                "if it is a mean over attempts, give their number as `trials` in a long table; "
                "otherwise turn the scores into 0 and 1 (partial scores need a continuous model "
                "such as 'lego-cm', which this version lacks)"
            )
        raise DataError(
            f"subject {quoted(parts.subjects.index[subject])}, item "
            f"{quoted(parts.items.index[item])}: the score {score:g} is neither right (1) nor "
            f"wrong (0), as a binary model needs; {remedy}."
        )

    def decode(self, arrays: tuple[Array, ...]) -> Counts:
        """Widen the stored arrays of `Cells`. Inside a kernel this fuses and takes no memory."""
        if len(arrays) == 1:
            sign = arrays[0].astype(float)
            return Counts(jnp.maximum(sign, 0), jnp.abs(sign))
        return Counts(arrays[0].astype(float), arrays[1].astype(float))

    def log_density(self, cells: Counts, logit: Array) -> Array:
        """The log-likelihood, less `log_constant`, in a form that neither tail overflows."""
        magnitude = jnp.abs(logit)
        # In terms of |logit| alone, so that its kink cancels and autodiff is right at 0.
        shortfall = (cells.trials * magnitude - (2 * cells.successes - cells.trials) * logit) / 2
        return -shortfall - cells.trials * jnp.log(1 + jnp.exp(-magnitude))

    def log_constant(self, cells: Counts) -> Array:
        """The part of the log-likelihood that no parameter touches."""
        failures = cells.trials - cells.successes
        return gammaln(cells.trials + 1) - gammaln(cells.successes + 1) - gammaln(failures + 1)

    def derivatives(self, cells: Counts, logit: Array) -> tuple[Array, Array]:
        """The first derivative of `log_density` and minus the second, from one exponential."""
        tail = jnp.exp(-jnp.abs(logit))
        likelier = 1 / (1 + tail)
        rarer = cells.trials * tail * likelier
        residual = jnp.where(
            logit > 0, cells.successes - cells.trials + rarer, cells.successes - rarer
        )
        return residual, rarer * likelier

    def curvature_bound(self, cells: Counts, logit: Array) -> Array:
        """The Jaakkola-Jordan curvature: its parabola touches the loss and never dips below."""
        magnitude = jnp.abs(logit)
        tail = jnp.exp(-magnitude)
        bound = (1 - tail) / (2 * (1 + tail) * jnp.maximum(magnitude, 0.02))
        return cells.trials * jnp.where(magnitude < 0.02, 0.25, bound)

    def mean(self, logit: Array) -> Array:
        """The expected score."""
        return jax.nn.sigmoid(logit)

    def sample(self, key: Array, trials: Array | int, logit: Array) -> Array:
        """Draw the number of successes."""
        if isinstance(trials, int) and trials == 1:
            return jax.random.bernoulli(key, self.mean(logit)).astype(int)
        return jax.random.binomial(key, trials, self.mean(logit)).astype(int)
