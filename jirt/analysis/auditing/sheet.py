"""Any fit as one table of cells: what was observed, what was expected, and how surely."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array, lax
from scipy.special import expit, logit

from jirt.analysis.scoring.assessment import answers_in
from jirt.analysis.scoring.bank import Bank, scorable
from jirt.analysis.scoring.locating import locate_subject
from jirt.data.comparisons import Comparisons
from jirt.data.ids import locate
from jirt.data.responses import Responses
from jirt.data.rewards import Rewards
from jirt.data.sources import Sources
from jirt.likelihoods import comparisons
from jirt.models.item_curves import Curves
from jirt.models.pairwise.base import Arena
from jirt.posterior import residuals as surprise
from jirt.posterior.replicates import thinned
from jirt.posterior.result import Posterior, check_posterior
from jirt.support.errors import DataError, check_choice, located
from jirt.support.memory import check_memory
from jirt.support.progress import stage, tracked

_MOST_EVALUATIONS, _FEWEST_DRAWS, _MOST_DRAWS = 10**8, 16, 256
_MOST_LEVERAGE, _EDGE = 0.5, 1e-5
_DISPERSION_WORTH = 4  # cells, in the prior that the model's variance is right
_BYTES_A_CELL = 120
_BY_CELL = ("observed", "expected", "variance", "rise", "doubt")


@dataclass(frozen=True, eq=False)
class Sheet:
    """Matrices are subjects by items. Scores count as merit, so that higher is better."""

    subjects: pd.DataFrame  # the metadata, by id
    items: pd.DataFrame
    observed: np.ndarray  # NaN where missing
    expected: np.ndarray
    variance: np.ndarray
    rise: np.ndarray  # of the expectation, with the model's logit
    doubt: np.ndarray  # the posterior variance of that logit
    ability: np.ndarray  # the posterior mean
    slopes: np.ndarray  # draws by items: of the logit, with ability
    bounded: bool  # whether merit lies from 0 to 1
    counted: bool  # whether it is a share of right answers
    source: str

    def take(self, subjects: np.ndarray | slice, items: np.ndarray | slice) -> "Sheet":
        return replace(
            self,
            subjects=self.subjects.iloc[subjects],
            items=self.items.iloc[items],
            ability=self.ability[subjects],
            slopes=self.slopes[:, items],
            **{name: getattr(self, name)[subjects][:, items] for name in _BY_CELL},
        )

    @cached_property
    def seen(self) -> np.ndarray:
        return ~np.isnan(self.observed)

    @cached_property
    def error(self) -> np.ndarray:
        """0 where missing."""
        return np.where(self.seen, self.observed - self.expected, 0)

    @property
    def pull(self) -> np.ndarray:
        """Each cell's derivative of the log likelihood, in its logit."""
        return self.rise * self.error / self.variance

    @property
    def information(self) -> np.ndarray:
        """Each cell's, about its logit."""
        return self.seen * self.rise**2 / self.variance

    @cached_property
    def link(self) -> np.ndarray:
        """The expectation on the real line: its log-odds, where merit is bounded."""
        return logit(self.expected) if self.bounded else self.expected

    @property
    def pace(self) -> np.ndarray:
        """The derivative of the expectation in `link`."""
        return self.expected * (1 - self.expected) if self.bounded else np.ones_like(self.rise)

    @property
    def worth(self) -> np.ndarray:
        """Each cell's weight in a quasi-likelihood: 1 for a single right or wrong answer."""
        return self.seen * self.pace / self.variance

    @cached_property
    def held_out(self) -> np.ndarray:
        """`link`, as it would be had the fit not seen that cell: one Newton step back."""
        leverage = np.minimum(self.doubt * self.information, _MOST_LEVERAGE)
        return self.link - self.doubt * self.pull / (1 - leverage) * self.rise / self.pace

    @cached_property
    def standard_ability(self) -> np.ndarray:
        return (self.ability - self.ability.mean()) / max(self.ability.std(), 1e-9)

    @cached_property
    def trend(self) -> np.ndarray:
        """Each item's rise in `link` for one SD of ability."""
        return self.standard_ability.astype(np.float32) @ self.link / len(self.ability)

    @cached_property
    def residual(self) -> np.ndarray:
        """In SDs; 0 where missing."""
        return self.error / np.sqrt(self.variance)

    @cached_property
    def dispersion(self) -> np.ndarray:
        """How many times its modelled variance each item has. Counts set their own."""
        if self.counted:
            return np.ones(len(self.items), np.float32)
        found = ((self.residual**2).sum(0) + _DISPERSION_WORTH) / (
            np.maximum(self.seen.sum(0) - 2, 0) + _DISPERSION_WORTH
        )
        return found.astype(np.float32)

    def outcomes(self, subjects: pd.Index, items: pd.Index, stride: int = 1) -> surprise.Outcomes:
        """One in `stride` of the observed cells, at their positions among these ids."""
        at = row, column = tuple(x[::stride] for x in np.nonzero(self.seen))
        return surprise.Outcomes(
            subjects.get_indexer(self.subjects.index)[row],
            items.get_indexer(self.items.index)[column],
            np.ones(len(row), int),
            *(x[at] for x in (self.observed, self.expected, self.variance)),
        )

    def check_size(self, what: str, subjects: int, items: int) -> None:
        for count, least, role in zip(
            (self.seen.any(1).sum(), self.seen.any(0).sum()),
            (subjects, items),
            ("subjects", "items"),
            strict=True,
        ):
            if count < least:
                raise DataError(
                    f"{what} takes at least {least} {role} with scores, and there are {count}; "
                    "fit more."
                )

    def notes(self, post: Posterior) -> list[str]:
        """Say which source this is, if there are others."""
        others = [x for x in _sources_in(post) if x != self.source]
        return [f"This is the {self.source} source; `source` picks {' or '.join(others)}."] * bool(
            others
        )


