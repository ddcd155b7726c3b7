"""Start a search from an earlier fit's centre, and after a slight addition keep its draws too."""

import numpy as np

from jirt.arrays import random, xp
from jirt.data.responses import parts_of
from jirt.inference import adequacy
from jirt.inference.hierarchical import named_sites
from jirt.inference.jobs import Job
from jirt.inference.laplace.draws import Centre, Draws, mirrored, noise_by_unit
from jirt.inference.outcomes import Outcome, Values
from jirt.inference.seeding import Resumed
from jirt.likelihoods.binomial import REPEAT_SITE
from jirt.likelihoods.hyperpriors import LKJ, Hyperprior
from jirt.models.design import Design
from jirt.models.hierarchical import Hierarchical
from jirt.models.predictors import ITEMS, SUBJECTS
from jirt.models.rescaling import BY_TRAIT, Rescaling, abilities_of, rescaled
from jirt.models.spec import by_site, hyper_start, priors_at
from jirt.models.standardise import standardise
from jirt.posterior.encoding import make_encoding
from jirt.posterior.observations import thinned
from jirt.posterior.record import Record
from jirt.posterior.rescoring import newcomers

_DRAWS = 100
_MOST_GROWTH = 2  # times the cells; beyond that the old centre is no better than a new seed
_HELD_SWEEPS, _NEW_PRECISION = 2, 1.0
# The draws are kept while no item has gained more than this share of its answers since they were
# made, among items and subjects that have so many.
_MOST_CARRIED, _FEWEST_ANSWERS = 0.03, 300
CARRIED_TOLERANCE = 0.1  # SDs
_MOST_SHARED = 0.1  # of a subject's variance, from errors that it shares with others

_IN_SCORE_UNITS = (
    *("discrimination", "discrimination_scale", "intercept", "intercept_mean"),
    *("intercept_scale", "noise"),
)
# The hyperparameters whose reported values are near enough to their sites' to start from.
_RESUMED = (
    *("ability_scale", "discrimination_scale", "intercept_mean", "intercept_scale", "noise"),
    *("item_correlation", "loading_scale", "offset_scale", "gap_median", "gap_scale", REPEAT_SITE),
    *("guessing_median", "guessing_scale", "slip_median", "slip_scale", "ability_skew"),
    *("subject_cohort_effect", "item_cohort_effect"),
)


def resumed(job: Job, before: Record) -> Resumed | None:
    """None where the search had better start afresh. The earlier units must come first."""
    if not isinstance(job.model, Hierarchical):
        return None
    design, old = job.design, parts_of(before.data)
    predictor, draws = design.spec.predictor, before.pooled()
    # A new benchmark or category brings coordinates that the earlier fit lacks.
    sizes = [
        [*map(len, x._coords(y).values())] for x, y in ((before.model, old), (job.model, job.parts))
    ]
    has_grown = job.parts.cells.count > _MOST_GROWTH * old.cells.count
    if not predictor.is_affine or sizes[0] != sizes[1] or has_grown:
        return None
    at = thinned(len(draws["ability"]), min(len(draws["ability"]), _DRAWS))
    # A few draws give the spread well enough, but the centre takes them all.
    means = {name: x.mean(0, float, keepdims=True) for name, x in draws.items()}
    mean, variance = newcomers(before, job.parts)
    signs = np.resize([1, -1], (len(at), 1, 1))
    few = _with_subjects({name: x[at] for name, x in draws.items()}, mean + signs * variance**0.5)
    sites, centre = (
        _on_model_scale(design, before, x) for x in (few, _with_subjects(means, mean[None]))
    )
    coordinates, precisions = [], []
    for side in (SUBJECTS, ITEMS):
        coordinates.append(np.asarray(predictor.encode(side, centre), float)[0])
        precisions.append(1 / (np.asarray(predictor.encode(side, sites), float).var(0) + 1e-6))
    hyper = _hyper(design, {name: x[0] for name, x in centre.items()}, coordinates)
    prior = priors_at(design.spec, hyper).items.of(design.units[ITEMS])
    typical = np.asarray(prior.mean)[len(old.items) :]
    coordinates[ITEMS] = np.vstack([coordinates[ITEMS], typical])
    precisions[ITEMS] = np.vstack([precisions[ITEMS], np.full(typical.shape, _NEW_PRECISION)])
    if not all(np.isfinite(x).all() for x in (*coordinates, *precisions, hyper)):
        return None
    held = _HELD_SWEEPS if len(job.parts.items) > len(old.items) else 0
    return Resumed(coordinates, precisions, hyper, held)


def _with_subjects(draws: Values, traits: np.ndarray) -> Values:
    """With further subjects, whose `traits` are laid out as by `traits_of`."""
    more = {"ability": traits[..., 0], "factor": traits[..., 1:]} | dict.fromkeys(BY_TRAIT, traits)
    return draws | {name: np.hstack([draws[name], x]) for name, x in more.items() if name in draws}


