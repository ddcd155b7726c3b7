"""`adaptive_task` in the real Inspect, on a mock model that replays recorded answers."""

import asyncio
import base64
import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import jirt
from jirt import DataError, FitWarning
from jirt.analysis.verdicts.sequential import SequentialVersus
from jirt.harness import adaptive_task, result

inspect_ai = pytest.importorskip("inspect_ai")

from inspect_ai import Task, task  # noqa: E402
from inspect_ai.dataset import MemoryDataset, Sample  # noqa: E402
from inspect_ai.log import read_eval_log, recompute_metrics  # noqa: E402
from inspect_ai.model import (  # noqa: E402
    ChatMessageUser,
    ContentImage,
    ContentText,
    ModelOutput,
    ModelUsage,
    get_model,
)
from inspect_ai.scorer import Score, f1, includes, match, mean, scorer  # noqa: E402

# Inspect leaves some of its streams to the garbage collector.
pytestmark = pytest.mark.filterwarnings("ignore:Unclosed <MemoryObject:ResourceWarning")

IDS = [f"q{k}" for k in range(120)]
QUIET = {"display": "none", "log_level": "error", "log_realtime": False, "ctl_server": False}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))


@pytest.fixture(scope="module")
def scores():
    """The best subject by far is `strong`, the worst `weak`, and `new` is in the middle."""
    frame = jirt.simulate("2pl", subjects=31, items=len(IDS), seed=3)[0].to_wide()
    frame = frame.loc[frame.mean(axis=1).sort_values().index].set_axis(IDS, axis=1)
    return frame.rename(dict(zip(frame.index[[0, 15, -1]], ["weak", "new", "strong"], strict=True)))


def table(frame, prefix="quiz/"):
    return jirt.Responses.from_wide(frame.add_prefix(prefix))


@pytest.fixture(scope="module")
def bank(scores):
    return jirt.fit(table(scores.drop("new")))


def quiz(ids=IDS, **more):
    samples = [Sample(f"Is it {x}", target="yes", id=x) for x in ids]
    return Task(samples, **{"name": "quiz", "scorer": match()} | more)


class Replay:
    """A model that answers as recorded. `before` may wait, or raise."""

    def __init__(self, answers, before=None, name="new"):
        self.asked, self.running, self.most = [], 0, 0

        async def output(messages, *_):
            self.asked.append(item := messages[-1].text.split()[-1])
            self.running += 1
            self.most = max(self.most, self.running)
            try:
                if before:
                    await before(self, item)
            finally:
                self.running -= 1
            made = ModelOutput.from_content(name, "yes" if answers[item] else "no")
            made.usage = ModelUsage(input_tokens=7, output_tokens=3, total_tokens=10)
            return made

        self.model = get_model(f"mockllm/{name}", custom_outputs=output, memoize=False)

    def run(self, wrapped, status="success", **options):
        (log,) = inspect_ai.eval(wrapped, self.model, **{"log_dir": "logs"} | QUIET | options)
        assert log.status == status, log.error and log.error.traceback
        return log


async def jitter(replay, item):
    await asyncio.sleep(int(item[1:]) * 7 % 5 * 0.004)


def failing(*turns):
    async def fail(replay, item):
        if len(replay.asked) in turns:
            raise RuntimeError("overloaded")

    return fail


def replayed(test, scores, subject="new"):
    found = test.replay(table(scores.loc[[subject]].rename({subject: f"mockllm/{subject}"})))
    return [x.removeprefix("quiz/") for x in test.items], found


def metrics(log):
    return {name: x.value for name, x in log.results.scores[0].metrics.items()}


def assert_log_agrees(log, post):
    found = result(log)
    assert_frame_equal(result(log.location).table, found.table)
    assert_frame_equal(jirt.score(post, jirt.read(log.location)).table, found.table)
    assert metrics(log)["estimated_score"] == found.table["score"].item()
    return found


@pytest.mark.parametrize(
    ("options", "log_format"),
    [
        ({"budget": 12, "seed": 5}, "eval"),
        ({"precision": 0.13}, "json"),
        ({"rival": "weak"}, "eval"),
    ],
    ids=["budget", "precision", "rival"],
)
def test_one_at_a_time_it_is_the_replay(scores, bank, options, log_format):
    model = Replay(scores.loc["new"], jitter)
    log = model.run(adaptive_task(quiz(), bank, **options), max_samples=1, log_format=log_format)
    asked, expected = replayed(jirt.AdaptiveTest(bank, **options), scores)
    assert model.asked == asked
    assert len(asked) < len(IDS)
    found = assert_log_agrees(log, bank)
    assert_frame_equal(found.table, expected.table)
    assert found.diagnostics.get("decision") == expected.diagnostics.get("decision")
    assert found.plot() is not None


