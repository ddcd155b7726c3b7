"""What the page needs to compare any two subjects. It is given each verdict, and works out none."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from jirt.analysis.auditing.cell_expectations import expectations_of
from jirt.analysis.ranking import Ranking
from jirt.analysis.ranking_text import units_of
from jirt.data.ids import is_blank
from jirt.data.item_columns import topic_columns
from jirt.posterior.result import Posterior, view_of
from jirt.reporting import verdicts
from jirt.reporting.document import Section, deflated
from jirt.reporting.headline import ABILITY, WINS, widest
from jirt.reporting.words import Words
from jirt.support.text import percent, printable

MOST_SUBJECTS, MOST_CELLS = 10_000, 2 * 10**7

_MOST_TOPICS = 3
_MOST_FINE, _MOST_BYTES = 10**6, 5 * 10**6  # numbers in 16 bits; the text of one matrix


class Answers(NamedTuple):
    scores: pd.DataFrame  # subjects in the order of the ranking, by items
    topics: dict[str, pd.Series]  # by item, for each column that groups them


def answers_of(post: Posterior, ranking: Ranking) -> Answers | None:
    """On the scale of the leaderboard; for votes, each subject's share of wins on each prompt."""
    cells, scores = expectations_of(post), ranking._pairs.scores
    if cells.observed.size > MOST_CELLS or not (scores or cells.bounded):
        return None
    values = cells.observed if scores is None else scores.scale.restore(cells.observed)
    frame = pd.DataFrame(values, cells.subjects.index, cells.items.index)
    topics = {
        x: cells.items[x].astype(object).map(lambda y: None if is_blank(y) else printable(y))
        for x in topic_columns(cells.items)[:_MOST_TOPICS]
    }
    return Answers(frame.reindex(ranking._table.index), topics)


def section(ranking: Ranking) -> Section:
    return Section("compare", "Compare two subjects", [], terms=verdicts.of_pairs(ranking._pairs))


def packed(
    post: Posterior, ranking: Ranking, answers: Answers | None, words: Words
) -> dict[str, Any]:
    rows, pairs = ranking._table.head(MOST_SUBJECTS), ranking._pairs
    if len(rows) < len(ranking._table):
        pairs = pairs.among(slice(MOST_SUBJECTS))
    units = WINS if pairs.scores is None else units_of(ranking._table, ranking._pairs)
    found: dict[str, Any] = {
        "names": list(map(printable, rows.index)),
        "level": deflated(np.packbits(np.triu(~pairs.tables[1]), 1).tobytes()),
        "prob": pairs.prob,
        "interval": f"{percent(pairs.prob)} interval",
        "units": units._asdict(),
        "lowerIsBetter": bool(pairs.scores and pairs.scores.scale.lower_is_better),
        "despite": [words.text(verdicts.against_interval(pairs, x)) for x in (False, True)],
        "nouns": {"subject": words.subject._asdict(), "item": words.item._asdict()},
        "answers": answers and _packed_answers(answers),
    }
    if (scores := pairs.scores) is None:
        ability = pairs.ability.astype(float)
        return found | {
            "values": ability.mean(1).tolist(),
            "abilityUnits": ABILITY._asdict(),
            "draws": _rounded(ability - ability.mean(1, keepdims=True)),
            "meetings": _meetings(post, rows.index),
        }
    # The variance of a gap is the squared distance between two rows, plus a part from each.
    factor, span = scores.rows.factor, float(np.ptp(scores.scale.restore(np.arange(2.0))))
    if factor.shape[1] > len(factor):
        factor = np.transpose(np.linalg.qr(factor.T.astype(float), "r"))
    own = (scores.rows.noise + scores.rows.unseen) * span**2
    return found | {
        "values": rows["expected_score"].tolist(),
        "factor": _rounded(factor * span),
        "own": [x if np.isfinite(x) else None for x in own.tolist()],
        "reach": float(stdtrit(scores.df, (1 + pairs.prob) / 2)),
        "widest": widest(pairs),
        "answered": rows["answered"].tolist(),
        "items": len(scores.sampling.cluster),
    }


def _rounded(matrix: np.ndarray, by_row: bool = True) -> dict[str, Any]:
    """As whole numbers of steps, as fine as the page's size allows. NaN is the least integer."""
    top = np.abs(np.nan_to_num(matrix)).max(1)
    top = np.maximum(top if by_row else np.full(len(top), top.max()), 1e-30)
    for count in (30240, 120, 60, 30, 12)[matrix.size > _MOST_FINE :]:  # each has many divisors
        kind = np.iinfo(np.int16 if count > 127 else np.int8)
        whole = np.nan_to_num((matrix / top[:, None] * count).round(), nan=kind.min)
        if len(data := deflated(whole.astype(kind.dtype).tobytes("C"))) <= _MOST_BYTES:
            break
    if by_row:  # Rounding stretches a row that has few distinct values.
        top = count * np.einsum("ij,ij->i", matrix, whole) / np.maximum((whole**2).sum(1), 1)
    return {"data": data, "bits": kind.bits, "top": top.tolist(), "steps": count}


def _packed_answers(answers: Answers) -> dict[str, Any]:
    scores = answers.scores.head(MOST_SUBJECTS)
    return {
        "items": list(map(printable, scores.columns)),
        "scores": _rounded(scores.to_numpy(), by_row=False),
        "topics": [
            {"name": printable(name), "labels": labels.fillna("").tolist()}
            for name, labels in answers.topics.items()
        ],
    }


def _meetings(post: Posterior, order: pd.Index) -> dict[str, list[float]] | None:
    """By pair of ranks, the higher first: their votes, and the share that the higher won."""
    if (data := view_of(post).sources.get("votes")) is None:
        return None
    votes = data._votes()
    first, second = (order.get_indexer(data.subjects)[x] for x in votes[:2])
    won = np.where(first < second, votes.target, 1 - votes.target) * votes.weights
    sums = pd.DataFrame({"votes": votes.weights, "won": won})
    sums = sums.groupby([np.minimum(first, second), np.maximum(first, second)]).sum()
    return {f"{x},{y}": [n, wins / n] for (x, y), n, wins in sums.itertuples(name=None) if n}
