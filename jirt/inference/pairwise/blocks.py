"""The data item by item, in tiles of a few shapes.

Given the subjects and the scalar sites the items are independent, so an item is a small problem of
its own, among its own subjects. Padding holds no data, and adds nothing to any sum.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jirt.arrays import trees
from jirt.arrays.backend import to_device
from jirt.arrays.trees import STATIC
from jirt.data.sources import Sources
from jirt.likelihoods.binomial import REPEAT_SITE
from jirt.models.blocking import rounded_up, tile_cells
from jirt.models.pairwise.base import POPULATION, REWARD_SITES, PairwiseModel
from jirt.models.pairwise.design import Design, SourceTable, VoteCounts, make_design
from jirt.models.pairwise.hyperpriors import COHORT_SITES

_SHARPEST_FROM = 256  # subjects; an item's posterior is then nearly Gaussian, and takes fewer nodes
_PADDING_FOR_A_SHAPE = 20_000  # subjects and votes; less is cheaper than compiling one more shape


class BlockSpec(NamedTuple):
    """What is static about a block."""

    sites: tuple[str, ...]  # the scalar sites that it reads
    prefix: str | None  # of its items' prior; None where the items have no parameters
    nodes: tuple[int, int]  # along the log discrimination and the intercept
    repeated: int  # the first so many subjects may have an interaction


@trees.node
@dataclass(frozen=True)
class Block:
    """Every array has the item first. Without votes, all the items have the same subjects."""

    subjects: Any
    static: tuple[Any, ...] | None
    rewards: Any
    pairs: Any  # votes by two places in `subjects`
    outcomes: Any  # outcomes by votes
    answers: Any  # each interaction's position among the repeated answers, or -1
    items: Any  # the positions, or -1
    spec: BlockSpec = field(metadata=STATIC)
    covariates: Any = None  # of the cohorts, where the items' prior has any


def make_blocks(model: PairwiseModel, sources: Sources) -> list[Block]:
    design, learnt, blocks = make_design(model, sources), model._learnt(sources), []
    voted = np.zeros(sources.shape[1], bool)
    if (votes := design.votes) is not None and votes.item is None:
        rows = np.arange(len(votes.first))
        subjects, pairs = np.stack(votes[:2], 1), np.broadcast_to([0, 1], (len(rows), 1, 2))
        vote_arrays = pairs, votes.outcomes.T[..., None], None
        blocks += _tiles(
            learnt, None, Design(None, None, votes), rows * 0 - 1, subjects, vote_arrays
        )
    elif votes is not None:
        voted[votes.item] = True
        for prefix, members in (("", ~sources._is_prompt), ("prompt_", sources._is_prompt)):
            if (members & voted).any():
                blocks += _vote_blocks(learnt, prefix, design, sources, members & voted)

    rewarded = np.zeros_like(voted)
    if design.rewards is not None:
        rewarded[design.rewards.places.items] = True
    for static, rewards in ((True, False), (False, True), (True, True)):
        items = np.flatnonzero(~voted & (sources._is_prompt != static) & (rewarded == rewards))
        if len(items):
            tables = design.static if static else None, design.rewards if rewards else None
            own = Design(*tables, None)
            subjects = np.unique(np.concatenate([x.places.subjects for x in own[:2] if x]))
            prior = None if not model._has_items else "" if static else "prompt_"
            subjects = np.broadcast_to(subjects, (len(items), len(subjects)))
            blocks += _tiles(learnt, prior, own, items, subjects)
    if not (covariates := model._cohorts(sources)[1]).size:
        return blocks
    padded = np.pad(covariates, [(0, 1), (0, 0)])
    return [replace(x, covariates=to_device(padded[np.asarray(x.items)])) for x in blocks]


def _vote_blocks(
    learnt: tuple[str, ...], prefix: str, design: Design, sources: Sources, members: np.ndarray
) -> list[Block]:
    """Blocks for the `members` among the items, all of which have votes."""
    assert design.votes is not None
    size, count = sources.shape
    votes = VoteCounts(*(x[..., members[design.votes.item]] for x in design.votes))
    keys, tables = [votes.item * size + votes.first, votes.item * size + votes.second], {}
    for name, seen in sources._seen().items():
        columns, rows = sources._places[name]
        row, column = np.nonzero(seen & members[rows][:, None])
        keys.append(rows[row] * size + columns[column])
        tables[name] = getattr(design, name) if len(row) else None
    own = Design(tables.get("static"), tables.get("rewards"), votes)

    cells = np.unique(np.concatenate(keys))
    item, subject = np.divmod(cells, size)
    answer = sources._answer_of(item, subject)
    repeats = (answer < len(sources._repeated)) & ("interaction_scale" in learnt)
    place, slot = _places_within(2 * item + ~repeats, item), _places_within(votes.item, votes.item)
    pairs = np.stack([place[np.searchsorted(cells, x)] for x in keys[:2]], 1)
    sizes = np.stack([np.bincount(x, None, count) for x in (item, votes.item, item[repeats])], 1)

    blocks = []
    for items in _similar(np.flatnonzero(members), sizes):
        width, length, repeated = rounded_up(sizes[items].max(0)) * sizes[items].any(0)
        row = np.full(count, -1)
        row[items] = np.arange(len(items))

        laid_out = partial(_laid_out, row)
        vote_arrays = (
            laid_out(votes.item, slot, pairs, length),
            laid_out(votes.item, slot, votes.outcomes.T, length).clip(0).swapaxes(1, 2),
            laid_out(item[repeats], place[repeats], answer[repeats], repeated)
            if repeated
            else None,
        )
        blocks += _tiles(
            learnt, prefix, own, items, laid_out(item, place, subject, width), vote_arrays
        )
    return blocks


def _laid_out(
    row: np.ndarray, item: np.ndarray, place: np.ndarray, values: np.ndarray, size: int
) -> np.ndarray:
    """Put each value in its item's `row`, if that has one, at its `place`. The rest is -1."""
    table = np.full((row.max() + 1, size, *values.shape[1:]), -1, values.dtype)
    mine = row[item] >= 0
    table[row[item[mine]], place[mine]] = values[mine]
    return table


