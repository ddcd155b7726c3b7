"""The static choices for one model and data set."""

from typing import NamedTuple, TypeVar

import numpy as np

from jirt.data.cells import Cells
from jirt.inference.tiles import Tiles, make_tiles
from jirt.models.hierarchical import Hierarchical

T = TypeVar("T")

_THIN_BELOW = 300  # answers a row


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

    def tile(self, cells: Cells) -> Tiles:
        depth = 1 if self.model._bilinear else 8 * self.nodes
        return make_tiles(cells, by_subject=self.by_subject, depth=depth)


def parameter_counts(model: Hierarchical, cells: Cells) -> tuple[int, int]:
    """How many parameters the subjects have, and how many the items."""
    items, subjects = cells.values.shape
    widths = [free.stop - free.start for free in model._free]
    return subjects * widths[0], items * widths[1]


def make_plan(model: Hierarchical, cells: Cells) -> Plan:
    of_subjects, of_items = parameter_counts(model, cells)
    by_subject = of_subjects > of_items
    answers = np.count_nonzero(cells.arrays[-1]) / np.array(cells.values.shape)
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
