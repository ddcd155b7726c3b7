"""Which model predicts hidden cells best, by refitting."""

import re
import warnings
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from jirt.data.cells import Cells
from jirt.data.responses import Responses, parts_of
from jirt.inference.fitting import METHODS, fit
from jirt.models.base import Model
from jirt.models.registry import model_for
from jirt.posterior.calibration import calibration_error
from jirt.posterior.contest import Contest, named, standings, verdict
from jirt.posterior.pointwise import CellList, chunks, log_mean_exp
from jirt.posterior.result import Posterior
from jirt.posterior.review import check_counts
from jirt.support.errors import (
    DataError,
    FitWarning,
    check_choice,
    check_count,
    check_seed,
    located,
    warn,
)
from jirt.support.text import counted, listed, quoted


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

    A cell is hidden with all its trials, and every model sees the same folds.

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
    check_seed(seed)
    check_choice("method", method, METHODS)
    check_count("draws", draws, minimum=8)
    cells = CellList.of(parts_of(data).cells)
    entries = named(models, "models", lambda model: model_for(data, model).name)
    for model in entries.values():
        check_counts(model_for(data, model))  # before a bad last model costs the others' fits
    if folds > cells.size:
        raise DataError(f"folds={folds} exceeds the {cells.size:,} observed cells; use fewer.")

    fold_of = deal(cells, folds, seed)
    densities, chances = ({name: np.empty(cells.size) for name in entries} for _ in range(2))
    raised: list[tuple[str, str]] = []
    for fold in range(folds):
        hidden = fold_of == fold
        held = cells.take(hidden)
        training = _without(data, held)
        for name, model in entries.items():
            place = f"{quoted(name)}, fold {fold + 1} of {folds}"
            with located(place), warnings.catch_warnings():
                warnings.simplefilter("ignore", FitWarning)
                post = fit(training, model, method=method, draws=draws, seed=seed)
            raised += [(name, text) for text in post.diagnostics["warnings"]]
            densities[name][hidden], chances[name][hidden] = _predict(post, held, place)

    scores = pd.DataFrame({name: _scores(chance, cells) for name, chance in chances.items()})
    table = standings(densities, cells.size, cells.size).join(scores.T)
    doubts = _summary(raised, folds * len(entries))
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


def _without(data: Responses, held: CellList) -> Responses:
    parts = parts_of(data)
    totals, trials = parts.cells.totals.copy(), parts.cells.trials.copy()
    totals[held.item, held.subject] = trials[held.item, held.subject] = 0
    return Responses(parts._replace(cells=Cells.from_totals(totals, trials)))


def _predict(post: Posterior, cells: CellList, place: str) -> np.ndarray:
    """Each cell's log predictive density and mean score (rows)."""
    walk = chunks(post.model._family, post._parameters(), cells, f"Predicting {place}")
    return np.hstack([(log_mean_exp(x.log_likelihood), x.mean.mean(1)) for x in walk])


def _scores(chance: np.ndarray, cells: CellList) -> dict[str, float]:
    right, wrong, trials = cells.successes, cells.trials - cells.successes, cells.trials.sum()
    return {
        "accuracy": np.where(chance >= 0.5, right, wrong).sum() / trials,
        "brier": (right * (1 - chance) ** 2 + wrong * chance**2).sum() / trials,
        "calibration_error": calibration_error(chance, cells.successes, cells.trials),
    }


def _summary(raised: list[tuple[str, str]], fits: int) -> list[str]:
    """One text, with the first warning of each kind. Kinds differ in their opening words."""
    kinds: dict[tuple[str, ...], list[tuple[str, str]]] = {}
    for name, text in raised:
        opening = re.findall("[A-Za-z]+", text.partition("(")[0])[:4]
        kinds.setdefault(tuple(word.rstrip("s") for word in opening), []).append((name, text))
    parts = [
        f"{counted(len(alike), 'warning')} under {listed(dict(alike))}, the first: {alike[0][1]}"
        for alike in kinds.values()
    ]
    return [f"Some of the {fits} fits were doubtful. {' '.join(parts)}"] if parts else []
