"""How well a way of choosing items scores subjects that the calibration never saw."""

import warnings
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from jirt.analysis.scoring.assessment import Assessment
from jirt.analysis.scoring.bank import DRAWS, Bank, bank_of, scorable
from jirt.analysis.scoring.designs import Planner, Request
from jirt.analysis.scoring.locating import Answers
from jirt.data.cells import Cells
from jirt.data.responses import Responses, parts_of
from jirt.inference.fitting import fit
from jirt.posterior.result import Posterior
from jirt.support.errors import DataError, FitWarning, located
from jirt.support.progress import stage

_FEWEST_SUBJECTS, _MOST_SUBJECTS, _FOLDS = 8, 120, 4
_SCORINGS, _MOST_ROUNDS = 300, 10


class Fold(NamedTuple):
    planner: Planner  # on a fit without these subjects
    subjects: list[Answers]
    truths: np.ndarray


class Trial:
    """Refits are made when first needed, and then serve every request."""

    def __init__(self, post: Posterior) -> None:
        self._post, self._bank = scorable(post), bank_of(post)

    @property
    def obstacle(self) -> str | None:
        if self._bank.parts is None:
            return "the fit has no table of scores to hold subjects out from"
        if len(self._bank.calibrated) < _FEWEST_SUBJECTS:
            return f"it takes {_FEWEST_SUBJECTS} fitted subjects to hold some out"
        return None

    def _fold(self, hidden: np.ndarray, judged: np.ndarray) -> Fold:
        """The hidden subjects stay as empty rows, so that nothing is compiled again."""
        parts, bank = parts_of(self._post.data), self._bank
        kept = ~np.isin(np.arange(len(bank.subjects)), hidden)[None]
        cells = Cells.from_totals(parts.cells.totals * kept, parts.cells.trials * kept)
        with warnings.catch_warnings(), located("refitting without some subjects"):
            warnings.simplefilter("ignore", FitWarning)
            refit = fit(Responses(parts._replace(cells=cells)), self._post.model, draws=2 * DRAWS)
        scores, trials = (np.moveaxis(x, -1, 0) for x in bank.answers_of(judged))
        subjects = [
            Answers(np.arange(len(bank.items)), *own).take(np.isfinite(own[0]).any(0))
            for own in zip(scores, trials.astype(float), strict=True)
        ]
        return Fold(Planner(Bank(refit)), subjects, np.array([_truth(bank, x) for x in subjects]))

    def _fullest(self, subjects: np.ndarray) -> np.ndarray:
        """Those with the most answers, since the truth is known best for them."""
        counts = parts_of(self._post.data).observed[:, subjects].sum(0)
        order = np.lexsort(
            [np.random.default_rng(0).random(len(counts)), -counts * 10 // counts.max()]
        )
        return subjects[order[:_MOST_SUBJECTS]]

    @cached_property
    def typical(self) -> list[Fold]:
        everyone = np.flatnonzero(self._bank.scored)
        judged = np.random.default_rng(0).permutation(self._fullest(everyone))
        folds = -(-_FOLDS * len(judged) // len(everyone))
        return [self._fold(x, x) for x in np.array_split(judged, folds)]

    @cached_property
    def stronger(self) -> list[Fold]:
        """Calibrated on the weaker half, and judged on the top 30%."""
        order = np.flatnonzero(self._bank.scored)[np.argsort(self._bank.calibrated)]
        return [
            self._fold(order[len(order) // 2 :], self._fullest(order[-(3 * len(order) // 10) :]))
        ]

    def run(self, folds: list[Fold], request: Request, prob: float = 0.95) -> dict[str, float]:
        rng, count, rounds = np.random.default_rng(0), sum(len(x.truths) for x in folds), []
        for _ in range(min(-(-_SCORINGS // count), _MOST_ROUNDS)):
            rows = []
            for planner, subjects, truths in folds:
                drawn, chances = planner.choose(request, rng)
                if chances is not None:
                    chances = np.where(np.isin(np.arange(len(chances)), drawn), chances, np.nan)
                for answers, truth in zip(subjects, truths, strict=True):
                    if len((own := answers.take(np.isin(answers.items, drawn))).items):
                        plain = np.nanmean(planner.bank.encoding.merit(*own[:2]))
                        rows.append(
                            [
                                truth,
                                plain,
                                *Assessment(planner.bank, own).under(chances).merit(prob),
                            ]
                        )
            rounds.append(pd.DataFrame(rows, columns=["truth", "plain", "score", "lower", "upper"]))
        found, span = pd.concat(rounds), np.ptp(self._bank.encoding.overall.bounds)
        inside = found["truth"].between(found["lower"] - 1e-9, found["upper"] + 1e-9)
        figures = {"coverage": inside.mean()}
        for name in ("score", "plain"):
            figures[f"{name}_error"] = span * ((found[name] - found["truth"]) ** 2).mean() ** 0.5
            figures[f"{name}_spearman"] = np.mean(
                [x.corr("spearman").loc[name, "truth"] for x in rounds]
            )
        return figures

    def table(self, request: Request) -> pd.DataFrame:
        rows = {}
        for name in ("typical", "stronger"):
            with stage(f"Trying the choice on {name} subjects"):
                folds = getattr(self, name)
                own = self.run(folds, request)
                chance = self.run(folds, request._replace(strategy="random", balance=False))
            rows[name] = {
                "error": own["score_error"],
                "random_error": chance["score_error"],
                "plain_error": chance["plain_error"],
                "coverage": own["coverage"],
                "spearman": own["score_spearman"],
                "plain_spearman": chance["plain_spearman"],
                "subjects": sum(len(x.truths) for x in folds),
            }
        return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="new subjects"))

    def size_for(self, target: float, request: Request) -> int:
        """The fewest items, to a tenth, whose scores rank held-out subjects as all the items do."""
        if self.obstacle:
            raise DataError(f"target={target} cannot be checked: {self.obstacle}. Give a `size`.")
        low, high = 2, len(self._bank.items)
        with stage("Searching for the size"):
            while high > max(1.1 * low, low + 1):
                size = max(round(np.sqrt(low * high)), low + 1)
                reached = self.run(self.typical, request._replace(total=size))["score_spearman"]
                low, high = (low, size) if reached >= target else (size, high)
        return high


def _truth(bank: Bank, answers: Answers) -> float:
    """The mean over the bank, with any gaps filled by the fit to everything."""
    merits = bank.encoding.merit(*answers[:2])
    if len(answers.items) == len(bank.items) and np.isfinite(merits).all():
        return float(merits.mean())
    return Assessment(bank, answers).merit(0.5)[0]