def _sources_in(post: Posterior) -> list[str]:
    data = post._record.data
    present = data._members if isinstance(data, Sources) else ["static"]
    return [x for x in ("static", "rewards", "votes") if x in present]


def sheet_of(post: Posterior, source: str | None = None) -> Sheet:
    """Of a joint fit, one source: by default the first of static, rewards and votes."""
    check_posterior(post)
    check_choice("source", source := source or _sources_in(post)[0], _sources_in(post))
    if (key := f"{source} sheet") not in post._cache:
        if source == "static":
            post._cache[key] = _of_answers(post, None)
        else:
            post._cache[key] = _of_comparisons(post, post._record.data._members[source])  # type: ignore[union-attr]
    return post._cache[key]


def later_sheet(post: Posterior, new: object) -> Sheet:
    """Later data beside what the fit expects. A fitted subject keeps its fitted ability."""
    check_posterior(post)
    if not isinstance(new, Responses | Comparisons):
        raise DataError(f"new is a {type(new).__name__}; pass Responses or Comparisons.")
    kind = "static" if isinstance(new, Responses) else _kind(new)
    if kind not in (present := _sources_in(post)):
        raise DataError(
            f"new is {kind} data, and the fit has {' and '.join(present)}; pass that kind. "
            "Rewards come from jirt.Comparisons.from_rewards."
        )
    return _of_answers(post, new) if isinstance(new, Responses) else _of_comparisons(post, new)


@jax.jit
def _moments(curves: Curves, traits: Array) -> Array:
    """By kind of moment, metric, subject and item. `traits` are by subject, draw and dimension."""

    def of_subject(own: Array) -> Array:
        moments = curves.moments(own)
        doubt = jnp.broadcast_to(curves.logit(own).var(2).mean(0), moments[:1].shape)
        return jnp.vstack([moments, doubt])

    return jnp.moveaxis(lax.map(of_subject, traits), 0, 2)


