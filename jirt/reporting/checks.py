"""The sections on whether the fit can be trusted, and how it was made."""

from functools import partial
from itertools import islice, product
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from jirt.analysis.features import MEANINGS
from jirt.analysis.precision import reliability
from jirt.analysis.predictive import PredictiveCheck
from jirt.models.variables import of_units
from jirt.posterior import arviz_adapter
from jirt.posterior.chains import describe_chains
from jirt.posterior.labelled import ids_along
from jirt.posterior.observations import Outcomes
from jirt.posterior.result import Posterior, view_of
from jirt.reporting.blocks import Section, Table, drawn, plot_of, tabulated
from jirt.support.plots import BLUE, GREY, legend_above, short
from jirt.support.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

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


def trust(post: Posterior, check: PredictiveCheck | None) -> str:
    """One sentence for the top of the page."""
    warnings, sure = post.diagnostics["warnings"], reliability(post).marginal
    verdict = "The fit converged and raised no warning"
    if warnings:
        verdict = (
            f"Read with care: the fit raised {'warnings' if warnings[1:] else 'a warning'}, below"
        )
    verdict += f". Its reliability is {sure:.3f}, where 1 means no error in any ability."
    if check is None:
        return verdict
    failed, count = int(check._table["flagged"].sum()), len(check._table)
    return f"{verdict} The data pass {count - failed} of {count} predictive checks."


def diagnostics(
    post: Posterior, check: PredictiveCheck | None, cells: Outcomes | None, prob: float
) -> Section:
    found = post.diagnostics
    section = Section("Can the fit be trusted?", [*found["warnings"], *reliability(post)._findings])
    if "by_variable" in found:
        section.sentences.append(f"{describe_chains(found)}.")
        mixing = pd.DataFrame(found["by_variable"]).T.rename_axis("variable")
        section.tables.append(tabulated("The worst of each variable", mixing, _MIXING))
        caption = "Rank plot: where the chains agree, each is flat along its line."
        section.figures.append(drawn(caption, partial(_draw_ranks, post)))
    if cells is not None:
        spread, far = np.sqrt(np.mean(cells.residual**2)), np.mean(np.abs(cells.residual) > 3)
        section.sentences.append(
            f"Residuals have a root mean square of {spread:.2f}, where the model expects about 1, "
            f"and {far:.1%} of them lie beyond 3."
        )
        caption = "Calibration, in sample: each score helped to make its own prediction."
        section.figures.append(drawn(caption, partial(_draw_calibration, cells)))
    if check is not None:
        section.sentences += [*check._findings, _CAVEAT if check._table["flagged"].any() else ""]
        section.figures.append(plot_of(check, "The data, against tables drawn from the fit."))
        table = check._table.assign(meaning=MEANINGS)
        names = {x: x for x in ("meaning", "observed", "lower", "upper", "flagged")}
        section.tables.append(tabulated("Predictive checks", table, names))
    section.tables += _summaries(post, prob, "by_variable" in found)
    return section


def _summaries(post: Posterior, prob: float, are_chains: bool) -> list[Table]:
    """The populations' parameters; and of chains, how well each ability has mixed."""
    view, rows, omitted = view_of(post), {}, 0
    names = [x for x in view.names if not of_units(x) and x != "interaction"]
    for name in names + (["ability"] if are_chains else []):
        draws = view.variable(name)
        axes = ids_along(post.model, view.record.data, name, draws.shape[2:])
        each = np.moveaxis(draws.reshape(*draws.shape[:2], -1), 2, 0)
        moving = (x for x in zip(product(*axes), each, strict=True) if np.ptp(x[1]) > 1e-6)
        for ids, own in islice(moving, _MOST_SUMMARISED):
            rows[f"{name}[{', '.join(map(str, ids))}]" if ids else name] = own
        omitted += sum(1 for _ in moving)
    if not rows:
        return []
    found = arviz_adapter.summaries(np.array(list(rows.values()), float), prob, are_chains)
    table = pd.DataFrame(found, pd.Index(rows, name="parameter")).rename(columns=_MIXING)
    return [tabulated("Posterior summaries, by ArviZ", table)._replace(omitted=omitted)]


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
    table = tabulated("The fit", pd.Series(facts, name="value").rename_axis("setting").to_frame())
    lines = [*repr(post.data).split("\n"), *map(printable, post.diagnostics.get("reading", []))]
    return Section("How it was made", list(dict.fromkeys(map(str.strip, lines))), tables=[table])
