"""The sections on who leads: the leaderboard, the pairs, scores, profiles and sources."""

import base64
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from jirt.analysis import ranking_text
from jirt.analysis.auditing.cell_expectations import expectations_of
from jirt.analysis.auditing.explanation import Explanation
from jirt.analysis.correlations import correlation
from jirt.analysis.ranking import Ranking
from jirt.analysis.source_agreement import agreement
from jirt.posterior.observations import thinned
from jirt.posterior.result import Posterior, view_of
from jirt.reporting.blocks import Section, drawn, plot_of, tabulated
from jirt.support.text import counted, printable

MOST_SUBJECTS = 10_000

_MOST_NUMBERS, _STEPS_AN_SD = 2_400_000, 25
_MOST_PROFILES = 20
_COLUMNS = {x: x for x in ("rank", "elo", "ability", "lower", "upper")} | {
    "rank_lower": "best rank",
    "rank_upper": "worst rank",
    "tier": "tier",
    "expected_score": "expected score",
    "score_lower": "its lower",
    "score_upper": "its upper",
    "score": "score",
    "score_rank": "score rank",
}


def leaderboard(ranking: Ranking) -> Section:
    sentences = [
        f"Ability is in {ranking._unit}, {ranking._anchoring.where}, with its {ranking._percent} "
        "interval. "
        "A new tier starts at the first subject that can be told apart from the leader of the tier "
        "above."
    ]
    if ranking._pairs.scores is not None:
        sentences.append("The expected score is the mean over all items, with blanks filled in.")
        sentences += ranking_text.blanks(ranking._table, ranking._pairs)
    bars = ("lower", "upper", "ability")
    table = tabulated("Subjects by ability", ranking._table, _COLUMNS, MOST_SUBJECTS, bars)
    return Section("Leaderboard", sentences, tables=[table])


def comparer(ranking: Ranking) -> dict[str, Any]:
    """What the page needs to compare two subjects: a byte a draw, as a z-score."""
    ability = ranking._pairs.ability[:MOST_SUBJECTS].astype(float)
    count = min(ability.shape[1], _MOST_NUMBERS // len(ability))
    z = ability[:, thinned(ability.shape[1], count)]
    z = (z - z.mean(1, keepdims=True)) / (z.std(1, keepdims=True) + 1e-12)
    packed = (z * _STEPS_AN_SD).round().clip(-127, 127).astype(np.int8)
    return {
        "names": list(map(printable, ranking._table.index[:MOST_SUBJECTS])),
        "mean": ability.mean(1).round(5).tolist(),
        "step": (ability.std(1) / _STEPS_AN_SD).round(7).tolist(),
        "draws": base64.b64encode(packed.tobytes()).decode(),
        "count": count,
        "prob": ranking._pairs.prob,
        "scores": None if ranking._pairs.scores is None else _score_verdicts(ranking),
    }


def _score_verdicts(ranking: Ranking) -> dict[str, Any]:
    """In order of score: a bit for each later subject, up to the last that is not told apart."""
    assert ranking._pairs.scores is not None
    order = np.argsort(-ranking._pairs.scores.rows.mean[:MOST_SUBJECTS], kind="stable")
    pairs, bits = ranking._pairs.among(order, "score"), []
    for place in range(len(order)):
        lower = pairs.scores.gap(place, slice(place + 1, None)).interval(pairs.prob)[0]  # type: ignore[union-attr]
        bits.append(base64.b64encode(np.packbits(lower <= 0).tobytes().rstrip(b"\0")).decode())
    units = ranking_text.units_of(ranking._table, ranking._pairs)
    return {
        "place": np.argsort(order).tolist(),
        "level": bits,
        "unscored": np.flatnonzero(~ranking._pairs.scored[:MOST_SUBJECTS]).tolist(),
        "value": (ranking._table["expected_score"][:MOST_SUBJECTS] / (units.per_point or 1))
        .round(units.digits + 2)
        .tolist(),
        "digits": units.digits,
        "unit": units.name,
    }


def pairs(ranking: Ranking) -> Section:
    both = ", in ability and in score alike" if ranking._pairs.by == "both" else ""
    sentences = [
        f"Two subjects can be told apart when the interval of their difference excludes 0{both}. "
        "Their own intervals may overlap even so. Among many pairs, a few pass by chance.",
        *ranking_text.disagreements(ranking._table, ranking._pairs),
    ]
    height = 2.2 + 0.13 * min(len(ranking._table), 40)
    caption = "Each row against each column, in the order of the ranking."
    figure = drawn(caption, partial(ranking._draw_pairs, top=40), (height + 2.2, height))
    return Section("Who really differs", sentences, [figure])


def scores(ranking: Ranking, explained: Explanation | None) -> Section:
    sentences = [
        "A score counts every item alike. Ability weighs an item by how well it separates strong "
        "subjects from weak ones, and allows for which items each subject took.",
    ]
    figure = drawn("Each subject, with the interval of its ability.", ranking._draw_scores)
    if explained is None:
        return Section("Score against ability", sentences, [figure])
    sentences.append(explained._findings[-1])
    names = {"score_rank": "score rank", "rank": "rank", "move": "places gained"}
    moved = explained._movers[explained._movers["move"] != 0].head(50)
    table = tabulated("The greatest moves", moved, names | {"items": "items behind it"})
    return Section("Score against ability", sentences, [figure], [table] if len(moved) else [])


def profiles(post: Posterior, ranking: Ranking) -> Section | None:
    order = ranking._table.index
    for role in ("benchmark", "metric"):
        if f"{role}_ability" in view_of(post).names:
            means, found = post.summary(f"{role}_ability")["mean"].unstack(), correlation(post)
            caption = f"Ability on each {role}{_first_of(means)}"
            table = tabulated(caption, means.loc[order].iloc[:, :_MOST_PROFILES])
            figure = plot_of(found, f"How far the {role}s measure the same thing.")
            return Section(f"By {role}", found._findings, [figure], [table])
    labels = post.data.item_metadata.get("benchmark")
    if labels is None or labels.nunique() < 2 or not view_of(post).has_items:
        return None
    expectations = expectations_of(post)
    observed = pd.DataFrame(expectations.observed.T, columns=expectations.subjects.index)
    means = observed.groupby(labels[expectations.items.index].to_numpy()).mean().T.astype(float)
    means.columns.name = "benchmark"
    sentence = (
        f"This fit has one ability for all {counted(means.shape[1], 'benchmark')}, so these are "
        "plain means. Model 'lego-mb' gives each benchmark an ability."
    )
    caption = f"Mean score on each benchmark{_first_of(means)}"
    table = tabulated(caption, means.reindex(order).iloc[:, :_MOST_PROFILES])
    return Section("By benchmark", [sentence], tables=[table])


def _first_of(frame: pd.DataFrame) -> str:
    return (
        f": the first {_MOST_PROFILES} of {frame.shape[1]:,}"
        if frame.shape[1] > _MOST_PROFILES
        else ""
    )


def sources(post: Posterior, prob: float) -> Section | None:
    if "source_ability" not in view_of(post).names:
        return None
    found = agreement(post, prob=prob)
    figure = plot_of(found, "Ability from each source alone, beside the joint one.")
    table = tabulated("Subjects by source", found._shown())
    return Section("Do the sources agree?", found._findings, [figure], [table])
