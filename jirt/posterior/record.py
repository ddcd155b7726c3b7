"""Everything that a posterior holds, and so everything that a saved fit holds."""

from importlib import metadata
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jirt.arrays import backend
from jirt.arrays.backend import NUMPY, jax
from jirt.data.parts import Parts
from jirt.data.responses import Responses, parts_of
from jirt.data.sources import Sources
from jirt.data.sparse import from_entries
from jirt.likelihoods.binomial import REPEAT_SITE
from jirt.models.base import Model
from jirt.models.irt import TwoPL
from jirt.posterior.offset import Offset
from jirt.support.version import VERSION


class History(NamedTuple):
    """What `update` found on the way from the fit before. docs/saved-fits.md has the columns."""

    subjects: pd.DataFrame
    items: pd.DataFrame  # those that were tested for drift


class Record(NamedTuple):
    data: Responses | Sources
    model: Model
    values: dict[str, np.ndarray]  # standardised draws, by chain, draw and unit
    sample_stats: dict[str, np.ndarray]  # by chain and draw; empty unless a sampler ran
    diagnostics: dict[str, Any]
    provenance: dict[str, Any]
    offset: Offset | None = None  # an analyst's own term in the logits
    history: History | None = None

    @property
    def reference(self) -> pd.Index:
        """The subjects that set the origin and the unit: those of the first fit.

        With covariates of subjects, only those that have scores.
        """
        ids = self.data.subjects
        if self.history is not None:
            return ids[self.history.subjects["reference"].reindex(ids).to_numpy(bool)]
        if getattr(self.model, "subject_covariates", None) and isinstance(self.data, Responses):
            return ids[parts_of(self.data).answered[1]]
        return ids

    def pooled(self) -> dict[str, np.ndarray]:
        """The values with the chains end to end, so that their first axis is the draw."""
        return {name: end_to_end(x) for name, x in self.values.items()}


def answers_of(record: Record, everyone: bool = True) -> Record | None:
    """Of a joint fit, the part for the static items, with all the subjects or that source's own."""
    if not isinstance(data := record.data, Sources):
        return record
    if (static := data._members.get("static")) is None:
        return None
    subjects, items = data._places["static"]
    if everyone:
        own = parts_of(static)
        item, subject, totals, trials = own.cells.entries()
        flat = item * np.int64(data.shape[0]) + subjects[subject]
        cells = from_entries(flat, totals, trials, (len(items), data.shape[0]))
        parts = Parts(cells, data.subject_metadata, own.items, own.metric, meaning=own.meaning)
        static, subjects = Responses(parts), np.arange(data.shape[0])
    values = {name: record.values[name][..., items] for name in ("discrimination", "intercept")}
    values |= {name: x for name, x in record.values.items() if name == REPEAT_SITE}
    values["ability"] = record.values["ability"][..., subjects]
    model = TwoPL(slopes="positive", repeats=record.model.repeats)
    offset = record.offset and record.offset.take(subjects, items)
    return record._replace(data=static, model=model, values=values, offset=offset)


def end_to_end(chains: np.ndarray) -> np.ndarray:
    return chains.reshape(chains.shape[0] * chains.shape[1], *chains.shape[2:])


def provenance(
    model: Model, by_default: bool, method: str, options: dict[str, Any], ran_nuts: bool = False
) -> dict[str, Any]:
    in_use = backend.current() != NUMPY or ran_nuts
    return {
        "model": repr(model),
        "model_chosen_by": "default" if by_default else "user",
        "method": method,
        **options,
        "backend": "jax" if in_use else "numpy",
        "device": jax().devices()[0].device_kind if in_use else "cpu",
        "versions": {"jirt": VERSION}
        | {x: metadata.version(x) for x in ("jax", "numpyro", "numpy")},
    }
