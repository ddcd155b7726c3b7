"""Two corrections to the draws of ability, for dependence that the likelihood leaves out.

Both serve every engine. Draws are by chain and draw, and come back on the scale they had.
"""

import numpy as np

from jirt.arrays import Array, xp
from jirt.data.responses import Responses, parts_of
from jirt.likelihoods.binomial import REPEAT_SITE, Binomial, Counts
from jirt.models.curves import asymptote_rates, linear_predictor, with_asymptotes
from jirt.models.item_curves import ItemCurves
from jirt.models.rescaling import BY_TRAIT, general_weights
from jirt.models.standardise import standard
from jirt.posterior.design_effects import DesignEffects
from jirt.posterior.observations import Draws
from jirt.posterior.record import Record
from jirt.posterior.residuals import score_residuals
from jirt.posterior.score_observations import ScorePredictor
from jirt.support.sequences import golden_sequence

_NEGLIGIBLE = 0.5  # SDs: two sound estimates from the same data differ by less


def _traits(draws: Draws) -> np.ndarray:
    """The abilities that items read, as draws by subjects by traits."""
    return next((draws[x] for x in BY_TRAIT if x in draws), draws["ability"][..., None])


def _on_scale(record: Record, old: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, ...]:
    """As `standard`. After an update, the first fit's subjects keep their `old` mean and SD."""
    at = record.data.subjects.get_indexer(record.reference)
    if record.history is None:
        return standard(record.model, new, at if len(at) < new.shape[1] else slice(None))
    (_, origin, size), (_, mean, unit) = (standard(record.model, x[:, at]) for x in (old, new))
    unit = unit / size
    mean = mean - origin * unit
    return (new - mean[:, None]) / unit[:, None], mean, unit


def _moved(record: Record, draws: Draws, move: np.ndarray) -> tuple[Draws, np.ndarray, np.ndarray]:
    """The abilities with the traits moved; and the traits' mean and unit before standardising."""
    traits = _traits(draws)
    moved, mean, unit = _on_scale(record, traits, (traits + move).astype(traits.dtype))
    if not (name := next((x for x in BY_TRAIT if x in draws), None)):
        return {"ability": moved[..., 0]}, mean, unit
    general = (draws["ability"] + move @ general_weights(draws)).astype(traits.dtype)
    return {name: moved, "ability": _on_scale(record, draws["ability"], general)[0]}, mean, unit


def _by_chain(record: Record, draws: Draws) -> Draws:
    return {name: x.reshape(record.values[name].shape) for name, x in draws.items()}


def widened(record: Record, effects: DesignEffects) -> Draws:
    """The abilities, spread about their means as the design effects of the clusters ask."""
    from scipy.special import ndtri

    draws = record.pooled()
    count = len(draws["ability"])
    # Each draw has its own effect, which gives the tails of a t. Mirrored draws share one.
    z = ndtri(golden_sequence(np.arange(count) % ((count + 1) // 2)))[:, None, None]
    spread = 2 / (9 * effects.df)
    chi_square = np.maximum(1 - spread + z * np.sqrt(spread), 0.25) ** 3  # Wilson and Hilferty
    clustered = np.maximum(effects.effect - 1 + effects.share, 0)
    excess = np.maximum(clustered / chi_square - effects.share, 0)

    def move(traits: np.ndarray) -> np.ndarray:
        errors = traits - traits.mean(0)
        # The prior's part of the error stays as it is.
        from_data = np.clip(1 - errors.var(0) / (traits.var((0, 1)) + 1e-30), 0, 1)
        if not record.model._rescales(len(record.reference)):
            from_data = np.where(effects.share > 0, 1, from_data)
        errors = errors * (np.sqrt(1 + excess * from_data) - 1)
        return (errors - errors.mean(0)).astype(traits.dtype)

    found = _moved(record, draws, move(_traits(draws)))[0]
    for name in {"factor", "source_ability"} & set(draws):
        found[name] = draws[name] + np.nan_to_num(move(draws[name]))
    return _by_chain(record, found)


def _score_gap(curves: ItemCurves, successes: Array, trials: Array, rho: Array) -> Array:
    """The quasi-binomial's derivative in ability, less the beta-binomial's."""
    family, values = Binomial(), curves.values
    cells = Counts(*(x[None, :, None] for x in (successes, trials, rho)))
    logit = linear_predictor(values)
    odds, pace = (
        with_asymptotes(logit, values),
        values["discrimination"] * asymptote_rates(logit, values)[0],
    )
    plain = family.derivatives(cells._replace(correlation=None), odds)[0]
    gap = plain / (1 + (trials - 1) * rho)[None, :, None] - family.derivatives(cells, odds)[0]
    return xp.mean(pace * gap, 2)[0]


def recentred(record: Record) -> Draws:
    """The draws, with each subject moved to the level that its mean scores give.

    The beta-binomial has one correlation for all. A subject whose trials vary more than that, as
    with a chain of thought, looks as if it had even odds on every item. The quasi-binomial
    estimating equation is linear in the scores, and so is free of that bias: this takes one Newton
    step on it, where the step is beyond chance.
    """
    if REPEAT_SITE not in record.values or not isinstance(record.data, Responses):
        return record.values
    parts, draws = parts_of(record.data), record.pooled()
    expected = ScorePredictor.rough(record, 2 * parts.cells.count)
    encoding, traits = expected.encoding, _traits(draws)
    item, subject, totals, trials = parts.cells.entries()
    trait, trials = encoding.trait[0, item], trials.astype(np.float32)
    reverses = np.array([x.lower_is_better for x in encoding.ranges])[trait]
    repeated = ~encoding.is_continuous(trait) & (trials > 1)
    successes = np.where(reverses, trials - totals, totals).astype(np.float32)
    cells = item, subject, successes, trials, np.full_like(trials, encoding.correlation)
    gaps = expected.each(_score_gap, *(x[repeated] for x in cells))

    found = score_residuals(expected, parts.cells, np.arange(len(parts.subjects)))
    places, size = subject * traits.shape[2] + trait, traits[0].size
    information = np.bincount(places, found.slope**2 * found.information, size).reshape(
        traits[0].shape
    )
    information += 1 / (traits.var((0, 1)) + 1e-12)
    step = np.bincount(places[repeated], gaps, size).reshape(information.shape) / information
    step *= np.maximum(1 - _NEGLIGIBLE**2 / (step**2 * information + 1e-30), 0)
    if not step.any():
        return record.values

    moved, mean, unit = _moved(record, draws, step[None])
    mean, unit = (x[:, encoding.trait[0]] for x in (mean, unit))
    slopes = draws.get("discrimination", np.ones((), mean.dtype))
    moved["intercept"] = draws["intercept"] + slopes * mean
    if "discrimination" in draws:
        moved["discrimination"] = slopes * unit
    return record.values | _by_chain(record, moved)