def test_logs_of_format_one_still_open():
    saved = Path(__file__).parent / "saved"
    found = result(path := saved / "format-1-inspect-scores.eval").table.iloc[0]
    assert (found["score"], found["items"]) == (pytest.approx(0.7158832), 4)
    post = jirt.load(saved / "format-1-fingerprint.nc")._post
    assert jirt.score(post, jirt.read(path)).table["items"].item() == 4
    found = result(path := saved / "format-1-inspect-baseline.eval").table.iloc[0]
    assert found[["difference", "verdict", "items"]].tolist() == [0.25, "undecided", 4]
    assert jirt.read(path).shape == (1, 4)


def test_the_log_says_what_it_is(scores, bank):
    log = Replay(scores.loc["new"]).run(adaptive_task(quiz(), bank, budget=10))
    row, shown = result(log).table.iloc[0], metrics(log)
    assert (log.results.headline.metric, shown["items_chosen"]) == ("estimated_score", 10)
    assert shown["estimated_score_upper"] == row["score_upper"]
    assert "not the benchmark's score" in log.eval.task_description
    assert log.eval.task_args == {}
    data = jirt.read(log.location)
    assert shown["accuracy"] == pytest.approx(data.to_wide().mean(axis=None))
    assert "chosen adaptively" in repr(data)
    assert "add up to the tool's own total" in repr(data)
    both = jirt.Responses.concat([table(scores.loc[["weak"]]), data])
    with pytest.warns(FitWarning, match="'mockllm/new' were chosen adaptively"):
        jirt.versus(both, "weak")
    with pytest.warns(FitWarning, match="chosen adaptively"):
        jirt.pass_at(data, 1)
    # The chances go with their subject.
    joined = jirt.score(bank, both.select(subjects=["mockllm/new"]))
    assert_frame_equal(joined.table, result(log).table)
    whole = read_eval_log(log.location)
    recompute_metrics(whole)
    assert metrics(whole)["accuracy"] == shown["accuracy"]


@pytest.mark.parametrize("limit", [{"max_samples": 6}, {"max_connections": 6}])
def test_a_slow_sample_stalls_no_other_and_the_budget_holds(scores, bank, limit):
    async def wait(replay, item):
        """The first waits for the last to start, and the others for a full house."""
        due = 20 if item == replay.asked[0] else 6
        async with asyncio.timeout(30):
            while len(replay.asked) < due:
                await asyncio.sleep(0.002)

    model = Replay(scores.loc["new"], wait)
    log = model.run(adaptive_task(quiz(), bank, budget=20), **limit)
    assert (model.most, len(model.asked), len(set(model.asked))) == (6, 20, 20)
    assert_log_agrees(log, bank)


def test_a_slow_sample_does_not_let_the_others_run_past_the_stop(scores):
    async def wait(replay, item):
        while item == replay.asked[0]:
            before = len(replay.asked)
            await asyncio.sleep(0.5)
            if len(replay.asked) == before:
                return

    baseline, model = table(scores.loc[["weak"]]), Replay(scores.loc["strong"], wait)
    log = model.run(adaptive_task(quiz(), baseline=baseline), max_samples=4)
    asked, _ = replayed(SequentialVersus(baseline), scores, "strong")
    assert result(log).table["verdict"].item() == "better"
    assert len(model.asked) <= len(asked) + 12 < len(IDS) / 2


def test_against_a_baseline_s_log(scores):
    ids = IDS[:50]
    old = Replay(scores.loc["strong"], name="m").run(quiz(ids), log_dir="old")
    test = SequentialVersus(jirt.read("old"), subject="mockllm/m", margin=0.02)
    expected = test.replay(table(scores.loc[["weak"], ids].rename({"weak": "mockllm/m"})))
    for baseline in (old, old.location, Path("old"), [old], jirt.read("old")):
        wrapped = adaptive_task(quiz(ids), baseline=baseline, margin=0.02)
    model = Replay(scores.loc["weak"], name="m")
    log = model.run(wrapped, max_samples=1)
    Path(old.location).unlink()
    assert [f"quiz/{x}" for x in model.asked] == list(test.items) and len(test.items) < 50
    for found in (result(log), result(log.location)):
        assert_frame_equal(found.table, expected.table)
        assert found.to_markdown() == expected.to_markdown()
    assert found.table["verdict"].item() == "worse"
    assert metrics(log)["difference_from_baseline"] == found.table["difference"].item()
    both = jirt.Responses.concat([table(scores.loc[["strong"]]), jirt.read(log.location)])
    with pytest.warns(FitWarning, match="run until a verdict was clear"):
        jirt.versus(both, "strong")


