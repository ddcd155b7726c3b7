"""Bayesian item response theory for language model evaluation."""

from jirt import models
from jirt.data.responses import Responses
from jirt.inference.estimation import estimate
from jirt.inference.fitting import fit
from jirt.models.program import numpyro_model
from jirt.models.simulation import simulate
from jirt.posterior.point import Estimate
from jirt.posterior.result import Posterior, load
from jirt.support.errors import DataError, FitWarning
from jirt.support.version import VERSION as __version__
