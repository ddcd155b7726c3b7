"""A new subject's scores against those of a fitted one, item by item."""

import numpy as np

from jirt.analysis.scoring.bank import Bank
from jirt.analysis.verdicts.monitoring import Monitor
from jirt.analysis.verdicts.pairing import BETTER, EQUIVALENT, WORSE
from jirt.data.ids import locate
from jirt.support.errors import DataError
from jirt.support.text import percent, printable, quoted

DECISIONS = {BETTER: "above", WORSE: "below", EQUIVALENT: "equivalent"}

_CLAIMS = {"above": "is above", "below": "is below", "equivalent": "is equivalent to"}


class Rival:
    def __init__(self, bank: Bank, name: str) -> None:
        self._encoding, self._name, at = bank.encoding, name, locate([name], bank.subjects)
        if bank.parts is None or np.isnan(scores := bank.answers_of(at)[0][..., 0]).all():
            raise DataError(f"{quoted(name)} has no scores in the fit; name a subject that has.")
        self._merits = bank.encoding.merit(np.arange(len(bank.items)), scores)
        self.answered = np.isfinite(scores).any(0)

    def gain(self, place: int, scores: list[float]) -> float:
        """In merit, over the metrics on which both have a score; NaN if there are none."""
        items = np.array([place])
        own = self._encoding.merit(items, self._encoding.as_fitted(items, np.c_[scores]))
        gains = (own - self._merits[:, items]).ravel()
        return np.nan if np.isnan(gains).all() else float(np.nanmean(gains))

    def finding(self, subject: str, monitor: Monitor, prob: float) -> str:
        scale = self._encoding.overall
        lower, upper = sorted(scale.restore(np.array(monitor.interval())) - scale.restore(np.r_[0]))
        claim = _CLAIMS.get(DECISIONS.get(monitor.verdict, ""), "cannot be told apart from")
        return (
            f"{printable(subject)} {claim} {printable(self._name)}: on items like these its score "
            f"differs by {lower:+.3f} to {upper:+.3f}, in a {percent(prob)} interval that holds "
            f"however early the test stops.{' Lower scores are better.' * scale.lower_is_better}"
        )
