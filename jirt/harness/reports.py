"""What a run tells its harness: figures for the metrics, a summary, and the record for the log."""

import warnings
from typing import Any

from jirt.analysis.scoring.scores import Scores, skipped_warnings
from jirt.analysis.verdicts.sequential import SequentialVersus
from jirt.analysis.verdicts.versus import Versus
from jirt.harness.outcomes import saved_comparison, saved_scores
from jirt.harness.plans import Plan, Test
from jirt.harness.references import Baseline
from jirt.support.errors import FitWarning
from jirt.support.text import counted, listed, printable

CAVEAT = (
    "The task's own metrics, such as accuracy, are over the samples that jirt chose, and are not "
    "the benchmark's score."
)
ESTIMATE, DIFFERENCE = "estimated_score", "difference_from_baseline"


def result_of(plan: Plan, test: Test, skipped: list[str]) -> Scores | Versus | None:
    if len(skipped) == len(test.items):
        return None
    with warnings.catch_warnings(action="ignore", category=FitWarning):  # The result keeps them.
        found = test.result()
    if isinstance(found, Versus):
        return found
    notes = [f"Stopped by {test.reason or 'the harness'}."]
    if skipped:
        notes.append(
            f"Skipped for want of a score: {counted(len(skipped), 'item')} ({listed(skipped, 3)})."
        )
    for name, row in _own_benchmarks(plan, found).items():
        notes.append(
            f"On {printable(name)} it scores {row['score']:.3f} [{row['score_lower']:.3f}, "
            f"{row['score_upper']:.3f}]; the benchmarks that were not run rest on the model."
        )
    about = found.diagnostics
    share = len(skipped) / len(test.items)
    about["warnings"] += plan.warnings + skipped_warnings({found.table.index[0]: share})
    return Scores(found.table, [*found._findings, *notes], **about)


def _own_benchmarks(plan: Plan, found: Scores) -> dict[str, Any]:
    """The rows of those that the task has, if the fit has others too."""
    if "benchmark" not in found._diagnostics["parts"]:
        return {}
    rows = found.by_benchmark.droplevel("subject")
    own = rows.index.isin(plan.reference.parts.items.loc[list(plan.places), "benchmark"].map(str))
    return {} if own.all() else dict(rows[own].iterrows())


def figures(plan: Plan, test: Test, skipped: list[str]) -> dict[str, float]:
    if (found := result_of(plan, test, skipped)) is None:
        return {}
    if isinstance(found, Versus):
        row = found.table.iloc[0]
        shown = {DIFFERENCE: row["difference"]}
        shown |= {f"difference_{x}": row[x] for x in ("lower", "upper")}
    else:
        own = [*_own_benchmarks(plan, found).values()]
        row = own[0] if len(own) == 1 else found.table.iloc[0]
        shown = {f"estimated_{x}": row[x] for x in ("score", "score_lower", "score_upper")}
    shown |= {"items_chosen": len(test.items)} | (
        {"items_skipped": len(skipped)} if skipped else {}
    )
    return {name: float(x) for name, x in shown.items()}


def summary(found: Scores | Versus | None, skipped: list[str]) -> str:
    if found is None:
        return f"jirt has no result: none of {counted(len(skipped), 'chosen sample')} has a score."
    return " ".join(["jirt:", *map(printable, found._sentences()), CAVEAT])


def outcome(
    plan: Plan, test: Test, found: Scores | Versus | None, skipped: list[str]
) -> dict[str, Any]:
    """`asked` is by sample, in order, with the item's id where that is not the log's."""
    state, asked = test.state(), {}
    chances = state.get("chances") or [None] * len(state["asked"])
    for item, chance in zip(state["asked"], chances, strict=True):
        task, sample = plan.places[item]
        asked[sample] = {} if chance is None else {"chance": chance}
        asked[sample] |= {} if item == f"{task}/{sample}" else {"item": item}
    saved = None
    if isinstance(found, Scores):
        saved = saved_scores(found)
    elif found and isinstance(test, SequentialVersus) and isinstance(plan.reference, Baseline):
        saved = saved_comparison(test, plan.reference.data)
    without = [plan.places[x][1] for x in skipped]
    return {"reason": test.reason, "asked": asked, "skipped": without, "result": saved}
