"""Point estimates."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import jax
import numpy as np
import pandas as pd

from jirt.models.base import Model
from jirt.models.scale import difficulty
from jirt.support.text import counted, printable


class Estimate:
    """One value for each parameter, from `jirt.estimate` or `jirt.cbmm`. Immutable."""

    __slots__ = ("_diagnostics", "_items", "_loss", "_model", "_subjects", "_vectors")

    def __init__(
        self,
        model: Model,
        subjects: pd.DataFrame,
        items: pd.DataFrame,
        vectors: tuple[np.ndarray, np.ndarray],
        loss: np.ndarray,
        diagnostics: Mapping[str, Any],
    ) -> None:
        self._model, self._subjects, self._items = model, subjects, items
        self._vectors, self._loss, self._diagnostics = vectors, loss, dict(diagnostics)

    @property
    def model(self) -> Model:
        """The model that was fitted."""
        return self._model

    @property
    def subjects(self) -> pd.DataFrame:
        """``ability`` by subject; from `cbmm`, also ``factor_1`` and so on."""
        return self._subjects.copy()

    @property
    def items(self) -> pd.DataFrame:
        """``discrimination``, ``intercept``, ``difficulty`` and ``informative`` by item.

        From `cbmm`, also ``offset``, ``loading_1`` and so on. An item is not informative where
        all its answers are alike, or its slope is exactly 0.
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

    def predict(self) -> pd.DataFrame:
        """Return the expected score of every subject on every item."""
        logit = self._vectors[0] @ self._vectors[1].T
        scores = np.array(self._model._family.mean(jax.device_put(logit)), np.float64)
        return pd.DataFrame(
            scores, self._subjects.index.copy(), self._items.index.copy(), copy=False
        )

    def __repr__(self) -> str:
        status = "converged" if self.converged else "NOT converged"
        head = (
            f"Estimate: {self._model.name} by {self._diagnostics['method']}, "
            f"{counted(len(self._subjects), 'subject')} x {counted(len(self._items), 'item')}, "
            f"{status} after {counted(len(self._loss), 'sweep')}, loss {self._loss[-1]:,.1f}"
        )
        return "\n  warning: ".join([head, *map(printable, self._diagnostics["warnings"])])
