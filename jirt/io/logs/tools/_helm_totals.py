"""HELM's ``stats.json``, which has a mean for each split and none for them all."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from jirt.io.json_stream import open_json, part
from jirt.io.logs.runs import Total
from jirt.io.streams import reading

Group = tuple[str, str]  # a split, and a part of it


def group_of(label: dict[str, Any]) -> Group:
    return part(label, "split", kind=str), part(label, "sub_split", kind=str)


def totals_of(path: Path, sizes: dict[str, Counter[Group]], pooled: set[str]) -> dict[str, Total]:
    """Weight the splits' means by `sizes`, the scores that were read of each, by metric.

    The metrics in `pooled` have several values for some instance.
    """
    if not path.is_file():
        return {}
    means: dict[tuple[str, Group], set[float]] = defaultdict(set)
    with reading(path.name), open_json(path) as stream:
        for _, stat in stream.records():
            label, mean = part(stat, "name", kind=dict), stat.get("mean")
            if (
                not label.get("perturbation")
                and isinstance(mean, int | float)
                and abs(mean) < 1e300
            ):
                means[part(label, "name", kind=str), group_of(label)].add(mean)
    totals = {}
    for metric, groups in sizes.items():
        # Two classes of metrics may use one name, and then it is unknown whose mean is whose.
        if all(len(means[metric, x]) == 1 for x in groups):
            value = sum(max(means[metric, x]) * size for x, size in groups.items()) / groups.total()
            count = sum(max(means["num_instances", x], default=0) for x in groups)
            why = "it weights each instance by its number of values" if metric in pooled else ""
            totals[metric] = Total(value, int(count) or None, why)
    return totals
