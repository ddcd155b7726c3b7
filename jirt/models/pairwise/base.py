"""Which parts of a model of comparisons the data call for."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from jirt.data.responses import parts_of
from jirt.data.sources import Sources
from jirt.data.votes import BOTH_BAD, DECISIVE, TIE, Votes
from jirt.likelihoods.binomial import REPEAT_SITE
from jirt.models.base import Model
from jirt.models.cohorts import cohort_covariates
from jirt.models.links import Link
from jirt.models.pairwise.hyperpriors import COHORT_SITES, SITES, default_link, default_prior
from jirt.support.errors import DataError, check_choice
from jirt.support.text import counted, listed

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

POPULATION = ("discrimination_scale", "intercept_mean", "intercept_scale")
REWARD_SITES = ("reward_mean", "reward_level_scale", "reward_noise")

_MOST_SUBJECTS = 10_000  # The posterior holds a matrix of subjects by subjects.


@dataclass(frozen=True, kw_only=True, repr=False)
class PairwiseModel(Model):
    position: bool | None = None

    _has_items: ClassVar[bool]

    def __post_init__(self) -> None:
        check_choice("position", self.position, (None, True, False))
        super().__post_init__()

    @property
    def _counts_only(self) -> bool:
        return False

    @property
    def _interacts(self) -> bool:
        return False

    def _prior(self, site: str) -> "Distribution":
        return self._given[site] if site in self._given else default_prior(site).distribution()

    def _link(self, site: str) -> Link:
        return self._given.link(site) if site in self._given else default_link(site)

    def _without_replaced(self, sites: tuple[str, ...]) -> list[str]:
        return [x for x in sites if x != "ability_scale" or "ability" not in self._given]

    def _settled(self, parts: Any) -> Self:
        sources: Sources = parts
        if "static" in sources._members:
            Model._settled(self, parts_of(sources._members["static"]))
        if (votes := sources._votes) is None or self.position is not None:
            return self
        # A table that lists the winner first, or a baseline last, shows no position effect.
        won = votes.target[votes.kind == DECISIVE]
        varied = (won > 0.5).any() and (won < 0.5).any()
        return replace(self, position=bool(varied and _shows_position(votes, sources.shape[0])))

    def _check_shape(self, subjects: int, items: int) -> None:
        if subjects < 2:
            raise DataError("there is one subject, and ability is relative; give at least two.")
        if subjects > _MOST_SUBJECTS:
            raise DataError(
                f"model {self.name!r} takes up to {_MOST_SUBJECTS:,} subjects, and there are "
                f"{subjects:,}; keep fewer with `select`."
            )

    def _prompted(self, sources: Sources) -> bool:
        """Whether the votes are read through their prompts' curves."""
        return self._has_items and sources._votes is not None and sources._votes.item is not None

    def _cohorts(self, sources: Sources) -> tuple[np.ndarray, np.ndarray]:
        """`cohort_covariates` of the answers, for all the subjects and items; 0 for the others."""
        if sources._static is None or not self._has_items:
            return np.zeros((sources.shape[0], 0)), np.zeros((sources.shape[1], 0))
        own = cohort_covariates(sources._static, len(COHORT_SITES), np.asarray)
        subjects, items = (np.zeros((count, own[0].shape[1])) for count in sources.shape)
        subjects[sources._places["static"].subjects], items[sources._places["static"].items] = own
        return subjects[:, : 0 if "ability" in self._given else None], items

    def _learnt(self, sources: Sources) -> tuple[str, ...]:
        """The scalar sites of a fit to these data."""
        static, rewards, votes = sources._static, sources._rewards, sources._votes
        prompts = self._has_items and bool(sources._is_prompt.any())
        wanted = {
            POPULATION: static is not None,
            COHORT_SITES[: self._cohorts(sources)[1].shape[1]]: True,
            (REPEAT_SITE,): static is not None and self._correlates(static),
            tuple(f"prompt_{x}" for x in POPULATION): prompts,
            ("prompt_discrimination_median",): prompts and static is not None,
            ("gamma",): self._has_items and (rewards is not None or votes is not None),
            REWARD_SITES: rewards is not None,
            ("vote_weight",): rewards is not None and votes is not None,
            ("ability_scale",): "ability" not in self._given,
        }
        if votes is not None:
            anchored = self._prompted(sources) and bool((votes.kind == BOTH_BAD).any())
            wanted |= {
                ("position",): bool(self.position),
                ("both_bad_weight",): anchored,
                ("tie_weight",): (votes.kind == TIE if anchored else votes.kind != DECISIVE).any(),
                ("interaction_scale",): self._interacts and len(sources._repeated) > 0,
            }
        return tuple(x for x in SITES if any(on and x in sites for sites, on in wanted.items()))

    def _reading(self, parts: Any) -> list[str]:
        sources: Sources = parts
        if len(sources) == 1:
            return []
        lines = []
        for number, role in enumerate(("subject", "item")):
            uses = sum((x[number] > 0).astype(int) for x in sources._counts.values())
            if len(ids := sources._frames[number].index[uses > 1]):
                which = f" ({listed(ids, 3)})" if role == "item" else ""
                lines.append(f"{counted(len(ids), role)} in more than one source{which}")
        return [f"sources: {', '.join(sources._members)}; {'; '.join(lines) or 'nothing shared'}"]

    def _coords(self, parts: Any) -> dict[str, pd.Index]:
        sources: Sources = parts
        coords = {"source": pd.Index(list(sources._members), name="source")}
        if self._interacts:
            item, subject = np.divmod(sources._repeated, sources.shape[0])
            ids = [sources.subjects[subject], sources.items[item]]
            coords["answer"] = pd.MultiIndex.from_arrays(ids)
        return coords

    def _mean_scores(self, parts: Any, trait: str | None) -> tuple[np.ndarray, bool]:
        """The share of right answers or of wins, with a tie as half; a mean over the sources."""
        sources: Sources = parts
        scores = pd.DataFrame(np.nan, range(sources.shape[0]), list(sources._members))
        if sources._static is not None:
            at = sources._places["static"].subjects
            scores.loc[at, "static"] = sources._static.subject_scores()
        if sources._rewards is not None:
            ranks = pd.DataFrame(sources._rewards.values).rank(axis=1)
            rivals = ranks.notna().mul(ranks.count(axis=1) - 1, axis=0).sum()
            at = sources._places["rewards"].subjects
            scores.loc[at, "rewards"] = ((ranks - 1).sum() / rivals).to_numpy()
        if (votes := sources._votes) is not None:
            subject, weights = np.concatenate(votes[:2]), np.tile(votes.weights, 2)
            shares = np.concatenate([votes.target, 1 - votes.target])
            wins, cast = (np.bincount(subject, x, len(scores)) for x in (shares * weights, weights))
            scores["votes"] = pd.Series(wins) / cast
        return (scores.mean(axis=1) if trait is None else scores[trait]).to_numpy(), False


def _shows_position(votes: Votes, subjects: int) -> bool:
    """Whether no abilities could mimic the advantage of coming first, as in a chain they can."""
    pairs = np.unique(votes.first.astype(np.int64) * subjects + votes.second)
    first, second = np.divmod(pairs, subjects)
    # Such abilities would put each first seat 1 above its rival. Spread them from one subject.
    level = np.full(subjects, np.nan)
    while np.isnan(level[first]).any() or np.isnan(level[second]).any():
        ahead, behind = (
            np.isnan(level[x]) & ~np.isnan(level[y]) for x, y in ((first, second), (second, first))
        )
        if not (ahead.any() or behind.any()):
            level[first[np.isnan(level[first]).argmax()]] = 0
        level[first[ahead]], level[second[behind]] = (
            level[second[ahead]] + 1,
            level[first[behind]] - 1,
        )
    return bool((level[first] - level[second] != 1).any())
