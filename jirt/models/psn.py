"""PSN-IRT: a four-parameter curve whose parameters come from two small networks."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

from jirt.models.base import Model
from jirt.support.errors import DataError, check_choice, check_count, check_positive


@dataclass(frozen=True, kw_only=True, repr=False)
class PSN(Model):
    """PSN-IRT, ``"psn"``: ``guessing + (ceiling - guessing) * sigmoid(logit)``, by a network.

    One branch takes a subject's id and features to its ``ability``. The other takes an item's to
    its ``discrimination``, ``intercept``, ``guessing`` and ``ceiling``. `jirt.estimate` trains
    them, and `jirt.fit` adds a posterior on their last layers. It has no NumPyro sites.

    Parameters
    ----------
    hidden
        The ReLU units in each branch.
    posterior
        ``"joint"`` samples every parameter. ``"scoped"`` is the Laplace posterior of
        Laplace-PSN-IRT, which holds discrimination, guessing and ceiling at their trained values.
    item_features, subject_features
        The names of columns from `Responses.annotate` that hold numbers, or vectors of one length
        such as embeddings. Values may be missing.
    learning_rate
        Adam's. It takes one step an epoch.
    max_epochs, patience
        Training stops once `patience` epochs bring no gain; or at `max_epochs`, with a warning.
    validation
        The share of cells set aside for early stopping and the calibration error, up to 100,000
        cells. They rejoin the others for the result. At 0 the training loss is watched instead.
    """

    hidden: int = 64
    posterior: str = "joint"
    item_features: str | Sequence[str] = ()
    subject_features: str | Sequence[str] = ()
    learning_rate: float = 0.03
    max_epochs: int = 1000
    patience: int = 20
    validation: float = 0.1

    name = "psn"
    _free_slopes = True

    def __post_init__(self) -> None:
        if self.priors:
            raise DataError(
                "model 'psn' has no sites to put `priors` on; '4pl' has the same curve."
            )
        super().__post_init__()
        check_choice("posterior", self.posterior, ("scoped", "joint"))
        check_positive("learning_rate", self.learning_rate)
        if not isinstance(self.validation, Real) or not 0 <= float(self.validation) <= 0.5:
            raise DataError(f"validation={self.validation!r} must be a share from 0 to 0.5.")
        for option in ("hidden", "max_epochs", "patience"):
            check_count(option, getattr(self, option))
            object.__setattr__(self, option, int(getattr(self, option)))
        for option in ("learning_rate", "validation"):
            object.__setattr__(self, option, float(getattr(self, option)))
        for option in ("item_features", "subject_features"):
            object.__setattr__(self, option, _column_names(option, getattr(self, option)))

    def _held(self) -> list[str]:
        return ["ceiling", "discrimination", "guessing"] if self.posterior == "scoped" else []


def _column_names(option: str, value: object) -> tuple[str, ...]:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise DataError(
            f"{option} got a {type(value).__name__} that is not a column's name or a list of "
            "names; attach the values with data.annotate, and name their columns here."
        )
    return tuple(dict.fromkeys(map(str, names)))