def _places_within(order: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Number the members of each group from 0, by `order`, which keeps the groups in turn."""
    ranked, places = np.argsort(order, kind="stable"), np.empty(len(group), int)
    places[ranked] = np.arange(len(group)) - np.searchsorted(group[ranked], group[ranked])
    return places


def _similar(items: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
    """Sort items into classes that can be padded to one shape at little cost."""
    cost = sizes[:, 0] + sizes[:, 1]
    level = np.ceil(np.log(cost[items]) / np.log(3.01))
    classes: list[np.ndarray] = []
    for members in (items[level == x] for x in np.unique(level)[::-1]):
        if classes and len(members) * cost[classes[-1]].max() < _PADDING_FOR_A_SHAPE:
            members = np.concatenate([classes.pop(), members])
        classes.append(members)
    return classes


def _block_spec(
    learnt: tuple[str, ...], prefix: str | None, own: Design, width: int, repeated: int
) -> BlockSpec:
    """A site that the fit holds is read all the same, so that more fits share a program."""
    sites = ["ability_scale"] + ([] if prefix is None else [prefix + x for x in POPULATION])
    sites += [x for x in learnt if x in COHORT_SITES and prefix == ""]
    sites += ["prompt_discrimination_median"] if prefix != "" else []
    sites += (["gamma"] if own.rewards or own.votes else []) + (
        [*REWARD_SITES] if own.rewards else []
    )
    sites += [REPEAT_SITE] if bool(own.static) and REPEAT_SITE in learnt else []
    if own.votes:
        sites += ["vote_weight", "position", "tie_weight"] + (
            ["interaction_scale"] if repeated else []
        )
        sites += ["both_bad_weight"] if "both_bad_weight" in learnt else []
    nodes = (1, 1) if prefix is None else (5, 7) if width < _SHARPEST_FROM else (3, 5)
    return BlockSpec(tuple(sites), prefix, nodes, repeated)


def _tiles(
    learnt: tuple[str, ...],
    prefix: str | None,
    own: Design,
    items: np.ndarray,
    subjects: np.ndarray,
    vote_arrays: tuple[Any, Any, Any] = (None, None, None),
) -> list[Block]:
    """Cut items of one shape into tiles, and fetch their cells of the tables."""
    pairs, outcomes, answers = vote_arrays
    spec = _block_spec(
        learnt, prefix, own, subjects.shape[1], 0 if answers is None else answers.shape[1]
    )
    work = subjects.shape[1] if pairs is None else 4 * (subjects.shape[1] + pairs.shape[1])
    tallest = max(1, tile_cells() // (2 * work * int(np.prod(spec.nodes))))
    if pairs is None:  # Each tile adds to a whole matrix of subjects by subjects.
        tallest = max(tallest, work // 64)
    height = int(rounded_up(-(-len(items) // -(-len(items) // tallest))))

    def tile(start: int) -> Block:
        def rows(array: Any, absent: int, dtype: Any = np.int32) -> Any:
            if array is None:
                return None
            part = array[start : start + height].astype(dtype)
            padding = [(0, height - len(part))] + [(0, 0)] * (part.ndim - 1)
            return np.pad(part, padding, constant_values=absent)

        def cells(table: SourceTable, absent: float) -> tuple[np.ndarray, ...]:
            return tuple(table.cut(x, at[:, None], columns, absent) for x in table.arrays)

        at, columns = rows(items, -1), rows(subjects, -1)
        static = own.static and cells(own.static, 0)
        rewards = own.rewards and cells(own.rewards, np.nan)[0]
        votes = rows(pairs, -1), rows(outcomes, 0, float), rows(answers, -1)
        return to_device(Block(columns.clip(0), static, rewards, *votes, at, spec))

    return [tile(start) for start in range(0, len(items), height)]
