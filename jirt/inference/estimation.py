"""`estimate`: point estimates from the tuned MM solver."""

import jax
import numpy as np
import pandas as pd

from jirt.data.responses import Responses, parts_of
from jirt.inference import mm
from jirt.inference.axis import hold_to_scores
from jirt.inference.review import announce, review
from jirt.inference.tiles import make_tiles
from jirt.models.base import Model
from jirt.models.registry import model_for
from jirt.models.scale import slopes, standardise
from jirt.posterior.point import Estimate
from jirt.support.errors import DataError, check_count, check_positive
from jirt.support.progress import stage


def estimate(
    data: Responses,
    model: Model | str | None = None,
    *,
    tol: float = mm.TOLERANCE,
    max_sweeps: int = mm.MAX_SWEEPS,
) -> Estimate:
    """Find the penalised joint mode by the tuned MM solver.

    The loss is minus the log-likelihood plus Gaussian penalties: SD 1 on ability, SD 3 on the
    intercepts and SD 0.5 on the slopes about 1. It is a quick answer and a seed for `fit`, which
    is the better one where subjects or items are few.

    Parameters
    ----------
    model
        A model or its name; by default the 2PL.
    tol
        Stop when a sweep lowers the loss by less than this share of it.
    max_sweeps
        Stop here in any case, and warn.

    Examples
    --------
    >>> import jirt
    >>> data, _ = jirt.simulate("2pl")
    >>> jirt.estimate(data).converged
    True
    """
    chosen = model_for(data, model)
    check_positive("tol", tol)
    check_count("max_sweeps", max_sweeps)
    cells = parts_of(data).cells
    tiles = make_tiles(cells)

    def attempt(candidate: Model) -> tuple[mm.Solution, np.ndarray, np.ndarray]:
        solution = mm.joint_mode(candidate, cells, tiles, float(tol), int(max_sweeps))
        subjects, items = jax.device_get(solution.point)
        return solution, subjects[:, 0], items[:, 0]

    with stage("Estimating"):
        chosen, solution, doubts = hold_to_scores(cells, chosen, attempt)
    subjects, items = (np.asarray(x, np.float64) for x in solution.point)
    values = standardise(
        chosen,
        {"ability": subjects[:, 0], "discrimination": items[:, 0], "intercept": items[:, 1]},
    )
    return package(
        data,
        chosen,
        "mm",
        solution,
        {"ability": values["ability"]},
        {"discrimination": slopes(values).astype(float), "intercept": values["intercept"]},
        doubts,
    )


def package(
    data: Responses,
    model: Model,
    method: str,
    solution: mm.Solution,
    subjects: dict[str, np.ndarray],
    items: dict[str, np.ndarray],
    doubts: list[str],
) -> Estimate:
    """Label a solver's result, and raise its warnings."""
    diagnostics = review(data)
    sweeps, converged = int(solution.sweeps), bool(solution.converged)
    changes = np.asarray(solution.changes, np.float64)[:sweeps]
    loss = np.asarray(solution.first_loss, np.float64).sum() + changes.cumsum()
    if not all(np.isfinite(x).all() for x in (loss, *subjects.values(), *items.values())):
        raise DataError("the loss overflowed; enable float64 with JAX_ENABLE_X64=1 and try again.")
    diagnostics["warnings"] += doubts
    if not converged:
        diagnostics["warnings"].append(
            f"The loss was still falling at sweep {sweeps:,}; raise `max_sweeps` or `tol`."
        )
    diagnostics = {"method": method, "converged": converged, "sweeps": sweeps} | diagnostics
    announce(diagnostics)
    informative = parts_of(data).cells.varied_items & (items["discrimination"] != 0)
    item_table = pd.DataFrame(items | {"informative": informative}, data.items)
    subject_table = pd.DataFrame(subjects, data.subjects)
    return Estimate(
        model, subject_table, item_table, jax.device_get(solution.point), loss, diagnostics
    )
