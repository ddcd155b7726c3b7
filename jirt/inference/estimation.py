"""`estimate`: point estimates from the tuned MM solver."""

import numpy as np
import pandas as pd

from jirt.arrays.backend import current, using
from jirt.data.responses import Responses
from jirt.data.sources import Data, Sources
from jirt.inference.backends import choose_backend
from jirt.inference.engines import engine_for
from jirt.inference.jobs import Job, check_room, check_spread, make_job
from jirt.inference.joint_mode import binary_mm
from jirt.inference.outcomes import Mode
from jirt.inference.tiling.placement import Devices, Placement
from jirt.likelihoods.binomial import REPEAT_SITE
from jirt.models.base import Model
from jirt.models.dualeval import PAPER_SWEEPS, DualEval
from jirt.models.pairwise.hyperpriors import SITES
from jirt.models.standardise import slopes
from jirt.models.variables import DIMS, of_units
from jirt.posterior.labelled import ids_along
from jirt.posterior.point import Estimate
from jirt.posterior.review import announced, review
from jirt.support.errors import DataError, check_count, check_positive
from jirt.support.progress import stage


def estimate(
    data: Data,
    model: Model | str | None = None,
    *,
    tol: float = binary_mm.TOLERANCE,
    max_sweeps: int | None = None,
    devices: Devices = None,
    backend: str = "auto",
) -> Estimate:
    """Find the penalised joint mode by the tuned MM solver.

    The loss is minus the log-likelihood plus Gaussian penalties: SD 1 on ability, SD 3 on the
    intercepts and SD 0.5 on the slopes about 1. It is a quick answer and a seed for `fit`, which
    is the better one where subjects or items are few. A prior on each subject or item takes the
    place of its penalty; hyperpriors play no part. PSN is trained by Adam, under its own options.
    The LEGO and graded models first learn their priors and their noise, as `fit` does, and take
    those as the penalties; so does Bradley-Terry. DualEval minimises its paper's loss, whose
    weights are the model's options. With comparisons, ``diagnostics`` holds the scalar parameters,
    such as ``gamma``.

    Parameters
    ----------
    model
        A model or its name; by default chosen as in `fit`.
    tol
        Stop when a sweep lowers the loss by less than this share of it.
    max_sweeps
        Stop here in any case, and warn. By default 500; for DualEval, the paper's 2,000.
    devices, backend
        As in `jirt.fit`. ``diagnostics`` names the backend.

    Examples
    --------
    >>> import jirt
    >>> data, _ = jirt.simulate("2pl")
    >>> jirt.estimate(data).converged
    True
    """
    placement = Placement.of(devices)
    with placement.watched():
        job = make_job(data, model, placement)
        with using(choose_backend(backend, placement, job.work("mm"))):
            return announced(find_mode(job, tol, max_sweeps))


def find_mode(
    job: Job, tol: float, max_sweeps: int | None, head: binary_mm.Solution | None = None
) -> Estimate:
    """`estimate`, without raising its warnings. A batch gives the solution as a `head` start."""
    check_spread(job, "mm")
    check_room(job, 0)
    check_positive("tol", tol)
    if max_sweeps is None:
        max_sweeps = PAPER_SWEEPS if isinstance(job.model, DualEval) else binary_mm.MAX_SWEEPS
    check_count("max_sweeps", max_sweeps)
    with stage("Estimating"):
        mode = engine_for(job.model).point(job, float(tol), int(max_sweeps), head)
    return package(job.data, mode, asked=job.asked, reason=job.reason)


def _columns(
    model: Model, data: Responses | Sources, values: dict[str, np.ndarray], side: str
) -> dict[str, np.ndarray]:
    """One side's variables, with a column for each dimension, metric, benchmark or category."""
    names = [name for name in DIMS if name in values and DIMS[name][0] == side]
    # Where a model has these for each metric, the plain column is their mean.
    columns = {x: values[x].reshape(len(values[x]), -1).mean(1) for x in names if len(DIMS[x]) == 1}
    for name in names:
        if values[name].ndim > 1:
            ids = ids_along(model, data, name, values[name].shape)[1]
            labels = [f"{x:g}" if isinstance(x, float) else x for x in ids]
            prefix = "ability" if name.endswith("_ability") else name
            columns |= {f"{prefix}_{k}": x for k, x in zip(labels, values[name].T, strict=True)}
    return columns


def package(
    data: Responses | Sources,
    mode: Mode,
    predictor: dict[str, np.ndarray] | None = None,
    more_columns: tuple[dict[str, np.ndarray], dict[str, np.ndarray]] = ({}, {}),
    asked: Model | str | None = None,
    reason: str | None = None,
) -> Estimate:
    """Label a solver's standardised result."""
    model, method, values, loss, status, sites, warnings = mode
    diagnostics = review(data, model, asked, reason)
    subjects = _columns(model, data, values, "subject") | more_columns[0]
    ids, items = data.items[:0], dict.fromkeys(("discrimination", "intercept"), np.zeros(0))
    if "intercept" in values:
        sloped = values | {"discrimination": slopes(values).astype(float)}
        ids, items = data.items, _columns(model, data, sloped, "item") | more_columns[1]
    if not all(np.isfinite(x).all() for x in (loss, *subjects.values(), *items.values())):
        raise DataError("the loss overflowed; enable float64 with JAX_ENABLE_X64=1 and try again.")
    scalars = SITES if isinstance(data, Sources) else [REPEAT_SITE]
    diagnostics |= {site: float(values[site]) for site in scalars if site in values}
    diagnostics["warnings"] += warnings
    if method != "adam":  # which words its own warning
        diagnostics["warnings"] += status.warnings("the estimate")
    diagnostics = {
        "method": method,
        "backend": current().name,
        "converged": status.converged,
        "sweeps": len(loss),
    } | diagnostics
    informative = ~ids.isin(diagnostics["uninformative_items"]) & (items["discrimination"] != 0)
    item_table = pd.DataFrame(items | {"informative": informative}, ids)
    subject_table = pd.DataFrame(subjects, data.subjects)
    predictor = predictor or {name: x for name, x in values.items() if of_units(name) or sites}
    return Estimate(
        model, data, (subject_table, item_table), values, predictor, sites, loss, diagnostics
    )
