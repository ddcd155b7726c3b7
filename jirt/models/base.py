"""What every model gives the engines: a family, the free coordinates and a prior."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from jax import Array

from jirt.models.families import Binomial
from jirt.models.gaussians import Gaussian

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

# The coordinates of a subject's vector and of an item's.
SUBJECT_AXES = ("ability", "one")
ITEM_AXES = ("discrimination", "intercept")

# Among fewer subjects the spread of abilities is too uncertain to serve as a unit.
FEWEST_SUBJECTS_TO_SCALE = 5


@dataclass(frozen=True)
class Model(ABC):
    """A bilinear model. Instances are hashable, and static under JIT.

    The members with an underscore are for jirt's own engines and may change.
    """

    name: ClassVar[str]
    _family: ClassVar[Binomial] = Binomial()
    _free_slopes: ClassVar[bool]

    @property
    def _free(self) -> tuple[slice, slice]:
        """The free coordinates of a subject and of an item."""
        return slice(0, 1), slice(0 if self._free_slopes else 1, 2)

    def _rescales(self, subjects: int) -> bool:
        """Whether results are standardised to an ability SD of 1, as well as to mean 0."""
        return self._free_slopes and subjects >= FEWEST_SUBJECTS_TO_SCALE

    @abstractmethod
    def _hyperpriors(self) -> dict[str, "Distribution"]:
        """The prior of each hyperparameter, by site."""

    @abstractmethod
    def _populations(self, hyper: Mapping[str, Array]) -> tuple[Gaussian, Gaussian]:
        """The priors of a subject and of an item, given the hyperparameters."""

    @abstractmethod
    def _describe(self, subjects: Gaussian, items: Gaussian) -> dict[str, Array]:
        """Name the features of two populations: `_populations` in reverse, on any scale."""

    @property
    def _slope_bound(self) -> float:
        """The greatest SD of the slopes, as a multiple of their mean."""
        return 0.0

    def _stricter(self) -> tuple["Model", ...]:
        """Versions to try in turn where ability strays from the scores."""
        return ()
