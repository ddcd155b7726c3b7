"""What lighteval's results file says of each metric: its total and its direction."""

from typing import Any

from jirt.io.json_stream import part
from jirt.io.logs.arguments import without_addresses
from jirt.io.logs.runs import Run, Total


def task_config(results: dict[str, Any], full_task: str) -> dict[str, Any]:
    """Older versions list a task without its number of shots."""
    configs = part(results, "config_tasks", kind=dict)
    name = full_task if full_task in configs else full_task.rpartition("|")[0]
    return part(configs, name, kind=dict)


def add_totals(run: Run, results: dict[str, Any], full_task: str) -> None:
    config, aggregations = task_config(results, full_task), {}
    for entry in part(config, "metrics", kind=list) or part(config, "metric", kind=list):
        for name in part(entry, "metric_name", kind=list) or [part(entry, "metric_name", kind=str)]:
            metric = without_addresses(name := str(name))
            aggregations[metric] = _own(entry, "corpus_level_fn", name)
            if isinstance(higher := _own(entry, "higher_is_better", name), bool):
                run.lower_is_better[metric] = not higher
    count = max(part(config, "effective_num_docs", kind=int), 0) or None
    for name, value in part(results, "results", full_task, kind=dict).items():
        if (metric := without_addresses(name)) in run.scores:
            usual = "mean" if metric in run.headline else None
            is_mean = (aggregations.get(metric) or usual) == "mean"
            why = "the log does not say that the task aggregates by the mean" if not is_mean else ""
            run.totals[metric] = Total(value, count, why)


def _own(entry: object, field: str, metric: str) -> object:
    """A group of metrics has one value for all, or one for each."""
    value = part(entry, kind=dict).get(field)
    if not isinstance(value, dict):
        return value
    # The names in the mapping lack the parameters that the metric's own name may have gained.
    return value.get(metric, value.get(metric.partition(":")[0]))
