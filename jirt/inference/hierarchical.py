"""The engine of every model of scores but PSN: find the centre, draw, name and standardise."""

from dataclasses import replace
from typing import Any

import numpy as np

from jirt.arrays import Array, jit, loops, random, to_host
from jirt.arrays.backend import NUMPY, float_type, using
from jirt.arrays.random import Key
from jirt.inference import adequacy, seeding
from jirt.inference.jobs import Job
from jirt.inference.joint_mode import binary_mm, general
from jirt.inference.laplace import effect_draws, few_subjects, general_split, low_rank, schur
from jirt.inference.laplace.draws import Centre, Draws, Sample, mirrored
from jirt.inference.laplace.trait_covariance import MANY_TRAITS
from jirt.inference.outcomes import Mode, Outcome, Request, Values
from jirt.inference.plan import (
    forms_schur,
    make_plan,
    parameter_counts,
    placed_columns,
    placed_units,
)
from jirt.inference.sampling import from_centre
from jirt.inference.status import Status
from jirt.inference.variational import effects, loop
from jirt.models.covariates import ROLES
from jirt.models.design import Design
from jirt.models.irt import TwoPL
from jirt.models.populations import GeneralPlusOffsets, Units
from jirt.models.predictors import ITEMS, SUBJECTS
from jirt.models.spec import Spec, constrain, named_hyper
from jirt.models.standardise import standardise
from jirt.support.errors import DataError, warn
from jirt.support.progress import stage

_MOST_DIMS, _DIMS_SWEEPS, _LEAST_RELIABILITY = 16, 60, 0.1
_FEWEST_TO_POOL, _POOL_SWEEPS = 100, 40
_SETTLING_SWEEPS = 15
_ROUGH = 0.05  # the tolerance on the priors of a point estimate
_LONGEST_LAST_STEP = 0.5  # SDs


def find_centre(
    job: Job,
    seed: seeding.Values | None,
    max_sweeps: int,
    tolerance: float = loop.TOLERANCE,
    mean_field: bool = False,
) -> Centre:
    design, plan = job.design, make_plan(job.design, job.table)._replace(mean_field=mean_field)
    if plan.predictor.intercepts > MANY_TRAITS:
        warn(
            f"{plan.predictor.intercepts} metrics take many minutes, since the time grows as their "
            "cube; keep those that matter, with `data.select(metrics=[...])` or --metric.",
            UserWarning,
        )
    with stage("Finding the centre of the posterior"):
        start, held_sweeps = seeding.coordinates(design, job.parts, job.table, seed)
        table = plan.arrange(job.table)
        units, columns = placed_units(design, table), placed_columns(design, table)
        problem = loop.Problem(design.spec, table.tiles, units, columns)
        options = loop.Options(max_sweeps, tolerance, held_sweeps)
        first = tuple(map(table.put, (SUBJECTS, ITEMS), start))
        state = loop.solve(plan, problem, first, options)
        if _overflowed(state):  # Units seeded far out can run away with their prior.
            state = loop.solve(plan, problem, first, options._replace(held_sweeps=_SETTLING_SWEEPS))
    if _overflowed(state):
        raise DataError(
            "the search for the posterior's centre overflowed; check the scores for wild values "
            "and for copies of one metric, or enable float64 with JAX_ENABLE_X64=1."
        )
    if any(columns):  # From here on the fitted values are one more covariate.
        fitted = [
            x and x._replace(fitted=table.get(k, x.fitted)) for k, x in enumerate(state.effects)
        ]
        with using(NUMPY):
            design = design._replace(units=effects.applied(design.units, fitted))
        problem = problem._replace(units=placed_units(design, table))
    return Centre(design, plan, table, problem, state)


def _overflowed(state: loop.VariationalState) -> bool:
    return state.status().reason == "not finite"


