"""Everything that one subject's answers say of it."""

from copy import copy
from functools import cached_property

import numpy as np
import pandas as pd

from jirt.analysis.scoring.bank import DRAWS, Bank, ItemPredictions, pooled
from jirt.analysis.scoring.locating import Answers, locate_subject
from jirt.analysis.scoring.residuals import ResidualPrior
from jirt.analysis.scoring.totals import Regression, regress, total
from jirt.data.direction import as_recorded
from jirt.data.ids import locate
from jirt.data.parts import Parts
from jirt.data.questions import differ
from jirt.data.responses import Responses, parts_of
from jirt.data.scales import Scale
from jirt.support.errors import DataError, located
from jirt.support.sequences import golden_sequence
from jirt.support.text import counted, listed, quoted


class Assessment:
    def __init__(self, bank: Bank, answers: Answers) -> None:
        self.bank, self.answers, self.belief = bank, answers, locate_subject(bank, answers)
        self.stands_for: np.ndarray | None = None

    def under(self, chances: np.ndarray | None) -> "Assessment":
        """Given, for each item that a design drew, the probability that it would; else NaN."""
        found, items = copy(self), self.answers.items
        if chances is not None and (drawn := np.isfinite(chances[items])).any():
            # Drawn items without an answer are taken to be missing at random. Further answers
            # leave fewer items to stand for.
            chance = chances[items] * drawn.sum() / np.isfinite(chances).sum()
            left = (len(chances) - len(items)) / max(len(chances) - drawn.sum(), 1)
            found.stands_for = np.nan_to_num(1 / chance - 1) * left
        return found

    @cached_property
    def _by_metric(self) -> list[ItemPredictions]:
        return self.bank.predictions_by_metric(self.belief.draws(DRAWS))

    def _filled(self, by_metric: list[ItemPredictions]) -> np.ndarray:
        """Merits by metric and item. A metric missing beside others is taken as expected."""
        merits = self.bank.encoding.merit(*self.answers[:2])
        return np.where(np.isnan(merits), [x.mean[self.answers.items] for x in by_metric], merits)

    @cached_property
    def _merits(self) -> np.ndarray:
        return self._filled(self._by_metric)

    def prior(self, draws: int, peers: int, is_usual: bool = False) -> ResidualPrior:
        """For the mean over the metrics."""
        by_metric = self.bank.predictions_by_metric(self.belief.draws(draws))
        own = self.answers.items, self._filled(by_metric).mean(0)
        return ResidualPrior(self.bank, self.belief, pooled(by_metric), *own, peers, is_usual)

    @cached_property
    def regression(self) -> Regression:
        predictions, merits = pooled(self._by_metric), self._merits.mean(0)
        return regress(self.bank, self.belief, predictions, self.answers.items, merits)

    def merit(self, prob: float, members: np.ndarray | None = None) -> tuple[float, float, float]:
        """The mean over the bank, or over some `members` of it, with its interval."""
        members = np.ones(len(self.bank.items), bool) if members is None else members
        own = self.answers.items, self._merits.mean(0), self.stands_for
        return total(self.regression, *own, members, prob, self.bank.encoding.bounded)

    def by_benchmark(self, prob: float) -> list[dict[str, float]]:
        (codes, names), encoding, rows = self.bank.groups, self.bank.encoding, []
        for members in codes == np.arange(len(names))[:, None]:
            scale = encoding.scale_of(members)
            answered = {"items": int(members[self.answers.items].sum())}
            rows.append(_on_scale(scale, self.merit(prob, members)) | answered)
        return rows

    def by_metric(self, prob: float) -> list[dict[str, float]]:
        bank, rows = self.bank, []
        for predictions, merits, scores, scale in zip(
            self._by_metric, self._merits, self.answers.scores, bank.encoding.ranges, strict=True
        ):
            seen = ~np.isnan(scores)
            own = self.answers.items[seen], merits[seen]
            weights = None if self.stands_for is None or not seen.all() else self.stands_for
            everything = np.ones(len(bank.items), bool)
            fitted = regress(bank, self.belief, predictions, *own)
            found = total(fitted, *own, weights, everything, prob, bank.encoding.bounded)
            rows.append(_on_scale(scale, found) | {"items": int(seen.sum())})
        return rows

    def row(self, prob: float) -> dict[str, float]:
        bank, belief, tails = self.bank, self.belief, np.array([1 - prob, 1 + prob]) / 2
        lower, upper = belief.quantiles(tails)
        shares = golden_sequence(np.arange(4 * DRAWS))
        levels = belief.quantiles(shares).reshape(4, DRAWS, 1)
        best, worst = np.quantile(1 + (bank.rivals[None, :, bank.scored] > levels).sum(2), tails)
        place = 1 + int((bank.calibrated > belief.ability).sum())
        return {
            "ability": belief.ability,
            "lower": lower,
            "upper": upper,
            **_on_scale(bank.encoding.overall, self.merit(prob)),
            "rank": place,
            "rank_lower": min(int(best), place),
            "rank_upper": max(int(np.ceil(worst)), place),
            "items": len(self.answers.items),
            "beyond": place in (1, len(bank.calibrated) + 1),
        }


