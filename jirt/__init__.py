"""Bayesian item response theory for language model evaluation."""

from jirt import datasets, models
from jirt.analysis.auditing.explanation import explain
from jirt.analysis.auditing.group_audit import dif
from jirt.analysis.auditing.item_audit import audit
from jirt.analysis.auditing.kinship import lineage
from jirt.analysis.auditing.subject_audit import anomalies
from jirt.analysis.calibration_curve import calibration
from jirt.analysis.comparison import compare
from jirt.analysis.correlations import correlation
from jirt.analysis.loading import load
from jirt.analysis.misfit import item_fit
from jirt.analysis.precision import reliability
from jirt.analysis.predictive import posterior_predictive_check, prior_predictive_check
from jirt.analysis.ranking import rank
from jirt.analysis.residual_table import residuals
from jirt.analysis.scoring.adaptive import AdaptiveTest
from jirt.analysis.scoring.fingerprints import fingerprint
from jirt.analysis.scoring.item_information import information
from jirt.analysis.scoring.planning import items_needed
from jirt.analysis.scoring.scores import score
from jirt.analysis.scoring.selection import select
from jirt.analysis.source_agreement import agreement
from jirt.data.comparisons import Comparisons
from jirt.data.responses import Responses
from jirt.inference.block_mm import cbmm
from jirt.inference.cross_validation import cross_validate
from jirt.inference.estimation import estimate
from jirt.inference.fitting import fit
from jirt.io.reading import read
from jirt.models.program import numpyro_model
from jirt.models.simulation import simulate
from jirt.posterior.point import Estimate
from jirt.posterior.result import Posterior
from jirt.support.errors import DataError, FitWarning
from jirt.support.version import VERSION as _VERSION

__version__ = _VERSION

__all__ = [
    "AdaptiveTest",
    "Comparisons",
    "DataError",
    "Estimate",
    "FitWarning",
    "Posterior",
    "Responses",
    "agreement",
    "anomalies",
    "audit",
    "calibration",
    "cbmm",
    "compare",
    "correlation",
    "cross_validate",
    "datasets",
    "dif",
    "estimate",
    "explain",
    "fingerprint",
    "fit",
    "information",
    "item_fit",
    "items_needed",
    "lineage",
    "load",
    "models",
    "numpyro_model",
    "posterior_predictive_check",
    "prior_predictive_check",
    "rank",
    "read",
    "reliability",
    "residuals",
    "score",
    "select",
    "simulate",
]
