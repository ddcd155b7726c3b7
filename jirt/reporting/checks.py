"""The sections on whether the fit can be trusted, and how it was made."""

from functools import partial
from itertools import islice, product
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from jirt.analysis.auditing.cell_expectations import expectations_of
from jirt.analysis.features import MEANINGS
from jirt.analysis.precision import reliability
from jirt.analysis.predictive import PredictiveCheck
from jirt.analysis.residual_table import outcomes
from jirt.models.variables import of_units
from jirt.posterior import arviz_adapter
from jirt.posterior.chains import describe_chains
from jirt.posterior.labelled import ids_along
from jirt.posterior.observations import Outcomes
from jirt.posterior.result import Posterior, view_of
from jirt.reporting.document import Section
from jirt.reporting.figures import Figure
from jirt.reporting.tables import Table, columns_of, ids, table, text
from jirt.reporting.words import Words, without_advice
from jirt.support.plots import BLUE, GREY, legend_above, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_CELLS = 200_000

_BINS, _RANK_BINS, _MOST_SUMMARISED = 12, 20, 100
_MIXING = {
    "mcse": "Monte Carlo error",
    "rhat": "R-hat",
    "ess_bulk": "bulk ESS",
    "ess_tail": "tail ESS",
}
_CAVEAT = (
    "Real benchmarks seldom pass every check, since subjects differ in more than one ability. "
    "Intervals then describe ability on items like these, and no more."
)


def cells(post: Posterior) -> Outcomes:
    """Scores beside their expectations; of a huge table, an even sample."""
    if not post.data.shape[1]:
        return next(iter(outcomes(post).values()))
    expectations = expectations_of(post)
    stride = 1 + expectations.seen.sum() // MOST_CELLS
    return expectations.outcomes(post.data.subjects, post.data.items, stride)


def diagnostics(
    post: Posterior, check: PredictiveCheck | None, cells: Outcomes | None, words: Words
) -> Section:
    found = post.diagnostics
    doubts = found["warnings"] or ["The fit converged and raised no warning."]
    sentences = list(map(without_advice, doubts + reliability(post)._findings))
    section = Section("trust", "Can the fit be trusted?", sentences)
    if "by_variable" in found:
        section.sentences.append(f"{describe_chains(found)}.")
        mixing = pd.DataFrame(found["by_variable"]).T.rename_axis("variable")
        section.tables.append(
            table("mixing", "The worst of each variable", columns_of(mixing, _MIXING))
        )
        caption = "Rank plot: where the chains agree, each is flat along its line."
        section.figures.append(Figure(caption, partial(_draw_ranks, post)))
    if cells is not None:
        spread, far = np.sqrt(np.mean(cells.residual**2)), np.mean(np.abs(cells.residual) > 3)
        section.sentences.append(
            f"Residuals have a root mean square of {spread:.2f}, where the fit expects about 1, "
            f"and {far:.1%} of them lie beyond 3."
        )
        caption = "Calibration, in sample: each score helped to make its own prediction."
        section.figures.append(Figure(caption, partial(_draw_calibration, cells)))
    if check is not None:
        rows = check._table.rename(lambda x: words.text(MEANINGS[x])).rename_axis("check")
        section.sentences.append(
            f"The data pass {(~rows['flagged']).sum()} of {len(rows)} predictive checks. A check "
            "is flagged where the data lie outside the interval of tables drawn from the fit. "
            + _CAVEAT
            * int(rows["flagged"].any())
        )
        names = {x: x for x in ("observed", "lower", "upper", "flagged")}
        section.tables.append(table("checks", "Predictive checks", columns_of(rows, names)))
    return section


def summaries(post: Posterior, prob: float) -> list[Table]:
    """The populations' parameters; and of chains, how well each ability has mixed."""
    view, rows, omitted = view_of(post), {}, 0
    are_chains = "by_variable" in post.diagnostics
    names = [x for x in view.names if not of_units(x) and x != "interaction"]
    for name in names + (["ability"] if are_chains else []):
        draws = view.variable(name)
        axes = ids_along(post.model, view.record.data, name, draws.shape[2:])
        each = np.moveaxis(draws.reshape(*draws.shape[:2], -1), 2, 0)
        moving = (x for x in zip(product(*axes), each, strict=True) if np.ptp(x[1]) > 1e-6)
        for at, own in islice(moving, _MOST_SUMMARISED):
            rows[f"{name}[{', '.join(map(str, at))}]" if at else name] = own
        omitted += sum(1 for _ in moving)
    if not rows:
        return []
    found = arviz_adapter.summaries(np.array(list(rows.values()), float), prob, are_chains)
    frame = pd.DataFrame(found, pd.Index(rows, name="parameter")).rename(columns=_MIXING)
    whole = table("summaries", "Posterior summaries, by ArviZ", columns_of(frame))
    return [whole._replace(omitted=omitted)]


def _draw_ranks(post: Posterior, ax: "Axes") -> None:
    """For the ability whose chains differ most."""
    ability = view_of(post).variable("ability")
    chains, draws, _ = ability.shape
    worst = np.argmax(ability.mean(1).var(0) / (ability.var((0, 1)) + 1e-30))
    ranks, edges = (
        rankdata(ability[..., worst]).reshape(chains, draws),
        np.linspace(0, chains * draws, _RANK_BINS + 1),
    )
    for chain, own in enumerate(ranks):
        heights = np.histogram(own, edges)[0] * _RANK_BINS / draws / 2
        ax.stairs(chain + heights, edges, baseline=chain, fill=True, color=BLUE, alpha=0.6)
        ax.axhline(chain + 0.5, color=GREY, lw=0.8, ls="--")
    ax.set_yticks(np.arange(chains) + 0.5, [f"chain {k + 1}" for k in range(chains)])
    name = short(post.data.subjects[worst], 32)
    ax.set_xlabel(f"rank of the draw, for the ability of {name}", parse_math=False)


def _draw_calibration(cells: Outcomes, ax: "Axes") -> None:
    frame = pd.DataFrame(
        {"expected": cells.expected, "observed": cells.observed, "variance": cells.variance}
    )
    bins = frame.groupby(
        pd.qcut(frame["expected"].rank(method="first"), min(_BINS, len(frame))), observed=True
    )
    means = bins.mean()
    reach, start = 2 * np.sqrt(means["variance"] / bins.size()), means["expected"].iloc[0]
    ax.axline((start, start), slope=1, color=GREY, lw=0.8, label="perfect")
    ax.errorbar(
        means["expected"],
        means["observed"],
        reach,
        fmt="o-",
        color=BLUE,
        ms=4,
        label="equal groups of scores",
    )
    ax.set(xlabel="predicted", ylabel="observed")
    legend_above(ax, 2)


def making(post: Posterior) -> Section:
    origin = post.provenance
    origin.pop("fingerprint", None)
    versions = ", ".join(f"{name} {x}" for name, x in origin.pop("versions", {}).items())
    facts = {name.replace("_", " "): str(x) for name, x in origin.items()} | {"versions": versions}
    columns = [ids("setting", facts), text("value", facts.values())]
    notes = [*repr(post.data).split("\n"), *post.diagnostics.get("reading", [])]
    lines = [without_advice(x) for x in dict.fromkeys(map(str.strip, notes)) if x]
    return Section(
        "making", "How it was made", lines, [table("making", "The fit", columns, first=30)]
    )