def with_dims(job: Job, seed: seeding.Values | None) -> tuple[Job, seeding.Values | None]:
    """For ``dims="auto"``: start with many, and keep those that the data hold up; and a seed.

    Where the data do not need a dimension, its ``loading_scale`` falls, and its factors and
    loadings go back to their priors.
    """
    model = job.model
    if not isinstance(model, TwoPL) or model.dims != "auto":
        return job, seed
    subjects, items = job.table.shape
    if (dims := max(min(_MOST_DIMS, subjects - 2, items // 3), 1)) > 1:
        wide = replace(job, model=replace(model, dims=dims))
        centre = find_centre(wide, seed, _DIMS_SWEEPS, mean_field=True)
        sides = [centre.table.get(side, x) for side, x in enumerate(centre.state.units)]
        # On each side, the share of a dimension's variance that the data resolve.
        shares = []
        for side, (mean, cov) in enumerate(sides):
            sums = np.array([(mean**2).sum(0), np.einsum("uaa->a", cov)])[:, 1 - dims :]
            sums = job.placement.total(sums) if side == ITEMS else sums
            shares.append(sums[0] / sums.sum(0))
        kept = np.flatnonzero(np.sqrt(shares[0] * shares[1]) > _LEAST_RELIABILITY)
        seed = _unit_sites(centre.design, *(x.mean.astype(float).T for x in sides))
        seed |= {name: seed[name][:, kept] for name in ("factor", "loading")}
        dims = 1 + len(kept)
    priors = {x: model._given[x] for x in model._given if dims > 1 or x != "loading_scale"}
    model = replace(model, dims=dims, priors=priors)._with_slope_prior(job.parts.cells)
    return job.agreed(model), seed


def _unit_sites(design: Design, subjects: np.ndarray, items: np.ndarray) -> Values:
    decode = design.spec.predictor.decode
    return to_host(decode(SUBJECTS, subjects) | decode(ITEMS, items))


@jit
def _general_ability(
    spec: Spec, units: Units, hyper: Values, traits: Array, noise: Array, fitted: Array | None
) -> Array:
    def one(hyper: Values, traits: Array, noise: Array, fitted: Array | None) -> Array:
        expected = spec.part(SUBJECTS, hyper).means(units, fitted)
        mean, sd = spec.subjects.residual.general(hyper, expected, traits)  # type: ignore[attr-defined]
        return mean + sd * noise

    return loops.batched(one, hyper, traits, noise, fitted)


def named_sites(
    design: Design, draws: Draws, key: Key | None, are_mirrored: bool = False
) -> Values:
    """With the draw first. The engines integrate general ability out; given a `key` it is drawn."""
    spec, hyper = design.spec, to_host(named_hyper(design.spec, draws.hyper.T))
    sites = _unit_sites(design, *(x.transpose(1, 2, 0) for x in draws[:2]))
    if draws.effects is not None:
        by_role = zip(ROLES, design.by_side(draws.effects), strict=True)
        sites |= {f"{role}_effect": x.T for role, x in by_role if len(x)}
    if isinstance(spec.subjects.residual, GeneralPlusOffsets):
        traits = sites[spec.predictor.ability]
        noise = np.zeros(traits.shape[1::-1])
        if key is not None:
            hyper = general_split.redraw(spec, hyper, key)
            noise = random.generator(key).standard_normal(noise.shape)
            noise = (
                mirrored(noise[:, : (len(traits) + 1) // 2], len(traits)) if are_mirrored else noise
            )
        own = design.covariates[SUBJECTS]
        fitted = own and sites["subject_effect"] @ own.columns.values.T
        general = _general_ability(spec, design.units[SUBJECTS], hyper, traits, noise.T, fitted)
        sites["ability"] = np.asarray(general)
    sites = hyper | sites
    return (
        sites if key is None else {k: x.astype(float_type(), copy=False) for k, x in sites.items()}
    )


def _by_laplace(centre: Centre, key: Key, draws: int, is_narrow: bool) -> Sample | None:
    """By the first regime that serves; None where a sampler should."""
    if centre.design.model.abilities == "skewed":
        return None
    with stage("Drawing from the Laplace posterior"):
        sample = few_subjects.sample(centre, key, draws)
        if sample is None and is_narrow and adequacy.can_sample(centre):
            return None
        if sample is None and forms_schur(centre.plan, centre.table):
            sample = schur.sample(centre, key, draws)
        sample = sample or low_rank.sample(centre, key, draws)
    # A long step from a settled centre shows that the posterior is no Gaussian.
    is_off = (sample.step or 0) >= _LONGEST_LAST_STEP and centre.state.status().converged
    if is_off and adequacy.can_sample(centre):
        return None
    found = effect_draws.with_effects(centre, sample.draws, random.fold_in(key, 2))
    return sample._replace(draws=found)


def posterior(job: Job, request: Request, head: Centre | None) -> Outcome:
    method, settings, seed, max_sweeps, start = request
    job, values = with_dims(job, start)
    centre = head if head and not _overflowed(head.state) else find_centre(job, values, max_sweeps)
    keys = random.split(random.key(seed))
    if adequacy.shows_skew(centre) and adequacy.can_sample(centre):
        job = replace(job, model=replace(centre.design.model, abilities="skewed"))
        centre = find_centre(job, values, max_sweeps)
    design, status = centre.design, centre.state.status()
    checks: dict[str, Any] = {"sweeps": status.iterations}
    if method == "nuts":
        settings = settings.thinned(sum(parameter_counts(centre.plan.predictor, centre.table)))
        draws, stats = from_centre.by_nuts(centre, settings, keys[0])
        options, warnings = settings.recorded(), []
    else:
        narrow = adequacy.too_narrow(centre)
        sample = _by_laplace(centre, keys[0], settings.draws, bool(narrow))
        sample = sample or from_centre.by_langevin(centre, keys[0], settings.draws)
        draws, stats, options = sample.draws, {}, {"draws": settings.draws}
        checks["curvature"], warnings = sample.curvature, list(sample.warnings)
        if sample.step is not None and sample.step < _LONGEST_LAST_STEP:  # That ends the search.
            status = Status("converged", status.iterations)
        elif sample.step is not None and status.converged:
            status = Status("off centre", status.iterations)
        if sample.curvature != "sampled":  # which needs the centre only as a start
            warnings += status.warnings()
            if sample.curvature != "quadrature" and narrow:
                checks["narrow"] = narrow
    sites = request.by_chain(named_sites(design, draws, keys[1], are_mirrored=method != "nuts"))
    options["init"] = "mm" if seeding.plain(job.model) else "scores"
    checks = {"converged": not warnings} | checks
    return Outcome(
        job.model, standardise(job.model, sites, design), stats, checks, warnings, options
    )


def point(job: Job, tol: float, max_sweeps: int, head: binary_mm.Solution | None) -> Mode:
    """The penalised joint mode."""
    job, seed = with_dims(job, None)
    design, table, model = job.design, job.table, job.model
    if job.is_plain:
        solution = head or binary_mm.joint_mode(model, table, tol, max_sweeps)  # type: ignore[arg-type]
        values = seeding.named(solution.point)
        if not model._free_slopes:
            del values["discrimination"]
        return Mode(model, "mm", standardise(model, values), solution.losses(), solution.status())
    # A fixed penalty suits only logits of right answers, and would fight the cohorts' shared items.
    if seeding.plain(model) is None or not design.is_pooled:
        state = (centre := find_centre(job, seed, max_sweeps, _ROUGH)).state
        design, known = centre.design, [np.asarray(x.mean) for x in state.effects if x]
        start = [centre.table.get(side, x.mean) for side, x in enumerate(state.units)]
        found = general.solve(design, table, general.Penalty(state.priors), start, tol, max_sweeps)
        draw = Draws(*(x[..., None] for x in (*found.position[:2], np.asarray(state.step.hyper))))
        draw = draw._replace(effects=np.concatenate(known)[:, None] if known else None)
        sites = {
            name: np.asarray(x[0], float) for name, x in named_sites(design, draw, None).items()
        }
        values, warnings = standardise(model, sites, design), state.status(3 * _ROUGH).warnings()
        return Mode(model, "mm", values, found.losses, found.status, sites, warnings)
    pools = None
    # With few answers a unit, the units fit the guesses themselves, and the floors fall to 0.
    if design.spec.predictor.learns_asymptotes and table.count / max(table.shape) < _FEWEST_TO_POOL:
        priors = find_centre(job, seed, _POOL_SWEEPS).state.priors
        pools = np.asarray(priors.items.coefficients)[0, 0]
    penalty = general.fixed_penalty(model, table, pools)  # type: ignore[arg-type]
    start = seeding.coordinates(design, job.parts, table, seed)[0]
    found = general.solve(design, table, penalty, start, tol, max_sweeps)
    values = _unit_sites(design, *(x.T for x in found.position[:2]))
    values |= constrain(design.spec.hyperpriors_by_part()[2], found.position.shared)
    values = {name: np.asarray(x, float) for name, x in values.items()}
    return Mode(model, "mm", standardise(model, values), found.losses, found.status)
