"""From the command line's options to a model."""

from dataclasses import replace
from typing import Any

from jirt.cli.options import numbers
from jirt.data.entry_errors import oddities, refuse_slips
from jirt.data.responses import parts_of
from jirt.data.sources import Data, inside
from jirt.models.base import Model
from jirt.models.choice import choose, undeclared
from jirt.models.graded import Graded
from jirt.models.lego import LegoCM
from jirt.models.registry import MODELS, data_for, resolve
from jirt.support.errors import DataError, warn


def scales(texts: list[str] | None) -> Any:
    """From ``LOW,HIGH`` or ``unbounded``; or from several of them, each after ``NAME=``."""
    pairs = [text.rpartition("=")[::2] for text in texts or []]
    if all(name for name, _ in pairs):
        return {name: numbers(text) for name, text in pairs} or None
    if len(pairs) > 1:
        raise DataError("--scale is given several times, so each needs a name, as in bleu=0,100.")
    return numbers(pairs[0][1])


def with_options(given_data: Data, name: str | None, **options: Any) -> Model | None:
    """The model with the options that were given. None leaves the choice to `fit`."""
    given = {option: value for option, value in options.items() if value is not None}
    if name is None and not given:
        return None
    data: Any = data_for(given_data, name)
    model = choose(inside(data)).model if name is None else resolve(name)
    if name is None and "scale" in given and isinstance(model, Graded):
        model = LegoCM()
    for option in given.keys() - model._options():
        takers = [name for name, kind in MODELS.items() if option in kind()._options()]
        flag = option.replace("_", "-").replace("covariates", "covariate")
        raise DataError(f"model {model.name} has no --{flag}; use -m {' or -m '.join(takers)}.")
    if (
        name is None
        and isinstance(model, Graded | LegoCM)
        and given.keys().isdisjoint({"scale", "categories"})
    ):
        # `fit` will not know that it was a guess.
        for trait in undeclared(parts_of(data), model, None):
            refuse_slips(trait)
            for doubt in oddities(trait):
                warn(doubt)
    return replace(model, **given)
