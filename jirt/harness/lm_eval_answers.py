"""The answers of a run, which have been paid for and must outlive it."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from jirt.data.cells import Cells
from jirt.data.parts import Parts
from jirt.data.records import CHANCE, STOPPED, as_records
from jirt.data.responses import Responses
from jirt.harness.plans import Test
from jirt.io.logs.runs import Tally
from jirt.io.writing import as_table, check_suffix, write_table
from jirt.support.errors import DataError
from jirt.support.files import PathLike, check_writable
from jirt.support.text import counted, printable


def checked_output(output: PathLike | None) -> Path | None:
    if output is None:
        return None
    check_suffix(Path(output))
    if (path := check_writable(output)).exists():
        raise DataError(f"{output} exists, and may hold an earlier run; choose another name.")
    return path


class Answers:
    """Under the ids, the metrics and the metadata of the fit or the baseline: those of `parts`."""

    def __init__(self, parts: Parts, subject: str, output: Path | None) -> None:
        self._parts, self._subject, self._output = parts, subject, output
        self._tallies: dict[str, list[Tally]] = {}

    def add(self, tallies: dict[str, list[Tally]]) -> None:
        self._tallies |= tallies
        self._save()

    @property
    def _count(self) -> int:
        return sum(any(trials for _, trials in x) for x in self._tallies.values())

    def responses(self, test: Test | None = None) -> Responses:
        """With the `test` that chose the items, they also tell how it did."""
        known, items = self._parts, list(self._tallies)
        places = known.items.index.get_indexer(items)
        totals, trials = np.transpose(list(self._tallies.values())).reshape(2, -1, 1)
        return Responses(
            Parts(
                Cells.from_totals(totals, trials.astype(int)),
                pd.DataFrame(index=pd.Index([self._subject], name="subject")),
                known.items.iloc[places].filter(["benchmark", "metric", "cluster"]),
                known.metric,
                metrics=known.metrics,
                records=_design(test, items) if test else {},
                questions=None if known.questions is None else known.questions[places],
                meaning=known.meaning._replace(complemented=False, vouched=False),
            )
        )

    def _save(self) -> None:
        if self._output and self._count:
            write_table(as_table(self.responses(), wide=False), self._output)

    def rescue(self, error: BaseException) -> None:
        """Hand the answers so far to whoever catches the error, or reads its message."""
        if not self._count:
            return
        error.responses = self.responses()  # type: ignore[attr-defined]
        self._output = self._output or Path(tempfile.mkdtemp(prefix="jirt-")) / "answers.csv"
        self._save()
        error.add_note(
            f"The scores on {counted(self._count, 'item')} so far are in "
            f"{printable(self._output)}, and in this exception's `responses`."
        )


def _design(test: Test, items: list[str]) -> dict[str, Cells]:
    name, values, state = STOPPED, np.ones(len(items)), test.state()
    if "chances" in state:
        chances = dict(zip(state["asked"], state["chances"], strict=True))
        name, values = CHANCE, np.array([chances[x] or 0.0 for x in items])
    return as_records({name: (np.arange(len(items)), values)}, (len(items), 1))
