"""The item response curve: from named parameters to the log-odds of a right answer."""

from collections.abc import Mapping

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

_FLAT_BEYOND = 30.0  # logits; further out, the squares in a derivative would overflow


def with_asymptotes(logit: Array, values: Mapping[str, Array]) -> Array:
    """The log-odds of ``guessing + (ceiling - guessing) * sigmoid(logit)``, elementwise."""
    if "guessing" not in values:
        return logit
    guessing, ceiling = values["guessing"], values.get("ceiling", 1.0)
    odds = jnp.exp(jnp.clip(logit, -_FLAT_BEYOND, _FLAT_BEYOND))
    return jnp.log((ceiling * odds + guessing) / ((1 - ceiling) * odds + (1 - guessing)))


def log_odds(
    values: Mapping[str, Array], offset: Array | float = 0.0
) -> Float[Array, "subject item"]:
    """Every subject's log-odds on every item, from one draw of any model's parameters."""
    logit = values["ability"][:, None]
    if "item_benchmark" in values:
        logit = values["benchmark_ability"][:, values["item_benchmark"]]
    if "discrimination" in values:
        logit = logit * values["discrimination"][None]
    logit = logit + values["intercept"][None] + offset
    if "factor" in values:
        logit += jnp.matmul(values["factor"], values["loading"].T, precision="highest")
    asymptotes = {name: values[name][None] for name in ("guessing", "ceiling") if name in values}
    return with_asymptotes(logit, asymptotes)
