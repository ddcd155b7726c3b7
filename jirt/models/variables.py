"""The dimensions of the variables in a posterior. A model may give some of them more."""

DIMS = {
    "ability": ("subject",),
    "factor": ("subject", "dim"),
    "benchmark_ability": ("subject", "benchmark"),
    "metric_ability": ("subject", "metric"),
    "source_ability": ("subject", "source"),
    "interaction": ("answer",),
    "discrimination": ("item",),
    "loading": ("item", "dim"),
    "intercept": ("item",),
    "threshold": ("item", "category"),
    "difficulty": ("item",),
    "guessing": ("item",),
    "ceiling": ("item",),
    "loading_scale": ("dim",),
    "subject_effect": ("subject_term",),
    "item_effect": ("item_term",),
    "subject_variance_explained": ("subject_covariate",),
    "item_variance_explained": ("item_covariate",),
}


def of_units(name: str) -> bool:
    """Whether each subject or each item has its own value of a variable."""
    return bool({"subject", "item"} & set(DIMS.get(name, ())))
