"""Expected scores, averaged over draws without ever holding draws by subjects by items."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array, lax
from jaxtyping import Float

from jirt.data.ids import locate
from jirt.data.parts import Parts
from jirt.data.responses import Responses
from jirt.data.scales import LOG
from jirt.data.sources import Sources, inside
from jirt.likelihoods import censored_normal
from jirt.likelihoods.binomial import Binomial
from jirt.likelihoods.censored_normal import CensoredNormal, Readings
from jirt.likelihoods.ordinal import Ordinal
from jirt.models.base import Model
from jirt.models.blocking import tile_cells
from jirt.models.curves import log_odds
from jirt.models.graded import Graded
from jirt.models.grouped.base import Grouped, Trait
from jirt.models.variables import DIMS, of_units
from jirt.support.errors import DataError
from jirt.support.memory import check_memory
from jirt.support.progress import stage
from jirt.support.sequences import golden_sequence

Draws = Mapping[str, np.ndarray]  # with the draw first

_FEWEST_PHASES = 64


def _chance(draw: dict[str, Array], _: dict[str, Array]) -> Array:
    return Binomial().mean(log_odds(draw))


def _grade(draw: dict[str, Array], fixed: dict[str, Array]) -> Array:
    logit = (draw["ability"][:, None] * draw["discrimination"][None])[None]
    return Ordinal.mean(logit + draw["threshold"].T[:, None], fixed["categories"])


def _level(draw: dict[str, Array], fixed: dict[str, Array]) -> Array:
    return log_odds(draw) + fixed["shift"]


def _amount(draw: dict[str, Array], fixed: dict[str, Array]) -> Array:
    return jnp.exp(fixed["power"] * _level(draw, fixed) + fixed["sd"] ** 2 / 2)


def _share(draw: dict[str, Array], fixed: dict[str, Array]) -> Array:
    return CensoredNormal.mean_share(
        _level(draw, fixed), fixed["sd"], fixed["margin"], draw["phase"]
    )


@partial(jax.jit, static_argnames="expected")
def _block_mean(
    expected: Callable, draws: dict[str, Array], fixed: dict[str, Array]
) -> Float[Array, "subject item"]:
    def add(total: Array, draw: dict[str, Array]) -> tuple[Array, None]:
        return total + expected(draw, fixed), None

    (count, subjects), items = draws["ability"].shape, draws["intercept"].shape[1]
    zeros = jnp.zeros((subjects, items), draws["ability"].dtype)
    return lax.scan(add, zeros, draws, unroll=min(4, count))[0] / count


def _average(expected: Callable, draws: Draws, **fixed: np.ndarray) -> np.ndarray:
    """The mean of ``expected(draw, fixed)``. Any matrix in `fixed` is subjects by items."""
    subjects, items = draws["ability"].shape[1], draws["intercept"].shape[1]
    of_subjects = {name: x for name, x in draws.items() if "subject" in DIMS.get(name, ())}
    rest = jax.device_put({name: x for name, x in draws.items() if name not in of_subjects})
    height = min(subjects, max(1, tile_cells() // items))
    remedy = "pass `subjects=` or `items=` to `predict`, and take them in parts"
    check_memory(8 * subjects * items, f"a table of {subjects:,} x {items:,} predictions", remedy)
    scores = np.empty((subjects, items))
    starts = range(0, subjects, height)
    with stage("Predicting", len(starts)) as advance:
        for start in starts:
            # The last block overlaps the one before, so that one shape is compiled.
            rows = slice(min(start, subjects - height), start + height)
            block = {name: x[:, rows] for name, x in of_subjects.items()}
            held = {name: x[rows] if x.ndim == 2 else x for name, x in fixed.items()}
            scores[rows] = _block_mean(expected, block | rest, held)
            advance()
    return scores


def predict(model: Model, parts: Parts | Sources, draws: Draws, metric: str | None) -> np.ndarray:
    """The mean score of each subject on each item, on the data's own scale."""
    units = {name: x for name, x in draws.items() if of_units(name)}
    if isinstance(parts, Sources):
        if "intercept" not in units or metric is not None:
            lacks = "items" if metric is None else "metrics"
            raise DataError(
                f"model {model.name!r} has no {lacks}; pass the Comparisons to predict."
            )
        return _average(_chance, units)
    parts.layer(metric)  # which refuses a wrong name
    if not isinstance(model, Grouped):
        return _average(_chance, units)
    traits = model._traits(parts)
    if isinstance(model, Graded):
        return _average(_grade, units, categories=model._worst_first(traits[0].name))
    scores = np.empty((len(parts.subjects), len(parts.items)))
    for number, trait in enumerate(traits):
        if not parts.metrics or trait.name == metric:
            scores[:, trait.items] = _of_trait(model, traits, number, draws)
    return scores


