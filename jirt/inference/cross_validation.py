"""Which model predicts hidden cells best, by refitting."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from jirt.data.direction import as_recorded, complemented_items
from jirt.data.responses import Responses, parts_of
from jirt.data.sparse import from_entries
from jirt.inference.batches import posteriors, summed_up
from jirt.inference.fitting import check_options
from jirt.models.base import Model
from jirt.models.registry import model_for
from jirt.posterior.calibration import calibration_error
from jirt.posterior.contest import Contest, named, standings, verdict
from jirt.posterior.pointwise import CellList, chunks, log_mean_exp
from jirt.posterior.result import Posterior
from jirt.posterior.review import check_counts
from jirt.support.errors import (
    DataError,
    check_count,
    warn,
)
from jirt.support.progress import tracked
from jirt.support.text import counted, quoted


def cross_validate(
    data: Responses,
    models: Model | str | Iterable[Model | str] | Mapping[str, Model | str],
    *,
    folds: int = 5,
    seed: int = 0,
    method: str = "laplace",
    draws: int = 1000,
) -> Contest:
    """Hide each fold of the observed cells in turn, fit the rest, and predict it.

    A cell is hidden with all its trials, and every model sees the same folds. A model's folds
    are fitted as one batch.

    Parameters
    ----------
    models
        A model or its name, a list of them, or a mapping from the names to show.
    method, draws
        As in `jirt.fit`.

    Returns
    -------
    Contest
        Its ``table`` is by model, best first. ``elpd`` is the log predictive density of the hidden
        cells and ``elpd_diff`` its difference from the best, each with a standard error (``_se``);
        ``log_loss`` is ``-elpd`` a cell. ``accuracy``, ``brier`` and ``calibration_error`` judge
        the predicted chance of each hidden trial.

    Warns
    -----
    FitWarning
        Once, with a summary, if any of the fits was doubtful.
    """
    check_count("folds", folds, minimum=2)
    settings = check_options(method, draws, seed)
    data = Responses(as_recorded(parts_of(data)))
    cells = CellList.of(parts_of(data).cells)
    entries = named(models, "models", lambda model: model_for(data, model).name)
    for model in entries.values():
        check_counts(model_for(data, model))  # before a bad last model costs the others' fits
    if folds > cells.size:
        raise DataError(f"folds={folds} exceeds the {cells.size:,} observed cells; use fewer.")

    fold_of = deal(cells, folds, seed)
    densities, chances = ({name: np.empty(cells.size) for name in entries} for _ in range(2))
    raised: list[tuple[str, str]] = []
    for name, model in entries.items():
        places = [f"{quoted(name)}, fold {fold + 1} of {folds}" for fold in range(folds)]
        training = (_only(data, cells.take(fold_of != fold)) for fold in range(folds))
        fits = posteriors(zip(places, training, strict=True), model, method, settings, seed)
        for fold, post in enumerate(tracked(f"Fitting {name}", fits, folds)):
            raised += [(name, text) for text in post.diagnostics["warnings"]]
            hidden = fold_of == fold
            densities[name][hidden], chances[name][hidden] = _predict(
                post, cells.take(hidden), places[fold]
            )

    scores = pd.DataFrame({name: _scores(chance, cells) for name, chance in chances.items()})
    table = standings(densities, cells.size, cells.size).join(scores.T)
    doubts = summed_up(raised, folds * len(entries))
    for doubt in doubts:
        warn(doubt)
    basis = f"{counted(cells.size, 'cell')}, each hidden once in {folds} folds."
    return Contest(table, [*verdict(table), basis], folds=int(folds), warnings=doubts)


def deal(cells: CellList, folds: int, seed: int) -> np.ndarray:
    """Each cell's fold. An item's cells are dealt in turn, so that no fold takes all of them."""
    order = np.argsort(cells.item + np.random.default_rng(seed).random(cells.size))
    fold_of = np.empty(cells.size, np.min_scalar_type(folds))
    fold_of[order] = np.arange(cells.size) % folds
    return fold_of


def _only(data: Responses, kept: CellList) -> Responses:
    parts, flat = parts_of(data), kept.item.astype(np.int64) * data.shape[0] + kept.subject
    cells = from_entries(flat, kept.successes, kept.trials, parts.cells.shape)
    return Responses(parts._replace(cells=cells))


def _predict(post: Posterior, cells: CellList, place: str) -> np.ndarray:
    """Each cell's log predictive density and mean score (rows)."""
    flipped = complemented_items(parts_of(post.data))[cells.item]
    cells = cells._replace(
        successes=np.where(flipped, cells.trials - cells.successes, cells.successes)
    )
    walk = chunks(post.model.likelihood, post._parameters(), cells, f"Predicting {place}")
    density, mean = np.hstack([(log_mean_exp(x.log_likelihood), x.mean.mean(1)) for x in walk])
    return np.array([density, np.where(flipped, 1 - mean, mean)])


def _scores(chance: np.ndarray, cells: CellList) -> dict[str, float]:
    right, wrong, trials = cells.successes, cells.trials - cells.successes, cells.trials.sum()
    return {
        "accuracy": np.where(chance >= 0.5, right, wrong).sum() / trials,
        "brier": (right * (1 - chance) ** 2 + wrong * chance**2).sum() / trials,
        "calibration_error": calibration_error(chance, cells.successes, cells.trials),
    }
