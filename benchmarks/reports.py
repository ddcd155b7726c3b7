"""Write the reports of six public sets, with their sizes and times.

python benchmarks/reports.py [FOLDER]
"""

import sys
import tempfile
import warnings
from pathlib import Path

from common import SHARED, machine, row, table, timed, yardstick
from lego_scores import METRICS

import jirt

# The folder, the file of scores, and any files of metadata.
SETS = {
    "math500": ("math500", "cbmm_math500.csv.gz", {"items": "math500_items.csv"}),
    "helm_lite": (
        "helm_lite",
        "responses.csv.gz",
        {"subjects": "models.csv", "items": "items.csv"},
    ),
    "summeval": ("summeval", "scores.csv.gz", {}),
    "llmfao": ("llmfao", "crowd-comparisons.csv.gz", {}),
    "psn": ("psn_irt", "responses.csv.gz", {"items": "items.csv.gz"}),
    "metabench": ("metabench", "all.csv.gz", {"subjects": "models.csv.gz"}),
}


def fitted(name):
    folder, scores, about = SETS[name]
    options = {role: SHARED / "data" / folder / file for role, file in about.items()}
    metric = METRICS if name == "summeval" else None
    return jirt.fit(jirt.read(SHARED / "data" / folder / scores, metric=metric, **options))


def main(folder):
    yardstick()
    warnings.simplefilter("ignore", jirt.FitWarning)
    print(machine())
    table("Set | Model | Size, MB | Cold, s | Warm, s")
    for name in SETS:
        post, path = fitted(name), Path(folder) / f"{name}.html"
        times = [timed(lambda: jirt.report(post, path, title=name))[1] for _ in range(2)]  # noqa: B023
        row(name, post.model.name, *(f"{x:.1f}" for x in (path.stat().st_size / 1e6, *times)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1] if sys.argv[1:] else scratch)
