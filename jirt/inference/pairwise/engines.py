"""From data to the named, standardised draws or the point estimate of a model of comparisons."""

from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from scipy.special import logit

from jirt.data.sources import Sources
from jirt.inference import nuts
from jirt.inference.lbfgs import Point, minimise_by_blocks
from jirt.inference.pairwise import centre as centres
from jirt.inference.pairwise import draws, paper
from jirt.inference.pairwise.draws import Values
from jirt.inference.pairwise.marginal import SCALARS, Marginal
from jirt.models.bradley_terry import BradleyTerry
from jirt.models.dualeval import DualEval
from jirt.models.pairwise.base import Arena
from jirt.models.pairwise.hyperpriors import SITES, from_line
from jirt.models.pairwise.program import report
from jirt.support.errors import DataError
from jirt.support.progress import stage
from jirt.support.text import counted

_SEED_LAGS, _SEED_SWEEPS, _SEED_TOLERANCE = 8, 25, 1e-3
_MOST_DISTANCE = 1.0  # posterior SDs, in any coordinate
_MOST_DRAWN = 2e9  # numbers


class Found(NamedTuple):
    marginal: Marginal
    centre: centres.Centre

    def doubts(self) -> list[str]:
        moving = (
            f"After {counted(self.marginal.passes, 'sweep')} the centre of the posterior was still "
            "moving; raise `max_sweeps`, or use method='nuts'."
        )
        swinging = (
            f"The search for the centre of the posterior kept swinging, by up to "
            f"{self.centre.distance:.1f} SDs in some parameter; check it with method='nuts'."
        )
        flat = "The posterior is far from Gaussian, so intervals may be off; use method='nuts'."
        if self.centre.distance > _MOST_DISTANCE:
            return [moving if self.centre.cut_short else swinging]
        return [] if self.centre.concave else [flat]


def check_size(model: Arena, sources: Sources, count: int) -> None:
    numbers = count * (2 * sources.shape[1] + model._interacts * len(sources._repeated))
    if model._has_items and numbers > _MOST_DRAWN:
        raise DataError(
            f"{count:,} draws for {sources.shape[1]:,} items would take {numbers * 4e-9:.0f} GB; "
            "take fewer `draws`, or give the votes without prompt ids."
        )


def _plain_ability(model: Arena, sources: Sources) -> np.ndarray:
    """The log-odds of each subject's scores, centred in each source."""
    scores = np.array([model._mean_scores(sources, name)[0] for name in sources._members])
    odds = np.ma.masked_invalid(logit(np.clip(scores, 0.05, 0.95)))
    return (odds - odds.mean(1, keepdims=True)).mean(0).filled(0)


def _standard(ability: np.ndarray) -> np.ndarray:
    return np.clip((ability - ability.mean()) / max(ability.std(), 1e-3), -3, 3)


def find_centre(model: Arena, sources: Sources, seed: np.ndarray | None, max_sweeps: int) -> Found:
    """Search from the `seed` abilities, by default a rough minimum of the paper's loss."""
    if seed is None:
        seed = _plain_ability(model, sources)
        if isinstance(model, DualEval):
            with stage("Estimating"):
                problem = paper.make_problem(DualEval(repeats=model.repeats), sources, _SEED_LAGS)
                start = problem, sources, _standard(seed), _SEED_TOLERANCE, _SEED_SWEEPS
                seed = paper.minimise(*start)[0]["ability"]
    with stage("Finding the centre of the posterior"):
        marginal = Marginal(model, sources)
        seed = _standard(seed) if model._has_items else seed - seed.mean()
        return Found(marginal, centres.solve(marginal, seed, max_sweeps))


def sample(
    found: Found, sources: Sources, key: Array, count: int, settings: nuts.Settings | None
) -> tuple[Values, Values]:
    """Draws with the chains end to end, by NUTS if there are `settings`; and its statistics."""
    stats: Values = {}
    if settings is None:
        with stage("Drawing from the Laplace posterior"):
            sites = draws.by_laplace(*found, sources, key, count)
    else:
        sites, stats = draws.by_nuts(*found, sources, key, settings)
    return report(found.marginal.chart.model, sites), stats


def each_alone(
    model: Arena, sources: Sources, joint: np.ndarray, key: Array, max_sweeps: int
) -> tuple[np.ndarray, list[str]]:
    """Laplace draws of ability from each source alone, NaN where it lacks a subject; and doubts.

    They take the `joint` fit's origin and unit, over the subjects that the source shares.
    """
    alone = np.full((*joint.shape, len(sources)), np.nan, joint.dtype)
    present = np.array([subjects > 0 for subjects, _ in sources._counts.values()])
    level, doubts = joint.mean(0), []
    for number, name in enumerate(sources._members):
        own, at = sources._only(name), sources._places[name].subjects
        if present[number].sum() < 2:
            continue
        single = model if own.shape[1] else BradleyTerry(position=model.position)
        if name == "static":
            single = replace(single, position=None)
        found = find_centre(single, own, level[at], max_sweeps)
        doubts += [f"With the {name} data alone: {text}" for text in found.doubts()]
        own_key = jax.random.fold_in(key, number)
        ability = draws.by_laplace(*found, own, own_key, len(joint), items=False)["ability"]
        shared = present[:, at].sum(0) > 1
        shared = shared if shared.sum() > 2 else present[number, at]
        ability = ability - ability[:, shared].mean(1, keepdims=True)
        spread = ability[:, shared].std(1, keepdims=True)
        unit = joint[:, at[shared]].std(1).mean() / (spread if shared.sum() > 2 else spread.mean())
        alone[:, at, number] = level[at[shared]].mean() + unit * ability
        alone[:, ~present[number], number] = np.nan
    return alone, doubts


class Mode(NamedTuple):
    sites: Values  # a start for every site of the program
    values: Values
    loss: np.ndarray
    converged: bool


def by_mode(model: Arena, sources: Sources, tol: float, max_sweeps: int) -> Mode:
    learnt = model._learnt(sources)
    with stage("Estimating"):
        if isinstance(model, DualEval):
            start = (
                paper.make_problem(model, sources),
                sources,
                _standard(_plain_ability(model, sources)),
            )
            found, loss, converged = paper.minimise(*start, tol, max_sweeps)
        else:
            found, loss, converged = _rating_mode(model, sources, tol, max_sweeps)
    found = {name: np.asarray(x, float) for name, x in found.items()}
    values = {
        name: x[0] for name, x in report(model, {k: x[None] for k, x in found.items()}).items()
    }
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
    return Mode(sites, values, loss, converged)


def _rating_mode(
    model: Arena, sources: Sources, tol: float, max_sweeps: int
) -> tuple[Values, np.ndarray, bool]:
    """Learn the scale of the ratings as `fit` does, and descend on the objective that gave it."""
    marginal, centre = find_centre(model, sources, None, 500)
    nothing = np.zeros((0, 1))

    def survey(point: Point) -> tuple:
        position = point.subjects[0]
        value, gradient = marginal.survey(position, centre.guesses)
        spread = Point(centre.cov[None], nothing[..., None], nothing[..., None])
        return -value, Point(-gradient[None], nothing, nothing), spread

    first = np.append(centre.position[:SCALARS], 0.9 * centre.position[SCALARS:])
    point, loss, status = minimise_by_blocks(
        survey, Point(first[None], nothing, nothing), tol, max_sweeps
    )
    line = marginal.line(point.subjects[0])[0]
    sites = {x: from_line(x, line[SITES.index(x)]) for x in marginal.chart.learnt}
    return sites | {"ability": line[SCALARS:]}, loss, status.converged  # type: ignore[return-value]
