"""What every model has: a name, a family, and the options that all of them take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from jirt.data.cells import Cells
from jirt.data.direction import as_names, reversed_items
from jirt.data.parts import Parts
from jirt.likelihoods.binomial import REPEAT_SITE, Binomial
from jirt.models.user_priors import UserPriors
from jirt.models.variables import DIMS
from jirt.support.errors import DataError, check_choice
from jirt.support.text import listed

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

# Among fewer subjects the spread of abilities is too uncertain to serve as a unit.
FEWEST_SUBJECTS_TO_SCALE = 5


# Where a site's prior must lie. Any other may be anywhere on the real line.
_RANGES = {
    "_scale": (0.0, float("inf")),
    "noise": (0.0, float("inf")),
    "gap_median": (0.0, float("inf")),
    "discrimination_median": (0.0, float("inf")),
    "gamma": (0.0, float("inf")),
    "_weight": (0.0, float("inf")),
    "guessing_median": (0.0, 1.0),
    "slip_median": (0.0, 1.0),
    "item_correlation": (-1.0, 1.0),
    REPEAT_SITE: (0.0, 1.0),
    "guessing": (0.0, 1.0),
    "ceiling": (0.0, 1.0),
}


@dataclass(frozen=True, kw_only=True, repr=False)
class Model:
    """Instances are hashable, and static under JIT.

    The members with an underscore are for jirt's own engines and may change. They read the data
    as `Parts`, or in a model of comparisons as `Sources`.
    """

    priors: "Mapping[str, Distribution] | None" = field(default_factory=lambda: UserPriors(None))
    repeats: str = "correlated"
    lower_is_better: bool | Sequence[str] | None = None

    name: ClassVar[str]
    likelihood: ClassVar[Binomial] = Binomial()
    _free_slopes: ClassVar[bool]

    def __post_init__(self) -> None:
        check_choice("repeats", self.repeats, ("correlated", "independent"))
        direction = as_names(self.lower_is_better)
        object.__setattr__(self, "lower_is_better", direction)
        priors = UserPriors(self.priors)
        object.__setattr__(self, "priors", priors)
        if not priors:
            return
        priors.check_sites(self._sites(), self.name)
        for site in priors:
            for ending, bounds in _RANGES.items():
                if site.endswith(ending):
                    priors.check_support(site, *bounds)

    @property
    def _given(self) -> UserPriors:
        assert isinstance(self.priors, UserPriors)
        return self.priors

    def _sites(self) -> list[str]:
        """The sites whose prior can be changed."""
        return []

    def _settled(self, parts: Parts) -> Self:
        """Refuse scores that the model cannot take, and fill in the options left to the data."""
        self._check_one_metric(parts)
        self.likelihood.check(parts)
        return self

    @property
    def _counts_only(self) -> bool:
        """Whether a settled model takes every score as a count of right answers."""
        return True

    def _check_one_metric(self, parts: Parts) -> None:
        if parts.metrics:
            raise DataError(
                f"model {self.name!r} takes one metric, and the data have {listed(parts.metrics)}; "
                "use 'lego-mm', or keep one with `data.select(metrics=[...])` or --metric."
            )

    def _reading(self, parts: Any) -> list[str]:
        """How the scores were taken, where that is not plain."""
        return []

    def _dims_of(self, name: str) -> tuple[str, ...] | None:
        return DIMS.get(name)

    def _coords(self, parts: Any) -> dict[str, pd.Index]:
        """The ids along the model's own dimensions."""
        return {}

    def _mean_scores(self, parts: Any, trait: str | None) -> tuple[np.ndarray, bool]:
        """Each subject's plain score, on one trait or overall, and whether lower is better."""
        scores, is_reversed = parts.cells.subject_scores(), bool(reversed_items(parts).all())
        return 1 - scores if is_reversed else scores, is_reversed

    def _check_shape(self, subjects: int, items: int) -> None:
        """Refuse data too small for the model."""

    def _rescales(self, subjects: int) -> bool:
        """Whether results are standardised to an ability SD of 1, as well as to mean 0."""
        return self._free_slopes and subjects >= FEWEST_SUBJECTS_TO_SCALE

    def _correlates(self, cells: Cells) -> bool:
        """Whether a fit to these cells has a ``repeat_correlation``."""
        return self.repeats == "correlated" and cells.kind != "binary"

    def _held(self) -> list[str]:
        """The parameters that a fit does not draw, and that so have no interval."""
        return []

    def _options(self) -> dict[str, Any]:
        return {option.name: getattr(self, option.name) for option in fields(self)}

    def __repr__(self) -> str:
        usual = type(self)()._options()
        options = (x for x in self._options().items() if not x[0].startswith("_"))
        changed = [f"{name}={x!r}" for name, x in options if x != usual[name]]
        return f"{type(self).__name__}({', '.join(changed)})"
