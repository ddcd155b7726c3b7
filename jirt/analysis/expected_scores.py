"""Each subject's mean score over all the items, with its holes filled in by the fit.

The error has the parts that multiple imputation gives it (Rubin, 1987): the sampling of clusters
from the filled table, the fit's uncertainty about the filling, and the noise of the answers that
were not seen. The first two are kept as a factor F with covariance F F', so that any two subjects
are compared as a pair and nothing is of size subjects by subjects.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from jirt.analysis.verdicts.means import Gap, extremity, share_interval, unseen_variance
from jirt.data.responses import parts_of
from jirt.data.sampling import Sampling
from jirt.data.scales import Scale
from jirt.data.sparse import SparseCells
from jirt.posterior.encoding import make_encoding
from jirt.posterior.observations import thinned
from jirt.posterior.record import Record, answers_of
from jirt.posterior.result import Posterior, view_of
from jirt.posterior.score_observations import ScorePredictor, traits_of
from jirt.posterior.view import FitView
from jirt.support.progress import tracked

_BLOCK_CELLS = 2**22
_MOST_NUMBERS, _FEWEST_COLUMNS = 10**7, 1024  # in the factor
_MOST_FILLED, _FEWEST_ITEMS = 2 * 10**7, 200  # of a sparse table
_MOST_DRAWS, _MOST_NEIGHBOURS, _MOST_FOR_GRAM = 500, 200, 1000


class ExpectedScores:
    """Arrays are by subject, and in merit: from 0 for the worst score to 1 for the best."""

    def __init__(
        self, rows: "_Rows", sampling: Sampling, df: float, scale: Scale, bounded: bool
    ) -> None:
        self.rows, self.sampling, self.df = rows, sampling, df
        self.scale, self.bounded = scale, bounded

    def take(self, subjects: np.ndarray | slice) -> "ExpectedScores":
        rows = _Rows(*(x[subjects] for x in self.rows))
        return ExpectedScores(rows, self.sampling, self.df, self.scale, self.bounded)

    @cached_property
    def _shared_variance(self) -> np.ndarray:
        return np.einsum("sk,sk->s", self.rows.factor, self.rows.factor, dtype=float)

    @cached_property
    def _gram(self) -> np.ndarray | None:
        if len(factor := self.rows.factor) > _MOST_FOR_GRAM:
            return None
        return (factor := factor.astype(float)) @ factor.T

    def gap(self, subject: int, others: slice) -> Gap:
        """One subject's score less each other's."""
        rows, gram = self.rows, self._gram
        cov = rows.factor[others] @ rows.factor[subject] if gram is None else gram[subject, others]
        shared = self._shared_variance[subject] + self._shared_variance[others] - 2 * cov
        apart = rows.noise + rows.unseen
        variance = np.maximum(shared, 0) + apart[subject] + apart[others]
        return Gap(rows.mean[subject] - rows.mean[others], np.sqrt(variance + 1e-24), self.df)

    def interval(self, prob: float) -> tuple[np.ndarray, np.ndarray]:
        # A few clusters may agree by chance, and are never worth more than their items.
        rows = self.rows
        variance = np.maximum(self._shared_variance, rows.unclustered) + rows.noise
        if not self.bounded:
            return Gap(rows.mean, np.sqrt(variance), self.df).interval(prob)
        if len(self.sampling.sizes) < 2:
            return np.zeros(len(variance)), np.ones(len(variance))
        return share_interval(rows.mean, variance, rows.extreme, self.sampling, self.df, prob)

    def draws(self, count: int) -> np.ndarray:
        """Subjects by draws, with the errors of their differences."""
        return self.draws_with(self.rows.factor[:0], count)[0]

    def draws_with(self, other: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The same; and paired with them, the errors of the means that have this factor."""
        rows, rng = self.rows, np.random.default_rng(0)
        errors = rows.factor @ (z := rng.standard_normal((rows.factor.shape[1], count), np.float32))
        own = np.sqrt(np.minimum(rows.noise + rows.unseen, 1e6), dtype=np.float32)
        errors += own[:, None] * rng.standard_normal(errors.shape, np.float32)
        tails = np.sqrt(self.df / rng.chisquare(self.df, count))[None]
        return rows.mean[:, None] + errors * tails, other @ z[: other.shape[1]] * tails


class _Rows(NamedTuple):
    mean: np.ndarray
    factor: np.ndarray
    unclustered: np.ndarray  # the variance from sampling, were the items independent
    noise: np.ndarray  # the variance from unseen answers
    unseen: np.ndarray  # half of `unseen_variance`, since a pair has two
    extreme: np.ndarray
    answered: np.ndarray  # items
    blank: np.ndarray  # the share of the cells
    least: np.ndarray  # the mean, were every blank the worst
    most: np.ndarray  # or the best


def expected_scores(post: Posterior, trait: str | None = None) -> ExpectedScores | None:
    """Overall, or on one benchmark or metric. None where the fit has only comparisons."""
    view = view_of(post)

    def make() -> ExpectedScores | None:
        answers = answers_of(view.record)
        return None if answers is None else _Table(view, answers, trait).summary()

    return view.cached(f"expected scores on {trait}", make)


