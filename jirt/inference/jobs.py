"""One data set with its settled model and its devices, and whether they can hold it."""

import zlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from jirt.arrays import backend
from jirt.arrays.backend import NUMPY, jax
from jirt.data.parts import Parts
from jirt.data.responses import Responses, parts_of
from jirt.data.sources import Data, Sources
from jirt.data.sparse import SparseCells
from jirt.inference import compiled
from jirt.inference.backends import OF_A_CURVE, OF_A_LIST, OF_SEVERAL_TRAITS, Work
from jirt.inference.plan import forms_schur, make_plan, make_table, parameter_counts
from jirt.inference.tiling.placement import Placement
from jirt.inference.tiling.table import Table
from jirt.likelihoods.binomial import Binomial
from jirt.models.base import Model
from jirt.models.bradley_terry import BradleyTerry
from jirt.models.design import Design, make_design
from jirt.models.grouped.base import Grouped
from jirt.models.grouped.options import pick
from jirt.models.hierarchical import Hierarchical
from jirt.models.registry import settle
from jirt.support.errors import DataError
from jirt.support.memory import check_memory, gigabytes

_COPIES_OF_DRAWS, _COPIES_OF_MATRIX = 3, 6
_MANY_HYPERPARAMETERS = 150
_BYTES_AN_ENTRY, _BYTES_A_CELL = 100, 60  # the second for PSN


@dataclass(frozen=True, eq=False)
class Job:
    data: Responses | Sources
    asked: Model | str | None
    model: Model
    placement: Placement
    reason: str | None  # why the model was chosen

    @property
    def parts(self) -> Parts:
        assert isinstance(self.data, Responses)
        return parts_of(self.data)

    @cached_property
    def design(self) -> Design:
        assert isinstance(self.model, Hierarchical)
        return make_design(self.model, self.parts, self.placement.total)

    @cached_property
    def table(self) -> Table:
        return make_table(self.design, self.placement)

    @property
    def is_plain(self) -> bool:
        """Whether the tuned MM solver takes it."""
        if not isinstance(self.model, Hierarchical):
            return False
        spec = self.design.spec
        return spec.likelihood == Binomial() and spec.predictor.is_plain and self.design.is_pooled

    def work(self, method: str) -> Work:
        """What decides the backend. The `method` of an estimate is ``"mm"``."""
        model = self.model
        if model._given:
            return Work(0, "`priors` of your own")
        if not isinstance(model, Hierarchical):
            is_votes = isinstance(model, BradleyTerry) and list(self.data._members) == ["votes"]  # type: ignore[union-attr]
            return Work(
                self.data.shape[0] ** 2,
                None if is_votes else f"model {model.name!r} on these data",
                method == "nuts",
            )
        spec, cells = self.design.spec, float(self.design.cells.count)
        if not spec.likelihood.runs_in_numpy:
            return Work(0, f"the likelihood {type(spec.likelihood).__name__}")
        predictor, pairs = spec.predictor, len(spec.likelihood.pairs(spec.predictor.layers)[0])
        cost = pairs * predictor.dims * (1 if predictor.is_plain else OF_SEVERAL_TRAITS)
        cost *= 1 if predictor.is_bilinear else OF_A_CURVE
        cost *= OF_A_LIST if isinstance(self.design.cells, SparseCells) else 1
        is_many = max(spec.sizes()) + predictor.gauge_size > _MANY_HYPERPARAMETERS
        return Work(
            cost * cells, None, method == "nuts", is_many or getattr(model, "dims", None) == "auto"
        )

    def agreed(self, model: Model) -> "Job":
        """With this model; among several processes, with options that suit all their items."""
        if not self.placement.shared or not isinstance(model, Hierarchical):
            return replace(self, model=model)
        names = model._names(self.parts) if isinstance(model, Grouped) else ["score"]
        check_agreement(self.placement, self.data, (model.name, names, self.parts.cells.kind))
        for option in ("slope_spread", "resolution"):
            own = [pick(getattr(model, option, None), name) or np.inf for name in names]
            least = self.placement.from_each(own).min(0)
            found = {name: float(x) for name, x in zip(names, least, strict=True) if x < np.inf}
            if found:
                is_common = len(found) == len(names) and not np.ptp(least)
                model = replace(model, **{option: float(least[0]) if is_common else found})  # type: ignore[arg-type]
        check_agreement(self.placement, self.data, model)
        return replace(self, model=model)


