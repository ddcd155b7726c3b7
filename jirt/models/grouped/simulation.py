"""Simulated scores of the LEGO and graded models."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np

from jirt.data.cells import Cells
from jirt.data.parts import Parts
from jirt.data.scales import Scale
from jirt.likelihoods.binomial import Binomial
from jirt.likelihoods.ordinal import Ordinal, middle_split
from jirt.models.graded import Graded
from jirt.models.grouped.base import Continuous, Grouped
from jirt.models.grouped.options import pick
from jirt.models.simulated_scores import draw_scores
from jirt.models.standardise import Values, standard, standardise
from jirt.support.errors import DataError, check_choice, check_count


class Recipe(NamedTuple):
    """The options of `simulate`."""

    missing: float
    trials: int
    repeat_correlation: float
    metrics: int
    benchmarks: int | Sequence[str]
    residual_correlation: float
    seed: int


def _kinds(model: Grouped, recipe: Recipe) -> list[str]:
    """That of each trait's scores."""
    if model._across == "metric":
        check_count("metrics", recipe.metrics, minimum=2)
        between = recipe.residual_correlation
        if not isinstance(between, Real) or not -1 / (recipe.metrics - 1) < between < 1:
            raise DataError(
                f"residual_correlation={between!r} cannot hold for all pairs; use 0.5, say."
            )
        return ["continuous"] * recipe.metrics
    if model._across is None:
        return ["graded" if isinstance(model, Graded) else "continuous"]
    given = recipe.benchmarks
    kinds = list(given) if isinstance(given, Sequence) else []
    check_count("benchmarks", len(kinds) if kinds else given, minimum=2)
    for kind in kinds:
        check_choice("benchmarks", kind, ("binary", "continuous"))
    return ["binary"] * int(given) if isinstance(given, Integral) else kinds


def _abilities(model: Grouped, subjects: int, count: int, rng: np.random.Generator) -> Values:
    general = rng.normal(size=(1, subjects, 1))
    truth = {"ability": standard(model, general)[0][0, :, 0], "totals": general}
    if across := model._across:
        scale = rng.uniform(0.3, 1.0, count)
        directions = rng.normal(size=(count, count + 3))  # Their cosines follow LKJ(2).
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        between = directions @ directions.T
        totals, sd = 1 + np.outer(scale, scale) * between, np.sqrt(1 + scale**2)
        offsets = rng.normal(size=(subjects, count + 3)) @ directions.T * scale
        truth |= {"offset_scale": scale, "offset_correlation": between}
        truth |= {
            f"{across}_correlation": totals / np.outer(sd, sd),
            "totals": (general + offsets) / sd,
        }
    return truth


def draw_factors(count: int, subjects: int, items: int, rng: np.random.Generator) -> Values:
    """The dimensions after the first, in any model that has some."""
    if not count:
        return {}
    factor = rng.normal(0, 1, (subjects, count))
    return {
        "factor": factor,
        "loading": rng.normal(0, np.linspace(0.8, 0.5, count), (items, count)),
    }


def _read(model: Grouped, name: str, latent: np.ndarray) -> np.ndarray:
    assert isinstance(model, Continuous)
    bounds = pick(model.scale, name) or (0.0, 1.0)
    scale = Scale(bounds, model._reverses(name), pick(model.resolution, name) or 0.0)
    return scale.recorded(latent)


def simulate_groups(model: Grouped, blank: Parts, recipe: Recipe) -> tuple[Parts, Values]:
    """Fill `blank` with scores, and return the truth on the reporting scale."""
    subjects, items, across = len(blank.subjects), len(blank.items), model._across
    rng, kinds = np.random.default_rng(recipe.seed), _kinds(model, recipe)
    count = len(kinds)
    names = [f"{across}_{k}" for k in range(count)] if across else ["score"]
    if across == "benchmark" and items < count:
        raise DataError(f"items={items} is too few for {count} benchmarks; use at least {count}.")
    truth = _abilities(model, subjects, count, rng)
    traits, mean, spread = (x[0] for x in standard(model, truth.pop("totals")))

    # By item and trait. Each benchmark then keeps only its own items.
    slope = rng.lognormal(-0.125, 0.5, (items, 1))
    shared = np.sqrt(0.7) * rng.normal(size=(items, 1)) + np.sqrt(0.3) * rng.normal(
        size=(items, count)
    )
    intercept = 1.5 * shared + slope * mean + (rng.normal(0, 0.5, count) if across else 0)
    slope, noise = slope * spread, rng.uniform(0.7, 1.3, count) * [x == "continuous" for x in kinds]
    between = np.eye(count)
    if across == "metric":
        truth["residual_correlation"] = between = (
            between + (1 - between) * recipe.residual_correlation
        )
    residuals = rng.normal(size=(items, subjects, count)) @ np.linalg.cholesky(between).T
    benchmark = np.arange(items) * count // items
    further = draw_factors(getattr(model, "dims", 1) - 1, subjects, items, rng)

    layers = {}
    for k, (name, kind) in enumerate(zip(names, kinds, strict=True)):
        logit, trials = np.outer(slope[:, k], traits[:, k]) + intercept[:, k, None], 1
        if further:
            logit += further["loading"] @ further["factor"].T
        seen = rng.random(logit.shape) >= recipe.missing
        seen &= (benchmark == k)[:, None] | (across != "benchmark")
        if isinstance(model, Graded):
            totals, truth["threshold"], intercept[:, 0] = _grades(
                model, logit, intercept, seen, rng, recipe.seed
            )
        elif kind == "binary":
            trials, correlation = recipe.trials, recipe.repeat_correlation
            totals = draw_scores(Binomial(), recipe.seed, k, logit[None], trials, correlation)
            totals = trials - totals if model._reverses(name) else totals
        else:
            totals = _read(model, name, logit + noise[k] * residuals[..., k])
        layers[name] = Cells.from_totals(totals * seen, trials * seen)

    own_trait = (np.arange(items), benchmark) if across != "metric" else ...
    truth |= {"discrimination": slope[own_trait], "intercept": intercept[own_trait]}
    if noise.any():
        truth["noise"] = noise if across else noise[0]
    if further:
        truth = standardise(model, truth | further)
    if across is None:
        return blank._replace(cells=layers["score"]), truth
    parts = blank.with_layers(layers)
    if across == "benchmark":
        parts = parts._replace(items=blank.items.assign(benchmark=[names[k] for k in benchmark]))
    return parts, truth | {f"{across}_ability": traits}


def _grades(
    model: Graded,
    logit: np.ndarray,
    intercept: np.ndarray,
    seen: np.ndarray,
    rng: np.random.Generator,
    seed: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The scores, the thresholds, and that of the middle split."""
    values = model._worst_first("score")
    gaps = rng.gamma(8, 5 / 8 / (len(values) - 1), (len(logit), len(values) - 2))
    offsets = -np.pad(gaps, [(0, 0), (1, 0)]).cumsum(1)
    offsets -= offsets.mean(1, keepdims=True)
    category = draw_scores(Ordinal(), seed, None, logit + offsets.T[..., None]).astype(int)
    thresholds = intercept + offsets
    middle = middle_split(np.where(seen, category, -1), len(values))
    return values[category], thresholds, thresholds[:, middle]
