"""Put a later fit on the scale of an earlier one. docs/methods.md has the method."""

from typing import NamedTuple

import numpy as np

from jirt.data.sources import inside
from jirt.models.rescaling import Rescaling, abilities_of, rescaled
from jirt.models.standardise import standard
from jirt.posterior.encoding import make_encoding
from jirt.posterior.record import Record
from jirt.posterior.rescoring import own_moves

_FEWEST_ANCHORS, _LEAST_SPREAD = 5, 0.5  # of that of the subjects that they stand for
_UNIT_PRIOR = 1.0  # in squared errors; anchors that lie closer together leave the unit alone
_ROUNDS, _LEAST_Z = 5, 3.0


class Link(NamedTuple):
    record: Record  # on the earlier scale
    anchors: np.ndarray  # by earlier subject: whether the link rests on it
    own: np.ndarray  # by earlier subject: its move in ability by its own new answers, or NaN


def linked(before: Record, after: Record, changed: np.ndarray) -> Link:
    """`changed` marks the earlier subjects that have new answers."""
    draws, at = after.pooled(), after.data.subjects.get_indexer(before.data.subjects)
    places, follows = _groups(before, after)
    old, abilities = abilities_of(before.pooled()), abilities_of(draws)
    # In each draw, the first fit's subjects get the mean and the SD that they had.
    had, has = (
        _standardising(record, x[:, record.data.subjects.get_indexer(before.reference)])
        for record, x in ((before, old), (after, abilities))
    )
    origin, linear = (x.mean(0, keepdims=True)[:, follows] for x in had)
    first = has.then(Rescaling(-(linear @ origin[..., None])[..., 0], np.linalg.inv(linear)))
    new = first(abilities[:, at]).mean(0, float)
    own = (first.linear.mean(0)[None] @ own_moves(before, after, at, changed)[..., None])[..., 0]

    mean, variance = old.mean(0, float), old[..., 0].var(0).astype(float) + 1e-12
    anchors = _anchors(before, mean[:, -1, 0], changed)
    # One move for all the draws then puts those anchors back where their old answers had them.
    known = np.nan_to_num(own)
    back, wider = (new - known)[:, places], variance + known[:, places, 0] ** 2
    turn, shift, stretch = _matching(
        mean[anchors], wider[anchors], back[anchors], changed[anchors], after.model._free_slopes
    )
    second = exact = _as_rescaling(turn, shift, stretch, follows)
    if changed[anchors].any():
        # Their old answers are told from their new ones only roughly, and need not be where
        # nobody has really changed. So a move within chance is left out (Breiman's garrote).
        error = _LEAST_Z * np.sqrt(variance[anchors].mean(0) / anchors.sum())
        shift[:, 0] = _beyond(shift[:, 0], error)
        stretch = np.exp(_beyond(np.log(stretch), error / (old[..., 0].std(1).mean(0) + 1e-12)))
        second = _as_rescaling(turn, shift, stretch, follows)
    on_old_scale = (second(new[None]) - exact((new - own)[None]))[0, :, -1, 0] * changed

    trait = make_encoding(after.model, after.data, draws).trait
    moved = rescaled(after.model, draws, first.then(second), trait)
    values = {name: x.reshape(after.values[name].shape) for name, x in moved.items()}
    return Link(after._replace(values=values), anchors, on_old_scale)


def _anchors(before: Record, ability: np.ndarray, changed: np.ndarray) -> np.ndarray:
    """Unchanged subjects if they can set a unit, and else all.

    The first fit's come first, so that many updates end where a single one would.
    """
    ids = before.data.subjects
    scored = ~ids.isin(before.diagnostics["empty_subjects"])
    for pool in (scored & (before.reference.get_indexer(ids) >= 0), scored):
        own = pool & ~changed
        is_enough = own.sum() >= min(_FEWEST_ANCHORS, scored.sum())
        if is_enough and ability[own].std() >= _LEAST_SPREAD * ability[pool].std():
            return own
    return scored


