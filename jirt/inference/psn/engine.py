"""From responses to PSN's point estimate, or to its standardised draws."""

from typing import Any, cast

import jax
import numpy as np
from scipy.special import xlogy

from jirt.data.responses import Responses, parts_of
from jirt.inference.contrast import contrast_warnings
from jirt.inference.jobs import Job
from jirt.inference.outcomes import Mode, Outcome, Request, Values
from jirt.inference.psn import langevin, last_layer
from jirt.inference.psn.network import named
from jirt.inference.psn.training import Network, ValidationRun, train
from jirt.inference.psn.validation_split import ValidationCells
from jirt.inference.status import Status
from jirt.inference.tiling.table import Table
from jirt.inference.tiling.tiles import Tiles
from jirt.models.cohorts import UNPLACED
from jirt.models.psn import PSN
from jirt.models.standardise import standardise
from jirt.posterior.calibration import calibration_error
from jirt.support.errors import DataError
from jirt.support.progress import stage

_SHORTEST_CHAIN, _VALIDATION_DRAWS = 1000, 200


def point(job: Job, tol: float, max_sweeps: int, head: None) -> Mode:
    """The trained network, under the model's own options."""
    model, data = cast(PSN, job.model), cast(Responses, job.data)
    trained = train(model, data, 0)
    values, warnings = standardise(model, trained.values), _contrast(data, trained.values)
    warnings += [UNPLACED] if trained.network.cohorts[0].size else []
    return Mode(
        model, "adam", values, trained.loss, trained.status, None, trained.warnings + warnings
    )


def posterior(job: Job, request: Request, head: None) -> Outcome:
    if request.method == "nuts" or request.start is not None:
        raise DataError("model 'psn' takes neither method='nuts' nor `init`; '4pl' does.")
    model, data = cast(PSN, job.model), cast(Responses, job.data)
    draws, seed = request.settings.draws, request.seed
    trained, rng = train(model, data, seed), np.random.default_rng([seed, 1])
    with stage("Drawing from the last-layer posterior"):
        checks = _validate(model, trained.validation_run, rng)
        length = max(draws, _SHORTEST_CHAIN)
        values, status = _draw(model, trained.network, trained.tiles, rng, draws, length)
    held = model._held()
    warnings = status.warnings("the last layer", "step", "patience" if held else "draws")
    warnings += [UNPLACED] if held and trained.network.cohorts[0].size else []
    values = standardise(model, {name: x[None] for name, x in values.items()})
    means = {name: values[name][0].mean(0) for name in ("ability", "discrimination")}
    converged = trained.status.converged and status.converged
    checks = {"converged": converged} | checks | {"epochs": len(trained.loss), "held": held}
    warnings = trained.warnings + warnings + _contrast(data, means)
    return Outcome(model, values, {}, checks, warnings, {"draws": draws})


def _contrast(data: Responses, values: Values) -> list[str]:
    return contrast_warnings(
        Table(parts_of(data).cells), values["ability"], values["discrimination"]
    )


def _draw(
    model: PSN, network: Network, tiles: Tiles, rng: np.random.Generator, draws: int, length: int
) -> tuple[Values, Status]:
    if model.posterior == "scoped":
        outputs, status = last_layer.sample_scoped(model.likelihood, network, tiles, rng, draws)
    else:
        outputs, status = langevin.sample(model.likelihood, network, tiles, rng, draws, length)
    if status.reason == "not finite":
        raise DataError("the last layer overflowed; lower `learning_rate`.")
    return jax.device_get(named(outputs)), status


def _validate(model: PSN, run: ValidationRun | None, rng: np.random.Generator) -> dict[str, Any]:
    """Score the posterior that the training cells alone give on the cells set aside."""
    if run is None:
        return {"validation_cells": 0, "validation_log_loss": None, "calibration_error": None}
    values = _draw(model, run.network, run.tiles, rng, _VALIDATION_DRAWS, _VALIDATION_DRAWS)[0]
    successes, trials = run.validation.successes, run.validation.trials
    chance = np.asarray(_mean_chance(run.validation, values), float).clip(1e-6, 1 - 1e-6)
    log_likelihood = xlogy(successes, chance) + xlogy(trials - successes, 1 - chance)
    return {
        "validation_cells": len(chance),
        "validation_log_loss": float(-log_likelihood.sum() / trials.sum()),
        "calibration_error": float(calibration_error(chance, successes, trials)),
    }


@jax.jit
def _mean_chance(cells: ValidationCells, values: Values) -> jax.Array:
    return jax.nn.sigmoid(jax.lax.map(cells.log_odds, values)).mean(0)