def _of_answers(post: Posterior, new: Responses | None) -> Sheet:
    post = scorable(post)
    cells = int(np.prod(post.data.shape)) * max(len(post.data.metrics), 1)
    what = f"an audit of {cells:,} cells"
    check_memory(_BYTES_A_CELL * cells, what, "fit fewer subjects or items for it")
    count = int(np.clip(_MOST_EVALUATIONS // cells, _FEWEST_DRAWS, _MOST_DRAWS))
    bank = Bank(post, count)
    if new is None:
        subjects = post.data.subject_metadata[bank.scored]
        traits, ability = bank.trait_draws.swapaxes(0, 1), bank.calibrated
        scores, trials = bank.answers_of(np.flatnonzero(bank.scored))
    else:
        subjects = new.subject_metadata
        traits, ability, scores, trials = _placed(bank, new, count)
    merits = bank.marking.merit(np.arange(len(bank.items)), scores).swapaxes(1, 2)
    with stage("Working out what the fit expects"):
        mean, variance, rise, doubt = np.asarray(_moments(bank.curves, traits), np.float32)
    if (most := trials.max(0).T).max() > 1:
        variance = variance * (1 + (most - 1.0) * bank.marking.correlation) / np.maximum(most, 1)
    observed = merits[0]
    if len(merits) > 1:  # The metrics of one output are taken to err together.
        errors = np.ma.masked_invalid(merits - mean).mean(0)
        observed, variance = (mean.mean(0) + errors).filled(np.nan), np.sqrt(variance).mean(0) ** 2
    slopes = bank.curves.items["slope"].mean(0).T
    if "loading" in bank.curves.items:
        slopes = slopes + np.einsum("kqd,k->dq", bank.curves.items["loading"], bank.direction[1:])
    marking = bank.marking
    return _tidied(
        Sheet(
            subjects,
            bank.metadata,
            observed,
            mean.mean(0),
            variance.reshape(observed.shape),
            rise.mean(0),
            doubt[0],
            ability,
            slopes,
            marking.bounded,
            not any(marking.latent) and marking.categories is None,
            "static",
        )
    )


def _placed(bank: Bank, new: Responses, count: int) -> tuple[np.ndarray, ...]:
    """The traits, abilities, scores and trials of later subjects."""
    fitted, answers = bank.subjects[bank.scored], answers_in(bank, new)
    scores = np.full((*bank.marking.trait.shape, len(answers)), np.nan)
    trials, traits, ability = np.zeros(scores.shape), [], []
    for number, (name, own) in enumerate(tracked("Placing", answers.items(), len(answers))):
        scores[:, own.items, number], trials[:, own.items, number] = own.scores, own.trials
        if name in fitted:
            traits.append(bank.trait_draws[:, fitted.get_loc(name)])
            ability.append(bank.calibrated[fitted.get_loc(name)])
        else:
            traits.append((belief := locate_subject(bank, own)).draws(count))
            ability.append(belief.ability)
    return np.array(traits, bank.trait_draws.dtype), np.array(ability), scores, trials


def _kind(pairs: Comparisons) -> str:
    return "rewards" if isinstance(pairs._contents.evidence, Rewards) else "votes"


def _of_comparisons(post: Posterior, pairs: Comparisons) -> Sheet:
    model, sources, kind = post.model, post._record.data, _kind(pairs)
    assert isinstance(model, Arena) and isinstance(sources, Sources)
    if not len(pairs.items):
        raise DataError(
            "this needs to know the prompts, and the votes have no prompt ids; name their column "
            "with `item=`, or see jirt.residuals."
        )
    with located("new"):
        rows, columns = locate(pairs.subjects, sources.subjects), locate(pairs.items, sources.items)
    available = len(post._pooled("ability"))
    at = thinned(available, min(available, _MOST_DRAWS))
    draws = {name: x[at] for name, x in post._all_pooled().items()}
    outcomes = surprise.of_rewards if kind == "rewards" else surprise.of_votes
    found = outcomes(model, sources, draws, pairs)
    cells = pd.Index(rows).get_indexer(found.subject), pd.Index(columns).get_indexer(found.item)
    observed, expected, variance = (np.full(pairs.shape, x, np.float32) for x in (np.nan, 0.5, 1))
    observed[cells], expected[cells], variance[cells] = found[3:]

    ability = draws["ability"][:, rows]
    hyper = {name: x.mean() for name, x in draws.items() if x.ndim == 1}
    slopes, rise = np.ones((len(at), len(columns))), np.full(pairs.shape, 0.25)
    doubt = np.broadcast_to(ability.var(0)[:, None], pairs.shape)
    if "intercept" in draws:
        slopes, level = (draws[x][:, columns] for x in ("discrimination", "intercept"))
        mean = ability.T @ slopes / len(at) + level.mean(0)[None]
        square = ((ability**2).T @ slopes**2 + 2 * ability.T @ (slopes * level)) / len(at)
        doubt = np.maximum(square + (level**2).mean(0)[None] - mean**2, 0)
        rise = expit(mean) * expit(-mean)
    rise = rise * comparisons.held(hyper, "gamma")
    if kind == "votes":
        rise = rise * comparisons.held(hyper, "vote_weight") * expected * (1 - expected)
    frames = sources.subject_metadata.iloc[rows], sources.item_metadata.iloc[columns]
    by_cell = observed, expected, variance, rise, doubt
    return _tidied(Sheet(*frames, *by_cell, ability.mean(0), slopes, kind == "votes", False, kind))


def _tidied(sheet: Sheet) -> Sheet:
    """In float32, with no cell so certain that it would divide by 0."""
    cells: dict[str, Any] = {
        name: np.ascontiguousarray(getattr(sheet, name), np.float32) for name in _BY_CELL
    }
    cells["variance"] = np.maximum(cells["variance"], np.float32(_EDGE) * cells["variance"].mean())
    if sheet.bounded:
        cells["expected"] = cells["expected"].clip(_EDGE, 1 - _EDGE)
    if sheet.counted:
        cells["variance"] = np.maximum(cells["variance"], np.float32(_EDGE))
    return replace(sheet, **cells)
