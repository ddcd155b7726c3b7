"""Simulated responses with a known truth."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jirt.arrays.backend import NUMPY, float_type, using
from jirt.data.cells import Cells
from jirt.data.parts import Parts
from jirt.data.responses import Responses
from jirt.data.sparse import from_entries, is_sparse
from jirt.likelihoods.binomial import REPEAT_SITE
from jirt.models import skew
from jirt.models.base import Model
from jirt.models.curves import linear_predictor, log_odds, with_asymptotes
from jirt.models.graded import Graded
from jirt.models.grouped.base import Grouped
from jirt.models.grouped.simulation import Recipe, draw_factors, simulate_groups
from jirt.models.irt import FourPL, Logistic
from jirt.models.pairwise.base import PairwiseModel
from jirt.models.pairwise.simulation import simulate_arena
from jirt.models.registry import resolve
from jirt.models.simulated_scores import draw_scores
from jirt.models.standardise import difficulty, standardise
from jirt.models.variables import DIMS
from jirt.support.errors import DataError, check_count, check_seed, check_share
from jirt.support.memory import check_memory

if TYPE_CHECKING:
    import xarray as xr

_BLOCK_CELLS = 2**24
_SKEW = -0.5


@using(NUMPY)
def simulate(
    model: Model | str | None = None,
    *,
    subjects: int = 50,
    items: int = 500,
    missing: float = 0.0,
    trials: int = 1,
    repeat_correlation: float = 0.0,
    guessing: float | None = None,
    ceiling: float | None = None,
    metrics: int = 3,
    benchmarks: int | Sequence[str] = 3,
    residual_correlation: float = 0.5,
    prompts: int | None = None,
    votes: int | None = None,
    seed: int = 0,
) -> tuple[Any, "xr.Dataset"]:
    """Draw responses from a model, and return them with the true parameters.

    Abilities are Normal(0, 1), intercepts Normal(0, 1.5) and free slopes log-normal, with mean 1
    and log SD 0.5. That is not the prior that `fit` assumes, so recovering them is a fair test.
    Further loadings are Normal, with SDs from 0.8 down to 0.5. Floors vary about 0.2, and ceilings
    about 0.93. A parameter with its own entry in the model's `priors` is drawn from that.
    With ``abilities="skewed"``, a 1PL to 4PL has an ``ability_skew`` of -0.5.

    In the LEGO models, offsets have SDs from 0.3 to 1 and the noise from 0.7 to 1.3. Scores follow
    the model's `scale`, by default 0 to 1, and reach its ends only if it has a `resolution`. Graded
    scores run from 1 to 5, unless the model has `categories`.

    Parameters
    ----------
    missing
        The chance that a cell is left out.
    trials, repeat_correlation
        The attempts in each cell, and the correlation between two of them.
    guessing, ceiling
        One true floor or ceiling for all the items, in a model that has it.
    metrics, residual_correlation
        For ``"lego-mm"``: how many, and the correlation between two metrics of one output.
    benchmarks
        For ``"lego-mb"``: how many binary ones share the items, or a list of ``"binary"`` and
        ``"continuous"``.
    prompts, votes
        ``"dualeval"`` gives a list: answers to the `items`, and rewards on as many `prompts`
        again; or in place of rewards, so many `votes`. Gamma is 4; rewards have noise of SD 1 and
        a level of SD 0.7 a prompt. Votes have ties, a position effect of 0.2 and interactions of
        SD 0.5, unless the model rules those out. ``"bradley-terry"`` gives only votes, by default
        100 a subject.

    Returns
    -------
    data, truth
        `truth` has the variables and the scale of a posterior's ``draws``, and no draw dimension.

    Examples
    --------
    >>> data, truth = simulate("2pl", subjects=20, items=100)
    >>> data.shape, truth["ability"].shape
    ((20, 100), (20,))
    """
    import xarray as xr

    chosen = resolve(model)
    for name, count in {"subjects": subjects, "items": items, "trials": trials}.items():
        check_count(name, count)
    check_seed(seed)
    check_share("missing", missing)
    check_share("repeat_correlation", repeat_correlation, whole=True)
    chosen._check_shape(subjects, items)

    ids = {"subject": _numbered("subject", subjects), "item": _numbered("item", items)}
    coords = {dim: index.to_numpy(object) for dim, index in ids.items()}
    if (dims := getattr(chosen, "dims", 1)) not in (1, "auto"):
        coords["dim"] = np.arange(2, 1 + dims)
    frames = [pd.DataFrame(index=index) for index in ids.values()]
    if isinstance(chosen, Grouped | PairwiseModel) and (
        guessing is not None or ceiling is not None
    ):
        raise DataError(f"model {chosen.name!r} has no guessing or ceiling; use '4pl'.")
    if isinstance(chosen, PairwiseModel):
        check_count("prompts", prompts := items if prompts is None else prompts)
        options: dict[str, Any] = {
            "missing": missing,
            "trials": trials,
            "repeat_correlation": repeat_correlation,
        }
        static, true = simulate("2pl", subjects=subjects, items=items, seed=seed, **options)
        return simulate_arena(
            chosen, static, true, _numbered("prompt", prompts).rename("item"), votes, missing, seed
        )
    if prompts is not None or votes is not None:
        raise DataError(f"model {chosen.name!r} has no prompts or votes; use 'dualeval'.")
    if isinstance(chosen, Grouped):
        if isinstance(chosen, Graded) and chosen.categories is None:
            chosen = replace(chosen, categories=range(1, 6))
        repeats = int(trials), float(repeat_correlation)
        recipe = Recipe(missing, *repeats, metrics, benchmarks, residual_correlation, seed)
        blank = Parts(Cells(np.zeros((items, subjects), np.int8)), frames[0], frames[1])
        parts, truth = simulate_groups(chosen, blank, recipe)
        truth["difficulty"] = difficulty(truth)
        coords |= {dim: index.to_numpy() for dim, index in chosen._coords(parts).items()}
        variables = {name: (chosen._dims_of(name) or (), x) for name, x in truth.items()}
        return Responses(parts), xr.Dataset(variables, coords)

    rng = np.random.default_rng(seed)
    drawn = _draw(chosen if isinstance(chosen, Logistic) else FourPL(), subjects, items, rng)
    for site, value in {"guessing": guessing, "ceiling": ceiling}.items():
        if value is not None and site not in drawn:
            raise DataError(f"{site}={value!r}, but model {chosen.name!r} has none; use '4pl'.")
        if value is not None:
            check_share(site, value, whole=site == "ceiling")
            drawn[site] = np.full(items, float(value))
    if "ceiling" in drawn and drawn["ceiling"].mean() <= drawn["guessing"].mean():
        raise DataError(f"ceiling={ceiling!r} is not above guessing={guessing!r}; swap them.")
    truth = standardise(chosen, drawn)

    def answer(logit: np.ndarray, block: int) -> np.ndarray:
        repeats = int(trials), float(repeat_correlation)
        return draw_scores(chosen.likelihood, seed, block or None, logit[None], *repeats)

    sparse = is_sparse((1 - missing) * subjects * items, (items, subjects))
    cells = (_scattered if sparse else _table)(truth, answer, int(trials), missing, rng)
    data = Responses(Parts(cells, frames[0], frames[1]))

    truth["difficulty"] = difficulty(truth)
    if chosen._correlates(cells):
        truth[REPEAT_SITE] = np.array(float(repeat_correlation))
    return data, xr.Dataset({name: (DIMS.get(name, ()), x) for name, x in truth.items()}, coords)


def _part(truth: dict[str, np.ndarray], **places: Any) -> dict[str, np.ndarray]:
    return {
        name: x[places.get(DIMS[name][0], slice(None))].astype(float_type())
        for name, x in truth.items()
    }


def _table(
    truth: dict[str, np.ndarray], answer: Callable, trials: int, missing: float, rng: Any
) -> Cells:
    """Every cell, a block of items at a time."""
    shape = len(truth["intercept"]), len(truth["ability"])
    check_memory(2 * shape[0] * shape[1], "this simulation", "ask for fewer cells")
    arrays = np.empty(
        (1 + (trials > 1), *shape), np.min_scalar_type(trials) if trials > 1 else "i1"
    )
    starts = range(0, shape[0], max(_BLOCK_CELLS // shape[1], 1))
    for block, start in enumerate(starts):
        rows = slice(start, start + starts.step)
        successes = answer(log_odds(_part(truth, item=rows)).T, block)
        seen = rng.random(successes.shape, np.float32) >= missing
        arrays[:, rows] = (
            (successes * seen, trials * seen) if trials > 1 else (2 * successes - 1) * seen
        )
    return Cells(*arrays)


def _scattered(
    truth: dict[str, np.ndarray], answer: Callable, trials: int, missing: float, rng: Any
) -> Cells:
    """Only the observed cells, which lie geometric gaps apart."""
    shape = len(truth["intercept"]), len(truth["ability"])
    expected = (1 - missing) * shape[0] * shape[1]
    check_memory(100 * expected, "this simulation", "ask for fewer cells")
    flat = rng.geometric(1 - missing, int(expected + 10 * expected**0.5 + 10)).cumsum() - 1
    flat = flat[flat < shape[0] * shape[1]]
    item, subject = np.divmod(flat, shape[1])
    own = _part(truth, item=item, subject=subject)
    successes = answer(with_asymptotes(linear_predictor(own), own), 0)
    return from_entries(flat, successes, np.full(len(flat), trials), shape)


def _draw(
    model: Logistic, subjects: int, items: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    if getattr(model, "dims", None) == "auto":
        raise DataError("dims='auto' is settled by a fit; to simulate, give a number.")
    drawn = {
        "ability": rng.normal(0, 1, subjects),
        "discrimination": rng.lognormal(-0.125, 0.5, items),
        "intercept": rng.normal(0, 1.5, items),
    }
    if model.abilities == "skewed":
        drawn["ability"] = np.asarray(skew.from_normal(drawn["ability"], _SKEW), float)
    sites = [site for layout in model._predictor.layouts for site in layout]
    drawn |= draw_factors(model._predictor.dims - 1, subjects, items, rng)
    if {"guessing", "ceiling"} & set(sites):
        drawn["guessing"], drawn["ceiling"] = rng.beta(10, 40, items), rng.beta(56, 4, items)
    for site in sites:
        if site in model._given:
            drawn[site] = np.asarray(
                model._given.link(site)(rng.normal(size=len(drawn[site]))), float
            )
    held = {site: np.full(items, value) for site, value in model._constants().items()}
    return {site: drawn[site] for site in sites} | held


def _numbered(role: str, count: int) -> pd.Index:
    width = len(str(count - 1))
    return pd.Index([f"{role}_{number:0{width}}" for number in range(count)], name=role)
