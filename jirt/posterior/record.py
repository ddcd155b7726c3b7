"""Everything that a posterior holds, and so everything that a saved fit holds."""

from typing import Any, NamedTuple

import numpy as np

from jirt.data.responses import Responses
from jirt.models.base import Model


class Record(NamedTuple):
    data: Responses
    model: Model
    values: dict[str, np.ndarray]  # standardised draws, by chain, draw and unit
    sample_stats: dict[str, np.ndarray]  # by chain and draw; empty unless a sampler ran
    diagnostics: dict[str, Any]
    provenance: dict[str, Any]