def predicted_table(
    model: Model,
    data: Responses | Sources,
    draws: Draws,
    metric: str | None,
    subjects: Iterable[object] | None,
    items: Iterable[object] | None,
) -> pd.DataFrame:
    """`predict`, labelled, for these subjects and items or else for all."""
    ids = {"subject": data.subjects, "item": data.items}
    places: dict[str, Any] = {
        role: slice(None) if x is None else locate(x, ids[role])
        for role, x in (("subject", subjects), ("item", items))
    }
    if isinstance(model, Grouped):  # whose cells depend on their benchmarks and other metrics
        scores = predict(model, inside(data), draws, metric)[places["subject"]][:, places["item"]]
    else:
        own = {name: x[:, places[DIMS[name][0]]] for name, x in draws.items() if of_units(name)}
        scores = predict(model, inside(data), own, metric)
    return pd.DataFrame(scores, *(ids[role][at] for role, at in places.items()), copy=False)


def _of_trait(model: Grouped, traits: list[Trait], number: int, draws: Draws) -> np.ndarray:
    trait, across = traits[number], model._across
    at = (slice(None), number) if across == "metric" else (trait.items,)
    own = {name: draws[name][:, *at] for name in ("discrimination", "intercept")}
    own["ability"] = draws[f"{across}_ability"][..., number] if across else draws["ability"]
    if (scale := model._scale(trait.name)) is None:
        chance = _average(_chance, own)
        return 1 - chance if model._reverses(trait.name) else chance

    shift, sd = np.zeros(()), np.array(draws["noise"].mean(0).ravel()[number])
    if across == "metric":
        shift, sd = _given_other_metrics(model, traits, number, draws)
    if isinstance(scale.bounds, str):
        level = own["intercept"].mean(dtype=float)  # kept out of a long float32 sum
        own["intercept"] = own["intercept"] - level
        if scale.bounds == LOG:
            amount = _average(_amount, own, shift=shift, sd=sd, power=scale.upwards(np.ones(())))
            return np.exp(scale.restore(level)) * amount
        return scale.restore(level + _average(_level, own, shift=shift))
    repeats = -(-_FEWEST_PHASES // len(own["ability"]))
    own = {name: np.repeat(x, repeats, axis=0) for name, x in own.items()}
    own["phase"] = np.clip(golden_sequence(np.arange(len(own["ability"]))), 1e-4, 1 - 1e-4)
    return scale.restore(_average(_share, own, shift=shift, sd=sd, margin=np.array(scale.margin)))


@partial(jax.jit, static_argnames="family")
def _residuals(
    family: CensoredNormal, cells: Readings, number: int
) -> tuple[Float[Array, "subject item"], Float[Array, "subject item"]]:
    def of_subject(readings: tuple[Array, Array]) -> tuple[Array, Array]:
        found = family.condition(Readings(*readings, cells.noise), jnp.zeros_like(readings[0]))
        return found.mean[number], jnp.sqrt(jnp.maximum(found.cov[number, number], 0))

    return lax.map(of_subject, (cells.value, cells.code))


def _given_other_metrics(
    model: Grouped, traits: list[Trait], number: int, draws: Draws
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and SD of each cell's residual under one metric, given its others' scores."""
    noise, layers = draws["noise"].mean(0, float), []
    for k, trait in enumerate(traits):
        scale = model._scale(trait.name)
        assert scale is not None
        value, side = scale.latent(trait.cells.scores().T)
        ability, slope = draws["metric_ability"][..., k], draws["discrimination"][..., k]
        level = ability.T @ slope / len(slope) + draws["intercept"][..., k].mean(0, float)
        layers.append(
            censored_normal.encode(
                (value - level) / noise[k] + (np.nan if k == number else 0), side
            )
        )
    value, code = (np.stack(x, axis=1) for x in zip(*layers, strict=True))
    family = CensoredNormal(tuple(np.flatnonzero((code % 2).any((0, 2))).tolist()))
    between = draws["residual_correlation"].mean(0)
    shift, sd = _residuals(family, Readings(value, code, between), number)  # type: ignore[arg-type]
    return noise[number] * np.asarray(shift), noise[number] * np.asarray(sd)
