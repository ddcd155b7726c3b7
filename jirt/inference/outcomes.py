"""What every engine hands to `fit` and to `estimate`."""

from typing import Any, NamedTuple

import numpy as np

from jirt.inference.status import Status
from jirt.models.base import Model

Values = dict[str, np.ndarray]


class Outcome(NamedTuple):
    model: Model  # with any option that the fit chose
    values: Values  # standardised, by chain and draw
    stats: Values  # the sampler's, if it was asked for
    checks: dict[str, Any]
    warnings: list[str]
    options: dict[str, Any]


class Mode(NamedTuple):
    values: Values  # standardised
    loss: np.ndarray  # at each sweep
    status: Status
    sites: Values | None = None  # on the model's own scale, if the solver has them
