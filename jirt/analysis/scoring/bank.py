"""A fit as a bank of calibrated items, and as the population that a new subject comes from."""

import hashlib
import json
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from jirt.arrays import Array, trees
from jirt.arrays.backend import using
from jirt.data.responses import Responses, parts_of
from jirt.data.sampling import Sampling
from jirt.likelihoods.binomial import REPEAT_SITE
from jirt.models.item_curves import ItemCurves
from jirt.posterior.encoding import make_encoding
from jirt.posterior.observations import backend_for, on_cells, thinned
from jirt.posterior.result import Posterior, of_answers, view_of
from jirt.posterior.score_observations import make_curves, traits_of
from jirt.support.errors import DataError

DRAWS, ROUGH_DRAWS = 64, 8

_MOST_PEERS, _MOST_PEER_CELLS = 400, 10**7
LEAST_VARIANCE = 0.012  # of any answer, as a share of the greatest mean variance


@on_cells
def _moments(curves: ItemCurves, traits: Array) -> Array:
    return curves.at(traits).marginal_moments()[:3]


class ItemPredictions(NamedTuple):
    """What is expected of one subject on each item, in merit."""

    mean: np.ndarray
    variance: np.ndarray
    rise: np.ndarray  # of the mean, with the logit
    gradient: np.ndarray  # with the traits


class Peers(NamedTuple):
    """Some of the fitted subjects."""

    abilities: np.ndarray
    residuals: np.ndarray  # in merit, by item and peer; 0 without an answer
    answered: np.ndarray  # the share of the items


