"""The linear predictor and the item response curve, from named parameters."""

from collections.abc import Mapping

from jirt.arrays import Array, Float, xp
from jirt.arrays.functions import einsum
from jirt.models.variables import DIMS, of_units

_FLAT_BEYOND = 30.0  # logits; further out, the squares in a derivative would overflow


def with_asymptotes(logit: Array, values: Mapping[str, Array]) -> Array:
    """The log-odds of ``guessing + (ceiling - guessing) * sigmoid(logit)``, elementwise."""
    if "guessing" not in values:
        return logit
    guessing, ceiling = values["guessing"], values.get("ceiling", 1.0)
    odds = xp.exp(xp.clip(logit, -_FLAT_BEYOND, _FLAT_BEYOND))
    return xp.log((ceiling * odds + guessing) / ((1 - ceiling) * odds + (1 - guessing)))


def asymptote_rates(logit: Array, values: Mapping[str, Array]) -> tuple[Array, dict[str, Array]]:
    """The derivatives of `with_asymptotes`: in the logit, and in each asymptote."""
    if "guessing" not in values:
        return xp.ones_like(xp.asarray(logit), shape=(1,) * logit.ndim), {}
    guessing, ceiling = values["guessing"], values.get("ceiling", 1.0)
    odds = xp.exp(xp.clip(logit, -_FLAT_BEYOND, _FLAT_BEYOND))
    share = 1 / (ceiling * odds + guessing) / ((1 - ceiling) * odds + (1 - guessing))
    by_floor = share * (1 + odds)
    return share * odds * (ceiling - guessing), {"guessing": by_floor, "ceiling": by_floor * odds}


def linear_predictor(values: Mapping[str, Array]) -> Array:
    """``discrimination * ability + intercept + loading . factor``, of arrays that broadcast.

    The last two have the further dimensions last.
    """
    logit = values["ability"]
    if "discrimination" in values:
        logit = logit * values["discrimination"]
    if "factor" in values:
        logit = logit + einsum("...k,...k->...", values["factor"], values["loading"])
    return logit + values["intercept"]


def log_odds(
    values: Mapping[str, Array], offset: Array | float = 0.0
) -> Float[Array, "subject item"]:
    """Every subject's log-odds on every item, from one draw of any model's parameters."""
    table = {
        name: x[:, None] if DIMS[name][0] == "subject" else x[None]
        for name, x in values.items()
        if of_units(name)
    }
    return with_asymptotes(linear_predictor(table) + offset, table)
