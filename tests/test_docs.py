"""Every example in the README, the docs and examples/ runs, and prints what its page shows."""

import io
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest

from jirt.cli.app import main

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
DECIMAL = re.compile(r"(\d+\.\d+)")
HARNESS_PAGE = ROOT / "docs" / "harness.md"  # It needs tasks and models, so it has its own test.
PAGES = [ROOT / "README.md", *sorted({*(ROOT / "docs").glob("*.md")} - {HARNESS_PAGE})]


@pytest.fixture(autouse=True)
def results_file(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scores = data.to_wide()
    scores.loc["subject_03"] = scores.loc["subject_03"].fillna(0)  # It stands in for a new run.
    scores.to_csv("results.csv")
    yield
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_and_its_links_resolve(page):
    run_page(page, {})


def run_page(page, names):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
    for language, code, shown in examples(page, "python", "sh"):
        with redirect_stdout(io.StringIO()) as printed:
            if language == "python":
                exec(compile(code, str(page), "exec"), names)
            for line in re.findall(r"^jirt (.*)", code, re.MULTILINE) if language == "sh" else []:
                with pytest.raises(SystemExit) as stopped:
                    main(shlex.split(line, comments=True))
                assert stopped.value.code == 0, line
        assert not lacking(shown, printed.getvalue()), printed.getvalue()
    return names


def examples(page, *languages):
    """Each block's language and code, and the text of the `output` block after it, if any."""
    blocks = BLOCK.findall(page.read_text())
    return [
        (language, code, shown if kind == "output" else "")
        for (language, code), (kind, shown) in zip(blocks, [*blocks[1:], ("", "")], strict=False)
        if language in languages
    ]


def lacking(shown, printed):
    """The lines that are shown, and were not printed in that order."""
    rest = iter(printed.splitlines())
    return [x for x in shown.splitlines() if x and not any(is_alike(x, y) for y in rest)]


def is_alike(shown, printed):
    """But for padding, and for decimals as far as another processor may round them otherwise."""
    # Rounding sends the random walk that draws a subset elsewhere, as another seed would.
    slack = 0.2 if "errs by" in shown else 0
    printed = printed.removesuffix(" Random items do as well.")
    ours, theirs = (DECIMAL.split(" ".join(x.split())) for x in (shown, printed))
    return ours[::2] == theirs[::2] and all(
        abs(float(x) - float(y)) <= max(1.01 * 0.1 ** len(x.split(".")[1]), 0.005, slack * float(x))
        for x, y in zip(ours[1::2], theirs[1::2], strict=True)
    )


def test_a_stale_output_is_noticed():
    printed = "a  1.25  better\nb  0.50  worse"
    assert not lacking("a 1.26 better\n\nb 0.50 worse", printed)
    for stale in ("a 1.27 better", "a 1.25 worse", "b 0.50 worse\na 1.25 better"):
        assert lacking(stale, printed)


# The reader's own task, in the recipe for Inspect. A mock model's name is its skill.
EXAM = """
import random

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import match
from inspect_ai.solver import solver

@solver
def pretend():
    async def solve(state, generate):
        skill, n = int(state.model.name), state.sample_id
        is_wrong = random.Random(f"{skill} {n}").gauss(skill, 10) < n
        state.output = ModelOutput.from_content("mock", str(2 * n + is_wrong))
        return state
    return solve

@task
def exam():
    samples = [Sample(f"{n} + {n}", target=str(2 * n), id=n) for n in range(1, 61)]
    return Task(samples, solver=pretend(), scorer=match())
"""


@pytest.mark.skipif(not shutil.which("bash"), reason="the recipes need bash")
@pytest.mark.parametrize(
    "page", [x for x in (*PAGES, HARNESS_PAGE) if examples(x, "bash")], ids=lambda page: page.name
)
def test_a_recipe_prints_what_its_page_shows(page, request, tmp_path):
    recipes = examples(page, "bash")
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    env |= dict.fromkeys(("XDG_DATA_HOME", "XDG_CACHE_HOME"), str(tmp_path / "home"))
    if any("datasets.load" in code for _, code, _ in recipes):
        env["JIRT_DATA"] = str(request.getfixturevalue("shared") / "data" / "upstream")
    if page == HARNESS_PAGE:
        pytest.importorskip("inspect_ai")
        Path("exam.py").write_text(EXAM)
        env |= {"EARLIER": "mockllm/10,mockllm/25,mockllm/40,mockllm/50", "NEW": "mockllm/35"}
        env["INSPECT_DISPLAY"] = "none"
    for _, code, shown in recipes:
        done = subprocess.run(
            ["bash", "-ec", f"exec 2>&1\n{code}"], env=env, capture_output=True, encoding="utf-8"
        )
        assert done.returncode == 0, done.stdout
        assert not lacking(shown, done.stdout), done.stdout
        # Which samples Inspect is given depends on timing, and so does their score.
        assert page != HARNESS_PAGE or "judged from 30 of its 60 items" in done.stdout


FROM_TEXT = ROOT / "examples" / "difficulty_from_text.py"


def test_the_example_on_text_predicts_hidden_questions(monkeypatch):
    """With counts of words in the embedding model's place, which CI does not install."""

    def encode(texts):
        return np.array([[x.count(word) for word in ("Add", "by", "of")] for x in texts], float)

    library = SimpleNamespace(SentenceTransformer=lambda name: SimpleNamespace(encode=encode))
    monkeypatch.setitem(sys.modules, "sentence_transformers", library)
    monkeypatch.setattr(sys, "argv", [str(FROM_TEXT)])
    assert runpy.run_path(str(FROM_TEXT))["agreement"] > 0.8


@pytest.mark.parametrize(
    "script", sorted({*(ROOT / "examples").glob("*.py")} - {FROM_TEXT}), ids=lambda x: x.name
)
@pytest.mark.parametrize("arguments", [[], ["results.csv"]], ids=["simulated", "file"])
@pytest.mark.slow_for("simulated-covariate.py", "simulated-few_items.py")
def test_an_example_runs(script, arguments, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(script), *arguments])
    runpy.run_path(str(script), run_name="__main__")
    assert "subject_" in capsys.readouterr().out
