"""Point estimates."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jirt.arrays import Array
from jirt.arrays.backend import to_device
from jirt.data.comparisons import Comparisons
from jirt.data.responses import Responses
from jirt.data.sources import Sources
from jirt.models.base import Model
from jirt.models.standardise import difficulty
from jirt.models.starts import start_values
from jirt.posterior.comparison_observations import predict_pairs
from jirt.posterior.record import Record
from jirt.posterior.review import extent, summary_lines
from jirt.posterior.score_observations import predicted_table
from jirt.support.plots import BLUE, plotted
from jirt.support.results import as_html
from jirt.support.text import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Estimate:
    """One value for each parameter, from `jirt.estimate` or `jirt.cbmm`. Immutable."""

    __slots__ = (
        "_data",
        "_diagnostics",
        "_items",
        "_loss",
        "_model",
        "_predictor",
        "_sites",
        "_subjects",
        "_values",
    )

    def __init__(
        self,
        model: Model,
        data: Responses | Sources,
        tables: tuple[pd.DataFrame, pd.DataFrame],
        values: Mapping[str, np.ndarray],
        predictor: Mapping[str, np.ndarray],
        sites: Mapping[str, np.ndarray] | None,
        loss: np.ndarray,
        diagnostics: Mapping[str, Any],
    ) -> None:
        self._model, self._data, self._sites = model, data, sites
        self._subjects, self._items = tables
        # The model's parameters, and those that predict. They differ for cBMM's several factors.
        self._values, self._predictor = dict(values), dict(predictor)
        self._loss, self._diagnostics = loss, dict(diagnostics)

    @property
    def model(self) -> Model:
        """The model that was fitted."""
        return self._model

    @property
    def subjects(self) -> pd.DataFrame:
        """``ability`` by subject; with several dimensions or from `cbmm`, also ``factor_k``.

        With several metrics or benchmarks, each has a column ``ability_<name>``.
        """
        return self._subjects.copy()

    @property
    def items(self) -> pd.DataFrame:
        """``discrimination``, ``intercept``, ``difficulty`` and ``informative`` by item.

        Also ``guessing``, ``ceiling``, ``loading_k`` and ``threshold_k`` where the model has them,
        and ``offset`` from `cbmm`. With several metrics the first two are means over columns such
        as ``intercept_<name>``.

        An item is not informative where all its answers are alike, or its slope is 0.
        """
        items = self._items.copy()
        columns = {name: items[name].to_numpy() for name in ("discrimination", "intercept")}
        items.insert(2, "difficulty", difficulty(columns))
        return items

    @property
    def loss(self) -> np.ndarray:
        """The objective at each sweep. It never rises."""
        return self._loss.copy()

    @property
    def converged(self) -> bool:
        """Whether the loss settled before the limit on sweeps."""
        return bool(self._diagnostics["converged"])

    @property
    def diagnostics(self) -> dict[str, Any]:
        """How the fit went. ``warnings`` holds the text of every `FitWarning` it raised."""
        return deepcopy(self._diagnostics)

    def predict(
        self,
        comparisons: Comparisons | None = None,
        *,
        metric: str | None = None,
        subjects: Iterable[object] | None = None,
        items: Iterable[object] | None = None,
    ) -> Any:
        """Return the expected scores, or each comparison's chance, as `Posterior.predict` does."""
        draw = {name: np.asarray(x)[None, None] for name, x in self._predictor.items()}
        record = Record(self._data, self._model, draw, {}, {}, {})
        if comparisons is not None:
            return predict_pairs(record, comparisons)
        return predicted_table(record, metric, subjects, items)

    def init_values(self) -> dict[str, Array]:
        """Return a start for each site of ``jirt.numpyro_model(data, self.model)``.

        They are on the model's own scale. Pass them to ``numpyro.infer.init_to_value(values=...)``.
        """
        from jirt.models.program import with_program

        return to_device(
            dict(self._sites or start_values(with_program(self._model), self._values))  # type: ignore[arg-type]
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the loss at each sweep, on new axes unless `ax` is given."""

        def draw(ax: "Axes") -> None:
            ax.plot(np.arange(len(self._loss)) + 1, self._loss, ".-", color=BLUE)
            ax.locator_params("x", integer=True)
            ax.set(xlabel="sweep", ylabel="loss")

        return plotted(draw, (6.5, 4.5), ax)

    def _repr_html_(self) -> str:
        ranked = self._subjects.sort_values("ability", ascending=False)
        return as_html(repr(self).split("\n"), ranked)

    def __repr__(self) -> str:
        status = "converged" if self.converged else "NOT converged"
        head = (
            f"Estimate: {self._model.name} by {self._diagnostics['method']}, "
            f"{extent(len(self._subjects), len(self._items))}, "
            f"{status} after {counted(len(self._loss), 'sweep')}, loss {self._loss[-1]:,.1f}"
        )
        return summary_lines(head, self._diagnostics)
