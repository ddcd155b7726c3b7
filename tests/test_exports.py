"""A subset's exports and commands. Each is fed to its real tool, where that is installed."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from harness_logs import inspect_json, lines, lm_eval, ranked_row, sample, write
from hypothesis import given, settings
from hypothesis import strategies as st
from lm_eval_tasks import RANKED, documents, offline, write_group, write_task

import jirt
from jirt import DataError
from jirt.analysis.scoring import exports
from jirt.analysis.scoring.validation import Trial

in_a_shell = pytest.mark.skipif(sys.platform == "win32", reason="commands are for POSIX shells")


def fit_of(ids, benchmarks=None):
    rng = np.random.default_rng(0)
    scores = rng.random((12, len(ids))) < np.linspace(0.2, 0.8, 12)[:, None]
    data = jirt.Responses.from_wide(pd.DataFrame(scores.astype(int), list("abcdefghijkl"), ids))
    if benchmarks is not None:
        data = data.annotate(items=pd.DataFrame({"benchmark": benchmarks}, ids))
    return jirt.fit(data, "1pl")


def subset_of(ids, benchmarks=None, size=None):
    return jirt.select(fit_of(ids, benchmarks), size=size or len(ids), validate=False)


def words(command):
    """The arguments that a shell gives the program."""
    script = f"printf '%s\\0' {command}"
    done = subprocess.run(["sh", "-c", script], capture_output=True, check=True)
    return done.stdout.decode().split("\0")[:-1]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


pytestmark = pytest.mark.filterwarnings("ignore::jirt.FitWarning")

# The forms of ids


def test_each_format():
    subset = subset_of(["arc_easy/10", "gsm8k/0", "arc_easy/9"])
    assert subset.to_samples() == {"arc_easy": [9, 10], "gsm8k": [0]}
    for format in ("ids", "inspect", "lm-eval"):
        subset.export(format, format=format)
    assert Path("ids").read_text().split() == subset.items.tolist()
    assert json.loads(Path("lm-eval").read_text()) == subset.to_samples()
    selectors = Path("inspect").read_text().strip().split(",")
    assert sorted(selectors) == ["arc_easy:10", "arc_easy:9", "gsm8k:0"]
    assert "--tasks arc_easy,gsm8k " in subset.command("lm-eval")


@pytest.mark.parametrize("task", [None, "sums"])
@pytest.mark.parametrize(
    "item",
    [
        *("django__django-11099", "item_017", "sums.17", "sums/017", "sums:17", "017", "/17"),
        *("sums/-1", "sums/1.0", "sums/\u0663", "sums/7#60de72f0", "org/sums/17", "sums/"),
    ],
)
def test_lm_eval_s_form_is_never_guessed(item, task):
    with pytest.raises(DataError, match=r"is not of lm-eval's form, 'task/17'.*rename"):
        exports.text([exports.Item("sums/3"), exports.Item(item, "sums")], "lm-eval", task)


@pytest.mark.parametrize(
    ("format", "ids", "options", "message"),
    [
        ("lm-eval", ["item_017", "item_018"], {"task": "sums"}, "'item_01.' is not of lm-eval's"),
        ("lm-eval", ["17", "18"], {}, "has no task; if it is a document's position"),
        ("lm-eval", ["a/1", "b/2"], {"task": "a"}, "the ids name 'a', 'b'"),
        ("lm-eval", ["a*/1", "a*/2"], {}, "no name of one task"),
        ("lm-eval", ["1", "2"], {"task": "a,b"}, "no name of one task"),
        ("lm-eval", ["1", "2"], {"task": ["a"]}, "is no name"),
        ("lm-eval", ["a/1", "a/2"], {"benchmark": "a"}, "have no benchmarks"),
        ("inspect", ["a/1,2", "a/3"], {}, "has a comma"),
        ("inspect", ["a/\x1b[2J", "a/3"], {}, "control character"),
        ("inspect", ["org/a/1", "org/a/2"], {}, "where the task's name ends"),
        ("inspect", ["a:b/1", "a:b/2"], {}, "cannot carry the task's name"),
        ("inspect", ["a/1", "2"], {}, "has no task and others have"),
        ("swebench", ["a/1", "a__b-1"], {}, "'a/1' is not of SWE-bench's form"),
        ("swebench", ["a__b-1 --modal", "a__b-1"], {}, "not of SWE-bench's form"),
        ("helm", ["a/1", "a/2"], {}, "format='helm' is unknown"),
    ],
)
def test_a_refusal_writes_nothing(format, ids, options, message):
    subset, file = subset_of(ids), write(Path("kept"), "as it was")
    with pytest.raises(DataError, match=message):
        subset.export(file, format=format, **options)
    with pytest.raises(DataError, match=message):
        subset.command(format, **options)
    assert (list(Path().iterdir()), file.read_text()) == ([file], "as it was")


def test_task_names_the_one_task():
    assert subset_of(["17", "0"]).to_samples(task="sums") == {"sums": [0, 17]}
    assert subset_of(["sums/17", "sums/0"]).to_samples(task="sums_cot") == {"sums_cot": [0, 17]}
    for ids in (["HumanEval/1", "HumanEval/2"], ["org/a/HumanEval/1", "org/a/HumanEval/2"]):
        command = subset_of(ids).command("inspect", task="org/a")
        assert command.startswith("inspect eval org/a --sample-id org/a:HumanEval/")
    bare = subset_of(["first", "second"])
    bare.export("bare", format="inspect")
    assert sorted(Path("bare").read_text().strip().split(",")) == ["first", "second"]
    with pytest.raises(DataError, match="has no task; name it"):
        bare.command("inspect")


def test_a_task_under_several_arguments_is_taken_a_benchmark_at_a_time():
    names = ["exam:subset=a/b,split=test"] * 2 + ["exam:subset=c,split=test"]
    subset = subset_of([f"{x}/{k}" for k, x in enumerate(names)], names)
    for format in ("lm-eval", "inspect"):
        with pytest.raises(DataError, match=f"give benchmark='{names[0]}' and task='exam'"):
            subset.command(format)
    assert subset.to_samples(benchmark=names[0], task="exam") == {"exam": [0, 1]}
    assert subset.command("inspect", benchmark=names[2], task="exam").endswith(" exam:2")


def test_a_task_inside_its_group_has_no_command():
    subset = subset_of(["exam::sums/1", "exam::sums/2"])
    assert subset.to_samples() == {"exam::sums": [1, 2]}
    with pytest.raises(DataError, match="defined inside its group"):
        subset.command("lm-eval")


@pytest.mark.parametrize("other", ["quiz/007", 'quiz/"7"', "quiz/7#60de72f0"])
def test_an_id_that_would_select_another_too_is_refused_even_once_saved(other):
    post = fit_of(["quiz/7", other, "quiz/70"])
    subsets = (jirt.select(post, size=1, seed=k, validate=False) for k in range(30))
    by_item = {x.items[0]: x for x in subsets}
    by_item["quiz/7"].save("subset.json")
    with pytest.raises(DataError, match=f"cannot tell the item 'quiz/7' from '{other}'"):
        jirt.load("subset.json").command("inspect")
    assert by_item["quiz/70"].command("inspect").endswith(" quiz:70")


def test_one_harness_s_numbers_are_not_given_to_the_other():
    """Inspect counts from 1, and lm-eval from 0."""
    for number, model in enumerate("abcd"):
        right = [(k + number) % 3 > 0 for k in range(6)]
        samples = [sample(k + 1, "CI"[x]) for k, x in enumerate(right)]
        inspect_json(Path(f"logs/{model}.json"), samples, model=model, task_id=model)
        rows = [ranked_row(k, [-1, -2], int(x)) for k, x in enumerate(right)]
        lm_eval(Path("logs/lm"), rows, task="quiz", model=model)
    both = jirt.read("logs")
    for tool, other in [("Inspect", "lm-eval"), ("lm-eval", "Inspect")]:
        alone = jirt.read("logs/lm" if tool == "lm-eval" else sorted(Path("logs").glob("*.json")))
        jirt.select(jirt.fit(alone, "1pl"), size=6, validate=False).save("subset.json")
        with pytest.raises(DataError, match=f"was logged by {tool}, and {other} numbers"):
            jirt.load("subset.json").command(other.lower(), task="quiz")
        # Read together, the ids start with the harness.
        own = both.select(items=[x for x in both.items if x.startswith(tool)])
        subset = jirt.select(jirt.fit(own, "1pl"), size=6, validate=False)
        assert subset.command(tool.lower()) == jirt.load("subset.json").command(tool.lower())


def test_a_subset_from_an_earlier_release_exports():
    subset = jirt.load(Path(__file__).parent / "saved/format-1-subset.json")
    assert "quiz:item_08,quiz:item_10" in subset.command("inspect", task="quiz")


# The real tools


@in_a_shell
@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("path", [None, "-my samples.json"])
def test_lm_eval_runs_exactly_the_subset(path, tmp_path, monkeypatch):
    offline(tmp_path, monkeypatch)
    from lm_eval.__main__ import cli_evaluate
    from lm_eval.tasks import TaskManager

    # Indexing the thousands of built-in tasks takes long.
    monkeypatch.setattr(TaskManager.__init__, "__defaults__", (None, None, False, None))
    sizes = {"sums": 30, "cells-2.0_(b)": 12, "verbs": 3}
    for name, size in sizes.items():
        write_task(tmp_path / "my tasks", name, documents(name, size), **RANKED)
    write_group(tmp_path / "my tasks", "exam", list(sizes))
    subset = subset_of([f"{x}/{k}" for x in list(sizes)[:2] for k in range(sizes[x])], size=14)
    if path:
        subset.export(path, format="lm-eval")
    command = subset.command("lm-eval", path, source="my tasks")
    monkeypatch.setattr(sys, "argv", words(f"{command} --model dummy --seed 0,0,None,0"))
    cli_evaluate()
    ran = jirt.read("logs", text=True).item_metadata["text"].str.partition("?")[0]
    assert ran.to_dict() == {x: x.replace("/", " ") for x in subset.items}


ODD_IDS = [
    1,
    2,
    10,
    "007",
    "a*",
    "ab",
    "a?",
    "[ab]",
    "a",
    "a ",
    "x/1",
    "sums:1",
    "it's $HOME",
    "-a",
]
TASKS = f"""
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import solver