def _on_scale(scale: Scale, merit: tuple[float, float, float]) -> dict[str, float]:
    score, *ends = scale.restore(np.array(merit))
    return {"score": score, "score_lower": min(ends), "score_upper": max(ends)}


def places_in(bank: Bank, new: Parts) -> np.ndarray:
    """Where the items are in the bank. Each must be the question that was fitted."""
    ids, fitted = new.items.index, bank.parts.questions if bank.parts else None
    if fitted is None or new.questions is None:
        return locate(ids, bank.items)
    if (unknown := ~ids.isin(bank.items)).any():
        # A task's ids carry its arguments only where it was read beside others.
        known = dict(
            zip(zip(fitted, _last_parts(bank.items), strict=True), bank.items, strict=True)
        )
        own = zip(new.questions, _last_parts(ids), ids, unknown, strict=True)
        ids = pd.Index([known.get((k, end), x) if k and is_new else x for k, end, x, is_new in own])
    places = locate(ids, bank.items)
    if len(changed := ids[differ(fitted[places], new.questions)]):
        raise DataError(
            f"{counted(len(changed), 'item')} ({listed(changed, 3)}) had another question in the "
            "fit; run the same version of the data set in the same order, or leave those out "
            "with `select(items=)`."
        )
    return places


def _last_parts(ids: pd.Index) -> list[str]:
    return [x.rpartition("/")[2] for x in ids]


def answers_in(bank: Bank, new: Responses) -> dict[str, Answers]:
    """Each new subject's answers."""
    with located("new"):
        parts = as_recorded(parts_of(new))
        places, fitted = places_in(bank, parts), bank.parts.metrics if bank.parts else ()
        own = parts.metrics or (parts.metric,)
        if (fitted and not set(own) <= set(fitted)) or (parts.metrics and not fitted):
            raise DataError(
                f"the scores are of {listed(own) if any(own) else 'no named metric'}, "
                f"and the fit has {listed(fitted) or 'one'}; keep the fit's metrics and names."
            )
        layers, order = [fitted.index(x) for x in own] if fitted else [0], np.argsort(places)
        scores, trials = np.full((2, max(len(fitted), 1), *new.shape[::-1]), np.nan)
        scores[layers], trials[layers] = map(
            parts.unstacked, (parts.cells.scores(), parts.cells.trials)
        )
        found = {}
        for number, subject in enumerate(new.subjects):
            everything = Answers(
                places,
                bank.encoding.as_fitted(places, scores[..., number]),
                np.nan_to_num(trials[..., number]),
            )
            found[subject] = everything.take(order[np.isfinite(everything.scores).any(0)[order]])
            if not len(found[subject].items):
                raise DataError(
                    f"the subject {quoted(subject)} has no scores; give some, or remove it."
                )
            with located(f"subject {quoted(subject)}"):
                bank.encoding.encode(*found[subject])
        return found
