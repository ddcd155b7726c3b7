"""The static choices for one model and data set, and the data on the devices."""

from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from jirt.inference.tiling.placement import Placement
from jirt.inference.tiling.table import Table
from jirt.likelihoods.base import Likelihood
from jirt.models.covariates import Columns
from jirt.models.design import Design
from jirt.models.populations import Units
from jirt.models.predictors import ITEMS, SUBJECTS, Predictor

T = TypeVar("T")

_THICK_FROM, _THIN_BELOW, _VERY_THIN_BELOW = 1000, 300, 60  # scores a unit
_MOST_KEPT = 5000  # parameters


class Plan(NamedTuple):
    """Rows are the side that the posterior eliminates, and columns the other."""

    likelihood: Likelihood
    predictor: Predictor
    by_subject: bool  # rows are subjects
    thin: bool  # rows have so few scores that their variances shape the posterior
    nodes: int  # at which each cell's likelihood is averaged
    mean_field: bool = False  # the plain bound, under which a needless dimension dies away

    def orient(self, pair: tuple[T, ...] | list[T]) -> tuple[T, T]:
        """Turn (subjects, items) into (rows, columns), or back."""
        return (pair[0], pair[1]) if self.by_subject else (pair[1], pair[0])

    @property
    def sides(self) -> tuple[int, int]:
        return self.orient((SUBJECTS, ITEMS))

    @property
    def sizes(self) -> tuple[int, int]:
        """How many coordinates a cell reads of its row, and how many of its column."""
        return self.orient((self.predictor.reads, self.predictor.sizes[ITEMS]))

    @property
    def integrates(self) -> bool:
        """Whether each row is integrated exactly, and not taken for Gaussian.

        A floor gives a weak subject's ability a long tail. Fitted with Gaussians, many subjects
        with few answers each would push the floors towards 0.
        """
        return self.by_subject and self.thin and not self.predictor.is_bilinear

    def arrange(self, table: Table) -> Table:
        """The table with this plan's rows, in tiles that leave room for its kernel's arrays."""
        pairs = len(self.likelihood.pairs(self.predictor.layers)[0])
        depth = 1 if self.predictor.layers == self.predictor.groups == 1 else 4 * pairs
        depth = depth if self.predictor.is_bilinear else 8 * self.nodes
        if (self.by_subject, depth) == (table.by_subject, table.depth):
            return table
        return replace(table, by_subject=self.by_subject, depth=depth)


def make_table(design: Design, placement: Placement) -> Table:
    scores = design.scores
    return Table(scores.cells, placement, arrays=scores.arrays, group=scores.group)


def padded_units(design: Design, table: Table) -> tuple[Units, Units]:
    """On the host. An item of padding has its tile's group."""
    subjects, items = map(table.pad, (SUBJECTS, ITEMS), design.units)
    return subjects, items._replace(group=np.maximum.accumulate(items.group))


def placed_units(design: Design, table: Table) -> tuple[Units, Units]:
    subjects, items = map(table.place, (SUBJECTS, ITEMS), padded_units(design, table))
    return subjects, items


def placed_columns(design: Design, table: Table) -> tuple[Columns | None, ...]:
    return tuple(
        own and own.columns._replace(values=table.put(side, own.columns.values))
        for side, own in enumerate(design.covariates)
    )


def parameter_counts(predictor: Predictor, table: Table) -> tuple[int, int]:
    """How many parameters the subjects have, and how many the items."""
    return table.shape[0] * predictor.sizes[0], table.shape[1] * predictor.sizes[1]


def forms_schur(plan: Plan, table: Table) -> bool:
    """Whether the posterior forms a dense matrix over the columns, which is dear if many."""
    columns = plan.orient(parameter_counts(plan.predictor, table))[1]
    return plan.predictor.is_plain and not table.is_listed and columns <= _MOST_KEPT


def make_plan(design: Design, table: Table) -> Plan:
    predictor = design.spec.predictor
    of_subjects, of_items = parameter_counts(predictor, table)
    # Correlated traits have their own prior in each draw, and so cannot be eliminated.
    by_subject = of_subjects > of_items and predictor.traits == predictor.dims
    by_subject = by_subject and not table.placement.shared
    answers = [table.count / count for count in table.shape]
    thin, fewest = answers[SUBJECTS if by_subject else ITEMS] < _THIN_BELOW, min(answers)
    if not predictor.is_bilinear and by_subject and thin:
        nodes = 22
    elif not predictor.is_bilinear:
        nodes = 32 if fewest < 50 else 16 if fewest < _THIN_BELOW else 10
    elif predictor.dims > 1:
        nodes = 8 if fewest < _THIN_BELOW else 2 if fewest >= _THICK_FROM else 4
    elif fewest < _VERY_THIN_BELOW:
        nodes = 16
    else:  # The better the units are known, the less a logit's curve bends over its spread.
        nodes = 8 if thin or not predictor.is_plain else 2 if fewest >= _THICK_FROM else 4
    return Plan(design.spec.likelihood, predictor, by_subject, thin, nodes)