class Bank:
    def __init__(self, post: Posterior, draws: int = DRAWS) -> None:
        view = view_of(post)
        data, available = view.record.data, view.count
        at = thinned(available, draws) if draws <= available else np.arange(draws) % available
        self.draws = {name: x[at] for name, x in view.record.pooled().items()}
        self.parts = parts_of(data) if isinstance(data, Responses) else None
        self.items, self.metadata, self.subjects = data.items, data.item_metadata, data.subjects
        self.encoding = make_encoding(post.model, data, self.draws)
        # A new subject's repeats count through their effective number.
        independent = {name: x for name, x in self.draws.items() if name != REPEAT_SITE}
        self.curves = make_curves(self.encoding, independent)
        self.scored = ~self.subjects.isin(post.diagnostics["empty_subjects"])
        self.abilities = self.draws["ability"][:, self.scored].astype(float)
        self.trait_draws = traits_of(self.draws)[:, self.scored]
        self.view, self.at = view, at
        self.backend = backend_for(0, self.curves.runs_in_numpy)  # One subject is little work.

        traits = self.trait_draws.reshape(self.abilities.size, -1).astype(float)
        joint = np.cov(np.column_stack([traits, self.abilities.ravel()]).T, bias=True)
        joint += 1e-8 * np.eye(len(joint))
        self.centre, self.level, self.spread = (
            traits.mean(0),
            self.abilities.mean(),
            joint[-1, -1] ** 0.5,
        )
        # Few subjects leave some directions unexplored, and their spread uncertain.
        own, count = joint[:-1, :-1], self.scored.sum()
        self.cov = (own + np.diag(np.diag(own)) / count) if len(own) > 1 else own * (1 + 1 / count)
        self.weights = np.linalg.solve(own, joint[:-1, -1])  # of the traits in general ability
        self.leftover = max(joint[-1, -1] - self.weights @ joint[:-1, -1], 0)
        self.direction = joint[:-1, -1] / joint[-1, -1]

    def traits_at(self, ability: float) -> np.ndarray:
        """Those of a typical subject of this ability."""
        return self.centre + self.direction * (ability - self.level)

    @cached_property
    def calibrated(self) -> np.ndarray:
        """The mean abilities of the subjects that have scores."""
        return self.abilities.mean(0)

    @cached_property
    def groups(self) -> tuple[np.ndarray, pd.Index]:
        """Each item's benchmark as a number, and their names."""
        labels = self.metadata.get("benchmark", pd.Series("", self.items))
        codes, names = pd.factorize(labels.astype(object).fillna("").astype(str))
        return codes, pd.Index(names, name="benchmark")

    @cached_property
    def rivals(self) -> np.ndarray:
        """Draws of the fitted subjects' abilities, as their intervals have them."""
        return self.view.pooled("ability")[self.at].astype(float)

    @cached_property
    def _testlets(self) -> tuple[Sampling, np.ndarray] | None:
        if (effects := self.view.design_effects) is None:
            return None
        variance = effects.testlet_variance[self.encoding.trait].mean(0)
        return Sampling.of(self.metadata), np.sqrt(variance)

    def cluster_variance(self, weights: np.ndarray) -> float:
        """What clusters add to the variance of a weighted sum of one subject's logits, by item."""
        if self._testlets is None:
            return 0.0
        sampling, sd = self._testlets
        return max(float((sampling.sums(sd * weights) ** 2).sum() - ((sd * weights) ** 2).sum()), 0)

    def design_effect(self, traits: np.ndarray, items: np.ndarray) -> float:
        """How many times clusters multiply the variance of an ability from these items."""
        if self._testlets is None or not len(items):
            return 1.0
        predictions, pull = self.predictions(traits), np.zeros(len(self.items))
        gradient = predictions.gradient @ self.direction
        gain = gradient / (predictions.variance + 1e-12)
        pull[items] = (gain * predictions.rise)[items]
        return 1 + self.cluster_variance(pull) / max(gain[items] @ gradient[items], 1e-12)

    @cached_property
    def digest(self) -> str:
        """Tells this set of items from another."""
        return hashlib.sha256(json.dumps(sorted(self.items)).encode()).hexdigest()[:16]

    @cached_property
    def _by_draws(self) -> dict[int, ItemCurves]:
        few = self.curves.take(slice(None), slice(None, None, DRAWS // ROUGH_DRAWS))
        return trees.map(np.ascontiguousarray, {DRAWS: self.curves, ROUGH_DRAWS: few})

    @cached_property
    def slopes(self) -> np.ndarray:
        """By metric, item and trait."""
        items = self.curves.values
        slopes = (
            np.eye(len(self.centre))[self.encoding.trait]
            * items["discrimination"].mean(2)[..., None]
        )
        if "loading" in items:
            slopes[0, :, 1:] = items["loading"][0].mean(1)
        return slopes

    def predictions_by_metric(self, traits: np.ndarray) -> list[ItemPredictions]:
        """For each metric, given `DRAWS` or `ROUGH_DRAWS` draws of a subject's traits."""
        with using(self.backend):
            mean, variance, rise = np.asarray(_moments(self._by_draws[len(traits)], traits), float)
        gradient = rise[..., None] * self.slopes
        return list(map(ItemPredictions, mean, variance, rise, gradient))

    def predictions(self, traits: np.ndarray) -> ItemPredictions:
        """For the mean over the metrics. One set of traits stands for all its draws."""
        return pooled(
            self.predictions_by_metric(np.tile(traits, (DRAWS, 1)) if traits.ndim == 1 else traits)
        )

    @cached_property
    def floor(self) -> float:
        """No answer is taken to be surer than this, whatever the model says."""
        levels = np.quantile(self.calibrated, [0.1, 0.5, 0.9])
        typical = max(self.predictions(self.traits_at(x)).variance.mean() for x in levels)
        return LEAST_VARIANCE * max(2 * typical, 1e-6)

    def answers_of(self, subjects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The fitted scores and trials of some subjects, by metric, item and subject."""
        assert self.parts is not None
        cells = self.parts.cells.take(np.arange(self.parts.cells.shape[0]), subjects)
        return self.parts.unstacked(cells.scores()), self.parts.unstacked(cells.trials)

    @cached_property
    def peers(self) -> Peers:
        """Evenly spread in rank. Subjects are alike in more than ability, which residuals show."""
        count = len(self.items)
        if self.parts is None:
            return Peers(np.zeros(0), np.zeros((count, 0)), np.zeros(0))
        most = min(_MOST_PEERS, max(_MOST_PEER_CELLS // count, 16), len(self.calibrated))
        chosen = np.argsort(self.calibrated)[
            np.linspace(0, len(self.calibrated) - 1, most).astype(int)
        ]
        scores = self.answers_of(np.flatnonzero(self.scored)[chosen])[0]
        merits = np.ma.masked_invalid(self.encoding.merit(np.arange(count), scores)).mean(0)
        mean = np.transpose([self.predictions(self.trait_draws[:, k]).mean for k in chosen])
        residuals = np.ascontiguousarray((merits - mean).filled(0), np.float32)
        return Peers(self.calibrated[chosen], residuals, merits.count(0) / count)


def pooled(predictions_by_metric: list[ItemPredictions]) -> ItemPredictions:
    """The metrics of one output are taken to err together."""
    if len(predictions_by_metric) == 1:
        return predictions_by_metric[0]
    mean = ItemPredictions(*(np.mean(x, 0) for x in zip(*predictions_by_metric, strict=True)))
    return mean._replace(
        variance=np.mean([np.sqrt(x.variance) for x in predictions_by_metric], 0) ** 2
    )


def with_items(post: Posterior) -> Posterior:
    if not view_of(post).has_items:
        raise DataError(
            f"model {post.model.name!r} has no items; fit one that has, such as 'dualeval'."
        )
    return post


def scorable(post: Posterior) -> Posterior:
    """Of a joint fit, the part for the items that a new subject can answer."""
    return of_answers(post) if "static" in view_of(with_items(post)).sources else post


def bank_of(post: Posterior) -> Bank:
    return view_of(post).cached("bank", lambda: Bank(scorable(post)))
