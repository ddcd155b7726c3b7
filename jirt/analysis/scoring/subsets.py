"""A chosen set of items: what it reports, and how it is saved and exported."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jirt.analysis.scoring import documents, exports
from jirt.analysis.scoring.bank import Bank
from jirt.support.errors import DataError
from jirt.support.files import PathLike, write_atomically
from jirt.support.plots import BLUE
from jirt.support.results import Result
from jirt.support.text import counted
from jirt.support.units import Units

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ORIGINS = ("logged_by", "lookalikes")


class Subset(Result):
    """The result of `jirt.select`. `jirt.load` opens a saved one."""

    __slots__ = ("_check",)

    def __init__(
        self,
        table: pd.DataFrame,
        check: "Callable[[], pd.DataFrame] | pd.DataFrame | str",
        **about: Any,
    ) -> None:
        """`check` is the validation, a function that makes it, or the reason why there is none."""
        super().__init__(table, [], **about)
        self._check = check

    @property
    def items(self) -> pd.Index:
        """The ids."""
        return self._table.index.copy()

    def __len__(self) -> int:
        return len(self._table)

    def _validated(self) -> pd.DataFrame | str:
        if callable(self._check):
            try:
                self._check = self._check()
            except DataError as error:
                self._check = str(error).rstrip(".")
        return self._check

    @property
    def validation(self) -> pd.DataFrame:
        """How this way of choosing did on subjects left out of the fit. It refits when first read.

        The rows are ``typical`` subjects, left out a quarter at a time, and ``stronger`` ones: the
        top 30%, with the weaker half fitted. ``error`` is the root mean square error of the score.
        ``random_error`` is the same for random items, and ``plain_error`` for their plain mean.
        ``coverage`` is that of the 95% intervals, and ``spearman`` is with the full score.
        """
        if isinstance(found := self._validated(), str):
            raise DataError(f"this subset has no validation: {found}.")
        return found.copy()

    def _conclusions(self) -> list[str]:
        about, found = self._diagnostics, self._validated()
        cost = f", costing {self._table['cost'].sum():,.6g}" if "cost" in self._table else ""
        lines = [
            f"{len(self):,} of {counted(about['bank_size'], 'item')}{cost}, "
            f"by the {about['strategy']} strategy."
        ]
        if isinstance(found, str):
            return [*lines, f"Its error is not known: {found}."]
        units = Units(about["per_point"], 1)

        def size(error: float) -> str:
            return units.gap(error, "") if units.per_point else f"{error:.3g}"

        for name, row in found.iterrows():
            verdict = (
                " Random items do as well." if row["error"] > 0.97 * row["random_error"] else ""
            )
            verdict *= about["strategy"] != "random"
            lines.append(
                f"On {row['subjects']:,.0f} {name} subjects left out of the fit, the score errs by "
                f"{size(row['error'])}; with random items by {size(row['random_error'])}, and "
                f"their plain mean by {size(row['plain_error'])}.{verdict}"
            )
        return lines

    def save(self, path: PathLike) -> None:
        """Write a JSON file, with the validation, which is made now if it has not been."""
        found = self._validated()
        about = {name: x for name, x in self._diagnostics.items() if name != "warnings"}
        check = found if isinstance(found, str) else documents.columns_of(found)
        documents.write(
            path,
            "subset",
            about | {"items": documents.columns_of(self._table), "validation": check},
        )

    def to_samples(
        self, *, task: str | None = None, benchmark: str | None = None
    ) -> dict[str, list[int]]:
        """Return ``{task: sorted positions}``, for lm-evaluation-harness. See `export`."""
        return exports.to_samples(self._exported(benchmark), task)

    def export(
        self,
        path: PathLike,
        *,
        format: str = "ids",
        task: str | None = None,
        benchmark: str | None = None,
    ) -> None:
        """Write the items as a harness takes them. An id that lacks its form is refused.

        Parameters
        ----------
        format
            ``"ids"``: as they are, one a line. ``"inspect"``: the value of ``--sample-id``, from
            ids such as ``task/id``. ``"lm-eval"``: the JSON for ``--samples``, from ids such as
            ``task/17``; run only the tasks in it, as `command` does, since any other runs in full.
            ``"swebench"``: for ``--instance_ids``, from ids such as ``django__django-11099``.
        task
            The name that Inspect or lm-eval knows the task by, where the items are all of one.
            With it the ids may be bare, such as ``17``.
        benchmark
            Take only this benchmark's items.
        """
        content = exports.text(self._exported(benchmark), format, task)
        write_atomically(path, f"{content}\n".encode())

    def command(
        self,
        format: str,
        path: PathLike | None = None,
        *,
        task: str | None = None,
        benchmark: str | None = None,
        source: PathLike | None = None,
    ) -> str:
        """Return the command that runs exactly these items, for a POSIX shell.

        Add the model's options at its end; for SWE-bench, ``--predictions_path`` and ``--run_id``.

        Parameters
        ----------
        format, task, benchmark
            As in `export`, but not ``"ids"``.
        path
            The file that `export` wrote. Without it, the ids are in the command.
        source
            Where the harness finds the questions. For Inspect it is the tasks' file, by default
            their package or the current folder; for lm-eval, a folder of your own tasks; for
            SWE-bench, the data set.
        """
        # Quoted, a tilde would mean nothing to the shell.
        places = (str(Path(x).expanduser()) if x else None for x in (source, path))
        return exports.command(self._exported(benchmark), format, task, *places)

    def _exported(self, benchmark: str | None) -> list[exports.Item]:
        about = {name: self._diagnostics[name] for name in _ORIGINS}
        items = exports.items_of(self._table.get("benchmark", pd.Series("", self.items)), **about)
        return exports.of_benchmark(items, benchmark)

    def _draw(self, ax: "Axes") -> None:
        edges, shares = np.linspace(0, 1, 11), np.array(self._diagnostics["bank_histogram"])
        ax.stairs(shares / shares.sum(), edges, fill=True, color="0.8", label="the bank")
        own = np.histogram(self._table["easiness"].clip(0, 1), edges)[0]
        ax.stairs(own / len(self), edges, color=BLUE, lw=2, label="the subset")
        ax.set(xlabel="share of full marks, for the median subject", ylabel="share of the items")
        ax.legend()


def _from_json(columns: dict[str, list], index: str) -> pd.DataFrame:
    table = pd.DataFrame(columns).set_index(index)
    return table.astype({name: float for name in table.columns if table[name].isna().all()})


def load_subset(path: PathLike) -> Subset:
    def build(document: dict[str, Any]) -> Subset:
        check, table = document["validation"], _from_json(document["items"], "item")
        if not table["probability"].dropna().between(0, 1, "right").all() or not len(table):
            raise ValueError("a probability is outside 0 to 1")
        about = {
            x: document[x] for x in ("strategy", "seed", "bank", "bank_size", "bank_histogram")
        }
        about |= {x: dict(document.get(x, {})) for x in _ORIGINS}
        about["per_point"] = float(document.get("per_point") or 0) or None
        return Subset(
            table, check if isinstance(check, str) else _from_json(check, "new subjects"), **about
        )

    return documents.read(path, "subset", build)


def chances_in(bank: Bank, subset: Subset) -> np.ndarray:
    """By the bank's items: the probability of each one that was drawn, and NaN for the others."""
    if not isinstance(subset, Subset):
        raise DataError(
            f"subset is a {type(subset).__name__}; pass the result of jirt.select or of jirt.load, "
            "or leave it out."
        )
    if subset._diagnostics["bank"] != bank.digest:
        raise DataError(
            f"the subset was drawn from another set of {subset._diagnostics['bank_size']:,} items "
            f"than this fit's {len(bank.items):,}; use the fit that it came from."
        )
    return subset._table["probability"].reindex(bank.items).to_numpy(float)
