"""Simulated answers, rewards and votes about the same subjects."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jirt.data.comparisons import Comparisons, Contents
from jirt.data.responses import Responses
from jirt.data.votes import BOTH_BAD, DECISIVE, TIE, Votes
from jirt.likelihoods import comparisons
from jirt.models.curves import linear_predictor
from jirt.models.pairwise.base import PairwiseModel
from jirt.models.standardise import difficulty
from jirt.support.errors import check_count

if TYPE_CHECKING:
    import xarray as xr

_TRUTH = {"gamma": 4.0, "position": 0.2, "tie_weight": 0.5, "both_bad_weight": 1.0}
_INTERACTION_SCALE, _LEVEL_SCALE, _NOISE = 0.5, 0.7, 1.0
_VOTES_A_SUBJECT = 100


def simulate_arena(
    model: PairwiseModel,
    static: Responses,
    true: "xr.Dataset",
    prompts: pd.Index,
    votes: int | None,
    missing: float,
    seed: int,
) -> tuple[Any, "xr.Dataset"]:
    """Add comparisons to simulated answers and their truth."""
    import xarray as xr

    rng, ability = np.random.default_rng([seed, 1]), true["ability"].to_series()
    pairs, truth = _compare(model, ability.set_axis(static.subjects), prompts, votes, missing, rng)
    variables = {name: ((), x) for name, x in truth.items() if not np.ndim(x)}
    if not model._has_items:
        return pairs, true[["ability"]].assign(variables)
    truth["difficulty"] = difficulty(truth)
    of_items = {name: ("item", np.append(true[name], x)) for name, x in truth.items() if np.ndim(x)}
    coords = {"item": static.items.append(prompts).to_numpy(object)}
    added = xr.Dataset(variables | of_items, coords)
    return [static, pairs], xr.merge([true.drop_dims("item"), added])


def _compare(
    model: PairwiseModel,
    ability: pd.Series,
    prompts: pd.Index,
    votes: int | None,
    missing: float,
    rng: np.random.Generator,
) -> tuple[Comparisons, dict[str, Any]]:
    truth: dict[str, Any] = {}
    logit = None
    if model._has_items:
        truth["discrimination"] = rng.lognormal(-0.125, 0.5, len(prompts))
        truth["intercept"] = rng.normal(0, 1.5, len(prompts))
        truth["gamma"] = _TRUTH["gamma"]
        logit = linear_predictor(truth | {"ability": ability.to_numpy()[:, None]})
    utility = np.asarray(comparisons.utility(truth, ability.to_numpy()[:, None], logit), float)
    if votes is None and model._has_items:
        level = rng.normal(0, _LEVEL_SCALE, len(prompts))
        rewards = utility + level + rng.normal(0, _NOISE, utility.shape)
        rewards[rng.random(utility.shape) < missing] = np.nan
        truth["gamma"], truth["reward_noise"] = np.array([4.0, _NOISE]) / np.nanstd(rewards)
        table = Responses.from_array(rewards, subjects=ability.index, items=prompts)
        return Comparisons.from_rewards(table), truth

    votes = _VOTES_A_SUBJECT * len(ability) if votes is None else votes
    check_count("votes", votes)
    first = rng.integers(len(ability), size=votes)
    second = (first + rng.integers(1, len(ability), votes)) % len(ability)
    # Dealt in turn, so that every prompt has a vote where there are enough.
    item = np.arange(votes) % utility.shape[1]
    truth["tie_weight"] = _TRUTH["tie_weight"]
    truth["position"] = 0.0 if model.position is False else _TRUTH["position"]
    fail = None
    if logit is not None:
        truth["both_bad_weight"] = _TRUTH["both_bad_weight"]
        fail = comparisons.log_both_fail(logit[first, item], logit[second, item])
        if getattr(model, "interaction", None) is not False:
            truth["interaction_scale"] = _INTERACTION_SCALE
            utility += rng.normal(0, _INTERACTION_SCALE, utility.shape)
    gap = comparisons.vote_gap(truth, utility[first, item] - utility[second, item])
    outcomes = np.eye(4)[: 3 if fail is None else 4]
    chances = np.exp([comparisons.vote_log_density(truth, x, gap, fail) for x in outcomes])
    outcome = (rng.random(votes) > chances.cumsum(0)[:-1]).sum(0)
    cast = Votes(
        first.astype(np.int32),
        second.astype(np.int32),
        None if logit is None else item.astype(np.int32),
        np.array([1, 0, 0.5, 0.5], np.float32)[outcome],
        np.array([DECISIVE, DECISIVE, TIE, BOTH_BAD], np.int8)[outcome],
    )
    ids = ability.index, prompts if model._has_items else prompts[:0]
    return Comparisons(Contents(cast, *(pd.DataFrame(index=x) for x in ids))), truth
