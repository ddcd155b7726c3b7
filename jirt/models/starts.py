"""From point estimates to values that a model's own sites can take."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jirt.likelihoods.binomial import REPEAT_SITE, Binomial
from jirt.models.irt import Logistic
from jirt.models.links import Link
from jirt.models.predictors import ITEMS, SUBJECTS
from jirt.models.standardise import slopes


def _within(link: Link, value: np.ndarray) -> np.ndarray:
    """Pull values in from the far tails of a prior, or from beyond its support."""
    return np.clip(value, *np.asarray(link(np.array([-3.0, 3.0]))))


def on_model_scale(
    model: Logistic, given: Mapping[str, np.ndarray], mean_slope: float
) -> dict[str, np.ndarray]:
    """Move subjects and items to where the model's priors expect them, and add any they lack."""
    values, priors = dict(given), model._given
    ability, slope = values["ability"], slopes(values)
    shift, stretch = 0.0, max(float(mean_slope), 0.05) if model._free_slopes else 1.0
    if "ability" in priors:
        low, shift, high = np.asarray(priors.link("ability")(np.array([-1.0, 0.0, 1.0])), float)
        if model._free_slopes:
            stretch = (high - low) / 2 / max(ability.std(), 1e-3)
    elif "discrimination" in priors:
        stretch /= float(np.abs(priors.link("discrimination")(np.array([-0.5, 0.5]))).mean())
    values["ability"], values["discrimination"] = ability * stretch + shift, slope / stretch
    values["intercept"] = values["intercept"] - values["discrimination"] * shift
    if getattr(model, "slopes", None) == "positive" and "discrimination" not in priors:
        values["discrimination"] = np.maximum(values["discrimination"], 0.1)

    values.setdefault("guessing", np.full(len(slope), 0.1))
    values["guessing"] = np.clip(values["guessing"], 1e-3, 0.99)
    values |= {site: np.full(len(slope), x) for site, x in model._constants().items()}
    sites = [site for layout in model._predictor.layouts for site in layout]
    for site in sites:
        if site == "ceiling":
            floor = values["guessing"]
            share = (values["ceiling"] - floor) / (1 - floor) if site in values else 0.96
            values[site] = floor + (1 - floor) * np.clip(share, 0.01, 0.999)
        if site in priors:
            values[site] = _within(priors.link(site), values[site])
    return {site: values[site] for site in sites}


def start_values(model: Logistic, given: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A value for every site of the model's program, inside its support."""
    values = on_model_scale(model, given, slopes(given).mean())
    subjects, items = (
        np.asarray(model._predictor.encode(side, values), float) for side in (SUBJECTS, ITEMS)
    )
    found = {"ability_scale": subjects[:, 0].std(), REPEAT_SITE: given.get(REPEAT_SITE)}
    for site, at in model._predictor.layouts[ITEMS].items():
        column = items[:, at]
        name = "slip" if site == "ceiling" else site
        found[f"{name}_scale"] = np.maximum(column.std(0), 0.1)
        found[f"{name}_mean"] = column.mean()
        found[f"{name}_median"] = 1 / (1 + np.exp(column.mean() * (1 if site == "ceiling" else -1)))
    priors: dict[str, Any] = model._build().hyperpriors()
    if REPEAT_SITE in given:
        priors |= Binomial(correlated=True).hyperpriors()
        priors[REPEAT_SITE] = model._given.get(REPEAT_SITE, priors[REPEAT_SITE])
    for site, prior in priors.items():
        values[site] = _within(Link(prior), np.asarray(found.get(site, 0.0)))
    return values
