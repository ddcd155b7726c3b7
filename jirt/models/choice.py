"""What is guessed about the scores: the model that they call for, and their scales."""

from typing import NamedTuple

import numpy as np

from jirt.data.cells import Cells
from jirt.data.direction import has_log_scale
from jirt.data.parts import Parts
from jirt.data.scales import recognise
from jirt.data.sources import Sources
from jirt.models.base import Model
from jirt.models.bradley_terry import BradleyTerry
from jirt.models.dualeval import DualEval
from jirt.models.graded import Graded, distinct_values
from jirt.models.grouped.base import Grouped
from jirt.models.grouped.options import pick
from jirt.models.irt import TwoPL
from jirt.models.lego import LegoCM, LegoMB, LegoMM

_MOST_CATEGORIES = 11
_FEWEST_BENCHMARKS, _MOST_BENCHMARKS, _MOST_SUBJECTS = 20, 100, 1000
_FEWEST_A_SUBJECT = 4  # scores, on average


class Choice(NamedTuple):
    model: Model
    reason: str | None = None  # None for right and wrong answers


def choose(parts: Parts | Sources) -> Choice:
    if isinstance(parts, Sources):
        return _of_comparisons(parts)
    cells = parts.cells
    if parts.metrics:
        return Choice(LegoMM(), "the items have several metrics")
    if cells.kind != "continuous":
        return Choice(TwoPL())
    if "benchmark" in parts.items.columns and parts.items["benchmark"].nunique() > 1:
        return Choice(LegoMB(), "there are several benchmarks, and not all are right or wrong")
    scores = cells.observed_scores()
    levels = len(distinct_values(scores))
    if has_log_scale(parts):
        return Choice(LegoCM(), "the scores are amounts of time, tokens or money")
    if cells.trials.max() == 1 and levels <= min(_MOST_CATEGORIES, len(scores) / 2):
        return Choice(Graded(), f"the scores take {levels} values")
    if _is_index(cells) and not isinstance(recognise(scores), str):
        reason = "the scores are continuous, with two dimensions (dims=2) to fill the many blanks"
        return Choice(LegoCM(dims=2), reason)
    return Choice(LegoCM(), "the scores are continuous")


def _is_index(cells: Cells) -> bool:
    """Whether the table is like a leaderboard of whole benchmarks, each model on a few of them.

    Such a score's residual is less sampling error than what a model is good at beyond its level,
    and a second dimension carries that to the holes. With fewer items it would cost more than it
    gave, and with more subjects its sampler would take minutes.
    """
    items, subjects = (int(np.count_nonzero(x)) for x in cells.answers)
    has_shape = _FEWEST_BENCHMARKS <= items <= min(_MOST_BENCHMARKS, subjects)
    is_sparse = _FEWEST_A_SUBJECT * subjects <= cells.count < subjects * items / 2
    return has_shape and is_sparse and subjects <= _MOST_SUBJECTS


def _of_comparisons(sources: Sources) -> Choice:
    votes = sources._votes
    if len(sources) > 1 or votes is None:
        return Choice(
            DualEval(), "there are several sources" if len(sources) > 1 else "the data are rewards"
        )
    if votes.item is None:
        return Choice(BradleyTerry(), "the votes have no prompt ids")
    if len(votes.item) < 2 * sources.shape[1]:
        return Choice(BradleyTerry(), "the prompts have under two votes each")
    return Choice(DualEval(), "the prompts repeat")


def undeclared(parts: Parts, model: Model, given: Model | None) -> list[Parts]:
    """The metrics or benchmarks of whose kind of scores the analyst has said nothing."""
    if parts.meaning.vouched or not (
        isinstance(model, Grouped) and (given is None or model._across)
    ):
        return []
    scale = getattr(given, "scale", None)
    traits = (x for x in model._traits(parts) if not pick(scale, x.name))
    return [
        Parts(
            x.cells,
            parts.subjects,
            parts.items.iloc[x.items],
            x.name if parts.metrics else parts.metric,
            meaning=parts.meaning,
        )
        for x in traits
    ]