def test_errors_are_skipped_counted_and_said(scores, bank):
    model = Replay(scores.loc["new"], failing(3, 9))
    log = model.run(adaptive_task(quiz(fail_on_error=False), bank, budget=20), max_samples=1)
    found = assert_log_agrees(log, bank)
    assert (found.table["items"].item(), metrics(log)["items_skipped"]) == (18, 2)
    assert f"2 items ('quiz/{model.asked[2]}', 'quiz/{model.asked[8]}')" in repr(found)


def test_many_errors_warn_and_only_errors_give_no_result(scores, bank):
    wrapped = adaptive_task(quiz(fail_on_error=False), bank, budget=8)
    log = Replay(scores.loc["new"], failing(1, 2)).run(wrapped, max_samples=1)
    for found in (lambda: result(log), lambda: jirt.score(bank, jirt.read(log.location))):
        with pytest.warns(FitWarning, match="Over a tenth of the chosen items"):
            found()
    with pytest.raises(DataError, match="no sample has a score"):
        result(Replay(scores.loc["new"], failing(*range(9))).run(wrapped))


def test_a_verdict_on_many_errors_warns_and_a_limit_brings_the_last_test(scores):
    baseline = table(scores.loc[["strong"]])
    wrapped = adaptive_task(quiz(fail_on_error=False), baseline=baseline)
    log = Replay(scores.loc["new"], failing(1, 2)).run(wrapped, max_samples=1, limit=12)
    with pytest.warns(FitWarning, match="2 items left out.*can decide the verdict"):
        result(log)
    limited = result(Replay(scores.loc["new"]).run(wrapped, limit=12))
    expected = replayed(SequentialVersus(baseline, budget=12, subject="mockllm/new"), scores)[1]
    assert_frame_equal(limited.table, expected.table)


def test_a_sample_that_is_retried_counts_once(scores, bank):
    model = Replay(scores.loc["new"], failing(2))
    log = model.run(adaptive_task(quiz(), bank, budget=6), max_samples=1, retry_on_error=1)
    asked, expected = replayed(jirt.AdaptiveTest(bank, budget=6), scores)
    assert model.asked == [*asked[:2], *asked[1:]]
    assert_frame_equal(result(log).table, expected.table)


def test_a_cancelled_sample_is_skipped(scores, bank):
    from inspect_ai.log._samples import sample_active

    async def cancel(replay, item):
        if len(replay.asked) == 4:
            sample_active().interrupt("cancel")
            await asyncio.sleep(30)

    log = Replay(scores.loc["new"], cancel).run(
        adaptive_task(quiz(), bank, budget=12), max_samples=1
    )
    assert assert_log_agrees(log, bank).table["items"].item() == 11


def test_epochs_are_trials_whoever_sets_them(scores, bank):
    class Wavering(dict):
        def __getitem__(self, item):
            return scores.loc["new", item] or model.asked.count(item) == 2

    model = Replay(Wavering())
    log = model.run(adaptive_task(quiz(epochs=2), bank, budget=8), epochs=3, max_samples=1)
    assert list(Counter(model.asked).values()) == [3] * 8
    rows = {"subject": "mockllm/new", "item": [f"quiz/{x}" for x in IDS], "trials": 3}
    data = jirt.Responses.from_long(pd.DataFrame(rows | {"score": scores.loc["new"].clip(1 / 3)}))
    expected = jirt.AdaptiveTest(bank, budget=8).replay(data)
    assert_frame_equal(assert_log_agrees(log, bank).table, expected.table)


