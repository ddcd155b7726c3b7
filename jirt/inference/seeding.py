"""Where the searches start: from the tuned MM's 1PL or 2PL, or else from the mean scores."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from jirt.arrays import Array, kernel, loops, xp
from jirt.data.cells import Cells
from jirt.data.parts import Parts
from jirt.inference.joint_mode import binary_mm
from jirt.inference.tiling.table import Table
from jirt.inference.tiling.tiles import Tiles, column_sums, cross, row_sums, scan_tiles
from jirt.likelihoods.binomial import Binomial
from jirt.models.base import Model
from jirt.models.design import Design
from jirt.models.grouped.base import Grouped
from jirt.models.irt import Logistic, Rasch, Sloped, TwoPL
from jirt.models.predictors import ITEMS, SUBJECTS
from jirt.models.spec import hyper_start, priors_at
from jirt.models.starts import on_model_scale

Values = Mapping[str, np.ndarray]
_HELD_SWEEPS = 3  # in which the items find their places, before the priors learn


class Resumed(NamedTuple):
    """A seed from an earlier fit, on the model's own scale. Pairs are (subjects, items)."""

    coordinates: list[np.ndarray]
    precisions: list[np.ndarray]  # of each coordinate
    hyper: np.ndarray
    held_sweeps: int

    def placed(self, table: Table) -> tuple:
        """What `loop.begin` takes as `known`."""
        return self.hyper, tuple(map(table.put, (SUBJECTS, ITEMS), self.precisions))


def plain(model: Model) -> Logistic | None:
    """The nearest model that the tuned MM solver takes, if there is one."""
    if not (isinstance(model, Logistic) and isinstance(model.likelihood, Binomial)):
        return None
    return TwoPL(slope_spread=model.slope_spread) if isinstance(model, Sloped) else Rasch()


def named(point: binary_mm.Point) -> dict[str, np.ndarray]:
    subjects, items = (np.asarray(x, float) for x in point)
    return {"ability": subjects[:, 0], "discrimination": items[:, 0], "intercept": items[:, 1]}


@kernel(static="count")
def residual_axes(tiles: Tiles, point: binary_mm.Point, count: int) -> binary_mm.Point:
    """The main directions of a 2PL's residuals, with SD 1, and each item's loadings on them."""
    likelihood, subjects = Binomial(), len(point.subjects)

    def iterate(_: int, state: binary_mm.Point) -> binary_mm.Point:
        basis = state.subjects

        def visit(tile: Tiles, rows: Array, _: Array) -> tuple[Array, Array]:
            logit = cross(tile, rows, point.subjects)
            residual, weight = likelihood.derivatives(likelihood.decode(tile), logit)
            gradient = row_sums(tile, residual, basis)
            loadings = gradient / (row_sums(tile, weight, basis**2) + 4)
            return column_sums(tile, residual, gradient).T, loadings

        image, loadings = scan_tiles(visit, tiles, point.items, xp.zeros_like(basis))
        answered = (image != 0).any(1, keepdims=True)  # so that padding changes nothing
        axes, triangle = xp.linalg.qr(xp.concatenate([point.subjects * answered, image], axis=1))
        axes = axes * xp.where(xp.diag(triangle) < 0, -1, 1)[None]
        return binary_mm.Point(axes[:, 2:] * xp.sqrt(answered.sum()), loadings)

    basis = xp.asarray(np.random.default_rng(0).normal(size=(subjects, count)))
    return loops.fori_loop(10, iterate, binary_mm.Point(basis, xp.zeros((len(point.items), count))))


def _clipped(model: Logistic, table: Table, values: Values) -> dict[str, np.ndarray]:
    """Give the slopes a typical size of 1, and rein in what an unpenalised seed lets run away."""
    ability, slope = values["ability"], values["discrimination"]
    typical = max(np.abs(np.median(table.of_all_items(slope))), 0.05)
    stretch = min(typical, 2 / max(ability.std(), 1e-3))
    # The seed counts each trial as evidence. From so far out, a learnt prior can widen for ever.
    reach = 3 if model._correlates(table.cells) else 6
    return dict(values) | {
        "ability": np.clip((ability - ability.mean()) * stretch, -6, 6),
        "discrimination": np.clip(slope / typical, -2, 3),
        "intercept": np.clip(values["intercept"], -reach, reach),
    }


