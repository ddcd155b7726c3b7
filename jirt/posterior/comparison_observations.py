"""What a fit expects of votes and of rewards."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from jirt.arrays import Array, random, trees, xp
from jirt.arrays.functions import sigmoid, special
from jirt.arrays.random import Key
from jirt.arrays.trees import STATIC
from jirt.data.comparisons import Comparisons
from jirt.data.ids import locate
from jirt.data.rewards import Rewards
from jirt.data.sources import Sources
from jirt.data.votes import Votes
from jirt.likelihoods import comparisons
from jirt.models.curves import linear_predictor
from jirt.models.pairwise.design import distinct
from jirt.posterior.observations import (
    Bins,
    Draws,
    Observations,
    Outcomes,
    add_by,
    in_chunks,
    on_cells,
)
from jirt.posterior.offset import Offset
from jirt.posterior.record import Record
from jirt.support.errors import DataError, located

_FEWEST_PROMPTS = 256  # that stand in for one that was not fitted
_SHARES = np.array([1, 0, 0.5, 0.5])  # the first seat's, in each outcome of a vote


def _vote_units(votes: Votes) -> dict[str, np.ndarray]:
    item = np.full(len(votes.kind), -1) if votes.item is None else votes.item
    units = {"subject": votes.first, "rival": votes.second, "item": item}
    return units | {"totals": votes.target[None], "outcomes": votes.outcomes()}


def comparison_units(pairs: Comparisons) -> dict[str, np.ndarray]:
    """The votes or the rewards, at their positions in `pairs`."""
    if isinstance(evidence := pairs._contents.evidence, Votes):
        return _vote_units(evidence)
    item, subject = np.nonzero(np.isfinite(evidence.values))
    return {"subject": subject, "item": item, "totals": evidence.values[None, item, subject]}


def _placed(units: dict[str, np.ndarray], pairs: Comparisons, record: Record) -> dict[str, Any]:
    """At their positions in the fit, with -1 for a prompt that it lacks."""
    subjects = locate(pairs.subjects, record.data.subjects)
    places = {"subject": subjects, "rival": subjects}
    places["item"] = np.append(record.data.items.get_indexer(pairs.items), -1)
    return {name: places[name][x] if name in places else x for name, x in units.items()}


class _Answers(NamedTuple):
    """Some answers' parameters, by answer and draw."""

    hyper: dict[str, Any]
    values: dict[str, Any]

    @property
    def logit(self) -> Array | None:
        return linear_predictor(self.values) if "intercept" in self.values else None

    @property
    def utility(self) -> Array:
        return comparisons.utility(self.hyper, self.values["ability"], self.logit)


