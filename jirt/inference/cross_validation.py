"""Which model predicts hidden cells best, by refitting."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jirt.data.comparisons import Comparisons
from jirt.data.responses import Responses, parts_of
from jirt.data.rewards import Rewards
from jirt.data.sampling import Sampling
from jirt.data.sources import Data
from jirt.data.sparse import from_entries
from jirt.inference.batches import posteriors, summed_up
from jirt.inference.fitting import check_options
from jirt.models.base import Model
from jirt.models.registry import data_for, model_for, resolve
from jirt.posterior.calibration import calibration_error
from jirt.posterior.comparison_observations import comparison_units
from jirt.posterior.encoding import common_bins, make_encoding
from jirt.posterior.model_comparison import BINNED, ModelComparison, named, standings, verdict
from jirt.posterior.observations import log_mean_exp
from jirt.posterior.result import view_of
from jirt.posterior.review import UNSCORED
from jirt.posterior.score_observations import cell_units
from jirt.posterior.view import recorded_sources
from jirt.support.errors import DataError, check_choice, check_count, warn
from jirt.support.progress import tracked
from jirt.support.text import counted, quoted

_NOUNS = {"static": "cell", "rewards": "reward", "votes": "vote"}


def cross_validate(
    data: Data,
    models: Model | str | Iterable[Model | str] | Mapping[str, Model | str],
    *,
    folds: int = 5,
    hold_out: str = "cells",
    seed: int = 0,
    method: str = "laplace",
    draws: int = 1000,
    backend: str = "auto",
) -> ModelComparison:
    """Hide each fold of the observed cells in turn, fit the rest, and predict it.

    A cell is hidden with all its trials and metrics; a vote or a reward counts as a cell. Every
    model sees the same folds, which are fitted as one batch, and is judged as in `jirt.compare`.

    Parameters
    ----------
    models
        A model or its name, a list of them, or a mapping from the names to show.
    hold_out
        ``"items"`` or ``"subjects"`` hides each of those whole, so that only its covariates can
        predict it. An item goes with its cluster. The standard errors then count those units.
    method, draws, backend
        As in `jirt.fit`.

    Returns
    -------
    ModelComparison
        Its ``table`` is by model, best first. ``elpd`` is the log predictive density of the hidden
        cells and ``elpd_diff`` its difference from the best, each with a standard error (``_se``);
        ``log_loss`` is ``-elpd`` a cell. ``accuracy``, ``auc``, ``brier`` and
        ``calibration_error`` judge the predicted chance of each hidden right or wrong answer. Other
        data of one metric have ``rmse`` instead, that of the predicted score in the first source.

    Warns
    -----
    FitWarning
        Once, with a summary, if any of the fits was doubtful.
    """
    check_count("folds", folds, minimum=2)
    check_choice("hold_out", hold_out, ("cells", "items", "subjects"))
    settings = check_options(method, draws, seed)
    sources = recorded_sources(data)
    data = list(sources.values())
    entries = named(models, "models", lambda model: model_for(data, model).name)
    # Settled at once, before a bad last model costs the others' fits.
    settled = {name: model_for(data, model) for name, model in entries.items()}
    units = {source: _units(x) for source, x in sources.items()}
    sizes = [len(x["item"]) for x in units.values()]
    if folds > min(sizes):
        raise DataError(f"folds={folds} exceeds the {min(sizes):,} observed cells; use fewer.")
    whole = None if hold_out == "cells" else _whole_units(sources, units, hold_out, folds)
    if whole is None:
        fold_of = {source: deal(x["item"], folds, seed) for source, x in units.items()}
    else:
        fold_of = {"static": deal(np.zeros(whole.max() + 1), folds, seed)[whole]}
    (first, cells), bins, is_counted = next(iter(units.items())), None, False
    trials = cells.get("trials", np.ones(cells["totals"].shape))
    scores = np.where(trials > 0, cells["totals"] / np.maximum(trials, 1), np.nan)
    if first == "static":
        encodings = [make_encoding(x, data_for(data[0], x), {}) for x in settled.values()]
        bins = common_bins(encodings, [cells["item"]] * len(encodings), scores, trials)
        is_counted = all(x.counted for x in encodings)

    def without(fold: int) -> Data:
        kept = [_only(sources[k], units[k], x != fold) for k, x in fold_of.items()]
        return kept if kept[1:] else kept[0]

    expected = () if whole is None else UNSCORED  # Each fold leaves some units without scores.
    densities, extras, raised = {}, {}, list[tuple[str, str]]()
    for name, model in entries.items():
        places = [f"{quoted(name)}, fold {fold + 1} of {folds}" for fold in range(folds)]
        training = map(without, range(folds))
        model = _with_scales(model, settled[name])
        batch = zip(places, training, strict=True)
        fits = posteriors(batch, model, method, settings, seed, backend=backend)
        density, mean = {k: np.empty(len(x)) for k, x in fold_of.items()}, np.empty(scores.shape)
        for fold, post in enumerate(tracked(f"Fitting {name}", fits, folds)):
            raised += [
                (name, x) for x in post.diagnostics["warnings"] if not x.startswith(expected)
            ]
            for source, dealt in fold_of.items():
                hidden = dealt == fold
                own = view_of(post).observations(source, sources[source], True).take(hidden)
                own = own.coarsened(bins and (bins[0][:, hidden], bins[1][:, hidden]))
                walk = own.log_likelihood(f"Predicting {places[fold]}")
                density[source][hidden] = np.concatenate([log_mean_exp(x) for _, x in walk])
                if source == first and len(scores) == 1:
                    mean[:, hidden] = own.recorded(own.moments()[0] / own.trials)
        densities[name] = np.concatenate(list(density.values()))
        if is_counted:
            extras[name] = _scores(mean[0], cells["totals"][0], trials[0])
        elif len(scores) == 1:
            extras[name] = {"rmse": np.sqrt(np.mean((mean - scores) ** 2))}

    count = sum(sizes) if whole is None else int(whole.max()) + 1
    if whole is not None:
        densities = {name: np.bincount(whole, x) for name, x in densities.items()}
    table = standings(densities, count, sum(sizes)).join(pd.DataFrame(extras).T)
    warnings = summed_up(raised, folds * len(entries))
    for text in warnings:
        warn(text)
    what = " and ".join(counted(size, _NOUNS[x]) for size, x in zip(sizes, sources, strict=True))
    how = "" if whole is None else f", with the rest of its {hold_out[:-1]}"
    basis = f"{what}, each hidden once in {folds} folds{how}." + (f" {BINNED}" if bins else "")
    return ModelComparison(table, [*verdict(table), basis], folds=int(folds), warnings=warnings)


def deal(item: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Each cell's fold. An item's cells are dealt in turn, so that no fold takes all of them."""
    order = np.argsort(item + np.random.default_rng(seed).random(len(item)))
    fold_of = np.empty(len(item), np.min_scalar_type(folds))
    fold_of[order] = np.arange(len(item)) % folds
    return fold_of