def _from_values(model: Logistic, table: Table, seed: Values) -> list[np.ndarray]:
    values, predictor = _clipped(model, table, seed), model._predictor
    further = predictor.dims - 1
    if further and ("factor" not in values or values["factor"].shape[1] != further):
        subjects = np.c_[values["ability"], np.ones_like(values["ability"])]
        items = np.c_[values["discrimination"], values["intercept"]]
        point = binary_mm.Point(table.put(SUBJECTS, subjects), table.put(ITEMS, items))
        found = residual_axes(table.tiles, point, further)
        values["factor"], values["loading"] = map(table.get, (SUBJECTS, ITEMS), found)
    values = on_model_scale(model, values, table.of_all_items(values["discrimination"]).mean())
    return [predictor.encode(side, values) for side in (SUBJECTS, ITEMS)]


def _lead(cells: Cells, table: Table) -> np.ndarray:
    """How far each subject's scores lie above their items' means, in SDs; NaN without scores."""
    item, subject, totals, trials = cells.entries()
    scores = totals / trials
    scores -= (np.bincount(item, scores, cells.shape[0]) / np.maximum(cells.answers[0], 1))[item]
    sums = table.placement.total([np.bincount(subject, scores, cells.shape[1]), cells.answers[1]])
    with np.errstate(invalid="ignore"):
        lead = sums[0] / sums[1]
    return lead / max(np.nanstd(lead), 1e-30)


def _easiness(cells: Cells, sign: int, ability: np.ndarray) -> np.ndarray:
    """Each item's mean score, at about the spread of a logit, less its takers' mean ability."""
    item, subject, totals, trials = cells.entries()
    scores = sign * (totals / trials)
    logits = 2 * (scores - scores.mean()) / max(scores.std(), 1e-30) - ability[subject]
    return np.bincount(item, logits, cells.shape[0]) / np.maximum(cells.answers[0], 1)


def _from_scores(
    design: Design, parts: Parts, table: Table, seed: Values | None
) -> list[np.ndarray]:
    """The subjects at their mean scores, and the items at their prior's mean, cohorts aside."""
    model, spec = design.model, design.spec
    if seed is not None:
        ability = seed["ability"]
    else:
        traits = model._traits(parts) if isinstance(model, Grouped) else []
        leads = [_lead(x.cells, table) * (-1 if model._reverses(x.name) else 1) for x in traits]  # type: ignore[attr-defined]
        ability = np.ma.masked_invalid(leads or [_lead(parts.cells, table)]).mean(0).filled(0)
    ability = np.clip((ability - ability.mean()) / max(ability.std(), 1e-6), -3, 3)
    typical = np.asarray(priors_at(spec, np.concatenate(hyper_start(spec))).items.coefficients)
    subjects = np.tile(ability[:, None], spec.predictor.traits)
    items = typical[design.scores.group, 0]
    if further := spec.predictor.dims - 1:  # From there the sweeps act as a power iteration.
        subjects[:, 1:] = np.random.default_rng(0).normal(size=(len(subjects), further))
    if design.has_cohorts and isinstance(model, Grouped) and model._across is None:
        # Against items all alike, a cohort that took the hard ones would start out as the weakest.
        sign = -1 if model._reverses(model._names(parts)[0]) else 1
        items[:, spec.predictor.first_intercept] += _easiness(parts.cells, sign, ability)
    return [subjects, items]


def coordinates(
    design: Design, parts: Parts, table: Table, seed: Values | Resumed | None = None
) -> tuple[list[np.ndarray], int]:
    """Those of the subjects and of the items; and for how many sweeps to hold the priors."""
    if isinstance(seed, Resumed):
        return seed.coordinates, seed.held_sweeps
    if (nearest := plain(design.model)) is None:
        return _from_scores(design, parts, table, seed), _HELD_SWEEPS
    seed = seed or named(binary_mm.joint_mode(nearest, table).point)
    # A fit in several dimensions lies far out in the first priors, and could run away with them.
    held = _HELD_SWEEPS if "loading" in seed else 0
    return _from_values(design.model, table, seed), held  # type: ignore[arg-type]
