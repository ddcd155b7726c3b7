"""`AdaptiveTest`: each next item chosen for the answers so far."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from jirt.analysis.scoring import documents
from jirt.analysis.scoring.assessment import Assessment, answers_in
from jirt.analysis.scoring.bank import ROUGH_DRAWS, ItemPredictions, bank_of
from jirt.analysis.scoring.designs import interest
from jirt.analysis.scoring.locating import Answers
from jirt.analysis.scoring.scores import Scores, tabulate
from jirt.analysis.scoring.selection import costs_of
from jirt.analysis.scoring.totals import features_of, novelty_of
from jirt.data.ids import locate
from jirt.data.responses import Responses
from jirt.data.scores import as_number
from jirt.posterior.result import Posterior
from jirt.support.errors import (
    DataError,
    check_choice,
    check_count,
    check_positive,
    check_prob,
    check_seed,
    check_share,
    located,
)
from jirt.support.files import PathLike
from jirt.support.sequences import golden_sequence
from jirt.support.text import counted, printable, quoted

_USUAL_LENGTH, _FEWEST_TO_STOP = 100, 10
_INFORMATION_SHARE, _WEIGHT_FLOOR, _SHARPNESS = 0.5, 1.7, 0.6
_CHOSEN = (True, False, False, True, False)  # in turn: whether an item is the best, and not drawn
_MOST_CANDIDATES = 4096
_CERTAIN = 1e9  # the pressure on an item that was not left to chance


class AdaptiveTest:
    """Ask one new subject the items whose answers are least certain, until enough is known.

    Most items are drawn with known probabilities, so that the score's interval holds as under
    `jirt.select`; the rest are the best by the model. The test is `done` when any of its rules is
    met; with none, at 100 items.

    Parameters
    ----------
    subject
        The name in the result.
    precision
        Stop when the score's interval reaches no further than this on either side, on average.
    budget, cost
        Ask at most so many items; or, given a `cost` as in `jirt.select`, spend at most so much.
    rival
        Stop when ability is clearly above or below this fitted subject's. The chance of a wrong
        call stays under ``1 - prob``, however often it is looked at.
    exposure
        The greatest chance that any one item is asked, over tests with different seeds.
    exclude
        Items never to ask. The score on them rests on the model.

    Examples
    --------
    >>> import jirt
    >>> data, _ = jirt.simulate("2pl")
    >>> test = jirt.AdaptiveTest(jirt.fit(data), budget=20)
    >>> while not test.done:
    ...     test.record(item := test.next(), data.to_wide().loc["subject_00", item])
    >>> test.result().table["items"].item()
    20
    """

    def __init__(
        self,
        post: Posterior,
        *,
        seed: int = 0,
        subject: str = "new",
        precision: float | None = None,
        budget: float | None = None,
        cost: str | None = None,
        rival: str | None = None,
        exposure: float = 1.0,
        exclude: Iterable[object] = (),
        prob: float = 0.95,
    ) -> None:
        self._bank = bank = bank_of(post)
        check_seed(seed)
        check_prob(prob)
        check_positive("exposure", exposure)
        check_share("exposure", exposure, whole=True)
        if precision is not None:
            check_positive("precision", precision)
        self._costs = np.ones(len(bank.items))
        if cost is not None:
            self._costs = costs_of(bank, cost, budget)[0]  # type: ignore[arg-type]
        elif budget is not None:
            check_count("budget", budget)
        with located("rival"):
            self._rival = (
                None if rival is None else bank.rivals[:, locate([rival], bank.subjects)[0]]
            )
        with located("exclude"):
            barred = locate(exclude, bank.items)
        self._options: dict[str, Any] = {
            "seed": int(seed),
            "subject": str(subject),
            "precision": precision and float(precision),
            "budget": budget and (float(budget) if cost else int(budget)),
            "cost": cost,
            "rival": None if rival is None else str(rival),
            "exposure": float(exposure),
            "exclude": bank.items[barred].tolist(),
            "prob": float(prob),
        }
        # Even steps along this order spread the questions over the benchmarks and the difficulties.
        middle = np.mean(
            [
                bank.predictions(bank.traits_at(bank.level + x * bank.spread)).mean
                for x in (-1, 0, 1, 2)
            ],
            0,
        )
        self._order, rng = np.lexsort([-middle, bank.groups[0]]), np.random.default_rng(seed)
        self._phase, self._open = rng.random(), np.zeros(len(bank.items), bool)
        self._open[self._order] = (rng.random() + exposure * np.arange(len(middle))) % 1 < exposure
        self._open[barred] = False
        if not self._open.any():
            raise DataError("`exposure` and `exclude` leave no item to ask; allow more.")
        self._eligible = ~np.isin(np.arange(len(middle)), barred)
        self._pressure = np.zeros(len(middle))  # each item's chances of being drawn, summed
        self._asked: list[int] = []
        self._recorded: dict[int, tuple[list[float], int]] = {}
        self._assessed: Assessment | None = None

    def next(self, count: int | None = None) -> Any:
        """Return the id of the next item; or with a `count`, a list of up to so many.

        Items that were asked and not yet recorded come first, so asking again is safe.
        """
        if count is not None:
            check_count("count", count)
        if (wanted := (count or 1) - len(self._pending)) > 0:
            self._draw(wanted)
        if not (pending := self._pending[: count or 1]):
            raise DataError(f"there is nothing left to ask ({self.reason}); see `result`.")
        return self._bank.items[pending[0]] if count is None else self._bank.items[pending].tolist()

    @property
    def _pending(self) -> list[int]:
        return [x for x in self._asked if x not in self._recorded]

    def _affordable(self) -> np.ndarray:
        spent = self._costs[list({*self._asked, *self._recorded})].sum()
        return self._open & (self._costs <= (self._options["budget"] or np.inf) - spent + 1e-9)

    def _draw(self, count: int) -> None:
        bank, belief = self._bank, self._assessment().belief
        predictions, novelty = bank.predictions(belief.draws(ROUGH_DRAWS)), novelty_of(bank, belief)
        variance = interest(bank, predictions, _INFORMATION_SHARE) + _WEIGHT_FLOOR * bank.floor
        weights = self._eligible * variance**_SHARPNESS / np.sqrt(self._costs)
        for _ in range(count):
            if not (allowed := self._affordable()).any():
                break
            turn = len(self._asked)
            # A subject that proves unlike the fitted ones is left to the design.
            if turn and _CHOSEN[turn % len(_CHOSEN)] and (novelty < 0.5 or turn <= len(_CHOSEN)):
                place = self._most_telling(predictions, novelty, allowed)
                self._pressure[place] = _CERTAIN
            else:
                steps = (weights * allowed)[self._order].cumsum()
                share = golden_sequence(self._drawn().sum(), self._phase)
                place = int(self._order[np.searchsorted(steps, share * steps[-1], "right")])
                self._pressure += weights / weights.sum()
            self._asked.append(place)
            self._open[place] = False

    def _drawn(self) -> np.ndarray:
        """Which of the asked items came by chance."""
        return self._pressure[self._asked] < _CERTAIN

    def _most_telling(
        self, predictions: ItemPredictions, novelty: float, allowed: np.ndarray
    ) -> int:
        """The item that would most narrow the model's estimate of the score, for its cost."""
        bank, taken = self._bank, np.array(sorted({*self._asked, *self._recorded}), int)
        candidates = self._order[allowed[self._order]]
        candidates = candidates[:: -(-len(candidates) // _MOST_CANDIDATES)]
        known, features = (features_of(bank, predictions, novelty, x) for x in (taken, candidates))
        variance = predictions.variance + bank.floor
        cov = np.linalg.inv(np.eye(known.shape[1]) + known.T @ (known / variance[taken, None]))
        reach, spread = features.mean(0) * (len(variance) - len(taken)), features @ cov
        gain = (spread @ reach + variance[candidates]) ** 2
        gain /= variance[candidates] + (spread * features).sum(1)
        return int(candidates[np.argmax(gain / self._costs[candidates])])

    def record(self, item: Any, score: Any = None, *, trials: int = 1) -> None:
        """Take the `score` on one item, or a mapping or Series from items to scores.

        NaN skips an item that could not be run. With several metrics, a score is a mapping by
        metric. Any item of the bank may be recorded, asked or not, but only once.
        """
        check_count("trials", trials)
        batch = dict(item.items()) if isinstance(item, Mapping | pd.Series) else {item: score}
        if score is None and not isinstance(item, Mapping | pd.Series):
            raise DataError(f"item {quoted(item)} has no score; give one, or NaN to skip it.")
        places, rows = locate(batch, self._bank.items), [self._scores(*x) for x in batch.items()]
        for place, name in zip(places, batch, strict=True):
            if place in self._recorded:
                raise DataError(
                    f"the item {quoted(name)} already has a score; each is recorded once."
                )
        if rows:
            self._bank.encoding.encode(
                places, np.transpose(rows), np.full(np.shape(rows)[::-1], trials)
            )
        self._recorded |= {int(x): (row, int(trials)) for x, row in zip(places, rows, strict=True)}
        self._open[places], self._assessed = False, None

    def _scores(self, item: object, score: Any) -> list[float]:
        metrics = self._bank.parts.metrics if self._bank.parts else ()
        if metrics and isinstance(score, Mapping | pd.Series):
            for name in dict(score):
                check_choice("metric", name, metrics)
            values = [as_number(score.get(name)) for name in metrics]
        else:
            value = as_number(score)
            values = [value if np.isnan(value) or not metrics else np.inf] * max(len(metrics), 1)
        if np.isinf(values).any():
            remedy = "a mapping from metrics to numbers" if metrics else "a number"
            raise DataError(
                f"item {quoted(item)}: the score {quoted(score)} is not {remedy}; correct it."
            )
        return values

    def _assessment(self) -> Assessment:
        if self._assessed is None:
            items = np.array(
                sorted(k for k, x in self._recorded.items() if np.isfinite(x[0]).any()), int
            )
            scores = np.reshape(
                [self._recorded[k][0] for k in items], (-1, len(self._bank.encoding.trait))
            ).T
            trials = (
                np.isfinite(scores) * np.array([self._recorded[k][1] for k in items], float)[None]
            )
            scores = self._bank.encoding.as_fitted(items, scores)
            self._assessed = Assessment(self._bank, Answers(items, scores, trials))
        return self._assessed

    def _corrected(self) -> Assessment:
        """With each asked item's chance of being asked, as if those chances had been fixed."""
        chances, scale = np.full(len(self._pressure), np.nan), 1.0
        if self._drawn().any():
            for _ in range(20):  # No item is asked twice, so the rest are asked more.
                pressure = self._pressure[self._pressure < _CERTAIN]
                scale *= self._drawn().sum() / -np.expm1(-scale * pressure).sum()
            chances[self._asked] = -np.expm1(-scale * self._pressure[self._asked])
        return self._assessment().under(chances)

    @property
    def decision(self) -> str | None:
        """``"above"`` or ``"below"`` the rival, once that is clear."""
        if (
            self._rival is None
            or len((found := self._assessment()).answers.items) < _FEWEST_TO_STOP
        ):
            return None
        variance = found.belief.sd**2 + self._rival.var()
        # Robbins's boundary, which holds at every look.
        gain = max(2 * self._bank.spread**2 / variance - 1, 1e-6)
        edge = (1 + 1 / gain) * np.log((1 + gain) / (1 - self._options["prob"]) ** 2)
        gap = found.belief.ability - self._rival.mean()
        return None if gap**2 <= edge * variance else "above" if gap > 0 else "below"

    @property
    def reason(self) -> str | None:
        """Why the test is done: ``"decision"``, ``"precision"``, ``"budget"`` or ``"bank"``."""
        options, answered = self._options, len(self._assessment().answers.items)
        if self.decision:
            return "decision"
        if options["precision"] and answered >= _FEWEST_TO_STOP:
            _, lower, upper = self._corrected().merit(options["prob"])
            if (upper - lower) * np.ptp(self._bank.encoding.overall.bounds) <= 2 * options[
                "precision"
            ]:
                return "precision"
        if not self._pending and not self._affordable().any():
            return "budget" if self._open.any() else "bank"
        unruled = all(options[x] is None for x in ("precision", "budget", "rival"))
        return "budget" if unruled and answered >= _USUAL_LENGTH else None

    @property
    def done(self) -> bool:
        """Whether a rule to stop is met. More may still be asked, within the budget."""
        return self.reason is not None

    @property
    def items(self) -> pd.Index:
        """The ids that have been recorded, in that order."""
        return self._bank.items[list(self._recorded)]

    def result(self) -> Scores:
        """Return the subject's ability and score so far, as `jirt.score` does."""
        if not len(self._assessment().answers.items):
            raise DataError("no score has been recorded yet; call `next` and `record` first.")
        options = self._options
        return tabulate(self._bank, [(options["subject"], self._corrected())], options["prob"], [])

    def replay(self, responses: Responses, *, subject: str | None = None, batch: int = 1) -> Scores:
        """Run the test to its end on recorded answers, and return the result.

        `subject` picks one of several in `responses`. Items that it lacks are skipped at no cost.
        """
        check_count("batch", batch)
        if isinstance(responses, Responses) and (subject is not None or responses.shape[0] > 1):
            responses = responses.select(
                subjects=[self._options["subject"] if subject is None else subject]
            )
        ((self._options["subject"], known),) = answers_in(self._bank, responses).items()
        self._open &= np.isin(np.arange(len(self._open)), known.items)
        self._eligible &= np.isin(np.arange(len(self._open)), known.items)
        while not self.done:
            for place in self._bank.items.get_indexer(self.next(batch)):
                own = known.take(known.items == place)
                found = own.scores[:, 0].tolist() if len(own.items) else [np.nan] * len(own.scores)
                self._recorded[int(place)] = found, int(own.trials.max(initial=1))
            self._assessed = None
        return self.result()

    def save(self, path: PathLike) -> None:
        """Write the test as it stands to a JSON file. It does not hold the fit."""
        ids, order = self._bank.items, np.argsort(self._bank.items)
        recorded = [
            {
                "item": ids[k],
                "scores": [None if np.isnan(x) else x for x in scores],
                "trials": trials,
            }
            for k, (scores, trials) in self._recorded.items()
        ]
        content = {
            "bank": self._bank.digest,
            "options": self._options,
            "asked": ids[self._asked].tolist(),
        }
        content |= {"recorded": recorded, "pressure": self._pressure[order].tolist()}
        documents.write(path, "adaptive test", content)

    @classmethod
    def load(cls, path: PathLike, post: Posterior) -> Self:
        """Resume a saved test, on the fit that it began with."""

        def build(document: dict[str, Any]) -> Any:
            if document["bank"] != (bank := bank_of(post)).digest:
                raise DataError(
                    "the test began on another set of items; pass the fit that it began with."
                )
            test = cls(post, **document["options"])
            test._asked = locate(document["asked"], bank.items).tolist()
            test._open[test._asked] = False
            test._pressure[np.argsort(bank.items)] = document["pressure"]
            metrics = bank.parts.metrics if bank.parts else ()
            for row in document["recorded"]:
                scores = (
                    dict(zip(metrics, row["scores"], strict=True)) if metrics else row["scores"][0]
                )
                test.record({row["item"]: scores}, trials=row["trials"])
            return test

        return documents.read(path, "adaptive test", build)

    def __repr__(self) -> str:
        status = f"done by {self.reason}" if self.done else "not done"
        verdict = f", {self.decision} {printable(self._options['rival'])}" if self.decision else ""
        name, count = printable(self._options["subject"]), counted(len(self._recorded), "item")
        return f"AdaptiveTest: {name}, {count} recorded, {status}{verdict}"
