"""The likelihoods of votes and of rewards, given each answer's utility."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jirt.arrays import Array, Float, xp
from jirt.arrays.functions import log_sigmoid, sigmoid

Hyper = Mapping[str, Any]
USUAL_GAMMA = 4.0  # undoes the sigmoid's slope at its middle
# What a site is held at, in a fit that does not learn it.
HELD = {
    "ability_scale": 1.0,
    "prompt_discrimination_median": 1.0,
    "gamma": USUAL_GAMMA,
    "vote_weight": 1.0,
    "position": 0.0,
    "tie_weight": 1e-12,
}

_WIDEST_GAP = 60.0  # logits; further out, the squares in a derivative would overflow


def held(hyper: Hyper, site: str) -> Any:
    return hyper.get(site, HELD[site])


def utility(hyper: Hyper, ability: Array, logit: Array | None) -> Array:
    """An answer's utility, ``gamma * sigmoid(logit)``; without a prompt, its typical tangent."""
    gamma = held(hyper, "gamma")
    if logit is None:
        return gamma / USUAL_GAMMA * held(hyper, "prompt_discrimination_median") * ability
    return gamma * sigmoid(logit)


def vote_gap(hyper: Hyper, lead: Array) -> Array:
    """The log-odds that `a` wins a decisive vote, if its answer's utility is `lead` greater."""
    return held(hyper, "vote_weight") * lead + held(hyper, "position")


def vote_log_density(
    hyper: Hyper, outcomes: Float[Array, "4 *vote"], gap: Array, both_fail: Array | None
) -> Array:
    """Davidson's (1970) model, for counts of first wins, second wins, ties and both-bad ties.

    Their odds are ``exp(gap / 2)``, ``exp(-gap / 2)``, ``tie_weight``, and ``both_bad_weight``
    times the chance that both answers fail, whose logarithm is `both_fail`. Without it, a both-bad
    tie is a tie.
    """
    first, second, ties, bad = outcomes
    half, tie = xp.clip(gap, -_WIDEST_GAP, _WIDEST_GAP) / 2, held(hyper, "tie_weight")
    total = xp.exp(half) + xp.exp(-half) + tie
    log_bad = xp.log(tie)
    if both_fail is not None:
        log_bad = xp.log(hyper["both_bad_weight"]) + both_fail
        total = total + xp.exp(log_bad)
    chosen = (first - second) * half + ties * xp.log(tie) + bad * log_bad
    return chosen - (first + second + ties + bad) * xp.log(total)


def log_both_fail(first: Any, second: Any) -> Array:
    """From the two answers' logits."""
    return log_sigmoid(-first) + log_sigmoid(-second)


def vote_information(hyper: Hyper, gap: Array) -> Array:
    """Fisher's, about the gap, in one vote. Both-bad ties are left out."""
    odds, tie = xp.exp(xp.clip(gap, -_WIDEST_GAP, _WIDEST_GAP) / 2), held(hyper, "tie_weight")
    decisive = odds + 1 / odds
    return (1 + tie * decisive / 4) / (decisive + tie) / (decisive + tie)


def reward_pooling(hyper: Hyper, answers: Array) -> Array:
    """The share of a prompt's summed residuals that its own level takes up."""
    level = hyper["reward_level_scale"] ** 2
    return level / (hyper["reward_noise"] ** 2 + answers * level)


def reward_residuals(hyper: Hyper, rewards: Array, utilities: Array) -> Array:
    """0 where the reward is NaN."""
    return xp.isfinite(rewards) * (xp.nan_to_num(rewards) - hyper["reward_mean"] - utilities)


def reward_log_density(
    hyper: Hyper, rewards: Float[Array, "*prompt subject"], utilities: Array
) -> Float[Array, "*prompt"]:
    """Each reward is its utility, plus noise, plus its prompt's level, which is integrated out."""
    residuals, answers = reward_residuals(hyper, rewards, utilities), xp.isfinite(rewards).sum(-1)
    variance = hyper["reward_noise"] ** 2
    squares = (residuals**2).sum(-1) - reward_pooling(hyper, answers) * residuals.sum(-1) ** 2
    widening = xp.log1p(answers * hyper["reward_level_scale"] ** 2 / variance)
    return -(squares / variance + answers * xp.log(2 * np.pi * variance) + widening) / 2


def item_prior(hyper: Hyper, prefix: str) -> tuple[Array, Array]:
    """The means and SDs of the log discrimination and the intercept, for items or ``prompt_``s."""
    median = held(hyper, "prompt_discrimination_median") if prefix else 1.0
    scales = [hyper[f"{prefix}{name}_scale"] for name in ("discrimination", "intercept")]
    return xp.array([xp.log(median), hyper[f"{prefix}intercept_mean"]]), xp.array(scales)
