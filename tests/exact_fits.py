"""Posteriors that hold a simulation's truth, for analyses of every model at no cost in fitting."""

import numpy as np

import jirt
from jirt.models import FourPL, Graded, LegoCM, TwoPL
from jirt.models.registry import model_for
from jirt.posterior.record import Record

KNOWN = 60
CASES = {
    "1pl": ("1pl", {}),
    "4pl": (FourPL(), {}),
    "two dimensions": (TwoPL(dims=2), {}),
    "graded": (Graded(lower_is_better=True), {}),
    "censored": (LegoCM(scale=(0, 10), resolution=1), {}),
    "unbounded": (LegoCM(scale="unbounded", lower_is_better=True), {}),
    "metrics": ("lego-mm", {"metrics": 2}),
    "benchmarks": ("lego-mb", {"benchmarks": ["binary", "continuous"]}),
}


def exact_fit(model, subjects=KNOWN + 100, items=300, **options):
    """A posterior that holds the simulated truth, the subjects that it lacks, and their truth."""
    data, truth = jirt.simulate(model, subjects=subjects, items=items, **options)
    known = data.select(subjects=data.subjects[:KNOWN])
    own = truth.isel(subject=slice(KNOWN)).drop_vars("difficulty")
    values = {k: np.tile(x.values, (1, 64) + (1,) * x.ndim).astype("f4") for k, x in own.items()}
    diagnostics = {
        "warnings": [],
        "empty_subjects": [],
        "empty_items": [],
        "uninformative_items": [],
        "method": "truth",
    }
    post = jirt.Posterior(Record(known, model_for(known, model), values, {}, diagnostics, {}))
    return post, data.select(subjects=data.subjects[KNOWN:]), truth.isel(subject=slice(KNOWN, None))
