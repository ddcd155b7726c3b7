"""The options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from jirt.cli.output import Format
from jirt.support.errors import DataError
from jirt.support.text import quoted

# `registry.MODELS`, which takes a while to import.
MODEL_NAMES = "1pl, 2pl, 3pl, 4pl, psn, graded, lego-cm, lego-mm, lego-mb, dualeval, bradley-terry"


class Method(StrEnum):
    laplace = "laplace"
    nuts = "nuts"


class Backend(StrEnum):
    auto = "auto"
    numpy = "numpy"
    jax = "jax"


class Criterion(StrEnum):
    both = "both"
    ability = "ability"
    score = "score"


class Adjustment(StrEnum):
    bonferroni = "bonferroni"
    holm = "holm"
    fdr = "fdr"


Output = Annotated[Path | None, typer.Option("-o", "--output", help="Save the fit in this file.")]
Saved = Annotated[Path, typer.Argument(metavar="FIT", help="A file that `jirt fit -o` saved.")]
Plot = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Draw the result, as PNG, SVG or PDF.")
]
Seed = Annotated[int, typer.Option(help="The same seed gives the same result.")]
Prob = Annotated[float, typer.Option(help="The mass of every interval.")]
Adjust = Annotated[Adjustment | None, typer.Option(help="Control the error over all pairs.")]
Page = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the HTML report here.")]
Nouns = Annotated[
    str | None,
    typer.Option(metavar="A,B", help="The report's words for a model and a question: agent,task."),
]
Style = Annotated[Format, typer.Option("--format", help="How to print the table.")]
Top = Annotated[
    int | None,
    typer.Option(min=1, help="Print this many rows; by default 200, or all as csv or json."),
]
ModelName = Annotated[
    str | None,
    typer.Option("-m", "--model", help=f"One of {MODEL_NAMES}; by default the data decide."),
]
Sampler = Annotated[Method, typer.Option(help="nuts is exact, and slower.")]
Draws = Annotated[int, typer.Option(help="Draws for each chain.")]
Devices = Annotated[
    str | None, typer.Option(metavar="N|all", help="Spread the work over so many devices.")
]
Runner = Annotated[
    Backend, typer.Option(help="numpy compiles nothing; jax is quicker on large tables.")
]
Choices = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The chosen options, a row a subject.")
]
Anchor = Annotated[
    list[str] | None,
    typer.Option(metavar="ID=VALUE", help="Give this subject this ability; two also set the unit."),
]
By = Annotated[Criterion, typer.Option(help="What must tell two subjects apart.")]


def numbers(text: str | None) -> Any:
    """Numbers between commas. Other text stays as it is, for the model to accept or to name."""
    try:
        return text and tuple(map(float, text.split(",")))
    except ValueError:
        return text


def ranking_options(by: Criterion, prob: float, adjust: Adjustment | None) -> dict[str, Any]:
    """What `jirt.rank` and `jirt.report` must share to give the same verdicts."""
    return {"by": by.value, "prob": prob, "adjust": adjust and adjust.value}


def anchors_of(texts: list[str] | None) -> dict[str, float] | None:
    """From ``ID=VALUE``. An id may hold an equals sign of its own."""
    anchors: dict[str, float] = {}
    for text in texts or []:
        name, _, written = text.rpartition("=")
        if not name or not isinstance(value := numbers(written), tuple) or len(value) > 1:
            raise DataError(f"--anchor {quoted(text)} is no ID=VALUE; write it as in model-a=130.")
        if name in anchors:
            raise DataError(f"--anchor names {quoted(name)} twice; keep one value.")
        anchors[name] = value[0]
    return anchors or None
