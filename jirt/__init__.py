"""Bayesian item response theory for language model evaluation."""

from jirt import models
from jirt.analysis.ranking import rank
from jirt.data.responses import Responses
from jirt.inference.block_mm import cbmm
from jirt.inference.estimation import estimate
from jirt.inference.fitting import fit
from jirt.io.reading import read
from jirt.models.program import numpyro_model
from jirt.models.simulation import simulate
from jirt.posterior.point import Estimate
from jirt.posterior.result import Posterior, load
from jirt.support.errors import DataError, FitWarning
from jirt.support.version import VERSION as _VERSION

__version__ = _VERSION

__all__ = [
    "DataError",
    "Estimate",
    "FitWarning",
    "Posterior",
    "Responses",
    "cbmm",
    "estimate",
    "fit",
    "load",
    "models",
    "numpyro_model",
    "rank",
    "read",
    "simulate",
]
