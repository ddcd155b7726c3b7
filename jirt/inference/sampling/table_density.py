"""The log-likelihood of a whole table, and its gradient in closed form, for several chains at once.

A side's coordinates are by coordinate, chain and unit. Cells are by layer, chain, subject and item.
"""

from typing import Any, NamedTuple

from jirt.arrays import Array, Float, as_float, xp
from jirt.arrays.functions import dot, one_hot, sigmoid
from jirt.likelihoods.binomial import Binomial
from jirt.models.curves import asymptote_rates, linear_predictor, with_asymptotes
from jirt.models.predictors import ITEMS, SUBJECTS
from jirt.models.spec import Spec


class DenseTable(NamedTuple):
    spec: Spec
    arrays: tuple[Array, ...]  # whose axis of chains may have length 1
    group: Array  # of each item

    def sites(self, sides: list[Array]) -> dict[str, Array]:
        decode = self.spec.predictor.decode
        return decode(SUBJECTS, as_float(sides[SUBJECTS])) | decode(ITEMS, as_float(sides[ITEMS]))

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

    def _has_bent_answers(self, sites: dict[str, Array]) -> bool:
        return "guessing" in sites and self.spec.likelihood == Binomial() and len(self.arrays) == 1

    def log_likelihood(self, sides: list[Array], parameter: Any) -> Float[Array, "chain subject"]:
        """Up to a constant."""
        (spec, arrays, group), sites = self, self.sites(sides)
        if self._has_bent_answers(sites):
            density = xp.log(_answers(arrays[0], spec.predictor.broadcast(sites, group)).chance)
        else:
            cells = spec.likelihood.decode(arrays, self._by_cell(parameter))
            density = spec.likelihood.log_density(cells, spec.predictor.table(sites, group))
        return dot(density, as_float(xp.ones(density.shape[3]))).sum(0)

    def gradients(self, sides: list[Array], parameter: Any) -> tuple[list[Array], Any]:
        """In each side's coordinates, and in the likelihood's parameter."""
        (spec, arrays, group), sites = self, self.sites(sides)
        values, by_parameter = spec.predictor.broadcast(sites, group), None
        if self._has_bent_answers(sites):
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
        by_trait, by_slope = dot(rate, slopes[None]), dot(traits, rate).sum(0).mT
        by_trait = xp.moveaxis(by_trait[..., 0], 0, -1) if is_layered else by_trait.sum(0)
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
    """Single answers under asymptotes. By way of the log-odds they take four times as long."""

    signs: Array
    right: Array
    wrong: Array
    span: Array  # from the floor to the ceiling
    known: Array  # the sigmoid's chance of the answer that was given
    chance: Array  # of that answer; over 0 if there is none

    def gradients(self) -> tuple[Array, dict[str, Array]]:
        """In the logit, and in each asymptote."""
        share = 1 / self.chance
        explained = share * self.known * xp.abs(self.signs)
        by_site = {
            "guessing": share * self.right - explained,
            "ceiling": explained - share * self.wrong,
        }
        return explained * (1 - self.known) * self.signs * self.span, by_site


def _answers(signs: Array, values: dict[str, Array]) -> _Answers:
    floor, ceiling, signs = values["guessing"], values.get("ceiling", 1.0), as_float(signs)
    right, wrong = xp.maximum(signs, 0), xp.maximum(-signs, 0)
    known, span = sigmoid(signs * linear_predictor(values)), ceiling - floor
    chance = (right * floor + wrong * (1 - ceiling) + span * known) * (right + wrong)
    return _Answers(signs, right, wrong, span, known, chance + (1 - right - wrong + 1e-30))
