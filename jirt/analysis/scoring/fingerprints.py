"""`fingerprint`: private sets of items, which show whose copy of a benchmark leaked."""

import secrets
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from jirt.analysis.scoring import documents
from jirt.analysis.scoring.assessment import Assessment, answers_in
from jirt.analysis.scoring.bank import DRAWS, Bank, bank_of, scorable
from jirt.analysis.scoring.locating import Answers
from jirt.data.ids import locate, unique_ids
from jirt.data.responses import Responses
from jirt.posterior import storage
from jirt.posterior.observations import thinned
from jirt.posterior.result import Posterior, view_of
from jirt.support.errors import DataError, check_choice, check_count, check_prob
from jirt.support.files import PathLike, check_writable
from jirt.support.plots import BLUE, ORANGE, label_rows, short
from jirt.support.results import Result
from jirt.support.text import counted, listed, quoted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FEWEST_ANSWERS, _MOST_ROWS = 10, 40
_SOUGHT_ODDS, _LEAST_CHANCE = 0.5, 0.05


def fingerprint(
    post: Posterior,
    holders: Iterable[object] | int,
    *,
    anchor: int = 100,
    private: int = 50,
    seed: int | None = None,
) -> "Fingerprint":
    """Deal out a common anchor set, and a private set for each holder that no one else gets.

    Every set has the bank's mix of benchmarks and of difficulty, from the easiest to the hardest.
    Give each holder its private items, and keep the anchor from all of them: a leak of the anchor
    hides any other.

    Parameters
    ----------
    holders
        Their names, or how many there are.
    seed
        By default it is random, so that the sets cannot be guessed. It is saved with them.

    Returns
    -------
    Fingerprint
        Its ``table`` is by item: the ``holder``, which is ``""`` for the anchor, and the
        ``easiness``, the median subject's expected share of full marks.
    """
    if isinstance(holders, int | np.integer):
        check_count("holders", holders)
        holders = [f"holder_{k + 1}" for k in range(holders)]
    names = unique_ids(
        [holders] if isinstance(holders, str) else holders, "holder", lambda k: f"position {k}"
    )
    check_count("the number of holders", len(names))
    check_count("anchor", anchor, _FEWEST_ANSWERS)
    check_count("private", private, _FEWEST_ANSWERS)
    check_count("seed", seed := secrets.randbits(128) if seed is None else seed, 0)
    slim = _slimmed(scorable(post))
    bank, sizes = bank_of(slim), [anchor, *[private] * len(names)]
    if sum(sizes) > len(bank.items):
        raise DataError(
            f"an anchor of {anchor:,} and {counted(len(names), 'private set')} of {private:,} take "
            f"{sum(sizes):,} items, and the bank has {len(bank.items):,}; ask for fewer."
        )
    rng, easiness = np.random.default_rng(seed), _easiness(bank)
    left, sets = np.lexsort([rng.random(len(easiness)), easiness, bank.groups[0]]), []
    for size in sizes:
        # One item at random from each run of neighbours, so that no item betrays another.
        edges = np.linspace(0, len(left), size + 1).astype(int)
        taken = rng.integers(edges[:-1], edges[1:])
        sets.append(bank.items[np.sort(left[taken])].tolist())
        left = np.delete(left, taken)
    return Fingerprint(slim, sets[0], dict(zip(names, sets[1:], strict=True)), int(seed))


def _slimmed(post: Posterior) -> Posterior:
    """Only the draws that scoring uses, so that the saved file is small."""
    view = view_of(post)
    at = thinned(view.count, min(view.count, DRAWS))
    values = {name: x[at][None] for name, x in view.record.pooled().items()}
    return Posterior(view.record._replace(values=values, sample_stats={}, offset=None))


def _easiness(bank: Bank) -> np.ndarray:
    return bank.predictions(bank.traits_at(np.median(bank.calibrated))).mean


