"""The prior of a new subject's residuals: how its answers may differ together from the model's.

The constants were fitted to held-out subjects of math500, swebench and helm_lite, as they are and
with some of their answers overwritten.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from jirt.analysis.scoring.bank import Bank, ItemPredictions
from jirt.analysis.scoring.locating import Belief


class _Variances(NamedTuple):
    level: float  # of a shift in every logit
    scale: float  # of a stretch of the logits
    shift: float  # of a shift in every merit; this and the next are in typical answers' variances
    tilt: float  # of a stretch of the merits
    benchmark_level: float
    benchmark_shift: float
    ends: float  # of the share of failures that become passes, and the reverse
    peers: float  # of the coefficients on the peers' residuals, summed
    noise: float  # of one answer, as a multiple of the model's
    floor: float  # added to that, in typical answers' variances


_USUAL = _Variances(0.03, 0.055, 0.001, 0.004, 0.02, 0.002, 0.002, 0.06, 0.32, 0.03)
_NOVEL = _Variances(1.5, 0.11, 0.02, 0.02, 0.1, 0.3, 0.55, 0.18, 1.3, 1.3)
_MISFIT = _Variances(0.03, 0.02, 0.07, 0.11, 0.01, 0.035, 0.0, 0.0, 0.0, 0.22)  # added to those

_TRAITS_SD = 1.35  # times the fitted subjects'
_FLATTER_LOGITS, _FLATTER_MERITS = 1.1, 0.85  # to a novel subject, items differ less than predicted
_TRIED, _HALF_NOVEL = (0.03, 0.97), 0.16  # quantiles of the fitted abilities; and SDs beyond them
_BANDWIDTH, _DISTANT, _LIKENESS, _PRIOR_PEERS = 0.13, 0.05, 15.0, 5.0
_MISFIT_LOG_ODDS = -1.3
_MOST_BENCHMARKS = 64


def _novelty(bank: Bank, belief: Belief) -> float:
    """From 0 among the fitted subjects towards 1 far beyond them. The weak are less surprising."""
    low, high = np.quantile(bank.calibrated, _TRIED)
    beyond = (belief.abilities - high).clip(0) + (low - belief.abilities).clip(0) / 3
    distance = belief.weights @ beyond / bank.spread
    return float(distance / (distance + _HALF_NOVEL))


def _peer_weights(bank: Bank, belief: Belief, likeness: np.ndarray) -> np.ndarray:
    """Peers of like ability count most, then those that erred alike. Few sum to well under 1."""
    peers = bank.peers
    if not len(likeness):
        return likeness
    width = np.hypot(_BANDWIDTH * bank.spread, belief.sd)
    near = np.exp(-(((peers.abilities - belief.ability) / width) ** 2) / 2) + _DISTANT
    weights, count = special.softmax(np.log(near) + likeness), near @ peers.answered
    return weights / (weights @ peers.answered) * count / (count + _PRIOR_PEERS)


class ResidualPrior:
    """Merits are `mean`, plus `features` times standard normal coefficients, plus `noise`.

    Given the `merits` on some `items`, it leans on at most so many `peers`. With `is_usual`, it
    takes the subject to be among the fitted ones, whatever its ability.
    """

    def __init__(
        self,
        bank: Bank,
        belief: Belief,
        predictions: ItemPredictions,
        items: np.ndarray,
        merits: np.ndarray,
        peers: int,
        is_usual: bool = False,
    ) -> None:
        self._bank, self._belief, self._predictions = bank, belief, predictions
        self.novelty = 0.0 if is_usual else _novelty(bank, belief)
        typical = predictions.variance.mean() + bank.floor
        residuals = merits - predictions.mean[items]
        likeness = residuals @ bank.peers.residuals[items] / typical / (len(items) + 100)
        weights = _peer_weights(bank, belief, _LIKENESS * likeness)

        # The chance that answers are noisier than the model says; more, where peers are few.
        usual = predictions.variance[items] + bank.floor
        noisy = usual + _MISFIT.floor * typical
        evidence = (residuals**2 * (1 / usual - 1 / noisy) - np.log(noisy / usual)).sum() / 2
        misfit = (
            special.expit(_MISFIT_LOG_ODDS + evidence) + (1 - weights @ bank.peers.answered) / 3
        )

        # Answers that are surer than predicted, as at full marks, speak against flatter items.
        ratio = (residuals @ residuals + 3 * typical) / (usual.sum() + 3 * typical)
        self._flattening = self.novelty * min(ratio, 1) ** 1.3

        shares = np.array([1 - self.novelty, self.novelty, misfit])
        variances = _Variances(*shares @ [_USUAL, _NOVEL, _MISFIT])
        self.noise = variances.noise * predictions.variance + variances.floor * typical
        self._sds, self._typical_sd = _Variances(*np.sqrt(variances)), np.sqrt(typical)
        self._peers = np.argsort(-weights, kind="stable")[:peers]
        kept = weights[self._peers]
        self._weights = kept * weights.sum() / (kept.sum() + 1e-300)

    def _stretches(self, items: Any) -> tuple[np.ndarray, np.ndarray]:
        """What a stretch of the logits does to the merits; and a stretch of the merits."""
        mean = self._predictions.mean[items]
        held = mean.clip(0, 1)
        logits = special.logit(mean.clip(0.01, 0.99))
        return held * (1 - held) * logits, self._typical_sd * (2 * mean - 1)

    def mean(self) -> np.ndarray:
        bank, belief, (mean, _, _, gradient) = self._bank, self._belief, self._predictions
        scale, tilt = self._stretches(slice(None))
        flat = _FLATTER_LOGITS * scale + _FLATTER_MERITS * tilt
        return (
            mean
            # Back to the prior's centre along the tangent, so that no answer counts twice.
            - gradient @ (belief.weights @ belief.nodes - bank.centre)
            - self._flattening * (flat - flat.mean())
        )

    def features(self, items: Any = slice(None)) -> np.ndarray:
        bank, sds, (scale, tilt) = self._bank, self._sds, self._stretches(items)
        mean, _, rise, gradient = (x[items] for x in self._predictions)
        rise, benchmark = rise[:, None], bank.groups[0]
        largest = np.argsort(-np.bincount(benchmark), kind="stable")[:_MOST_BENCHMARKS]
        within = benchmark[items, None] == largest[: len(largest) * (len(largest) > 1)]
        return np.column_stack(
            [
                gradient @ np.linalg.cholesky(bank.cov) * _TRAITS_SD,
                sds.level * rise,
                sds.scale * scale,
                np.full(len(rise), sds.shift * self._typical_sd),
                sds.tilt * tilt,
                sds.ends * (1 - mean),
                sds.ends * mean,
                within * (sds.benchmark_level * rise),
                within * (sds.benchmark_shift * self._typical_sd),
                bank.peers.residuals[items][:, self._peers] * (sds.peers * np.sqrt(self._weights)),
            ]
        )
