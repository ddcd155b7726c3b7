"""From data to the named, standardised draws or the point estimate of a model of comparisons."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from jirt.arrays import random
from jirt.arrays.random import Key
from jirt.data.sources import Sources
from jirt.inference.jobs import Job
from jirt.inference.outcomes import Mode, Outcome, Request, Values
from jirt.inference.pairwise import draws, mode
from jirt.inference.pairwise.draws import FitState
from jirt.inference.pairwise.marginal import SCALARS, Marginal
from jirt.inference.status import Status
from jirt.models.bradley_terry import BradleyTerry
from jirt.models.cohorts import UNPLACED
from jirt.models.dualeval import DualEval
from jirt.models.pairwise.base import PairwiseModel
from jirt.models.pairwise.hyperpriors import SITES, constrain
from jirt.models.pairwise.reporting_scale import report
from jirt.posterior.pairwise_review import disagreement_warnings
from jirt.support.errors import DataError
from jirt.support.progress import stage

_SEED_LAGS, _SEED_SWEEPS, _SEED_TOLERANCE = 8, 25, 1e-3
_MOST_DRAWN = 2e9  # numbers


def posterior(job: Job, request: Request, head: None) -> Outcome:
    model, sources = cast(PairwiseModel, job.model), cast(Sources, job.data)
    method, settings, seed, max_sweeps, start = request
    keys, count = random.split(random.key(seed)), request.chains * settings.draws
    numbers = count * (2 * sources.shape[1] + model._interacts * len(sources._repeated))
    if model._has_items and numbers > _MOST_DRAWN:
        raise DataError(
            f"{count:,} draws for {sources.shape[1]:,} items would take {numbers * 4e-9:.0f} GB; "
            "take fewer `draws`, or give the votes without prompt ids."
        )
    fit = find_mode(model, sources, None if start is None else start["ability"], max_sweeps)
    checks: dict[str, Any] = {"sweeps": fit.laplace.status.iterations}
    stats: Values = {}
    warnings: list[str] = []
    options: dict[str, Any] = {"draws": settings.draws}
    if method == "nuts":
        settings = settings.thinned(sources.shape[0] + 2 * sources.shape[1] * model._has_items)
        options = settings.recorded()
        sites, stats = draws.by_nuts(fit, keys[0], settings)
    else:
        sites, checks["curvature"], warnings = _draw(fit, keys[0], settings.draws, True)
    values, checks = report(model, sites), {"converged": not warnings} | checks
    if len(sources) > 1:
        alone, notes = each_alone(model, sources, values["ability"], keys[1], max_sweeps)
        values["source_ability"] = alone
        warnings += notes + disagreement_warnings(sources, alone)
    options["init"] = "paper" if model._has_items else "scores"
    return Outcome(model, request.by_chain(values), stats, checks, warnings, options)


def _plain_ability(model: PairwiseModel, sources: Sources) -> np.ndarray:
    """The log-odds of each subject's scores, centred in each source."""
    scores = np.array([model._mean_scores(sources, name)[0] for name in sources._members])
    odds = np.ma.masked_invalid(2 * np.arctanh(np.clip(2 * scores - 1, -0.9, 0.9)))
    return (odds - odds.mean(1, keepdims=True)).mean(0).filled(0)


def _standard(ability: np.ndarray) -> np.ndarray:
    return np.clip((ability - ability.mean()) / max(ability.std(), 1e-3), -3, 3)


def find_mode(
    model: PairwiseModel, sources: Sources, seed: np.ndarray | None, max_sweeps: int
) -> FitState:
    """Search from the `seed` abilities, by default a rough minimum of the paper's loss."""
    if seed is None:
        seed = _plain_ability(model, sources)
        if isinstance(model, DualEval):
            from jirt.inference.pairwise import paper

            with stage("Estimating"):
                problem = paper.make_problem(DualEval(repeats=model.repeats), sources, _SEED_LAGS)
                start = problem, sources, _standard(seed), _SEED_TOLERANCE, _SEED_SWEEPS
                seed = paper.minimise(*start)[0]["ability"]
    with stage("Finding the centre of the posterior"):
        marginal = Marginal(model, sources)
        seed = _standard(seed) if model._has_items else seed - seed.mean()
        return FitState(sources, marginal, mode.solve(marginal, seed, max_sweeps))


