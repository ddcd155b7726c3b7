"""What every engine is asked, and what it hands to `fit` and to `estimate`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jirt.inference.sampling.nuts import Settings
from jirt.inference.status import Status
from jirt.models.base import Model

Values = dict[str, np.ndarray]


class Request(NamedTuple):
    """The options of `fit`."""

    method: str
    settings: Settings
    seed: int
    max_sweeps: int
    start: Values | None = None  # the subjects and items of `init`

    @property
    def chains(self) -> int:
        return self.settings.chains if self.method == "nuts" else 1

    def by_chain(self, draws: Values) -> Values:
        shape = self.chains, self.settings.draws
        return {name: x.reshape(*shape, *x.shape[1:]) for name, x in draws.items()}


class Outcome(NamedTuple):
    model: Model  # with any option that the fit chose
    values: Values  # standardised, by chain and draw
    stats: Values  # the sampler's, if it was asked for
    checks: dict[str, Any]
    warnings: list[str]
    options: dict[str, Any]  # for the provenance


class Mode(NamedTuple):
    model: Model
    method: str
    values: Values  # standardised
    loss: np.ndarray  # at each sweep
    status: Status
    sites: Values | None = None  # on the model's own scale, if the solver has them
    warnings: Sequence[str] = ()  # apart from the status's
