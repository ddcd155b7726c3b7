"""`adaptive_task`. This file can be imported without Inspect."""

from collections.abc import Iterable
from typing import Any

from jirt.data.scales import Range
from jirt.harness.extras import require


def adaptive_task(
    task: Any,
    post: Any = None,
    *,
    precision: float | None = None,
    budget: int | None = None,
    rival: str | None = None,
    baseline: Any = None,
    margin: float = 0.0,
    seed: int = 0,
    metric: str | None = None,
    exclude: Iterable[object] = (),
    scale: Range | None = None,
    prob: float = 0.95,
) -> Any:
    """Return a copy of an Inspect task that runs only the samples that are needed.

    They are chosen as scores arrive. The run stops when any of its rules is met, and
    `jirt.harness.result` reads the result from its log.

    Parameters
    ----------
    task
        A `Task`, a ``@task`` function, or its name.
    post
        A fit to earlier runs of the task. With no rule to stop, 100 items are asked.
    precision
        Stop when the interval reaches no further than this on either side, on average.
    budget
        Ask at most so many items. Each runs for all the task's epochs.
    rival
        Stop when the score is clearly above or below this fitted subject's.
    baseline
        In the place of a fit, one earlier run: an `EvalLog`, a file or folder that `jirt.read`
        opens, or `Responses`. The run stops when it is better, worse or equivalent.
    margin
        A difference from the baseline or the rival that is too small to matter.
    metric
        The score to use, where the task has several or calls it otherwise: ``"scorer"``, or
        ``"scorer.key"``.
    exclude
        Items of the fit or the baseline never to ask, such as those that the task has lost.
    scale
        The least and the greatest possible score of a baseline. Scores from 0 to 1 need none.

    Raises
    ------
    DataError
        Where the task's questions or scorers differ from those of the fit or the baseline.
    """
    options = dict(locals())
    require("inspect_ai")
    from jirt.harness.inspect_wrapping import wrap

    return wrap(options.pop("task"), options.pop("post"), options)