def _on_model_scale(design: Design, before: Record, draws: Values) -> Values:
    """The reverse of `standardise`: slopes average 1, and the scores have the priors' units."""
    count, scores = len(draws["ability"]), design.scores
    origin = abilities_of(draws).mean(1, float)
    unit = np.ones_like(origin)
    if "discrimination_mean" in draws:
        slope = np.maximum(draws["discrimination_mean"].reshape(count, -1), 1e-3)
        unit[:, : slope.shape[1], 0] = scores.unit[None] / slope
    trait = make_encoding(before.model, before.data, draws).trait
    sites = rescaled(before.model, draws, Rescaling.of(origin, unit), trait)
    for name in set(_IN_SCORE_UNITS) & set(sites) if "noise" in sites else ():
        x, is_by_item = sites[name], name in ("discrimination", "intercept")
        own = (trait.T if is_by_item else np.arange(len(scores.unit))).reshape(1, *x.shape[1:])
        level = scores.origin[own] if name in ("intercept", "intercept_mean") else 0
        sites[name] = (x - level) / scores.unit[own]
    if sites["intercept"].ndim > 2:  # The metrics share an item's slope.
        sites["discrimination"] = sites["discrimination"].mean(2)
    if "threshold" in sites:
        sites["intercept"] = sites["threshold"][..., scores.middle]
        sites["gap"] = np.maximum(-np.diff(sites["threshold"]), 1e-3)
    return sites


def _hyper(design: Design, sites: Values, coordinates: list[np.ndarray]) -> np.ndarray:
    hyper, priors = (
        np.concatenate(hyper_start(design.spec)).astype(float),
        design.spec.hyperpriors(),
    )
    # A fit reports no cohort's effect, and the spread of all the cohorts together.
    for side, (role, name) in enumerate([("subject", "ability"), ("item", "intercept")]):
        if (effect := f"{role}_cohort_effect") in priors and design.spec.predictor.is_plain:
            level = coordinates[side][:, -1]
            covariates = design.units[side].covariates[: len(level), : 1 + priors[effect].size]
            found = np.linalg.lstsq(covariates, level)[0]
            sites = sites | {effect: found[1:], f"{name}_scale": (level - covariates @ found).std()}
    for site, prior, free in by_site(priors, hyper):
        if site in _RESUMED and site in sites and not isinstance(prior, LKJ):
            value = np.ravel(sites[site])
            value = value[value > 0] if site == "noise" else value  # of the continuous scores
            free[:] = _inverse(prior, value if len(value) == len(free) else value.mean())
    return hyper


def _inverse(prior: Hyperprior, value: np.ndarray) -> np.ndarray:
    """Of `prior.forward`, which rises; and short of its bounds."""
    grid = np.linspace(-6, 6, 1201)
    images = np.asarray(prior.forward(xp.asarray(np.tile(grid[:, None], prior.size)))).T
    return np.array([*map(np.interp, np.resize(value, prior.size), images, [grid] * prior.size)])


def drawn_subjects(before: Record) -> int:
    """How many subjects there were when the draws were last made anew."""
    return before.data.shape[0] - before.diagnostics.get("update", {}).get("carried", 0)


def is_slight(job: Job, before: Record, draws: int) -> bool:
    """Whether new subjects leave the posterior's spread as it was. No others may have changed."""
    design, notes = job.design, before.diagnostics
    if (
        not design.spec.predictor.is_plain
        or any(design.covariates)
        or job.data.shape[1] != before.data.shape[1]
        or design.model.abilities == "skewed"
        or REPEAT_SITE in design.spec.hyperpriors()
        or before.values["ability"].shape[:2] != (1, draws)
        or not (notes["method"] == "laplace" and notes["converged"])
    ):
        return False
    cells, first = job.parts.cells, drawn_subjects(before)
    added = cells.take(np.arange(cells.shape[0]), np.arange(first, cells.shape[1])).answers[0]
    had = cells.answers[0] - added
    return bool(
        (added <= _MOST_CARRIED * had).all()
        and min(had.min(), cells.count / cells.shape[1]) >= _FEWEST_ANSWERS
    )


def carried(centre: Centre, before: Record, seed: int) -> Outcome | None:
    """The earlier draws about the new centre, with draws of the new subjects; None if unsound.

    Items with so many answers are so well known that a subject's error is all its own.
    """
    design, _, table, _, state = centre
    status = state.status(CARRIED_TOLERANCE)
    if not status.converged or adequacy.too_narrow(centre):
        return None
    subjects, items = (table.get(side, x) for side, x in enumerate(state.units))
    point = Draws(
        *(np.asarray(x)[..., None] for x in (subjects.mean, items.mean, state.step.hyper))
    )
    now = standardise(design.model, named_sites(design, point, None), design)
    old = before.pooled()
    (count, known), level = old["ability"].shape, old["ability"].mean(0, float)
    unit = now["ability"][0, :known].std() / level.std() if design.model._free_slopes else 1.0
    origin = now["ability"][0, :known].mean() - unit * level.mean()
    change = Rescaling.of(np.full((1, 1, 1), origin), np.full((1, 1, 1), unit))
    now = rescaled(design.model, now, change, design.scores.group[None])
    if now.keys() != old.keys():
        return None

    sd = subjects.cov[:, 0, 0] ** 0.5 * now["ability"].std() / subjects.mean.std()
    # Where cohorts are loosely linked, the subjects of each err together.
    excess = np.quantile(old["ability"].var(0) / sd[:known] ** 2, 0.99) - 1
    if excess > _MOST_SHARED + 6 / count**0.5:  # which allows for the chance in so many draws
        return None
    sd = sd[known:]
    key = random.fold_in(random.key(seed), known)
    noise = mirrored(noise_by_unit(key, range(len(sd)), 1, count)[:, 0], count).T * sd[None]
    errors = {name: x - x.mean(0, float).astype(x.dtype)[None] for name, x in old.items()}
    errors["ability"] = np.hstack([errors["ability"], noise], dtype=old["ability"].dtype)
    values = {name: (x + now[name].astype(x.dtype))[None] for name, x in errors.items()}
    checks = {"converged": True, "sweeps": status.iterations, "curvature": "carried"}
    return Outcome(design.model, values, {}, checks, [], {"draws": count})
