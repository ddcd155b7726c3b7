"""The options of every command that reads results."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from jirt.data.comparisons import Comparisons
from jirt.data.responses import Responses
from jirt.io.detection import FORMATS
from jirt.io.discovery import candidates
from jirt.io.reading import read_metadata, read_sources
from jirt.support.errors import DataError, located
from jirt.support.files import check_writable

Inputs = Annotated[
    list[Path] | None,
    typer.Argument(help="Tables, logs or folders; - is standard input.", show_default=False),
]
Column = Annotated[str | None, typer.Option(metavar="COLUMN", help="The column with this role.")]
Table = Annotated[Path | None, typer.Option(metavar="FILE", help="Metadata, with a row for each.")]


def _option(help: str, *flags: str, metavar: str | None = None) -> Any:
    return typer.Option(*flags, help=help, metavar=metavar)


@dataclass(frozen=True)
class Reading:
    """Each field is an option on the command line, and one of `jirt.read`."""

    input_format: Annotated[str | None, _option(f"One of {', '.join(FORMATS)}.")] = None
    metric: Annotated[list[str] | None, _option("A metric to keep; give it once for each.")] = None
    filter: Annotated[list[str] | None, _option("For lm-eval: the filter to keep.")] = None
    split: Annotated[list[str] | None, _option("For HELM or a table: a split to keep.")] = None
    errors: Annotated[str | None, _option("Count errored samples as missing or wrong.")] = None
    missing: Annotated[
        list[str] | None, _option("A code for a missing score; '' for none.", metavar="NUMBER")
    ] = None
    lower_is_better: Annotated[
        bool | None,
        _option(
            "For all the scores; by default the log or the metric's name tells.",
            "--lower-is-better/--higher-is-better",
        ),
    ] = None
    reverse: Annotated[
        list[str] | None, _option("A metric or benchmark on which lower is better.", metavar="NAME")
    ] = None
    check_totals: Annotated[
        bool | None,
        _option("Refuse a log that its own total contradicts.", "--check-totals/--no-check-totals"),
    ] = None
    text: Annotated[bool, _option("Keep each question and its key.", "--text")] = False
    overlap: Annotated[str | None, _option("For reruns: trials, first or last.")] = None
    subjects: Table = None
    items: Table = None
    layout: Annotated[str | None, _option("wide or long; by default detected.")] = None
    transpose: Annotated[bool, _option("Rows are items, and columns subjects.", "--transpose")] = (
        False
    )
    sheet: Annotated[str | None, _option("The sheet of a workbook.")] = None
    decimal: Annotated[str | None, _option("The decimal mark, where it is unclear.")] = None
    metadata: Annotated[
        list[str] | None,
        _option("A column of metadata, and not of scores; '' for none.", metavar="COLUMN"),
    ] = None
    subject: Column = None
    item: Column = None
    score: Column = None
    successes: Column = None
    trials: Column = None
    benchmark: Column = None
    cluster: Annotated[
        str | None, _option("What items on one passage share; '' for none.", metavar="COLUMN")
    ] = None
    a: Column = None
    b: Column = None
    winner: Column = None
    weight: Column = None

    def responses(
        self, inputs: list[Path], group: str | None = None, has_scale: bool = False
    ) -> Responses:
        """Read inputs that must be scores, with the item column `group` if they have it."""
        data = read_sources(inputs, group=group, has_scale=has_scale, **self._given())[-1]
        if not isinstance(data, Responses):
            raise DataError(f"{inputs[0]} holds votes; give a table or logs of scores.")
        return data

    def sources(
        self, inputs: list[Path] | None, rewards: list[Path] | None = None, has_scale: bool = False
    ) -> list[Responses | Comparisons]:
        """The scores, the votes and the pairs from rewards, as far as there are any."""
        if not inputs and not rewards:
            raise DataError("there is no input; name a file or a folder, such as results.csv.")
        sources = read_sources(inputs, has_scale=has_scale, **self._given()) if inputs else []
        if rewards:
            # Beside other inputs, the options describe those.
            table = (Reading() if inputs else self).responses(rewards)
            with located(rewards[0]):
                sources.append(Comparisons.from_rewards(table))
        return sources

    def with_new_ids(self, data: Responses | Comparisons) -> Responses:
        """With the subjects and items that only the files of metadata have."""
        files = {"subject": self.subjects, "item": self.items}
        if not (isinstance(data, Responses) and any(files.values())):
            raise DataError("--add-new takes scores, and the new ids from --items or --subjects.")
        frames = {f"{k}s": read_metadata(x, k, self.cluster) for k, x in files.items() if x}
        return data.annotate(**frames, add_new=True)

    def _given(self) -> dict[str, Any]:
        given = {name: value for name, value in asdict(self).items() if value not in (None, [])}
        if "reverse" in given:
            if "lower_is_better" in given:
                raise DataError(
                    "--lower-is-better is for all scores and --reverse for some; give one."
                )
            given["lower_is_better"] = given.pop("reverse")
        return {name.removeprefix("input_"): value for name, value in given.items()}


def with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options of `Reading` to a command, which gets them as its argument `reading`."""
    added = inspect.signature(Reading).parameters
    own = [x for x in inspect.signature(command).parameters.values() if x.name != "reading"]
    parameters = [x.replace(kind=x.KEYWORD_ONLY) for x in (*own, *added.values())]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        command(reading=Reading(**{name: given.pop(name) for name in added}), **given)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {x.name: x.annotation for x in parameters}
    return run


def check_outputs(inputs: list[Path | None], *outputs: Path | None) -> None:
    """Refuse an output that cannot be written, or that would replace an input or another output."""
    targets: list[Path] = []
    for output in filter(None, outputs):
        if (target := check_writable(output)) in targets:
            raise DataError(f"{output} is named for two outputs; give each its own name.")
        files = (x for entry in filter(None, inputs) for x in candidates(entry))
        if target.exists() and any(x.resolve() == target for x in files):
            raise DataError(f"{output} is also an input; save under another name.")
        targets.append(target)
