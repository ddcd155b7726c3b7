"""Any fit as one table of cells: what was observed, what was expected, and how surely."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from jirt.analysis.scoring.assessment import answers_in
from jirt.analysis.scoring.bank import Bank, scorable
from jirt.analysis.scoring.locating import locate_subject
from jirt.arrays import Array, xp
from jirt.data.comparisons import Comparisons
from jirt.data.ids import locate
from jirt.data.responses import Responses
from jirt.likelihoods import comparisons
from jirt.models.curves import linear_predictor
from jirt.models.item_curves import ItemCurves
from jirt.posterior.observations import Outcomes, thinned
from jirt.posterior.result import Posterior, view_of
from jirt.posterior.score_observations import ScorePredictor
from jirt.support.errors import DataError, located
from jirt.support.memory import check_memory
from jirt.support.progress import stage, tracked

_MOST_EVALUATIONS, _FEWEST_DRAWS, _MOST_DRAWS = 10**8, 16, 256
_MOST_LEVERAGE, _EDGE = 0.5, 1e-5
_DISPERSION_WORTH = 4  # cells, in the prior that the model's variance is right
_BYTES_A_CELL = 120
_BY_CELL = ("observed", "expected", "variance", "rise", "logit_variance")


@dataclass(frozen=True, eq=False)
class CellExpectations:
    """Matrices are subjects by items. Scores count as merit, so that higher is better."""

    subjects: pd.DataFrame  # the metadata, by id
    items: pd.DataFrame
    observed: np.ndarray  # NaN where missing
    expected: np.ndarray
    variance: np.ndarray
    rise: np.ndarray  # of the expectation, with the model's logit
    logit_variance: np.ndarray  # the posterior variance of that logit
    ability: np.ndarray  # the posterior mean
    slopes: np.ndarray  # draws by items: of the logit, with ability
    bounded: bool  # whether merit lies from 0 to 1
    counted: bool  # whether it is a share of right answers
    source: str

    def take(self, subjects: np.ndarray | slice, items: np.ndarray | slice) -> "CellExpectations":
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
    def gradient(self) -> np.ndarray:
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
    def link_slope(self) -> np.ndarray:
        """The derivative of the expectation in `link`."""
        return self.expected * (1 - self.expected) if self.bounded else np.ones_like(self.rise)

    @property
    def prior_weight(self) -> np.ndarray:
        """Each cell's weight in a quasi-likelihood: 1 for a single right or wrong answer."""
        return self.seen * self.link_slope / self.variance

    @cached_property
    def held_out(self) -> np.ndarray:
        """`link`, as it would be had the fit not seen that cell: one Newton step back."""
        leverage = np.minimum(self.logit_variance * self.information, _MOST_LEVERAGE)
        return (
            self.link
            - self.logit_variance * self.gradient / (1 - leverage) * self.rise / self.link_slope
        )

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

    def outcomes(self, subjects: pd.Index, items: pd.Index, stride: int = 1) -> Outcomes:
        """One in `stride` of the observed cells, at their positions among these ids."""
        at = row, column = tuple(x[::stride] for x in np.nonzero(self.seen))
        return Outcomes(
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
        return view_of(post).source_notes(self.source)


def expectations_of(post: Posterior, source: str | None = None) -> CellExpectations:
    """Of a joint fit, one source: by default the first of static, rewards and votes."""
    view = view_of(post)
    if (source := view.source(source)) == "static":
        return view.cached("static cells", lambda: _of_answers(post, None))
    return view.cached(f"{source} cells", lambda: _of_comparisons(post, view.sources[source]))


def later_expectations(post: Posterior, new: Any) -> CellExpectations:
    """Later data beside what the fit expects. A fitted subject keeps its fitted ability."""
    is_static = view_of(post).source_of(new) == "static"
    return _of_answers(post, new) if is_static else _of_comparisons(post, new)


def _of_answers(post: Posterior, new: Responses | None) -> CellExpectations:
    post = scorable(post)
    cells = int(np.prod(post.data.shape)) * max(len(post.data.metrics), 1)
    what = f"an audit of {cells:,} cells"
    check_memory(_BYTES_A_CELL * cells, what, "fit fewer subjects or items for it")
    count = int(np.clip(_MOST_EVALUATIONS // cells, _FEWEST_DRAWS, _MOST_DRAWS))
    bank = Bank(post, count)
    predictor = ScorePredictor.of(bank.view.record).with_draws(bank.at)
    if new is None:
        subjects = post.data.subject_metadata[bank.scored]
        rows, ability = np.flatnonzero(bank.scored), bank.calibrated
        scores, trials = bank.answers_of(rows)
    else:
        subjects = new.subject_metadata
        traits, ability, scores, trials = _placed(bank, new, count)
        rows = np.arange(len(traits))
        predictor = replace(predictor, traits=traits.swapaxes(1, 2), offset=None)
    merits = bank.encoding.merit(np.arange(len(bank.items)), scores).swapaxes(1, 2)
    with stage("Working out what the fit expects"):
        grid = np.meshgrid(np.arange(len(bank.items)), rows)
        found = predictor.moments(*(x.ravel() for x in grid))
    mean, variance, rise, logit_variance = found.reshape(4, *merits.shape).astype(np.float32)
    if (most := trials.max(0).T).max() > 1:
        variance = variance * (1 + (most - 1.0) * bank.encoding.correlation) / np.maximum(most, 1)
    observed = merits[0]
    if len(merits) > 1:  # The metrics of one output are taken to err together.
        errors = np.ma.masked_invalid(merits - mean).mean(0)
        observed, variance = (mean.mean(0) + errors).filled(np.nan), np.sqrt(variance).mean(0) ** 2
    slopes = bank.curves.values["discrimination"].mean(0).T
    if "loading" in bank.curves.values:
        slopes = slopes + (bank.curves.values["loading"][0] @ bank.direction[1:]).T
    encoding = bank.encoding
    return _tidied(
        CellExpectations(
            subjects,
            bank.metadata,
            observed,
            mean.mean(0),
            variance.reshape(observed.shape),
            rise.mean(0),
            logit_variance[0],
            ability,
            slopes,
            encoding.bounded,
            encoding.counted,
            "static",
        )
    )


def _placed(bank: Bank, new: Responses, count: int) -> tuple[np.ndarray, ...]:
    """The traits, abilities, scores and trials of later subjects."""
    fitted, answers = bank.subjects[bank.scored], answers_in(bank, new)
    scores = np.full((*bank.encoding.trait.shape, len(answers)), np.nan)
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


def _of_comparisons(post: Posterior, pairs: Comparisons) -> CellExpectations:
    view = view_of(post)
    sources, kind = view.record.data, view.source_of(pairs)
    if not len(pairs.items):
        raise DataError(
            "this needs to know the prompts, and the votes have no prompt ids; name their column "
            "with `item=`, or see jirt.residuals."
        )
    with located("new"):
        rows, columns = locate(pairs.subjects, sources.subjects), locate(pairs.items, sources.items)
    at = thinned(view.count, min(view.count, _MOST_DRAWS))
    draws = {name: x[at] for name, x in view.record.pooled().items()}
    found = view.observations(kind, pairs).with_draws(at).outcomes()
    cells = pd.Index(rows).get_indexer(found.subject), pd.Index(columns).get_indexer(found.item)
    observed, expected, variance = (np.full(pairs.shape, x, np.float32) for x in (np.nan, 0.5, 1))
    observed[cells], expected[cells], variance[cells] = found[3:]

    ability = draws["ability"][:, rows]
    hyper = {name: x.mean() for name, x in draws.items() if x.ndim == 1}
    slopes, rise = np.ones((len(at), len(columns))), np.full(pairs.shape, 0.25)
    logit_variance = np.broadcast_to(ability.var(0)[:, None], pairs.shape)
    if "intercept" in draws:
        slopes, grid = draws["discrimination"][:, columns], np.meshgrid(columns, rows)
        predictor = ScorePredictor.of(view.record).with_draws(at)
        logits = predictor.each(_logit_moments, *(x.ravel() for x in grid))
        mean, logit_variance = logits.reshape(2, *pairs.shape)
        rise = expit(mean) * expit(-mean)
    rise = rise * comparisons.held(hyper, "gamma")
    if kind == "votes":
        rise = rise * comparisons.held(hyper, "vote_weight") * expected * (1 - expected)
    frames = sources.subject_metadata.iloc[rows], sources.item_metadata.iloc[columns]
    by_cell = observed, expected, variance, rise, logit_variance
    return _tidied(
        CellExpectations(*frames, *by_cell, ability.mean(0), slopes, kind == "votes", False, kind)
    )


def _logit_moments(curves: ItemCurves) -> Array:
    logits = linear_predictor(curves.values)[0]
    return xp.stack([logits.mean(1), logits.var(1)])


def _tidied(expectations: CellExpectations) -> CellExpectations:
    """In float32, with no cell so certain that it would divide by 0."""
    cells: dict[str, Any] = {
        name: np.ascontiguousarray(getattr(expectations, name), np.float32) for name in _BY_CELL
    }
    cells["variance"] = np.maximum(cells["variance"], np.float32(_EDGE) * cells["variance"].mean())
    if expectations.bounded:
        cells["expected"] = cells["expected"].clip(_EDGE, 1 - _EDGE)
    if expectations.counted:
        cells["variance"] = np.maximum(cells["variance"], np.float32(_EDGE))
    return replace(expectations, **cells)