def test_runs_share_nothing_and_the_task_is_unchanged(scores, bank):
    cleaned = []

    async def cleanup(state):
        cleaned.append(state.sample_id)

    plain = quiz(cleanup=cleanup, metadata={"own": 1})
    before, wrapped = dict(vars(plain)), adaptive_task(plain, bank, budget=7)
    names = [scores.index[10], "new", scores.index[20]]
    models = [Replay(scores.loc[x], jitter, x) for x in names]
    logs = inspect_ai.eval(wrapped, [x.model for x in models[:2]], max_samples=1, **QUIET)
    logs += [models[2].run(wrapped, max_samples=1)]
    for name, model, log in zip(names, models, logs, strict=True):
        asked, expected = replayed(jirt.AdaptiveTest(bank, budget=7), scores, name)
        assert (model.asked, log.eval.metadata["own"]) == (asked, 1)
        assert_frame_equal(result(log).table, expected.table)
    assert (vars(plain), len(cleaned)) == (before, 21)
    log = models[0].run(plain, limit=2)
    assert (list(metrics(log)), log.eval.metadata) == (["accuracy", "stderr"], {"own": 1})
    with pytest.raises(DataError, match=r"no log of `jirt.harness.adaptive_task`"):
        result(log.location)


def test_a_limit_is_a_budget_and_other_selections_are_refused(scores, bank):
    wrapped, model = adaptive_task(quiz(), bank, precision=0.01), Replay(scores.loc["new"])
    assert assert_log_agrees(model.run(wrapped, limit=5), bank).table["items"].item() == 5
    for option, flag in (({"sample_id": "q3"}, "--sample-id"), ({"score": False}, "--no-score")):
        with pytest.raises(DataError, match=f"did not finish.*{flag}"):
            result(model.run(wrapped, "error", **option))
    assert len(model.asked) == 5


def test_a_log_without_samples_has_the_result(scores, bank):
    log = Replay(scores.loc["new"]).run(adaptive_task(quiz(), bank, budget=6), log_samples=False)
    assert_log_agrees(log, bank)


@pytest.mark.parametrize("name", ["quiz", None])
def test_a_table_with_bare_ids(scores, name):
    post = jirt.fit(table(scores.drop("new"), ""))
    log = Replay(scores.loc["new"]).run(adaptive_task(quiz(name=name), post, budget=6))
    assert jirt.read(log.location).items.str.startswith(f"{name or 'task'}/q").all()
    assert_log_agrees(log, post)


def test_one_benchmark_of_several_stops_at_its_own_precision(scores):
    names = np.repeat(["quiz", "other"], 60)
    frame = scores.set_axis([f"{x}/{y}" for x, y in zip(names, IDS, strict=True)], axis=1)
    about = pd.DataFrame({"benchmark": names}, frame.columns)
    post = jirt.fit(jirt.Responses.from_wide(frame.drop("new")).annotate(items=about), "2pl")
    wrapped = adaptive_task(quiz(IDS[:60]), post, precision=0.1)
    log = Replay(scores.loc["new"]).run(wrapped, max_samples=1)
    own = result(log).by_benchmark.loc[("mockllm/new", "quiz")]
    assert metrics(log)["estimated_score"] == own["score"]
    assert 0.18 < own["score_upper"] - own["score_lower"] <= 0.2
    again = jirt.score(post, jirt.read(log.location))
    assert_frame_equal(again.by_benchmark, result(log).by_benchmark)


@task
def exam(topic="sums", api_key="hush", shuffled=False):
    """Its ids are positions, its questions long, and its options in an order of their own."""
    samples = [
        Sample([ChatMessageUser(content=f"{topic * 2000 * (k % 2)}{topic} {x}")], target="yes")
        for k, x in enumerate(IDS[:24:2])
    ]
    dataset = MemoryDataset(samples, name="exams")
    if shuffled:
        dataset.shuffle(1)
    return Task(dataset, scorer=match())


def test_a_fit_to_inspect_s_own_logs(scores):
    old = [
        Replay(scores.loc[name], name=name).run(exam(topic), log_dir="old")
        for name in scores.index[8:23:4]
        for topic in ("sums", "cells")
    ]
    post = jirt.fit(jirt.read("old"), "2pl")

    @task
    def quick(budget):
        return adaptive_task(exam("cells"), post, budget=budget)

    log = Replay(scores.loc["new"]).run(quick(5), log_dir="old")
    data = jirt.read("old")
    # By name: Inspect gives the logs of one second names that sort at random.
    asked = data.to_wide().loc["mockllm/new"].dropna().index
    assert (data.shape, len(asked)) == ((5, 24), 5)
    assert asked.str.startswith("exam:topic=cells/").all()
    assert "hush" not in json.dumps(log.eval.metadata)
    assert_frame_equal(jirt.score(post, jirt.read(log.location)).table, result(log).table)
    for given in (exam, "exam"):
        assert adaptive_task(given, post).name == "exam"
    with pytest.raises(DataError, match="match none of them"):
        adaptive_task(exam("stars"), post)
    baseline = old[0].location
    with pytest.raises(DataError, match="in another order, so do not shuffle"):
        adaptive_task(exam(shuffled=True), baseline=baseline)
    with pytest.raises(DataError, match=r"had another question.*same version"):
        adaptive_task(exam("stars"), baseline=baseline)
    other = inspect_ai.task_with(exam(), scorer=includes())
    with pytest.raises(
        DataError, match="gives the scores 'includes', and the baseline has 'match'"
    ):
        adaptive_task(other, baseline=baseline)
    assert adaptive_task(other, baseline=baseline, metric="includes")


