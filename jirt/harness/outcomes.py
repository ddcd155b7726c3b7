"""A run's result as its log keeps it, and `result`, which gives it back."""

from typing import Any

import numpy as np
import pandas as pd

from jirt.analysis.scoring.documents import columns_of
from jirt.analysis.scoring.scores import Scores
from jirt.analysis.verdicts.sequential import SequentialVersus
from jirt.analysis.verdicts.versus import Versus
from jirt.data.cells import Cells
from jirt.data.meaning import Meaning
from jirt.data.parts import Parts
from jirt.data.responses import Responses, parts_of
from jirt.data.sampling import CLUSTER
from jirt.io.discovery import entries_of
from jirt.io.json_stream import part
from jirt.io.logs.tools._inspect_adaptive import ADAPTIVE, KEY, record_of
from jirt.io.logs.tools.inspect_ai import read_header
from jirt.io.streams import reading
from jirt.support.errors import DataError, warn
from jirt.support.text import printable, quoted

_MOST_TICKS = 200  # of the fitted subjects' abilities, for the plot


def result(log: Any) -> Scores | Versus:
    """Return what a run of `adaptive_task` found. It takes neither the fit nor the baseline.

    Parameters
    ----------
    log
        Inspect's `EvalLog`, or the path of its file.

    Returns
    -------
    Scores or Versus
        As `jirt.score` gives; or for a run against a baseline, as `jirt.versus` does.
    """
    if hasattr(log, "eval"):
        with reading(log.location or "the log"):
            header = {"eval": {"metadata": log.eval.metadata}, "status": log.status}
            return _restored(header | {"error": {"message": log.error and log.error.message}})
    if isinstance(log, list | tuple):
        raise DataError(f"got a list of {len(log):,} where one log belongs; pass one of them.")
    if (path := entries_of(log)[0]).is_dir():
        raise DataError(f"{path} is a folder; name one log in it.")
    with reading(path):
        return _restored(read_header(path))


def _restored(header: dict[str, Any]) -> Scores | Versus:
    if not (record := record_of(header)):
        raise DataError(
            "this is no log of `jirt.harness.adaptive_task`; read it with jirt.read, and use "
            "jirt.score or jirt.versus."
        )
    if not record.get("outcome"):
        error = printable(part(header, "error", "message", kind=str)[:400])
        raise DataError(
            f"the run did not finish: its status is {quoted(header.get('status', 'started'))}"
            f"{f' ({error})' if error else ''}; mend the cause, and run `inspect eval-retry`. "
            "To skip the samples that error, run with `fail_on_error=False`."
        )
    try:
        if (saved := record["outcome"]["result"]) is None:
            raise DataError("no sample has a score; see their errors in the log, and run it again.")
        if record["design"] != ADAPTIVE:
            return SequentialVersus.resume(saved["test"], _baseline(saved["baseline"])).result()
        found = _scores(saved)
    except DataError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise DataError(f"the metadata {KEY!r} is damaged ({error!r}); copy it again.") from None
    for text in found.diagnostics["warnings"]:
        warn(text)
    return found


def saved_scores(scores: Scores) -> dict[str, Any]:
    about = scores.diagnostics
    ticks = np.asarray(about["calibrated"])
    if len(ticks) > _MOST_TICKS:
        ticks = np.quantile(ticks, np.linspace(0, 1, _MOST_TICKS))
    parts = {role: columns_of(x) for role, x in about["parts"].items()}
    return {
        "table": columns_of(scores.table),
        "findings": scores._findings,
        "diagnostics": about | {"parts": parts, "calibrated": ticks.tolist()},
    }


def _scores(saved: dict[str, Any]) -> Scores:
    about = saved["diagnostics"]
    parts = {role: _table(x, ["subject", role]) for role, x in about["parts"].items()}
    about = about | {"parts": parts, "calibrated": np.array(about["calibrated"], float)}
    return Scores(_table(saved["table"], ["subject"]), list(saved["findings"]), **about)


def saved_comparison(test: SequentialVersus, baseline: Responses) -> dict[str, Any]:
    """The baseline's scores go in too, since the order of the items and the means rest on them."""
    parts = parts_of(baseline)
    scores = {"total": parts.cells.totals[:, 0], "trials": parts.cells.trials[:, 0]}
    items = parts.items.filter(["benchmark", "metric", CLUSTER]).assign(**scores)
    kept = {
        "subject": baseline.subjects[0],
        "metric": parts.metric,
        "lower_is_better": sorted(parts.meaning.lower_is_better),
        "complemented": parts.meaning.complemented,
        "items": columns_of(items),
    }
    return {"test": test.state(), "baseline": kept}


def _baseline(saved: dict[str, Any]) -> Responses:
    items = _table(saved["items"], ["item"])
    totals, trials = (items.pop(x).to_numpy()[:, None] for x in ("total", "trials"))
    subjects = pd.DataFrame(index=pd.Index([saved["subject"]], name="subject"))
    lower = frozenset(saved["lower_is_better"])
    meaning = Meaning(lower, complemented=saved["complemented"], vouched=True)
    cells = Cells.from_totals(totals.astype(float), trials)
    return Responses(Parts(cells, subjects, items, saved["metric"], meaning=meaning))


def _table(columns: dict[str, list], index: list[str]) -> pd.DataFrame:
    return pd.DataFrame(columns).set_index(index)