@solver
def silent():
    async def solve(state, generate):
        return state
    return solve

@scorer(metrics=[accuracy()])
def short():
    async def score(state, target):
        return Score(value=len(str(state.sample_id)) < 2)
    return score

def quiz(ids):
    return Task([Sample(f"Why {{x}}?", id=x) for x in ids], solver=silent(), scorer=short())

@task
def sums():
    return quiz({ODD_IDS})

@task
def cells():
    return quiz([1, 2, 3, 10])

@task
def verbs():
    return quiz([1, 2, 3])
"""


@in_a_shell
@pytest.mark.parametrize(("path", "source"), [(None, None), ("my ids.txt", "my tasks.py")])
def test_inspect_runs_exactly_the_subset(path, source, tmp_path):
    pytest.importorskip("inspect_ai")
    write(Path("my tasks.py"), TASKS)
    ids = [f"sums/{x}" for x in ODD_IDS if x not in (2, 10, "ab", "a")] + ["cells/2", "cells/10"]
    subset = subset_of(ids, [x.partition("/")[0] for x in ids])
    if path:
        subset.export(path, format="inspect")
    command = subset.command("inspect", path, source=source)
    places = dict.fromkeys(("XDG_DATA_HOME", "XDG_CACHE_HOME"), str(tmp_path / ".home"))
    places["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        f"{command} --model mockllm/model --display none",
        shell=True,
        env=os.environ | places,
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr.decode()
    assert sorted(jirt.read("logs").items) == sorted(ids)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.text("ab[]*?!-: /\\", min_size=1, max_size=4), min_size=2, unique=True))
def test_inspect_s_filter_takes_each_id_literally(ids):
    pytest.importorskip("inspect_ai")
    from inspect_ai._eval.task.util import resolve_task_sample_ids, sample_id_filter
    from inspect_ai._util.samples import parse_sample_id

    text = exports.text([exports.Item(f"org/a/{x}", "org/a") for x in ids[::2]], "inspect", None)
    selectors = resolve_task_sample_ids("org/a", parse_sample_id(text), ["org/a", "a"])
    assert list(filter(sample_id_filter(selectors).matches, ids)) == ids[::2]


@in_a_shell
@pytest.mark.filterwarnings("ignore:.*found in sys.modules:RuntimeWarning")
@pytest.mark.parametrize("path", [None, "my ids.txt"])
def test_swebench_runs_exactly_the_subset(path, monkeypatch):
    remote = pytest.importorskip("swebench.harness.modal_eval")
    # Its last step is replaced, so that no container starts.
    ran = []
    monkeypatch.setattr(remote, "validate_modal_credentials", lambda: None)
    monkeypatch.setattr(remote, "run_instances_modal", lambda _, tasks, *rest: ran.extend(tasks))
    ids = [f"{x}-{k}" for x in ("django__django", "scikit-learn__scikit-learn") for k in range(12)]
    write(Path("my data.jsonl"), lines({"instance_id": x, "patch": "diff"} for x in ids))
    subset = subset_of(ids, size=7)
    if path:
        subset.export(path, format="swebench")
    command = subset.command("swebench", path, source="my data.jsonl")
    _, _, module, *arguments = words(f"{command} -p gold --run_id one --modal true")
    monkeypatch.setattr(sys, "argv", [module, *arguments])
    runpy.run_module(module, run_name="__main__")
    assert sorted(x["instance_id"] for x in ran) == sorted(subset.items)


# The command line


@pytest.mark.parametrize(
    ("flag", "format", "pattern"),
    [
        ("--samples", "lm-eval", "sums/{}"),
        ("--sample-ids", "inspect", "sums/{}"),
        ("--instance-ids", "swebench", "a__b-{}"),
    ],
)
def test_select_writes_an_export_and_prints_its_command(run, flag, format, pattern):
    fit_of([pattern.format(k) for k in range(20)]).save("fit.nc")
    status, _, err = run(f"select fit.nc --size 5 --no-validate -o s.json {flag} out --source here")
    subset = jirt.load("s.json")
    subset.export("expected", format=format)
    assert (status, Path("out").read_text()) == (0, Path("expected").read_text())
    assert err.splitlines()[-1] == subset.command(format, "out", source="here")


@pytest.mark.parametrize(
    ("ids", "options"),
    [([f"item_{k}" for k in range(20)], "--target 0.9"), (["a/1", "a/2", "item_3"], "--size 3")],
)
def test_select_refuses_before_it_refits_or_writes(run, monkeypatch, ids, options):
    fit_of(ids).save("fit.nc")
    for name in ("table", "size_for"):
        monkeypatch.setattr(Trial, name, lambda *_: pytest.fail("it refitted"))
    status, _, err = run(f"select fit.nc {options} -o s.json --ids a --sample-ids b --samples c")
    assert (status, [x.name for x in Path().iterdir()]) == (2, ["fit.nc"])
    assert "lm-eval's form" in err or "has no task and others have" in err