def _standardising(record: Record, reference: np.ndarray) -> Rescaling:
    count, subjects, groups, dims = reference.shape
    model = record.model
    _, origin, unit = standard(model, reference.reshape(count, subjects, -1))
    origin, unit = (x.reshape(count, groups, dims).astype(float) for x in (origin, unit))
    if dims > 1 and subjects > max(dims, _FEWEST_ANCHORS - 1):
        centred = reference[:, :, 0] - origin
        root = np.linalg.cholesky(centred.mT @ centred / subjects + 1e-8 * np.eye(dims)[None])
        return Rescaling(origin, np.linalg.inv(root)[:, None])
    if model._rescales(record.data.shape[0]) and not model._rescales(subjects):
        # The first fit's unit was logits on an item of average slope.
        values = record.pooled()
        slope = values.get("discrimination_mean", values["discrimination"].mean(1))
        slope = np.maximum(np.abs(slope.reshape(count, -1)), 1e-3)
        if slope.shape[1] > 1:  # General ability keeps its size among the traits.
            slope = np.c_[slope, slope.mean(1)]
        if "noise" in values:
            slope = slope / _logits_a_score(record)[None]
        unit[..., 0] = 1 / slope
    return Rescaling.of(origin, unit)


def _logits_a_score(record: Record) -> np.ndarray:
    """By group, the latent score that the priors take for one logit."""
    unit = record.model._encode(inside(record.data), np.asarray).unit  # type: ignore[attr-defined]
    return np.r_[unit, unit.mean()] if len(unit) > 1 else unit


def _groups(before: Record, after: Record) -> tuple[np.ndarray, np.ndarray]:
    """Each earlier group's place among the later ones; and which earlier one each later follows."""
    if (across := getattr(after.model, "_across", None)) is None:
        return np.zeros(1, int), np.zeros(1, int)
    old, new = (x.model._coords(inside(x.data))[across] for x in (before, after))
    # A new benchmark follows general ability, which is last.
    return np.append(new.get_indexer(old), -1), np.append(old.get_indexer(new), -1)


def _matching(
    old: np.ndarray, variance: np.ndarray, new: np.ndarray, changed: np.ndarray, has_unit: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The turn, and then by group the stretch and the shift, from the anchors' new to their old.

    They get their earlier mean and SD, each weighed by its precision.
    """
    turn = np.eye(new.shape[2])
    if len(turn) > 1:  # The axes turn to the earlier ones (Procrustes).
        left, _, right = np.linalg.svd(old[:, 0].T @ (new - new.mean(0))[:, 0])
        new = new @ (turn := left @ right).T
    weight = 1 / variance
    for _ in range(_ROUNDS):
        means = [(weight * x[..., 0]).sum(0) / weight.sum(0) for x in (old, new)]
        gaps = [x[..., 0] - y[None] for x, y in zip((old, new), means, strict=True)]
        squares = [(weight * x**2).sum(0) + _UNIT_PRIOR for x in gaps]
        stretch = np.sqrt(squares[0] / squares[1]) ** has_unit
        # A subject that has new answers and lies far off counts for less (Cauchy's weights).
        weight = 1 / (variance + changed[:, None] * (gaps[0] - stretch[None] * gaps[1]) ** 2)
    shift = (old - new).mean(0)
    shift[:, 0] = means[0] - stretch * means[1]
    return turn, shift, stretch


def _as_rescaling(
    turn: np.ndarray, shift: np.ndarray, stretch: np.ndarray, groups: np.ndarray
) -> Rescaling:
    unit = np.ones_like(shift)
    unit[:, 0] = 1 / stretch
    turning = Rescaling(np.zeros((1, 1, len(turn))), turn[None, None])
    return turning.then(Rescaling.of(-(shift * unit)[None, groups], unit[None, groups]))


def _beyond(value: np.ndarray, error: np.ndarray) -> np.ndarray:
    """0 within the error, and nearly all of a value far beyond it."""
    return value * np.maximum(1 - error**2 / (value**2 + 1e-30), 0)