@dataclass(frozen=True, eq=False)
class ComparisonPredictor:
    sources: Sources
    draws: Draws
    offset: Offset | None

    @classmethod
    def of(cls, record: Record) -> Self:
        if not isinstance(record.data, Sources):
            name = record.model.name
            raise DataError(f"model {name!r} does not predict comparisons; fit 'dualeval'.")
        return cls(record.data, record.pooled(), record.offset)

    @property
    def count(self) -> int:
        return len(self.draws["ability"])

    depth = count
    runs_in_numpy = True

    def with_draws(self, at: np.ndarray) -> Self:
        offset = self.offset and self.offset._replace(draws=self.offset.draws[at])
        return replace(self, draws={k: x[at] for k, x in self.draws.items()}, offset=offset)

    @cached_property
    def _by_unit(self) -> Draws:
        """With the draw last. A last item, in each draw another prompt, stands for a new one."""
        units, is_prompt = {"ability": self.draws["ability"].T.copy()}, self.sources._is_prompt
        if "intercept" in self.draws:
            pool, turns = np.flatnonzero(is_prompt | ~is_prompt.any()), np.arange(self.count)
            for name in ("discrimination", "intercept"):
                stand_in = self.draws[name][turns, pool[turns * len(pool) // self.count]]
                units[name] = np.ascontiguousarray(np.vstack([self.draws[name].T, stand_in]))
        if "interaction" in self.draws:
            units["interaction"] = np.pad(self.draws["interaction"].T.copy(), [(0, 1), (0, 0)])
        return units

    def answers(self, subject: np.ndarray, item: np.ndarray | None) -> _Answers:
        """The item -1 is a prompt that was not fitted. With None, prompts play no part."""
        values = {"ability": self._by_unit["ability"][subject]}
        if item is not None and "intercept" in self.draws:
            values |= {name: self._by_unit[name][item] for name in ("discrimination", "intercept")}
            if self.offset is not None:
                values["intercept"] += self.offset.at(subject, item)[0] * (item >= 0)[:, None]
        return _Answers({k: x[None] for k, x in self.draws.items() if x.ndim == 1}, values)

    @cached_property
    def _repeated_share(self) -> float:
        """An answer that was voted on once has no interaction, so its like would have none."""
        votes: Any = self.sources._votes
        repeated = len(self.sources._repeated)
        single = sum((self.sources._answer_of(votes.item, x) == repeated).sum() for x in votes[:2])
        return repeated / (repeated + single)

    def pairs(self, first: Any, second: Any, item: Any, interacts: bool, new: bool) -> "_Pairs":
        found = _Pairs(self.answers(first, item), self.answers(second, item))
        if not interacts or "interaction" not in self.draws:
            return found
        one, other = (self.sources._answer_of(item, x) for x in (first, second))
        table = self._by_unit["interaction"]
        unknown = ((one == len(table) - 1) * 1.0 + (other == len(table) - 1))[:, None]
        unknown *= self._repeated_share if new else 0
        return replace(found, interaction=table[one] - table[other], unknown=unknown)


@trees.node
@dataclass(frozen=True)
class _Pairs:
    first: _Answers
    second: _Answers
    interaction: Any = None  # the first seat's less the second's
    unknown: Any = None  # how many interactions were not fitted
    merged: bool = field(default=False, metadata=STATIC)  # both bad counts as a tie

    def gap(self, seated: bool = True) -> Array:
        hyper = self.first.hyper if seated else self.first.hyper | {"position": 0.0}
        gap = comparisons.vote_gap(hyper, self.first.utility - self.second.utility)
        if self.interaction is None:
            return gap
        # The probit formula for a mean over a normal effect (MacKay, 1992).
        variance = self.unknown * hyper["interaction_scale"] ** 2
        return (gap + self.interaction) / xp.sqrt(1 + np.pi / 8 * variance)

    def _log_chances(self) -> Array:
        """By outcome, vote and draw. A model without both-bad ties has three outcomes."""
        hyper, gap, fail = self.first.hyper, self.gap(), None
        if "both_bad_weight" in hyper:
            fail = comparisons.log_both_fail(self.first.logit, self.second.logit)
        outcomes: Any = np.eye(3 if fail is None else 4, 4).tolist()
        found = [comparisons.vote_log_density(hyper, x, gap, fail) for x in outcomes]
        return xp.stack([*found[:2], xp.logaddexp(*found[2:])] if self.merged else found)

    def log_likelihood(self, outcomes: Array) -> tuple[Array, Array]:
        chances = self._log_chances()[np.array([0, 1, 2, -1])]
        return (outcomes[..., None] * chances).sum(0), xp.zeros_like(chances[0, :, :1])

    def moments(self) -> tuple[Array, Array]:
        win, loss = xp.exp(self._log_chances()[:2, None])
        return (1 + win - loss) / 2, (win + loss - (win - loss) ** 2) / 4

    def sample(self, key: Key, whole: Key) -> Array:
        ends = xp.exp(self._log_chances()).cumsum(0)
        outcome = (random.uniform(key, ends.shape[1:])[None] * ends[-1:] > ends[:-1]).sum(0)
        return xp.asarray(_SHARES)[outcome][None]


@dataclass(frozen=True, eq=False)
class VoteObservations(Observations):
    """A total is the first seat's share of the win, with a tie as half."""

    predictor: ComparisonPredictor
    new: bool  # whether the fit has not seen them
    interacts: bool = True
    merged: bool = False

    noun = "vote"

    @classmethod
    def of(cls, record: Record, pairs: Comparisons, new: bool) -> Self:
        predictor, votes = ComparisonPredictor.of(record), pairs._votes()
        return cls(_placed(_vote_units(votes), pairs, record), predictor, new)

    @property
    def rival(self) -> np.ndarray:
        """The subject in the second seat."""
        return self.units["rival"]

    @property
    def bounded(self) -> bool:
        return True

    @property
    def _prompted(self) -> bool:
        votes = self.predictor.sources._votes
        return "intercept" in self.predictor.draws and (votes is None or votes.item is not None)

    def coarsened(self, bins: Bins | None) -> Self:
        return replace(self, merged=True) if "both_bad_weight" in self.predictor.draws else self

    def _chunk(self, at: np.ndarray) -> _Pairs:
        seats = self.subject[at], self.rival[at], self.item[at] if self._prompted else None
        return replace(self.predictor.pairs(*seats, self.interacts, self.new), merged=self.merged)

    def _scores(self, at: np.ndarray) -> np.ndarray:
        return self.units["outcomes"][:, at]

    def distinct(self, prompted: bool) -> tuple[np.ndarray, Self]:
        """Each vote's place among those that the model tells apart, and one of each."""
        votes = Votes(self.subject, self.rival, self.item + 1, self.item, self.item)
        which, (first, *_) = distinct(votes, self.predictor.sources.shape[0], prompted)
        example = np.empty(len(first), int)
        example[which] = np.arange(self.size)
        return which, self.take(example)

    def moments(self) -> np.ndarray:
        which, few = self.distinct(self._prompted)
        return Observations.moments(few)[..., which]

    def outcomes(self) -> Outcomes:
        """Each vote counts for both its subjects. Interactions are left out, so that they show."""
        mean, noise, spread = replace(self, interacts=False).moments()[:, 0]
        subjects, item = self.predictor.sources.shape[0], self.item.astype(np.int64)
        seats = np.concatenate([item * subjects + x for x in (self.subject, self.rival)])
        (cell, keys), share = pd.factorize(seats, sort=True), self.totals[0]
        count = np.bincount(cell)
        observed, expected, variance = (
            np.bincount(cell, np.concatenate(x)) / count
            for x in ((share, 1 - share), (mean, 1 - mean), (noise + spread,) * 2)
        )
        item, subject = np.divmod(keys, subjects)
        return Outcomes(subject, item, count, observed, expected, variance / count)


def _log_normal(value: Array, mean: Array, sd: Array) -> Array:
    return -(((value - mean) / sd) ** 2) / 2 - xp.log(sd * (2 * np.pi) ** 0.5)


@trees.node
@dataclass(frozen=True)
class _Rewards:
    """Rewards on one prompt share its level, which is integrated out.

    Given n others whose residuals sum to R, a reward is normal, with its mean moved by ``w R`` and
    the variance ``noise**2 (1 + w)``, where w is `comparisons.reward_pooling`. That is the density
    that leave-one-out needs (Bürkner, Gabry and Vehtari, 2021).
    """

    answers: _Answers
    reward: Array
    item: Array
    residuals: Array  # the sum over the prompt's known rewards, whose number is the next
    count: Array
    held_out: bool = field(metadata=STATIC)  # whether this one is not among those
    joint: bool = field(metadata=STATIC)
    prompts: int = field(metadata=STATIC)

    @property
    def _base(self) -> Array:
        return self.answers.hyper["reward_mean"] + self.answers.utility

    def moments(self) -> tuple[Array, Array]:
        hyper, own = self.answers.hyper, not self.held_out
        pooling = comparisons.reward_pooling(hyper, self.count - own)
        mean = self._base + pooling * (self.residuals - own * (self.reward - self._base))
        return mean[None], (hyper["reward_noise"] ** 2 * (1 + pooling))[None]

    def log_likelihood(self, reward: Array) -> tuple[Array, Array]:
        (mean, variance), hyper = self.moments(), self.answers.hyper
        if not self.joint:
            return _log_normal(reward, mean[0], xp.sqrt(variance[0])), 0 * reward
        # An equal share of what `comparisons.reward_log_density` adds to independent rewards.
        pooling, sd = comparisons.reward_pooling(hyper, self.count), hyper["reward_noise"]
        widening = xp.log1p(self.count * (hyper["reward_level_scale"] / sd) ** 2)
        shared = (pooling * (self.residuals / sd) ** 2 - widening) / 2
        return _log_normal(reward, self._base, sd) + shared / self.count, 0 * reward

    def sample(self, key: Key, whole: Key) -> Array:
        (mean, variance), hyper = self.moments(), self.answers.hyper
        noise = random.normal(key, mean.shape)
        if not self.joint:
            return mean + xp.sqrt(variance) * noise
        level = random.normal(whole, (self.prompts, mean.shape[2]))[self.item]
        return (
            self._base + hyper["reward_level_scale"] * level + hyper["reward_noise"] * noise[0]
        )[None]


@on_cells
def _reward_residuals(answers: _Answers, rewards: Array) -> Array:
    return comparisons.reward_residuals(answers.hyper, rewards, answers.utility)


@dataclass(frozen=True, eq=False)
class RewardObservations(Observations):
    """A total is a standardised reward."""

    predictor: ComparisonPredictor
    known: dict[str, np.ndarray]  # the units that tell each prompt's level
    held_out: bool
    joint: bool = False

    noun = "reward"

    @classmethod
    def of(cls, record: Record, rewards: Comparisons, held_out: bool) -> Self:
        """Rewards that were `held_out` of the fit's own table take their levels from it."""
        predictor = ComparisonPredictor.of(record)
        tables = rewards, predictor.sources._members["rewards"] if held_out else rewards
        locate(rewards.items, record.data.items)
        units, known = (_placed(comparison_units(x), x, record) for x in tables)
        return cls(units, predictor, known, held_out)

    def jointly(self) -> Self:
        return replace(self, joint=True)

    @cached_property
    def _levels(self) -> tuple[np.ndarray, np.ndarray]:
        """By prompt: each draw's sum of known residuals, and their number."""
        subject, item, rewards = (self.known[x] for x in ("subject", "item", "totals"))

        def residuals(at: np.ndarray) -> Array:
            answers = self.predictor.answers(subject[at], item[at])
            return _reward_residuals(answers, rewards[0, at, None])

        shape = self.predictor.sources.shape[1], self.predictor.count
        sums = np.zeros(shape, self.predictor.draws["ability"].dtype)
        for place, values in in_chunks(residuals, len(item), shape[1], ""):
            add_by(sums, item[place], values)
        return sums, np.bincount(item, None, shape[0])[:, None]

    def _chunk(self, at: np.ndarray) -> _Rewards:
        item: Any = self.item[at]
        answers, (sums, counts) = self.predictor.answers(self.subject[at], item), self._levels
        own = self._scores(at), item, sums[item], counts[item]
        return _Rewards(answers, *own, self.held_out, self.joint, len(counts))


def comparisons_of(record: Record, pairs: Comparisons, held_out: bool = False) -> Observations:
    is_table = isinstance(pairs._contents.evidence, Rewards)
    return (RewardObservations if is_table else VoteObservations).of(record, pairs, held_out)


@on_cells(static=("by_rewards", "seated"))
def _chance(pairs: _Pairs, by_rewards: bool, seated: bool) -> Array:
    if by_rewards:
        sd = np.sqrt(2) * pairs.first.hyper["reward_noise"]
        return special.ndtr((pairs.first.utility - pairs.second.utility) / sd).mean(
            1, keepdims=True
        )
    return sigmoid(pairs.gap(seated)).mean(1, keepdims=True)


def predict_pairs(record: Record, pairs: object) -> np.ndarray:
    """The chance that the first seat wins each comparison, given that it is decisive."""
    if not isinstance(pairs, Comparisons):
        raise DataError(
            f"predict got a {type(pairs).__name__}; pass Comparisons, or nothing for a table of "
            "scores. A metric is named with `metric=`."
        )
    predictor = ComparisonPredictor.of(record)
    with located("the comparisons"):
        votes = VoteObservations.of(record, pairs, True)
    if "intercept" in predictor.draws and (repeats := -(-_FEWEST_PROMPTS // predictor.count)) > 1:
        predictor = predictor.with_draws(np.arange(predictor.count).repeat(repeats))
    seated = not isinstance(pairs._contents.evidence, Rewards)
    by_rewards = "reward_noise" in predictor.draws and not (seated and predictor.sources._votes)
    prompted = by_rewards or votes._prompted
    which, few = votes.distinct(prompted and "intercept" in predictor.draws)

    def chance(at: np.ndarray) -> Array:
        seats = few.subject[at], few.rival[at], few.item[at] if prompted else None
        return _chance(predictor.pairs(*seats, not by_rewards, True), by_rewards, seated)

    found = [x[:, 0] for _, x in in_chunks(chance, few.size, predictor.count)]
    return np.concatenate(found, dtype=float)[which]
