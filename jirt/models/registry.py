"""Models by name, and the check that one suits given data."""

from typing import NamedTuple

from jirt.data.direction import as_recorded, as_successes, directed
from jirt.data.entry_errors import refuse_slips
from jirt.data.responses import Responses, parts_of
from jirt.data.sources import Data, Sources, inside, sources_of
from jirt.models.base import Model
from jirt.models.bradley_terry import BradleyTerry
from jirt.models.choice import choose, undeclared
from jirt.models.dualeval import DualEval
from jirt.models.graded import Graded
from jirt.models.grouped.base import Grouped
from jirt.models.hierarchical import Hierarchical
from jirt.models.irt import FourPL, Rasch, ThreePL, TwoPL
from jirt.models.lego import LegoCM, LegoMB, LegoMM
from jirt.models.pairwise.base import PairwiseModel
from jirt.models.psn import PSN
from jirt.support.errors import DataError, check_choice
from jirt.support.text import listed

MODELS: dict[str, type[Model]] = {
    kind.name: kind
    for kind in (
        *(Rasch, TwoPL, ThreePL, FourPL, PSN, Graded),
        *(LegoCM, LegoMM, LegoMB, DualEval, BradleyTerry),
    )
}


def resolve(model: Model | str | None) -> Model:
    if model is None:
        return TwoPL()
    if isinstance(model, Model):
        return model
    if isinstance(model, type) and issubclass(model, Model):
        raise DataError(f"model={model.__name__} is a class; call it, as in {model.__name__}().")
    name = model.lower() if isinstance(model, str) else model
    check_choice("model", name, MODELS)
    return MODELS[name]()


def data_for(data: Data, model: Model | str | None) -> Responses | Sources:
    """The data as the model takes them: `Sources` for a model of comparisons.

    A model of right and wrong answers takes 1 - score where lower is better.
    """
    sources, given = sources_of(data), None if model is None else resolve(model)
    direction = None if given is None else given.lower_is_better
    if (static := sources._members.get("static")) is not None:
        parts = directed(parts_of(static), direction)
        parts = as_recorded(parts) if isinstance(given, Grouped) else as_successes(parts)
        if parts is not parts_of(static):
            sources = Sources(sources._members | {"static": (static := Responses(parts))})
    elif direction:
        raise DataError(
            "comparisons have no direction; drop `lower_is_better`, or read the rewards with it."
        )
    if isinstance(static, Responses) and len(sources) == 1 and not isinstance(given, PairwiseModel):
        return static
    if given is not None and not isinstance(given, PairwiseModel):
        raise DataError(
            f"model {given.name!r} takes no Comparisons; use 'dualeval' or 'bradley-terry'."
        )
    return sources


class Settled(NamedTuple):
    data: Responses | Sources  # as the model takes them
    model: Model
    reason: str | None  # for a default choice, unless of the 2PL


def model_for(data: Data, model: Model | str | None) -> Model:
    return settle(data, model).model


def settle(data: Data, model: Model | str | None) -> Settled:
    """Choose or resolve `model`, check that it can be fitted to `data`, and fill in its options."""
    data, given = data_for(data, model), None if model is None else resolve(model)
    chosen, reason = choose(inside(data)) if given is None else (given, None)
    if isinstance(data, Sources):
        chosen = chosen._settled(data)  # type: ignore[arg-type]
        chosen._check_shape(*data.shape)
        return Settled(data, chosen, reason)
    parts = parts_of(data)
    for trait in undeclared(parts, chosen, given):
        refuse_slips(trait)
    chosen = chosen._settled(parts)
    if isinstance(chosen, Hierarchical):
        chosen = chosen._labelled(parts)
    answered = parts.answered[1]
    if answered.sum() < 2:
        raise DataError(
            f"only one subject has scores ({listed(data.subjects[answered])}), and ability is "
            "relative; give at least two subjects, one a row."
        )
    chosen._check_shape(*data.shape)
    return Settled(data, chosen, reason)