class Fingerprint(Result):
    """The result of `jirt.fingerprint`. `jirt.load` opens a saved one."""

    __slots__ = ("_anchor", "_post", "_private", "_seed")

    def __init__(
        self, post: Posterior, anchor: list[str], private: dict[str, list[str]], seed: int
    ) -> None:
        self._post, self._anchor, self._private, self._seed = post, anchor, private, seed
        bank, sets = bank_of(post), {"": anchor} | private
        items = locate([x for own in sets.values() for x in own], bank.items)
        holder = [name for name, own in sets.items() for _ in own]
        table = pd.DataFrame(
            {"holder": holder, "easiness": _easiness(bank)[items]}, bank.items[items]
        )
        finding = (
            f"An anchor of {counted(len(anchor), 'item')}, and {len(holder) - len(anchor):,} "
            f"private ones among {listed(private)}."
        )
        super().__init__(table, [finding])

    @property
    def anchor(self) -> pd.Index:
        """The ids of the common set."""
        return pd.Index(self._anchor, name="item")

    @property
    def private(self) -> Mapping[str, pd.Index]:
        """The ids of each holder's own set."""
        return MappingProxyType({k: pd.Index(x, name="item") for k, x in self._private.items()})

    @property
    def seed(self) -> int:
        """With the fit, it gives the same sets again. Keep it as secret as they are."""
        return self._seed

    def check(self, holder: str, new: Responses, *, prob: float = 0.95) -> "LeakCheck":
        """Test whether subjects do better on a holder's private items than the anchor predicts.

        Returns
        -------
        LeakCheck
            Its ``table`` is by subject: the share of full marks ``observed`` on the private items
            and that ``expected`` from the anchor; the ``leak_share`` of the items that would
            explain the excess, with ``lower`` and ``upper``; the one-sided ``p_value``; and
            ``flagged``, where that is below ``(1 - prob) / 2``.
        """
        check_choice("holder", holder := str(holder), self._private)
        check_prob(prob)
        bank, rows = bank_of(self._post), {}
        sets = {"anchor": self._anchor, "private": self._private[holder]}
        for subject, answers in answers_in(bank, new).items():
            parts = [answers.take(bank.items[answers.items].isin(x)) for x in sets.values()]
            for name, own in zip(sets, parts, strict=True):
                if len(own.items) < _FEWEST_ANSWERS:
                    raise DataError(
                        f"the subject {quoted(subject)} has scores on {len(own.items)} of the "
                        f"{len(sets[name]):,} {name} items; run it on at least {_FEWEST_ANSWERS}."
                    )
            rows[subject] = _compare(bank, *parts, prob)  # type: ignore[call-arg, arg-type]
        table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="subject"))
        table["flagged"] = table["p_value"] < (1 - prob) / 2
        flagged = listed(table.index[table["flagged"]]) or "none"
        findings = [
            f"Better on the items of {quoted(holder)} than the anchor predicts: {flagged}.",
            "A flag suggests that those items were seen in training; it does not show how they got "
            f"there. About {(1 - prob) / 2:.1%} of clean subjects are flagged, for each holder.",
        ]
        return LeakCheck(table, findings)

    def save(self, path: PathLike) -> None:
        """Write one self-contained file, which only its owner may read."""
        sets = {"anchor": self._anchor, "private": self._private, "seed": str(self._seed)}
        record = view_of(self._post).record
        provenance = record.provenance | {"fingerprint": documents.stamped("fingerprint", sets)}
        storage.save(record._replace(provenance=provenance), {}, path)
        check_writable(path).chmod(0o600)

    def _draw(self, ax: "Axes") -> None:
        groups = list(self._table["easiness"].groupby(self._table["holder"], sort=False))[
            :_MOST_ROWS
        ]
        for row, (name, values) in enumerate(groups):
            ax.plot(values, np.full(len(values), row), "|", color=BLUE if name else ORANGE)
        label_rows(ax, [short(name) or "(anchor)" for name, _ in groups])
        ax.set_xlabel("each item's share of full marks, for the median subject")


def from_saved(post: Posterior) -> Fingerprint:
    def build(sets: dict[str, Any]) -> Fingerprint:
        return Fingerprint(post, sets["anchor"], sets["private"], int(sets["seed"]))

    return documents.rebuild(post.provenance["fingerprint"], "fingerprint", build)


def _compare(bank: Bank, anchor: Answers, private: Answers, prob: float) -> dict[str, float]:
    """Both sets were dealt alike, so whatever the model gets wrong of a subject is in both."""
    fitted = Assessment(bank, anchor).regression
    merits = [np.nanmean(bank.encoding.merit(*x[:2]), 0) for x in (anchor, private)]
    expected = [merits[0] - fitted.left_out, fitted.predicted[private.items]]
    # As in the likelihood ratio of a leak, a success counts for more on a harder item.
    weights = [np.log1p(_SOUGHT_ODDS / x.clip(_LEAST_CHANCE, 1)) for x in expected]
    surprises = [w * (x - y) for w, x, y in zip(weights, merits, expected, strict=True)]
    modelled = (
        np.concatenate(weights) ** 2 * fitted.variance[np.append(anchor.items, private.items)]
    )
    variance = (np.concatenate(surprises).var() + modelled.mean()) / 2
    sd = np.sqrt(variance * sum(1 / len(x) for x in surprises))
    excess = surprises[1].mean() - surprises[0].mean()
    room = max((weights[1] * (1 - expected[1])).mean() - surprises[0].mean(), 1e-9)
    share = np.clip((excess + sd * ndtri([0.5, (1 - prob) / 2, (1 + prob) / 2])) / room, 0, 1)
    level = expected[1].mean() + fitted.left_out.mean()
    return {
        "observed": merits[1].mean(),
        "expected": level.clip(0, 1) if bank.encoding.bounded else level,
        **dict(zip(("leak_share", "lower", "upper"), share, strict=True)),
        "p_value": ndtr(-excess / sd),
    }


class LeakCheck(Result):
    """The result of `Fingerprint.check`."""

    __slots__ = ()

    def _draw(self, ax: "Axes") -> None:
        shown = self._table.sort_values("p_value").head(_MOST_ROWS)
        colours, rows = np.where(shown["flagged"], ORANGE, BLUE), np.arange(len(shown))
        ax.hlines(rows, shown["lower"], shown["upper"], colors=list(colours))
        ax.scatter(shown["leak_share"], rows, s=16, c=colours)
        label_rows(ax, shown.index)
        ax.set(xlabel="share of the private items that leaked", xlim=(-0.02, 1.02))
