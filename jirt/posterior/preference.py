"""The chance that one subject's answer is preferred to another's."""

from collections.abc import Callable, Mapping
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtr

from jirt.data.comparisons import Comparisons
from jirt.data.ids import locate
from jirt.data.rewards import Rewards
from jirt.data.sources import Sources
from jirt.likelihoods import comparisons
from jirt.models.base import Model
from jirt.models.blocking import tile_cells
from jirt.models.pairwise.base import Arena
from jirt.models.pairwise.design import distinct
from jirt.models.pairwise.hyperpriors import SITES
from jirt.support.errors import DataError, located
from jirt.support.progress import stage

Draws = Mapping[str, np.ndarray]  # with the draw first

_FEWEST_PROMPTS = 256  # that stand in for one that was not fitted


def by_unit(model: Arena, sources: Sources, draws: Draws) -> tuple[dict, dict]:
    """The scalar sites, and the others with the draw last.

    One more item stands for a prompt that was not fitted: in each draw it is another fitted one.
    """
    repeats = -(-_FEWEST_PROMPTS // len(draws["ability"])) if model._has_items else 1
    draws = {name: np.repeat(x, repeats, 0) if repeats > 1 else x for name, x in draws.items()}
    hyper = {name: x[None] for name, x in draws.items() if name in SITES}
    units, count = {"ability": draws["ability"].T}, len(draws["ability"])
    if model._has_items:
        pool = np.flatnonzero(sources._is_prompt | ~sources._is_prompt.any())
        turns = np.arange(count), pool[np.arange(count) * len(pool) // count]
        for name in ("discrimination", "intercept"):
            units[name] = np.vstack([draws[name].T, draws[name][turns]])
    if "interaction" in draws:
        units["interaction"] = np.pad(draws["interaction"].T, [(0, 1), (0, 0)])
    return jax.device_put((hyper, units))


def logit_of(units: dict, subject: Array, item: Array | None) -> Array | None:
    if item is None:
        return None
    return units["discrimination"][item] * units["ability"][subject] + units["intercept"][item]


def worth_of(hyper: dict, units: dict, subject: Array, item: Array | None) -> Array:
    return comparisons.worth(hyper, units["ability"][subject], logit_of(units, subject, item))


@partial(jax.jit, static_argnames=("by_rewards", "seated"))
def _chance(hyper: dict, units: dict, rows: dict, by_rewards: bool, seated: bool) -> Array:
    first, second = (worth_of(hyper, units, rows[x], rows.get("item")) for x in ("first", "second"))
    if by_rewards:
        return ndtr((first - second) / (np.sqrt(2) * hyper["reward_noise"])).mean(1)
    gap = comparisons.vote_gap(hyper if seated else hyper | {"position": 0.0}, first - second)
    if "answers" in rows:
        gap += (
            units["interaction"][rows["answers"][:, 0]]
            - units["interaction"][rows["answers"][:, 1]]
        )
        # The probit formula for a mean over the interactions of answers that were not fitted.
        gap /= jnp.sqrt(1 + np.pi / 8 * rows["unknown"][:, None] * hyper["interaction_scale"] ** 2)
    return jax.nn.sigmoid(gap).mean(1)


def in_chunks(function: Callable, rows: dict, draws: int) -> np.ndarray:
    """Apply `function` to a few rows at a time. The last chunk is padded to the same shape."""
    count, width = len(next(iter(rows.values()))), max(1, tile_cells() // draws)
    starts, found = range(0, count, width), []
    with stage("Predicting", len(starts)) as advance:
        for start in starts:
            at = np.minimum(start + np.arange(width), count - 1)
            found.append(np.asarray(function({name: x[at] for name, x in rows.items()}), float))
            advance()
    return np.concatenate(found)[:count]


def predict_pairs(model: Model, sources: object, draws: Draws, pairs: object) -> np.ndarray:
    """The chance that the first seat wins each comparison, given that it is decisive."""
    if not isinstance(pairs, Comparisons):
        raise DataError(
            f"predict got a {type(pairs).__name__}; pass Comparisons, or nothing for a table of "
            "scores. A metric is named with `metric=`."
        )
    if not isinstance(model, Arena) or not isinstance(sources, Sources):
        raise DataError(f"model {model.name!r} does not predict comparisons; fit 'dualeval'.")
    with located("the comparisons"):
        locate(pairs.subjects, sources.subjects)
    (subjects, items), seated = sources.shape, not isinstance(pairs._contents.evidence, Rewards)
    by_rewards = "reward_noise" in draws and (sources._votes is None or not seated)
    by_line = sources._votes is not None and not by_rewards and not model._prompted(sources)
    votes = pairs._votes_among(sources.subjects, sources.items)
    unknown = np.full(len(votes.kind), items)
    votes = votes._replace(
        item=unknown if votes.item is None else np.where(votes.item < 0, unknown, votes.item)
    )
    which, (first, second, item) = distinct(votes, subjects, model._has_items and not by_line)
    rows = {"first": first, "second": second} | ({} if item is None else {"item": item})
    if "interaction" in draws and not by_rewards:
        rows["answers"] = np.stack([sources._answer_of(item, x) for x in (first, second)], 1)
        # An answer that was voted on once has no interaction, so its like would have none.
        repeated, seats = len(sources._repeated), sources._votes[:2]  # type: ignore[index]
        single = sum((sources._answer_of(sources._votes.item, x) == repeated).sum() for x in seats)  # type: ignore[arg-type, union-attr]
        rows["unknown"] = (rows["answers"] == repeated).sum(1) * repeated / (repeated + single)
    hyper, units = by_unit(model, sources, draws)
    chance = partial(_chance, hyper, units, by_rewards=by_rewards, seated=seated)
    return in_chunks(chance, rows, units["ability"].shape[1])[which]