def judge(value):
    @scorer(metrics=[mean()], name="judge")
    def made():
        async def score(state, target):
            return Score(value=value)

        return score

    return made()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (lambda: quiz(IDS[2:]), r"lacks 2 items of the fit \('quiz/q0', 'quiz/q1'\)"),
        (lambda: quiz(name="other"), "the fit has no item of 'other'"),
        (lambda: quiz(scorer=f1()), "anywhere from 0 to 1, and the fit has only right and wrong"),
        (lambda: quiz(scorer=None), "has no scorer"),
        (lambda: quiz(scorer=[match(), includes()]), "'match', 'includes'; name the one"),
        (lambda: quiz([*IDS, "q1"]), "two samples of 'quiz' have the id 'q1'"),
        (lambda: 3, "got a int where a task belongs"),
    ],
)
def test_a_task_that_does_not_fit_is_refused_at_once(bank, given, message):
    with pytest.raises(DataError, match=message):
        adaptive_task(given(), bank)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (7, "not on the scale of the fit.*the score 7"),
        ("good", "'good' under the metric 'judge' is no score"),
        ({"a": 1, "b": 0}, "has the scores 'judge.a', 'judge.b'.*`metric=`"),
    ],
)
def test_another_scale_stops_the_run_at_its_first_score(scores, bank, value, message):
    wrapped = adaptive_task(quiz(scorer=judge(value), fail_on_error=False), bank)
    log = (model := Replay(scores.loc["new"])).run(wrapped, "error", max_samples=1)
    assert len(model.asked) == 1
    with pytest.raises(DataError, match=message):
        result(log)


def test_a_member_of_a_named_scorer_s_dictionary(scores, bank):
    @scorer(metrics={"*": [mean()]})
    def parts():
        async def score(state, target):
            return Score(value={"length": 40, "right": state.output.completion == "yes"})

        return score

    plain = quiz(scorer={"first": includes(), "second": parts()})
    wrapped = adaptive_task(plain, bank, budget=6, metric="second.right")
    log = Replay(scores.loc["new"]).run(wrapped, max_samples=1)
    _, expected = replayed(jirt.AdaptiveTest(bank, budget=6), scores)
    assert_frame_equal(result(log).table, expected.table)
    assert_frame_equal(jirt.score(bank, jirt.read(log.location)).table, expected.table)
    assert [x.name for x in log.results.scores] == ["first", "second", "length", "right"]


