"""Notice items that err together, where no cluster says so."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from jirt.data.cells import Cells
from jirt.data.responses import Responses, parts_of
from jirt.data.sampling import Sampling, group_codes
from jirt.posterior.design_effects import influences
from jirt.posterior.record import Record
from jirt.posterior.residuals import ScoreResiduals, score_residuals
from jirt.posterior.score_observations import ScorePredictor
from jirt.support.text import quoted

_MOST_CELLS, _FEWEST_SUBJECTS, _DRAWS = 10**5, 6, 8
_FEWEST_GROUPS, _MOST_COLUMNS = 10, 20
_LEAST_EFFECT, _LEAST_Z = 1.3, 4.0
_LENGTHS = (*range(2, 13), 15, 16, 20, 25, 30, 40, 50, 100)
_RUNS_A_WINDOW = 8
_MOST_STEP = 0.5  # SDs between neighbouring runs' difficulties; in random order, about 0.95
_NO_GROUPS = ("benchmark", "metric", "key", "cluster")


class _Grouping(NamedTuple):
    strength: float  # Unions of the true groups have the same effect, but are fewer.
    name: str
    effect: float
    is_evident: bool
    clearest: tuple[int, ...]  # the first and the last item of one group


def dependence_warnings(record: Record) -> list[str]:
    """Name the column, or else the runs of items, that make the intervals too narrow."""
    if not isinstance(record.data, Responses):
        return []
    parts = parts_of(record.data)
    declared, cells = Sampling.of(parts.items), parts.cells
    if declared.is_clustered or len(parts.items) < 2 * _FEWEST_GROUPS:
        return []
    subjects = np.flatnonzero(cells.answers[1])
    wanted = max(_MOST_CELLS * len(subjects) // cells.count, _FEWEST_SUBJECTS)
    subjects = subjects[:: -(-len(subjects) // wanted)]
    some = cells.take(np.arange(cells.shape[0]), subjects)
    found = score_residuals(ScorePredictor.rough(record, some.count, _DRAWS), some, subjects)
    if parts.metrics:  # The metrics of one output go together anyway.
        found = found.take(found.trait == 0)
    found = found._replace(subject=np.searchsorted(subjects, found.subject))

    columns = [_test(found, *x) for x in _columns(parts.items)]
    if evident := [x for x in columns if x.is_evident]:
        best = max(evident)
        return [
            f"Items with the same {quoted(best.name)} err together. If its values are a sample, as "
            f"passages are, intervals should be {best.effect**0.5:.1f} times as wide; name the "
            "column 'cluster', or pass it as `cluster=` (--cluster). If they are the fixed parts "
            "of the test, name it 'benchmark'."
        ]
    if not _neighbours_agree(found, declared):
        return []
    # Where the longest stretches fit best, they are topics or benchmarks, and no passages.
    best = max(_test(found, *x) for x in _runs(declared))
    length = int(best.name)
    if not best.is_evident or length == _LENGTHS[-1] or _is_sorted(some, declared, length):
        return []
    first, last = parts.items.index[list(best.clearest)]
    return [
        f"Neighbouring items err together, in runs of about {best.name} (such as {quoted(first)} "
        f"to {quoted(last)}), so intervals should be {best.effect**0.5:.1f} times as wide. If a "
        "run shares a passage or a problem, give its items one value in the item column 'cluster'. "
        "If the table joins several tests, name them in the column 'benchmark'."
    ]


def _columns(items: pd.DataFrame) -> Iterator[tuple[str, Sampling]]:
    for name in [x for x in items.columns if x not in _NO_GROUPS][:_MOST_COLUMNS]:
        column = items[name].dropna()
        is_measure = column.dtype.kind == "f" and (column % 1).any()
        if not len(column) or is_measure or not pd.api.types.is_scalar(column.iloc[0]):
            continue
        if (np.bincount(group_codes(items[name])) > 1).sum() >= _FEWEST_GROUPS:
            yield name, Sampling.of(items, name)


def _runs(declared: Sampling) -> Iterator[tuple[str, Sampling]]:
    """Each run is set against its neighbours, so that long stretches, such as topics, drop out."""
    place = _places(declared)
    for length in (x for x in _LENGTHS if len(place) >= 4 * x):
        run, window = (
            pd.factorize(declared.stratum * len(place) + place // x)[0]
            for x in (length, length * _RUNS_A_WINDOW)
        )
        yield str(length), Sampling(run, window)


def _neighbours_agree(found: ScoreResiduals, declared: Sampling) -> bool:
    """A quick test, which spares most fits the search over lengths."""
    order = np.argsort(found.subject, kind="stable")
    terms, item = influences(found, declared)[1][order], found.item[order]
    products = np.bincount(item[1:], terms[1:] * terms[:-1] * (np.diff(item) == 1))
    return bool(products.sum() > (_LEAST_Z - 1) * products.std() * np.sqrt(len(products)))


def _is_sorted(cells: Cells, declared: Sampling, length: int) -> bool:
    """Neighbours in a table sorted by difficulty share the model's misfit, and no passage."""
    entries = cells.entries()
    scores = pd.Series(entries.totals / entries.trials)
    stratum = declared.stratum[entries.item]
    scores -= scores.groupby(stratum).transform("mean")
    means = scores.groupby([stratum, _places(declared)[entries.item] // length]).mean()
    return bool(means.diff().abs().median() < _MOST_STEP * means.std())


def _places(declared: Sampling) -> np.ndarray:
    return pd.Series(declared.stratum).groupby(declared.stratum).cumcount().to_numpy()


def _test(found: ScoreResiduals, name: str, sampling: Sampling) -> _Grouping:
    (clustered, alone), count = influences(found, sampling), len(sampling.sizes)
    group = sampling.cluster[found.item]
    own, keys = pd.factorize(found.subject * count + group)
    # Related subjects err alike, so the evidence is counted by group.
    excess = np.bincount(keys % count, np.bincount(own, clustered) ** 2, count)
    excess -= np.bincount(group, alone**2, count)
    effect = 1 + excess.sum() / (alone @ alone + 1e-30)
    z = excess.sum() / (excess.std() * np.sqrt(count) + 1e-30)
    is_evident = effect >= _LEAST_EFFECT and z >= _LEAST_Z and count >= _FEWEST_GROUPS
    ends = np.flatnonzero(sampling.cluster == excess.argmax())[[0, -1]]
    return _Grouping((effect - 1) * np.sqrt(count), name, effect, is_evident, tuple(ends))