def check_agreement(placement: Placement, data: Any, options: Any) -> None:
    """Every process must reach this exchange, whatever is wrong with its own part."""
    if not placement.shared:
        return
    texts = "\n".join(data.subjects), repr((options, isinstance(parts_of(data).cells, SparseCells)))
    subjects, others = np.ptp(placement.from_each([zlib.crc32(x.encode()) for x in texts]), 0)
    if subjects:
        raise DataError(
            "the processes have different subjects; give each the same ones, in the same order, "
            "with its own items."
        )
    if others:
        raise DataError(
            f"the processes read their tables differently (here, {options}); give all of them the "
            "same model with its `scale` or `categories`, and tables of the same kind, with some "
            "items of each benchmark in the same order."
        )


def make_job(data: Data, model: Model | str | None, placement: Placement) -> Job:
    data, chosen, reason = settle(data, model)
    return Job(data, model, chosen, placement, reason).agreed(chosen)


def check_spread(job: Job, method: str) -> None:
    """Refuse devices that this fit would leave idle."""
    tiled, name = isinstance(job.model, Hierarchical), job.model.name
    if job.placement.shared and (method == "nuts" or not tiled):
        raise DataError(
            f"several processes cannot fit model {name!r} by {method}; use one process, with its "
            "own `devices`."
        )
    if job.placement.shared and getattr(job.model, "abilities", None) == "skewed":
        raise DataError("several processes cannot fit abilities='skewed'; use one process.")
    if job.placement.shared and any(job.model._covariates):  # type: ignore[attr-defined]
        raise DataError("several processes cannot fit covariates; use one process.")
    if len(job.placement.devices) > 1 and not tiled and method != "nuts":
        raise DataError(
            f"model {name!r} is fitted on one device, unless by method='nuts'; leave out `devices`."
        )


def check_room(job: Job, draws: int) -> None:
    """Refuse at once what cannot fit. The estimate is rough, and errs low."""
    compiled.make_room()
    if isinstance(job.data, Sources):
        return
    cells, (subjects, items) = parts_of(job.data).cells, job.data.shape
    parameters, matrix = subjects + 2 * items, 0
    table = _BYTES_A_CELL * cells.shape[0] * subjects
    if isinstance(job.model, Hierarchical):
        plan = make_plan(job.design, job.table)
        counts = parameter_counts(plan.predictor, job.table)
        parameters = counts[0] + counts[1] * items // job.table.shape[1]
        matrix = plan.orient(counts)[1] ** 2 if draws and forms_schur(plan, job.table) else 0
        table = sum(x.nbytes for x in job.design.scores.arrays)
        table += _BYTES_AN_ENTRY * cells.count if job.table.is_listed else 0
    drawn = 4 * _COPIES_OF_DRAWS * draws * parameters
    what = f"{'a fit' if draws else 'an estimate'} of {subjects:,} subjects by {items:,} items"
    remedy = "select fewer subjects or items, or spread them over several machines"
    if drawn > table:
        remedy = f"its {draws:,} draws take {gigabytes(drawn)} of that, so ask for fewer `draws`"
    on_device = table + drawn / _COPIES_OF_DRAWS + 4 * _COPIES_OF_MATRIX * matrix
    check_memory(cells.nbytes + on_device + drawn * (1 - 1 / _COPIES_OF_DRAWS), what, remedy)
    if backend.current() == NUMPY:
        return
    devices = job.placement.local or jax().local_devices()[:1]
    limit = sum((x.memory_stats() or {}).get("bytes_limit", float("inf")) for x in devices)
    if on_device > limit:
        raise DataError(
            f"{what} needs about {gigabytes(on_device)} on the accelerator, which has "
            f"{gigabytes(limit)}; use more `devices`, or fewer `draws`."
        )