def sampling_factor(
    post: Posterior, trait: str | None, values: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """The factor of another mean over the same items, for `ExpectedScores.draws_with`.

    `values` gives some subjects' values, as items by subjects.
    """
    view = view_of(post)
    answers = answers_of(view.record)
    assert answers is not None
    table = _Table(view, answers, trait)
    adder, part = table._adder(), len(table.items) / len(table.all_items)
    errors = (table.errors(values(x)[table.items]) for x in table.blocks(len(table.all_items)))
    return np.vstack([(adder @ x).T * part**0.5 for x in errors], dtype=np.float32)


class _Table:
    """The cells that a score is the mean of, a block of subjects at a time."""

    def __init__(self, view: FitView, answers: Record, trait: str | None) -> None:
        self.view, self.answers, self.draws = view, answers, answers.pooled()
        self.parts = parts = parts_of(answers.data)
        self.encoding = make_encoding(answers.model, answers.data, self.draws)
        wanted, self.scale = np.ones(self.encoding.trait.shape, bool), self.encoding.overall
        if trait is not None:
            number = view.ids_of("metric" if parts.metrics else "benchmark").get_loc(trait)
            wanted, self.scale = self.encoding.trait == number, self.encoding.ranges[number]
        self.layers, self.all_items = np.flatnonzero(wanted.any(1)), np.flatnonzero(wanted.any(0))
        self.whole = Sampling.of(parts.items).take(self.all_items)
        kept = self._sample() if isinstance(parts.cells, SparseCells) else slice(None)
        self.items, self.sampling = self.all_items[kept], self.whole.take(kept)
        self.rows = (self.layers[:, None] * len(parts.items) + self.items[None]).ravel()

    def _sample(self) -> np.ndarray:
        """A sparse table is nearly all filling, which clusters spread over the range stand for."""
        cluster, ease = self.whole.cluster, self.draws["intercept"].mean(0)[self.all_items]
        order = np.argsort(
            np.bincount(cluster, ease.reshape(len(ease), -1)[:, 0]) / self.whole.sizes
        )
        stride = len(cluster) // max(_MOST_FILLED // len(self.parts.subjects), _FEWEST_ITEMS)
        stride = max(min(stride, len(order) // _FEWEST_ITEMS), 1)
        return np.flatnonzero(np.isin(cluster, order[stride // 2 :: stride]))

    @cached_property
    def _expected(self) -> ScorePredictor:
        subjects = len(self.parts.subjects)
        holes = (subjects - self.parts.cells.answers[0][self.rows]).sum()
        return ScorePredictor.rough(self.answers, holes)

    def _merits(self, subjects: np.ndarray) -> np.ndarray:
        """By metric, item and subject."""
        scores = self.parts.cells.take(self.rows, subjects).scores()
        scores = scores.reshape(len(self.layers), len(self.items), len(subjects))
        encoding = self.encoding._replace(trait=self.encoding.trait[self.layers])
        return encoding.merit(self.items, scores).astype(np.float32)

    def _fill(self, merits: np.ndarray, subjects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fill the holes. Return the factor of the fit's uncertainty, and the holes' variance."""
        holes = np.isnan(merits)
        item, subject = np.nonzero(holes.any(0))
        mean, variance, rise = self._expected.moments(self.items[item], subjects[subject])[
            :3, self.layers
        ]
        own = holes[:, item, subject]
        merits[:, item, subject] = np.where(own, mean, merits[:, item, subject])
        # The metrics of one output are taken to err together.
        noise = np.bincount(subject, (own * np.sqrt(variance)).mean(0) ** 2, len(subjects))
        rises = np.zeros(merits.shape, np.float32)
        rises[:, item, subject] = own * rise / len(merits) / len(self.items)
        if (effects := self.view.design_effects) is not None:
            noise *= np.maximum(effects.effect[subjects].mean(1), 1)
        return self._filling_errors(rises, subjects), noise / len(self.items) ** 2

    @cached_property
    def _linear(self) -> tuple[np.ndarray, ...]:
        """Some draws of the traits; and by metric, of the slopes and the intercepts."""
        available = len(self.draws["ability"])
        at = thinned(available, min(max(available // 2, 2), _MOST_DRAWS))
        draws = {name: np.ascontiguousarray(x[at]) for name, x in self.draws.items()}
        reported = {name: self.view.pooled(name)[at] for name in self.view.widened}
        intercept = draws["intercept"].reshape(len(at), len(self.parts.items), -1)[:, self.items]
        slope = draws.get("discrimination", np.ones_like(draws["intercept"]))
        slope = slope.reshape(len(at), len(self.parts.items), -1)[:, self.items]
        loading = draws.get("loading", np.zeros((len(at), len(self.parts.items), 0)))
        return traits_of(draws | reported), slope, intercept, loading[:, self.items]

    def _filling_errors(self, rises: np.ndarray, subjects: np.ndarray) -> np.ndarray:
        """By subject and draw, to first order in each hole's logit."""
        traits, slope, intercept, loading = self._linear
        traits, sums = traits[:, subjects], np.zeros((len(traits), len(subjects)))
        for layer, rise in zip(self.layers, rises, strict=True):
            sums += intercept[..., layer] @ rise
            for trait in np.unique(read := self.encoding.trait[layer, self.items]):
                own = read == trait
                sums += traits[..., trait] * (slope[:, own, layer] @ rise[own])
            for dim in range(loading.shape[2]):
                sums += traits[..., 1 + dim] * (np.ascontiguousarray(loading[..., dim]) @ rise)
        return (sums - sums.mean(0)).T / np.sqrt(len(sums) - 1)

    def _adder(self) -> sparse.csr_array:
        """Sums the items by cluster. Too many clusters share columns, with random signs."""
        count = len(self.sampling.sizes)
        columns = min(count, max(_MOST_NUMBERS // len(self.parts.subjects), _FEWEST_COLUMNS))
        signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), count)
        cluster = self.sampling.cluster
        return sparse.csr_array((signs[cluster], (cluster % columns, np.arange(len(cluster)))))

    def blocks(self, cells: int) -> list[np.ndarray]:
        """The subjects, a few at a time, where each has so many cells."""
        count = len(self.parts.subjects)
        blocks = np.array_split(np.arange(count), -(-count * cells // _BLOCK_CELLS))
        return [x for x in blocks if len(x)]

    def errors(self, values: np.ndarray) -> np.ndarray:
        is_single = len(self.sampling.sizes) < 2
        return np.zeros_like(values) if is_single else self.sampling.residuals(values)

    def summary(self) -> ExpectedScores:
        count, sampling, adder = len(self.parts.subjects), self.sampling, self._adder()
        has_holes = (self.parts.cells.answers[0][self.rows] < count).any()
        part, is_single = len(self.items) / len(self.all_items), len(sampling.sizes) < 2
        blocks = self.blocks(len(self.rows))
        found, peers = [], []
        for block in tracked("Working out the scores", blocks, len(blocks)):
            merits = self._merits(block)
            seen = ~np.isnan(merits)
            least = np.nansum(merits, (0, 1), float) / len(self.rows)
            known = seen.any(0).sum(0), 1 - seen.mean((0, 1)), least, least
            filling, noise = np.zeros((len(block), 0)), np.zeros(len(block))
            if has_holes:
                filling, noise = self._fill(merits, block)
            filled = merits.mean(0)
            errors = self.errors(filled)
            factor = np.hstack([(adder @ errors).T * part**0.5, filling], dtype=np.float32)
            # An unseen answer's noise counts twice: in this mean, and in that of other items.
            noise = np.where(is_single, np.inf, 2 * noise * part)
            extreme = extremity(filled, sampling)
            unclustered = (errors**2).sum(0) * part
            found.append(
                _Rows(
                    filled.mean(0, float),
                    factor,
                    unclustered,
                    noise,
                    np.zeros(len(block)),
                    extreme,
                    *known,
                )
            )
            peers.append(filled[:, block % -(-count // _MOST_NEIGHBOURS) == 0])
        rows = _Rows(*map(np.concatenate, zip(*found, strict=True)))
        if part < 1:
            rows = rows._replace(**self._sparse_counts())
        unseen, df = self._small_sample(np.hstack(peers), rows.mean)
        ends = np.array([0.0, 1.0])
        if not self.encoding.bounded and not any(self.encoding.latent):  # A score is its own merit.
            _, _, totals, trials = self.parts.cells.entries()
            ends = np.quantile(totals / trials, ends)
        least, most = rows.least + ends[:, None] * rows.blank
        rows = rows._replace(unseen=unseen * part**2, least=least, most=most)
        return ExpectedScores(rows, self.whole, df / part, self.scale, self.encoding.bounded)

    def _sparse_counts(self) -> dict[str, np.ndarray]:
        """Over all the items, and not the sample."""
        item, subject, totals, trials = self.parts.cells.entries()
        own, count = np.isin(item, self.all_items), len(self.parts.subjects)
        merit = self.encoding.merit(item[own], (totals / trials)[None, own])[0]
        answered, total = (np.bincount(subject[own], x, count) for x in (None, merit))
        items = len(self.all_items)
        return {"answered": answered, "blank": 1 - answered / items, "least": total / items}

    def _small_sample(self, peers: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, float]:
        """What `paired` allows for a pair, from the pairs of neighbours among some subjects."""
        if len(self.sampling.sizes) < 2:
            return np.zeros(len(mean)), 1.0
        levels = peers.mean(0, float)
        order = np.argsort(levels)
        differences = np.diff(peers[:, order].astype(float)).T
        width = 1.0 if self.parts.cells.kind != "continuous" else float(np.ptp(peers)) or 1.0
        unseen = [unseen_variance(x, self.sampling, width) for x in differences]
        df = np.median([self.sampling.degrees_of_freedom(x) for x in differences])
        middles = (levels[order][1:] + levels[order][:-1]) / 2
        return np.interp(mean, middles, unseen) / 2, float(df)
