"""The sections on metadata: the effects of the fit's covariates, and what goes with ability."""

import numpy as np

from jirt.analysis.auditing.explanation import Explanation
from jirt.posterior.result import Posterior, view_of
from jirt.reporting.document import Section
from jirt.reporting.figures import Figure
from jirt.reporting.tables import Column, columns_of, estimates, ids, table
from jirt.reporting.words import named, names

# What the covariates explain, and the words for a clear effect up and down.
_MEANINGS = {
    "subject": ("ability", "stronger", "weaker"),
    "item": ("difficulty", "harder", "easier"),
}
_UNCLEAR, _ESTIMATE = "no clear effect", ["mean", "lower", "upper"]


def _signed(value: float) -> str:
    return f"{value:+.2f}" if abs(value) >= 0.005 else f"{value:+.1e}"


def covariates(post: Posterior, prob: float) -> Section | None:
    section = Section("covariates", "What explains the results", [])
    said = []
    for role, (what, up, down) in _MEANINGS.items():
        if f"{role}_effect" not in view_of(post).names:
            continue
        shares = post.summary(f"{role}_variance_explained", prob=prob)
        rows = post.summary(f"{role}_effect", prob=prob)
        rows = rows.iloc[np.argsort(-(rows["mean"].abs() / rows["sd"]).to_numpy(), kind="stable")]
        ways = np.select([rows["lower"] > 0, rows["upper"] < 0], [up, down], _UNCLEAR)
        whole = shares.iloc[0]
        text = (
            f"What is known of the {role}s explains {whole['mean']:.0%} of how they differ in "
            f"{what} ({whole['lower']:.0%} to {whole['upper']:.0%})."
        )
        for way in (x for x in (up, down) if x in ways):
            text += f" Clearly {way}: {names(rows.index[ways == way])}."
        said.append(text)
        effects = [
            ids("covariate", rows.index),
            *estimates("effect", rows[_ESTIMATE], _signed, prob),
            Column("verdict", ways.tolist()),
        ]
        parts = [
            ids("covariate", shares.index),
            *estimates("share explained", shares[_ESTIMATE], "{:.0%}".format, prob),
        ]
        section.tables += [
            table(f"{role}-effects", f"Effects on {what}, the clearest first", effects),
            table(f"{role}-shares", f"Shares of the differences in {what}", parts),
        ]
    section.sentences = [" ".join(said)]
    section.terms = {
        "effect": "What one more unit of a number, or belonging to a category, adds with the other "
        f"covariates held equal, in {view_of(post).unit}. It shows no cause.",
        _UNCLEAR: "The interval holds 0.",
    }
    return section if section.tables else None


def associations(found: Explanation) -> Section | None:
    if (rows := found._table).empty:
        return None
    sentences = [
        f"{x.explains.capitalize()} {'rises' if x.slope > 0 else 'falls'} with {named(x.Index)}."
        for x in rows[rows["flagged"]].head(5).itertuples()
    ]
    sentences = [
        " ".join(sentences) or "No slope can be told from 0.",
        "A slope is an association in these data, and no cause. It is flagged where chance would "
        "not explain it; relatives count as separate evidence.",
    ]
    tables = [
        table("associations", "Each column of metadata by itself", columns_of(found._shown()))
    ]
    figure = Figure("The strongest association.", found._draw)
    return Section("associations", "What goes with ability", sentences, tables, [figure])
