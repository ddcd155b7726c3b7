"""The hierarchical priors that the models share."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

# The hyperparameters that a prior on each subject or item takes the place of.
GOVERNS = {
    "ability": ("ability_scale",),
    "discrimination": ("discrimination_scale", "item_correlation"),
    "intercept": ("intercept_mean", "intercept_scale", "item_correlation"),
    "guessing": ("guessing_median", "guessing_scale"),
    "ceiling": ("slip_median", "slip_scale"),
}

# Where a search starts, for those hyperparameters that should not start at 0 on the real line.
STARTS = {
    "guessing_median": 0.1,
    "guessing_scale": 0.4,
    "slip_median": 0.04,
    "slip_scale": 0.4,
    "loading_scale": 0.5,
}

# With these values, a coordinate whose hyperparameters are gone is standard normal.
STANDARD: dict[str, Any] = {
    site: {"scale": 1.0, "median": 0.5}.get(site.rpartition("_")[2], 0.0)
    for sites in GOVERNS.values()
    for site in sites
}


def level_hyperpriors() -> dict[str, "Distribution"]:
    """Priors, in logits, on how far subjects differ and on how hard items are."""
    from numpyro import distributions as dist

    return {
        # No mass near 0: two subjects are never pooled into one for lack of a third.
        "ability_scale": dist.InverseGamma(2.0, 3.0),
        # Heavy tails: for subjects that nearly always agree, items lie far out.
        "intercept_mean": dist.StudentT(3.0, 0.0, 2.5),
        "intercept_scale": dist.LogNormal(0.5, 0.75),
    }


def scaled_beta(first: float, second: float, low: float, high: Any) -> "Distribution":
    from numpyro import distributions as dist

    stretch = dist.transforms.AffineTransform(low, high - low, dist.constraints.unit_interval)
    return dist.TransformedDistribution(dist.Beta(first, second), stretch)
