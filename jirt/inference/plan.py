"""The static choices for one model and data set."""

import zlib
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from jirt.data.responses import Responses, parts_of
from jirt.data.sparse import SparseCells
from jirt.inference.tiling.placement import Placement
from jirt.inference.tiling.table import Table
from jirt.models.hierarchical import Hierarchical
from jirt.support.errors import DataError

T = TypeVar("T")

_THIN_BELOW = 300  # answers a row
_MOST_KEPT = 5000  # parameters


class Plan(NamedTuple):
    """Rows are the side with more parameters, which the posterior eliminates; columns the other."""

    model: Hierarchical
    by_subject: bool  # rows are subjects
    thin: bool  # rows have so few answers that their variances shape the posterior
    nodes: int  # at which each cell's likelihood is averaged

    def orient(self, pair: tuple[T, ...]) -> tuple[T, T]:
        """Turn (subjects, items) into (rows, columns), or back."""
        return (pair[0], pair[1]) if self.by_subject else (pair[1], pair[0])

    @property
    def sizes(self) -> tuple[int, int]:
        """How many free coordinates a row has, and how many a column."""
        return self.orient(tuple(free.stop - free.start for free in self.model._free))

    @property
    def integrates(self) -> bool:
        """Whether each row is integrated exactly, and not taken for Gaussian.

        A floor gives a weak subject's ability a long tail. Fitted with Gaussians, many subjects
        with few answers each would push the floors towards 0.
        """
        return self.by_subject and self.thin and not self.model._bilinear

    def arrange(self, table: Table) -> Table:
        """The table with this plan's rows, in tiles that leave room for its nodes."""
        if self.model._bilinear:
            return table.turned(self.by_subject)
        return replace(table, by_subject=self.by_subject, depth=8 * self.nodes, padded=False)


def is_plain(model: Hierarchical) -> bool:
    """Whether it is a 1PL or a 2PL in one dimension, whose kernels take padded and listed tiles."""
    return model._bilinear and model._dims == 1


def table_for(model: Hierarchical, data: Responses, placement: Placement) -> Table:
    cells = parts_of(data).cells
    if placement.shared:
        # Every process must reach this exchange, whatever is wrong with its own part.
        own = zlib.crc32(repr((model, cells.kind, isinstance(cells, SparseCells))).encode())
        marks = placement.from_each([zlib.crc32("\n".join(data.subjects).encode()), own])
        if np.ptp(marks[:, 0]):
            raise DataError(
                "the processes have different subjects; give each the same ones, in the same "
                "order, with its own items."
            )
        if np.ptp(marks[:, 1]) or not is_plain(model) or model._correlates(cells):
            raise DataError(
                "several processes fit only a 1PL or a 2PL in one dimension, without correlated "
                "repeats; give all of them that model, and tables of the same kind."
            )
    return Table(cells, placement, padded=is_plain(model))


def parameter_counts(model: Hierarchical, table: Table) -> tuple[int, int]:
    """How many parameters the subjects have, and how many the items."""
    widths = [free.stop - free.start for free in model._free]
    return table.shape[0] * widths[0], table.shape[1] * widths[1]


def eliminates(plan: Plan, table: Table) -> bool:
    """Whether the posterior forms a dense matrix over the columns, which is dear if many."""
    if not plan.model._bilinear:
        return True
    columns = plan.orient(parameter_counts(plan.model, table))[1]
    return plan.model._dims == 1 and not table.is_listed and columns <= _MOST_KEPT


def make_plan(model: Hierarchical, table: Table) -> Plan:
    of_subjects, of_items = parameter_counts(model, table)
    by_subject = of_subjects > of_items and not table.placement.shared
    answers = table.count / np.array(table.shape[::-1])
    thin = bool(answers[int(by_subject)] < _THIN_BELOW)
    if not model._bilinear and by_subject and thin:
        nodes = 22
    elif not model._bilinear:
        nodes = 32 if answers.min() < 50 else 16 if answers.min() < _THIN_BELOW else 10
    elif model._dims > 1:
        nodes = 9 if answers.min() < _THIN_BELOW else 3
    else:
        nodes = 21 if thin else 5
    return Plan(model, by_subject, thin, nodes)