def _whole_units(
    sources: dict[str, Any], units: dict[str, Any], hold_out: str, folds: int
) -> np.ndarray:
    """The number of each cell's subject, or of its item's cluster, among those with scores."""
    if list(sources) != ["static"]:
        raise DataError(f"hold_out={hold_out!r} takes scores alone; for comparisons, use 'cells'.")
    own = units["static"][hold_out[:-1]]
    if hold_out == "items":
        own = Sampling.of(sources["static"].item_metadata).cluster[own]
    found, numbers = np.unique(own, return_inverse=True)
    if folds > len(found):
        raise DataError(
            f"folds={folds} exceeds the {len(found):,} {hold_out} or clusters; use fewer."
        )
    return numbers


def _with_scales(given: Model | str, settled: Model) -> Model | str:
    """Every fold takes the scales of all the data, so that no hidden score lies outside them."""
    names = [x for x in ("scale", "resolution", "categories") if getattr(settled, x, None)]
    if not names:
        return given
    model = resolve(settled.name if given is None else given)
    return replace(model, **{x: getattr(settled, x) for x in names})


def _units(data: Responses | Comparisons) -> dict[str, np.ndarray]:
    return cell_units(parts_of(data)) if isinstance(data, Responses) else comparison_units(data)


def _only(data: Any, units: dict[str, np.ndarray], kept: np.ndarray) -> Responses | Comparisons:
    """The data with only some of their units, and with all their ids."""
    item, subject = units["item"][kept], units["subject"][kept]
    if isinstance(data, Responses):
        parts, (totals, trials) = parts_of(data), (units[x][:, kept] for x in ("totals", "trials"))
        flat = (np.arange(len(trials))[:, None] * data.shape[1] + item) * data.shape[0] + subject
        cells = from_entries(flat.ravel(), totals.ravel(), trials.ravel(), parts.cells.shape)
        return Responses(parts._replace(cells=cells))
    if isinstance(evidence := data._contents.evidence, Rewards):
        values = np.full_like(evidence.values, np.nan)
        values[item, subject] = evidence.values[item, subject]
        return Comparisons(data._contents._replace(evidence=replace(evidence, values=values)))
    return Comparisons(data._contents._replace(evidence=evidence.take(kept)))


def _scores(chance: np.ndarray, right: np.ndarray, trials: np.ndarray) -> dict[str, float]:
    wrong, place = trials - right, np.unique(chance, return_inverse=True)[1]
    hits, misses = (np.bincount(place, x) for x in (right, wrong))
    pairs = hits.sum() * misses.sum()
    return {
        "accuracy": np.where(chance >= 0.5, right, wrong).sum() / trials.sum(),
        "auc": hits @ (misses.cumsum() - misses / 2) / pairs if pairs else np.nan,
        "brier": (right * (1 - chance) ** 2 + wrong * chance**2).sum() / trials.sum(),
        "calibration_error": calibration_error(chance, right, trials),
    }
