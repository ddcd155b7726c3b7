"""The log-likelihood of a whole table, and its gradient in closed form, for several chains at once.

A side's coordinates are by coordinate, chain and unit. Cells are by layer, chain, subject and item.
"""

from typing import Any, NamedTuple

from jirt.arrays import Array, Float, as_float, loops, xp
from jirt.arrays.functions import dot, log_sums, one_hot, short_sum, sigmoid
from jirt.likelihoods.binomial import Binomial
from jirt.models.curves import asymptote_rates, linear_predictor, with_asymptotes
from jirt.models.predictors import ITEMS, SUBJECTS
from jirt.models.spec import Spec

_FACTORS, _LEAST_CHANCE = 4, 1e-9  # so that their product does not underflow


class DenseTable(NamedTuple):
    spec: Spec
    arrays: tuple[Array, ...]  # whose axis of chains may have length 1
    group: Array  # of each item

    def sites(self, sides: list[Array]) -> dict[str, Array]:
        decode = self.spec.predictor.decode
        subjects, items = (loops.materialised(as_float(x)) for x in sides)
        return decode(SUBJECTS, subjects) | decode(ITEMS, items)

    def _by_cell(self, parameter: Float[Array, "chain group ..."] | None) -> Array | None:
        if parameter is None:
            return None
        if parameter.ndim > 2:  # the covariance of the layers
            return as_float(parameter[:, 0].transpose(1, 2, 0)[..., None, None])
        return as_float(
            (parameter if parameter.shape[1] == 1 else parameter[:, self.group])[None, :, None]
        )

    def _by_group(self, cells: Array, like: Array) -> Array:
        """The reverse of `_by_cell`, for a gradient."""
        if like.ndim > 2:
            return cells.sum((3, 4)).transpose(2, 0, 1)[:, None]
        by_item = cells[0].sum(1)
        if like.shape[1] == 1:
            return by_item.sum(1, keepdims=True)
        return dot(by_item, one_hot(self.group, like.shape[1]))

    @property
    def _has_single_answers(self) -> bool:
        return self.spec.likelihood == Binomial() and len(self.arrays) == 1

    def log_likelihood(self, sides: list[Array], parameter: Any) -> Float[Array, "chain subject"]:
        """Up to a constant."""
        (spec, arrays, group), sites = self, self.sites(sides)
        if self._has_single_answers:
            chance = _answers(arrays[0], spec.predictor.broadcast(sites, group)).chance
            return log_sums(xp.clip(chance[0], _LEAST_CHANCE, 1), _FACTORS)
        cells = spec.likelihood.decode(arrays, self._by_cell(parameter))
        density = spec.likelihood.log_density(cells, spec.predictor.table(sites, group))
        return dot(density, as_float(xp.ones(density.shape[3]))).sum(0)

    def gradients(self, sides: list[Array], parameter: Any) -> tuple[list[Array], Any]:
        """In each side's coordinates, and in the likelihood's parameter."""
        (spec, arrays, group), sites = self, self.sites(sides)
        values, by_parameter = spec.predictor.broadcast(sites, group), None
        if self._has_single_answers:
            rate, by_cell = _answers(arrays[0], values).gradients()
        else:
            odds = with_asymptotes(logit := linear_predictor(values), values)
            rate, by_parameter = spec.likelihood.gradients(arrays, self._by_cell(parameter), odds)
            by_cell = {}
            if "guessing" in values:
                by_logit, by_cell = asymptote_rates(logit, values)
                rate, by_cell = rate * by_logit, {k: rate * x for k, x in by_cell.items()}
        by_site = self._through_logits(rate, sites) | {
            k: _over_subjects(x)[0] for k, x in by_cell.items()
        }
        found = [
            xp.stack(spec.predictor.pull_back(side, own, sites, by_site))
            for side, own in enumerate(sides)
        ]
        return found, None if parameter is None else self._by_group(by_parameter, parameter)

    def _through_logits(self, rate: Array, sites: dict[str, Array]) -> dict[str, Array]:
        """The gradients in the sites of the linear predictor, by matrix products."""
        predictor, traits = self.spec.predictor, sites[self.spec.predictor.ability]
        slopes = sites.get("discrimination", xp.ones_like(sites["intercept"]))[..., None]
        if predictor.groups > 1:
            slopes = slopes * (member := as_float(one_hot(self.group, predictor.groups))[None])
        elif predictor.dims > 1:
            slopes = xp.concatenate([slopes, sites["loading"]], -1)
            traits = xp.concatenate([traits[..., None], sites["factor"]], -1)
        elif predictor.intercepts == 1:
            traits = traits[..., None]
        is_layered = predictor.intercepts > 1  # Each layer then reads its own trait.
        traits = xp.moveaxis(traits, -1, 0)[:, :, None] if is_layered else traits.mT[None]
        by_trait, by_slope = dot(rate, slopes[None]), short_sum(dot(traits, rate)).mT
        by_trait = xp.moveaxis(by_trait[..., 0], 0, -1) if is_layered else short_sum(by_trait)
        found = predictor.by_intercepts(xp.moveaxis(_over_subjects(rate), 0, -1))
        found["discrimination"] = (
            (by_slope * member).sum(-1) if predictor.groups > 1 else by_slope[..., 0]
        )
        found[predictor.ability] = (
            by_trait if predictor.traits > predictor.dims else by_trait[..., 0]
        )
        return found | {"factor": by_trait[..., 1:], "loading": by_slope[..., 1:]}


def _over_subjects(cells: Array) -> Array:
    return dot(as_float(xp.ones(cells.shape[2])), cells)


class _Answers(NamedTuple):
    """Single answers, whose density and gradient share one exponential and need no log-odds."""

    signs: Array
    span: Array | None  # from any floor to the ceiling
    known: Array  # the sigmoid's chance of the answer that was given
    chance: Array  # of that answer; a constant if there is none

    def gradients(self) -> tuple[Array, dict[str, Array]]:
        """In the logit, and in each asymptote."""
        if self.span is None:
            return self.signs * (1 - self.known), {}
        share = self.signs / self.chance
        by_logit = share * self.known * (1 - self.known) * self.span
        by_ceiling = share * (0.5 + self.signs * (self.known - 0.5))
        return by_logit, {"guessing": share - by_ceiling, "ceiling": by_ceiling}


def _answers(signs: Array, values: dict[str, Array]) -> _Answers:
    known = sigmoid((signs := as_float(signs)) * linear_predictor(values))
    if "guessing" not in values:
        return _Answers(signs, None, known, known)
    floor, ceiling = values["guessing"], values.get("ceiling", 1.0)
    least = (signs > 0) * floor + (signs < 0) * (1 - ceiling) + (signs == 0)
    span = ceiling - floor
    return _Answers(signs, span, known, least + span * known * xp.abs(signs) + 1e-30)