def _draw(fit: FitState, key: Key, count: int, items: bool) -> tuple[Values, str, list[str]]:
    """Laplace's draws, or a short run of NUTS where those would mislead; which; and warnings."""
    status = fit.laplace.status
    if status.reason in ("limit", "not finite") or (status.converged and fit.laplace.concave):
        with stage("Drawing from the Laplace posterior"):
            sites = draws.by_laplace(fit, key, count, items)
        return sites, "marginal", status.warnings()
    sites, warnings = draws.by_brief_nuts(fit, key, count)
    return sites, "nuts", warnings


def each_alone(
    model: PairwiseModel, sources: Sources, joint: np.ndarray, key: Key, max_sweeps: int
) -> tuple[np.ndarray, list[str]]:
    """Draws of ability from each source alone, NaN where it lacks a subject; and warnings.

    They take the `joint` fit's origin and unit, over the subjects that the source shares.
    """
    alone = np.full((*joint.shape, len(sources)), np.nan, joint.dtype)
    present = np.array([subjects > 0 for subjects, _ in sources._counts.values()])
    level, warnings = joint.mean(0), []
    for number, name in enumerate(sources._members):
        own, at = sources._only(name), sources._places[name].subjects
        if present[number].sum() < 2:
            continue
        single = model if own.shape[1] else BradleyTerry(position=model.position)
        if name == "static":
            single = replace(single, position=None)
        fit = find_mode(single, own, level[at], max_sweeps)
        sites, _, notes = _draw(fit, random.fold_in(key, number), len(joint), False)
        warnings += [f"With the {name} data alone: {text}" for text in notes]
        ability = sites["ability"]
        shared = present[:, at].sum(0) > 1
        shared = shared if shared.sum() > 2 else present[number, at]
        ability = ability - ability[:, shared].mean(1, keepdims=True)
        spread = ability[:, shared].std(1, keepdims=True)
        unit = joint[:, at[shared]].std(1).mean() / (spread if shared.sum() > 2 else spread.mean())
        alone[:, at, number] = level[at[shared]].mean() + unit * ability
        alone[:, ~present[number], number] = np.nan
    return alone, warnings


def point(job: Job, tol: float, max_sweeps: int, head: None) -> Mode:
    model, sources = cast(PairwiseModel, job.model), cast(Sources, job.data)
    learnt = model._learnt(sources)
    if isinstance(model, DualEval):
        from jirt.inference.pairwise import paper

        problem, seed = paper.make_problem(model, sources), _plain_ability(model, sources)
        found, loss, status = paper.minimise(problem, sources, _standard(seed), tol, max_sweeps)
    else:
        found, loss, status = _rating_mode(model, sources, tol, max_sweeps)
    found = {name: np.asarray(x, float) for name, x in found.items()}
    values = {k: x[0] for k, x in report(model, {k: x[None] for k, x in found.items()}).items()}
    sites = {x: np.asarray(model._link(x)(0.0)) for x in learnt} | found
    if model._has_items:  # The paper's loss lets items run far past what the priors allow.
        slope = np.clip(values["discrimination"], 0.3, 3)
        sites |= {"ability": values["ability"], "discrimination": slope}
        sites["intercept"] = np.clip(values["intercept"] * slope / values["discrimination"], -4, 4)
        if "gamma" in model._given:
            sites["gamma"] = np.asarray(model._link("gamma")(0.0))
        if "ability" in model._given:
            sites["ability"] = np.asarray(model._link("ability")(sites["ability"]))
        values["ability_scale"] = found["ability"].std()
    if "interaction_scale" in learnt:
        sites["interaction"] = np.zeros(len(sources._repeated))
    warnings = [UNPLACED] if model._cohorts(sources)[1].size else []
    return Mode(model, "quasi-newton", values, loss, status, sites, warnings)


def _rating_mode(
    model: PairwiseModel, sources: Sources, tol: float, max_sweeps: int
) -> tuple[Values, np.ndarray, Status]:
    """Learn the scale of the ratings as `fit` does, and descend on the objective that gave it."""
    _, marginal, laplace = find_mode(model, sources, None, 500)
    first = np.append(laplace.position[:SCALARS], 0.9 * laplace.position[SCALARS:])
    position, loss, status = mode.descend(
        marginal, first, laplace.messages, laplace.cov, tol=tol, max_evaluations=max_sweeps
    )
    raw = marginal.raw(position)[0]
    sites = {x: constrain(x, raw[SITES.index(x)], np) for x in marginal.spec.learnt}
    status = status if laplace.status.converged else laplace.status
    return sites | {"ability": raw[SCALARS:]}, loss, status
