"""Every example in the README, the docs and examples/ runs."""

import re
import runpy
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest

from jirt.cli.app import main

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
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
    text = page.read_text()
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    for language, code in BLOCK.findall(text):
        if language == "python":
            exec(compile(code, str(page), "exec"), names)
        for line in re.findall(r"^jirt (.*)", code, re.MULTILINE) if language == "sh" else []:
            with pytest.raises(SystemExit) as stopped:
                main(shlex.split(line, comments=True))
            assert stopped.value.code == 0, line
    return names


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
