"""One data set with its settled model and its devices, and whether they can hold it."""

from dataclasses import dataclass, replace
from functools import cached_property

import jax

from jirt.data.responses import Responses, parts_of
from jirt.data.sources import Data, Sources
from jirt.inference import compiled
from jirt.inference.plan import eliminates, is_plain, make_plan, parameter_counts, table_for
from jirt.inference.tiling.placement import Placement
from jirt.inference.tiling.table import Table
from jirt.models.base import Model
from jirt.models.hierarchical import Hierarchical
from jirt.models.registry import data_for, model_for
from jirt.models.slope_prior import FREE
from jirt.models.sloped import Sloped
from jirt.support.errors import DataError
from jirt.support.memory import check_memory, gigabytes

_COPIES_OF_DRAWS, _COPIES_OF_MATRIX = 3, 6
_BYTES_AN_ENTRY, _BYTES_A_GROUPED_CELL = 100, 60


@dataclass(frozen=True, eq=False)
class Job:
    data: Responses | Sources
    asked: Model | str | None
    model: Model
    placement: Placement

    @cached_property
    def table(self) -> Table:
        assert isinstance(self.model, Hierarchical) and isinstance(self.data, Responses)
        return table_for(self.model, self.data, self.placement)

    @property
    def is_plain(self) -> bool:
        """Whether the tuned MM solver takes it."""
        model = self.model
        return (
            isinstance(model, Hierarchical)
            and is_plain(model)
            and not model._correlates(self.table.cells)
        )


def make_job(data: Data, model: Model | str | None, placement: Placement) -> Job:
    data = data_for(data, model)
    chosen = model_for(data, model)
    if placement.shared:  # Each process has judged the slopes by its own items.
        bound = placement.from_each(chosen._slope_bound if isinstance(chosen, Sloped) else FREE)
        if isinstance(chosen, Sloped) and bound.min() < chosen._slope_bound:
            chosen = replace(chosen, slope_spread=float(bound.min()))
    return Job(data, model, chosen, placement)


def check_spread(job: Job, method: str) -> None:
    """Refuse devices that this fit would leave idle."""
    tiled, name = isinstance(job.model, Hierarchical), job.model.name
    if job.placement.shared and (method == "nuts" or not tiled):
        raise DataError(
            "several processes fit only a 1PL or a 2PL, by Laplace; use one process, with its own "
            "`devices`."
        )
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
    table = _BYTES_A_GROUPED_CELL * cells.shape[0] * subjects
    if isinstance(job.model, Hierarchical):
        counts, plan = parameter_counts(job.model, job.table), make_plan(job.model, job.table)
        parameters = counts[0] + counts[1] * items // job.table.shape[1]
        matrix = (draws > 0) * eliminates(plan, job.table) * plan.orient(counts)[1] ** 2
        table = _BYTES_AN_ENTRY * cells.count if job.table.is_listed else subjects * items
    drawn = 4 * _COPIES_OF_DRAWS * draws * parameters
    what = f"{'a fit' if draws else 'an estimate'} of {subjects:,} subjects by {items:,} items"
    remedy = "select fewer subjects or items, or spread them over several machines"
    if drawn > table:
        remedy = f"its {draws:,} draws take {gigabytes(drawn)} of that, so ask for fewer `draws`"
    on_device = table + drawn / _COPIES_OF_DRAWS + 4 * _COPIES_OF_MATRIX * matrix
    check_memory(cells.nbytes + on_device + drawn * (1 - 1 / _COPIES_OF_DRAWS), what, remedy)
    devices = job.placement.local or jax.local_devices()[:1]
    limit = sum((x.memory_stats() or {}).get("bytes_limit", float("inf")) for x in devices)
    if on_device > limit:
        raise DataError(
            f"{what} needs about {gigabytes(on_device)} on the accelerator, which has "
            f"{gigabytes(limit)}; use more `devices`, or fewer `draws`."
        )