def test_images_and_sandboxes_reach_the_chosen_samples(scores, bank, tmp_path):
    from inspect_ai.util import sandbox

    (picture := tmp_path / "picture.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    seen = []

    async def look(replay, item):
        seen.append(await sandbox().read_file("note"))

    def sample(item):
        content = [ContentImage(image=str(picture)), ContentText(text=item)]
        return Sample([ChatMessageUser(content=content)], None, "yes", item, files={"note": item})

    plain = Task(list(map(sample, IDS)), name="quiz", scorer=match(), sandbox="local")
    log = (model := Replay(scores.loc["new"], look)).run(adaptive_task(plain, bank, budget=3))
    assert sorted(seen) == sorted(model.asked)
    first = read_eval_log(log.location, resolve_attachments=True).samples[0]
    assert base64.b64encode(picture.read_bytes()).decode() in first.messages[0].content[0].image


# Retries

TASK_FILE = """
import asyncio, json, os
from pathlib import Path

import jirt
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import match
from inspect_ai.solver import solver

HERE = Path(__file__).parent
ANSWERS = json.loads((HERE / "answers.json").read_text())


@solver
def recorded():
    async def solve(state, generate):
        await asyncio.sleep(int(state.sample_id[1:]) * 7 % 5 * 0.01)
        if (HERE / "fault").exists() and len((HERE / "paid").read_text().split()) >= 14:
            if (HERE / "fault").read_text() == "crash":
                os._exit(9)
            raise RuntimeError("overloaded")
        with (HERE / "paid").open("a") as file:
            print(state.sample_id, file=file)
        state.output = ModelOutput.from_content("new", "yes" if ANSWERS[state.sample_id] else "no")
        return state

    return solve


@task
def quiz():
    samples = [Sample(f"Is it {x}", target="yes", id=x) for x in ANSWERS]
    return Task(samples, solver=recorded(), scorer=match())


@task
def quick():
    return jirt.harness.adaptive_task(quiz(), jirt.load(HERE / "fit.nc"), budget=24)
"""


@pytest.fixture
def task_file(scores, bank, tmp_path):
    bank.save("fit.nc")
    files = {"answers.json": scores.loc["new"].to_json(), "paid": "", "fault": "error"}
    for name, text in (files | {"tasks.py": TASK_FILE}).items():
        (tmp_path / name).write_text(text)


def paid():
    return Path("paid").read_text().split()


def assert_continued(first, last, bank):
    """Whatever the first attempt completed is in the last, and was paid for once."""
    kept = {x.id for x in read_eval_log(first).samples if not x.error}
    assert len(kept) >= 8
    assert kept <= {x.id for x in last.samples} and len(last.samples) == 24
    assert all(paid().count(x) == 1 for x in kept)
    assert assert_log_agrees(last, bank).table["items"].item() == 24


@pytest.mark.parametrize(
    ("concurrency", "log_format", "is_direct"), [(1, "json", False), (4, "eval", True)]
)
def test_a_retry_goes_on(task_file, scores, bank, concurrency, log_format, is_direct):
    given = adaptive_task("tasks.py@quiz", bank, budget=24) if is_direct else "tasks.py@quick"
    options = QUIET | {"max_samples": concurrency, "log_format": log_format}
    (first,) = inspect_ai.eval(given, "mockllm/new", **options)
    with pytest.raises(DataError, match=r"did not finish.*overloaded.*eval-retry"):
        result(first.location)
    assert "chosen adaptively" in repr(jirt.read(first.location))
    Path("fault").unlink()
    (last,) = inspect_ai.eval_retry(first.location, **QUIET)
    assert_continued(first.location, last, bank)
    assert_frame_equal(jirt.score(bank, jirt.read("logs")).table, result(last).table)
    if concurrency == 1:
        asked, expected = replayed(jirt.AdaptiveTest(bank, budget=24), scores)
        assert paid() == asked
        assert_frame_equal(result(last).table, expected.table)


def test_an_eval_set_retries_by_itself(scores, bank):
    async def fail(replay, item):
        await failing(15)(replay, item)
        await jitter(replay, item)

    model, wrapped = Replay(scores.loc["new"], fail), adaptive_task(quiz(), bank, budget=24)
    options = QUIET | {"model": model.model, "max_samples": 4, "retry_wait": 0.01}
    for _ in range(2):  # The second finds it done.
        succeeded, (log,) = inspect_ai.eval_set(wrapped, "logs", **options)
    assert succeeded and len(set(model.asked)) == 24 < len(model.asked) <= 28
    assert_log_agrees(log, bank)


@pytest.mark.parametrize("fault", ["error", "crash"])
@pytest.mark.slow_for("error")
def test_the_command_retries_in_a_fresh_process(task_file, bank, fault):
    def inspect(*words):
        command = [sys.executable, "-m", "inspect_ai._cli.main", *words, "--display", "plain"]
        return subprocess.run(command, capture_output=True, text=True, timeout=300)

    Path("fault").write_text(fault)
    options = ("--model", "mockllm/new", "--max-samples", "4", "--log-buffer", "1")
    inspect("eval", "tasks.py@quick", *options)
    (first,) = Path("logs").glob("*.eval")
    Path("first.eval").write_bytes(first.read_bytes())
    Path("fault").unlink()
    done = inspect("eval-retry", str(first))
    assert "estimated_score" in done.stdout, done.stderr
    assert "not the benchmark's score" in " ".join((done.stdout + done.stderr).split())
    last = max(Path("logs").glob("*.eval"), key=os.path.getmtime)
    assert_continued("first.eval", read_eval_log(last), bank)
