"""`run_lm_eval` in the real lm-evaluation-harness, offline, on a model that replays answers."""

import importlib.util
import json
import logging
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from harness_logs import write
from lm_eval_tasks import RANKED, documents, offline, write_group, write_task

import jirt
from jirt import AdaptiveTest, DataError
from jirt.analysis.verdicts.sequential import SequentialVersus
from jirt.harness import run_lm_eval

pytestmark = pytest.mark.filterwarnings("ignore:Beyond the range", "ignore::ResourceWarning")

SIZES = {"sums": 60, "cells": 40, "verbs": 20, "written": 40}
EXAM = ["sums", "cells", "verbs"]
WRITTEN = {
    "output_type": "generate_until",
    "doc_to_target": "reply",
    "generation_kwargs": {"until": ["."], "max_gen_toks": 9},
    "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
    "filter_list": [
        {"name": "whole", "filter": [{"function": "take_first"}]},
        {
            "name": "digits",
            "filter": [
                {"function": "regex", "regex_pattern": "([0-9]+)"},
                {"function": "take_first"},
            ],
        },
    ],
}


def levels(ability):
    """By item: 2 for an answer that is right by any metric or filter, 1 by some, and 0 by none."""
    ids = [f"{name}/{k}" for name, size in SIZES.items() for k in range(size)]
    easiness = np.random.default_rng(0).normal(size=len(ids))
    noise = np.random.default_rng(int(1000 + 100 * ability)).logistic(size=len(ids))
    return dict(zip(ids, np.digitize(ability + easiness + noise, [-0.5, 0.5]), strict=True))


def replaying(ability=0.3, fail_at=None, error=RuntimeError, **attributes):
    """A model that keeps the requests of each call."""
    from lm_eval.api.model import LM

    class Replaying(LM):
        tokenizer_name = "replaying"

        def _levels(self, requests):
            if len(self.calls) == fail_at:
                raise error("overloaded")
            items = [x.doc["question"][:-1].replace(" ", "/") for x in requests]
            self.calls.append([(item, x.args) for item, x in zip(items, requests, strict=True)])
            return map(levels(ability).get, items)

        def loglikelihood(self, requests):
            # The wrong option is the longer, so -10 wins by `acc` and loses by `acc_norm`.
            own = zip(self._levels(requests), requests, strict=True)
            return [(-12.0 if x.idx else (-20.0, -10.0, -1.0)[k], False) for k, x in own]

        def generate_until(self, requests):
            return [("no", "it is 7", "7")[k] for k in self._levels(requests)]

        def loglikelihood_rolling(self, requests):
            return [-1.0 for _ in self._levels(requests)]

        def apply_chat_template(self, chat_history, add_generation_prompt=True):
            return json.dumps(chat_history)

        @property
        def requests(self):
            return [x for call in self.calls for x in call]

    lm = Replaying()
    vars(lm).update(attributes, calls=[])
    return lm


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lm_eval")
    with pytest.MonkeyPatch.context() as patch:
        offline(folder, patch)
        patch.setattr(tempfile, "tempdir", str(folder))
        for name in EXAM:
            tag = {"tag": "science"} if name != "verbs" else {}
            write_task(folder / "tasks", name, documents(name, SIZES[name]), **RANKED, **tag)
        write_task(folder / "tasks", "written", documents("written", 40), **WRITTEN)
        write_group(folder / "tasks", "inner", EXAM[:2])
        write_group(folder / "tasks", "exam", ["inner", "verbs"])
        yield folder


@pytest.fixture(scope="module")
def manager(home):
    from lm_eval.tasks import TaskManager

    return TaskManager(include_path=home / "tasks", include_defaults=False)


@pytest.fixture(scope="module")
def loaded(manager):
    return manager.load(list(SIZES))["tasks"]


def full_run(lm, tasks, folder, name="new", **options):
    """Run every document, and let lm-eval write its logs."""
    from lm_eval import simple_evaluate
    from lm_eval.loggers import EvaluationTracker
    from lm_eval.tasks import TaskManager

    tracker = EvaluationTracker(output_path=str(folder))
    options = {"task_manager": TaskManager(include_defaults=False), "bootstrap_iters": 0} | options
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lm_eval.evaluator.add_env_info", lambda _: None)  # which is slow
        results = simple_evaluate(
            lm, f"pretrained={name}", tasks, evaluation_tracker=tracker, **options
        )
    samples = results.pop("samples")
    tracker.save_results_aggregated(results, samples)
    for task, rows in samples.items():
        tracker.save_results_samples(task, rows)
    return folder


@pytest.fixture(scope="module")
def logs(home, manager):
    tasks = list(manager.load(list(SIZES))["tasks"].values())
    for k, ability in enumerate(np.linspace(-2, 2, 8)):
        full_run(replaying(ability), tasks, home / "bank", f"m{k}")
    return home / "bank", full_run(replaying(), tasks, home / "new")


def read(folder, tasks=EXAM, **options):
    return jirt.read([x for y in tasks for x in sorted(folder.rglob(f"samples_{y}_*"))], **options)


@pytest.fixture(scope="module")
def bank(logs):
    return jirt.fit(read(logs[0]))


def same(found, expected):
    pd.testing.assert_frame_equal(found.table, expected.table, check_exact=True)


def only(loaded, names=EXAM):
    return {name: loaded[name] for name in names}


@pytest.mark.parametrize(
    ("options", "batch", "reason"),
    [
        ({"budget": 30}, 7, "budget"),
        ({"budget": 12, "seed": 3, "prob": 0.8}, 1, "budget"),
        ({"precision": 0.1}, 8, "precision"),
        ({"rival": "m0"}, 5, "decision"),
        ({"budget": 500}, 50, "bank"),
    ],
)
def test_a_run_is_its_replay(bank, logs, loaded, options, batch, reason):
    lm, test = replaying(), AdaptiveTest(bank, **options)
    found = run_lm_eval(lm, only(loaded), bank, batch=batch, **options)
    expected = test.replay(read(logs[1]), batch=batch)
    same(found, expected)
    assert found.by_benchmark.equals(expected.by_benchmark)
    assert len(set(lm.requests)) == len(lm.requests) == 2 * len(test.items)
    batches = [set(test.items[k : k + batch]) for k in range(0, len(test.items), batch)]
    assert [{item for item, _ in call} for call in lm.calls] == batches
    assert (found.diagnostics["batch"], found.diagnostics["reason"]) == (batch, reason)
    assert f"{len(test.items)} documents, in batches of {batch}." in repr(found)


@pytest.mark.filterwarnings("ignore:Use TaskManager.load")
@pytest.mark.parametrize(
    "form", ["group", "tag", "names", "glob", "loaded", "nested", "objects", "folder"]
)
def test_tasks_in_every_form_are_loaded_once(bank, logs, home, manager, form, monkeypatch):
    from lm_eval.api.task import ConfigurableTask
    from lm_eval.tasks import TaskManager

    loads, download = Counter(), ConfigurableTask.download
    monkeypatch.setattr(
        ConfigurableTask,
        "download",
        lambda task, *more: loads.update([task.config.task]) or download(task, *more),
    )
    tasks = {
        "group": lambda: "exam",
        "tag": lambda: ("science", "verbs"),
        "names": lambda: "verbs,sums,cells",
        "glob": lambda: ["*s"],
        "loaded": lambda: manager.load(["exam"]),
        "nested": lambda: manager.load_task_or_group(["exam"]),
        "objects": lambda: [manager.load("exam")["groups"]["exam"]],
        "folder": lambda: ["exam"],
    }[form]()
    where = {"task_manager": manager} if form in ("group", "tag", "names", "glob") else {}
    if form == "folder":
        where = {"include_path": home / "tasks"}
        # Indexing the thousands of built-in tasks takes long.
        monkeypatch.setattr(
            "jirt.harness.lm_eval_tasks.TaskManager",
            lambda include_path, **_: TaskManager(
                include_path=include_path, include_defaults=False
            ),
        )
    found = run_lm_eval(replaying(), tasks, bank, budget=16, **where)
    same(found, AdaptiveTest(bank, budget=16).replay(read(logs[1]), batch=8))
    assert loads == dict.fromkeys(EXAM, 1)


def test_one_task_of_the_bank_and_one_outside_it(bank, logs, loaded):
    lm = replaying()
    with pytest.warns(jirt.FitWarning, match="no item of 'written'"):
        found = run_lm_eval(lm, only(loaded, ["cells", "written"]), bank, budget=16)
    same(found, AdaptiveTest(bank, budget=16).replay(read(logs[1], ["cells"]), batch=8))
    assert {item.partition("/")[0] for item, _ in lm.requests} == {"cells"}


@pytest.mark.parametrize(
    "options",
    [
        {"num_fewshot": 3},
        {"num_fewshot": 2, "fewshot_random_seed": 7, "gen_kwargs": "temperature=0.5,until=x"},
        {"num_fewshot": 2, "apply_chat_template": True, "system_instruction": "Be brief."},
        {"num_fewshot": 1, "apply_chat_template": True, "fewshot_as_multiturn": False},
    ],
)
@pytest.mark.parametrize("split", [None, "test"])
def test_the_requests_are_those_of_a_full_run(logs, home, manager, tmp_path, options, split):
    names, full, lm = ["cells", "written", "verbs"], replaying(), replaying()
    tasks = [{"task": x, "fewshot_split": split} for x in names]
    tasks[2]["num_fewshot"] = 0  # which lm-eval does not override
    tasks = [json.loads((home / f"tasks/{x['task']}.yaml").read_text()) | x for x in tasks]
    post = jirt.fit(read(logs[0], names, filter="digits"), "1pl")
    full_run(full, tasks, tmp_path, **options)
    run_lm_eval(lm, tasks, post, budget=30, task_manager=manager, **options)
    asked = {item for item, _ in lm.requests}
    assert {x.partition("/")[0] for x in asked} == set(names)
    assert sorted(map(str, lm.requests)) == sorted(str(x) for x in full.requests if x[0] in asked)
    assert max(prompt.count("?") for _, (prompt, _) in lm.requests) == 1 + options["num_fewshot"]


def variant(home, name="sums", **config):
    return json.loads((home / f"tasks/{name}.yaml").read_text()) | config


def test_the_seeds_are_set_before_tasks_load(bank, home, manager, tmp_path):
    def stamped(docs):
        prefix = f"{random.random()} {np.random.random()}"  # noqa: NPY002
        return docs.add_column("prefix", [prefix] * len(docs))

    task = variant(home, process_docs=stamped, doc_to_text="{{prefix}} {{question}}")
    seeds, full, lm = {"random_seed": 5, "numpy_random_seed": 6}, replaying(), replaying()
    full_run(full, [task], tmp_path, **seeds)
    run_lm_eval(lm, task, bank, budget=20, task_manager=manager, **seeds)
    assert set(lm.requests) < set(full.requests)


def test_the_tasks_are_left_as_they_were(logs, loaded):
    post, task = jirt.fit(read(logs[0], ["written"], filter="whole"), "1pl"), loaded["written"]
    before = task.dump_config(), dict(vars(task)), task.sampler.rnd.getstate()
    run_lm_eval(replaying(), task, post, budget=8, num_fewshot=2, gen_kwargs={"top_p": 0.5})
    assert (task.dump_config(), vars(task), task.sampler.rnd.getstate()) == before


@pytest.mark.parametrize(
    ("tasks", "options"),
    [
        (EXAM, {"metric": "acc_norm"}),
        (EXAM, {"metric": ["acc_norm", "acc"]}),
        (["written"], {"filter": "whole"}),
        (["verbs", "written"], {"filter": "digits"}),
    ],
)
def test_the_metric_and_the_filter_are_the_bank_s(logs, loaded, tmp_path, tasks, options):
    jirt.fit(read(logs[0], tasks, **options)).save(tmp_path / "fit.nc")
    post, new = jirt.load(tmp_path / "fit.nc"), read(logs[1], tasks, **options)
    found = run_lm_eval(
        replaying(), only(loaded, tasks), post, budget=24, output=tmp_path / "a.csv"
    )
    same(found, AdaptiveTest(post, budget=24).replay(new, batch=8))
    for answers in (found.diagnostics["responses"], jirt.read(tmp_path / "a.csv")):
        rows = [x.to_long().astype(object) for x in (answers, new.select(items=answers.items))]
        assert len(rows[0].merge(rows[1])) == len(rows[0]) == len(rows[1]) >= 24


def as_table(data, rename=str):
    """Without anything that the logs told of the questions, the metric or the filter."""
    return jirt.Responses.from_wide(data.to_wide().rename(columns=rename))


def test_a_bank_from_a_table(logs, loaded):
    bare = lambda item: item.partition("/")[2]  # noqa: E731
    old, new = (as_table(read(x, ["written"], filter="digits"), bare) for x in logs)
    post, lm = jirt.fit(old), replaying()
    with pytest.raises(DataError, match="under 'whole', 'digits', and the fit does not tell"):
        run_lm_eval(lm, loaded["written"], post)
    found = run_lm_eval(lm, loaded["written"], post, budget=16, filter="digits")
    same(found, AdaptiveTest(post, budget=16).replay(new, batch=8))
    assert set(found.diagnostics["responses"].items) < set(old.items)


def test_another_filter_than_the_bank_s(logs, home, manager, loaded):
    post = jirt.fit(read(logs[0], ["written"], filter="digits"), "1pl")
    with pytest.warns(jirt.FitWarning, match="filter 'digits', and this run under 'whole'"):
        run_lm_eval(replaying(), loaded["written"], post, budget=8, filter="whole")
    task = variant(home, "written", filter_list=WRITTEN["filter_list"][:1])
    with pytest.raises(DataError, match="under 'whole', and the fit has 'digits'"):
        run_lm_eval(replaying(fail_at=0), task, post, task_manager=manager)


def test_a_task_s_own_scoring(bank, logs, home, manager):
    """It gives NumPy's booleans, leaves some documents unscored, and its total needs them all."""

    def judge(doc, results):
        is_right = np.argmax([x for x, _ in results]) == 0
        return {} if doc["question"].endswith("0?") else {"acc": is_right}

    metrics = [{"metric": "acc", "aggregation": lambda x: x[50], "higher_is_better": True}]
    task = variant(home, process_results=judge, metric_list=metrics)
    found = run_lm_eval(replaying(), task, bank, budget=60, task_manager=manager)
    scores = found.diagnostics["responses"].to_wide().iloc[0].dropna()
    assert found.table["items"].item() == len(scores) == 54
    assert (scores == read(logs[1]).to_wide().iloc[0][scores.index]).all()


@pytest.mark.parametrize(("ability", "verdict"), [(3.0, "better"), (-2.5, "worse")])
def test_a_baseline_needs_no_fit(logs, loaded, tmp_path, ability, verdict):
    lm, names = replaying(ability, pretrained="org/next"), [*EXAM, "written"]
    found = run_lm_eval(lm, loaded, baseline=logs[1], margin=0.02, filter="digits", batch=6)
    scores = pd.Series(levels(ability)).gt(0).to_frame("org/next").T.astype(int)
    test = SequentialVersus(read(logs[1], names, filter="digits"), margin=0.02)
    same(found, test.replay(jirt.Responses.from_wide(scores), batch=6))
    assert found.table["verdict"].item() == verdict
    assert {item for item, _ in lm.requests} == set(test.items)
    assert len(test.items) < 100
    assert "in batches of 6" in repr(found)


def test_the_answers_go_into_the_fit(bank, loaded):
    found = run_lm_eval(replaying(), only(loaded), bank, budget=40, subject="next")
    answers = found.diagnostics["responses"]
    assert jirt.update(bank, answers).data.to_wide().loc["next"].count() == 40
    pd.testing.assert_frame_equal(jirt.score(bank, answers).table, found.table)


@pytest.mark.parametrize(("error", "output"), [(RuntimeError, "a.csv"), (KeyboardInterrupt, None)])
def test_a_failure_keeps_the_answers_so_far(bank, logs, loaded, tmp_path, error, output):
    lm = replaying(fail_at=2, error=error)
    with pytest.raises(error, match="scores on 16 items so far") as caught:
        run_lm_eval(lm, only(loaded), bank, output=output and tmp_path / output)
    path = Path(caught.value.__notes__[0].partition(" are in ")[2].partition(", and")[0])
    assert (path.parent == tmp_path) == bool(output)
    expected = read(logs[1]).to_wide()[sorted({item for item, _ in lm.requests})]
    for answers in (caught.value.responses, jirt.read(path)):
        assert answers.to_wide().sort_index(axis=1).equals(expected)


def test_a_cached_model_goes_on_where_it_failed(bank, loaded, tmp_path):
    from lm_eval.api.model import CachingLM

    first, second = replaying(fail_at=2), replaying()
    cached = [CachingLM(x, str(tmp_path / "cache.db")) for x in (first, second)]
    with pytest.raises(RuntimeError):
        run_lm_eval(cached[0], only(loaded), bank, budget=32)
    found = run_lm_eval(cached[1], only(loaded), bank, budget=32)
    for lm in cached:
        lm.dbdict.close()
    same(found, run_lm_eval(replaying(), only(loaded), bank, budget=32))
    assert len(second.requests) == len(set(second.requests) - set(first.requests)) == 2 * 16


@pytest.mark.parametrize(
    ("attributes", "batch"),
    [
        ({"batch_size": 2}, 8),
        ({"batch_size": 16}, 16),
        ({"batch_size": "auto"}, 32),
        ({"_batch_size": 2, "_concurrent": 10}, 20),
    ],
)
def test_a_batch_keeps_the_model_busy(bank, loaded, attributes, batch):
    lm = replaying(**attributes)
    assert run_lm_eval(lm, only(loaded), bank, budget=40).diagnostics["batch"] == batch
    assert len(lm.calls[0]) == 2 * batch


def test_it_is_silent_off_a_terminal(bank, manager, capfd, caplog):
    caplog.set_level(logging.INFO, "lm_eval")
    tasks = manager.load("exam")
    capfd.readouterr(), caplog.clear()
    run_lm_eval(replaying(), tasks, bank, budget=16)
    assert (*capfd.readouterr(), caplog.messages) == ("", "", [])
    assert logging.getLogger("lm_eval").level == logging.INFO


def scored(value, metric="acc"):
    metrics = [{"metric": metric, "aggregation": "mean", "higher_is_better": True}]
    return {"process_results": lambda doc, results: {metric: value}, "metric_list": metrics}


def reworded(docs):
    return docs.map(lambda doc: {"question": doc["question"].replace(" 7?", " 700?")})


@pytest.mark.parametrize(
    ("config", "options", "message"),
    [
        ({"process_docs": reworded}, {}, r"1 item of the fit \('sums/7'\) had another question"),
        ({"process_docs": lambda x: x.shuffle(seed=0)}, {}, "in another order"),
        ({"process_docs": lambda x: x.select(range(50))}, {}, "lacks 10 items"),
        ({"metric_list": [{"metric": "acc_norm"}]}, {}, "'acc_norm', and the fit has 'acc'"),
        (scored(1, "rating"), {}, "'rating', and the fit has 'acc'"),
        (scored(100), {}, "not on the scale of the fit"),
        (scored((0, 1)), {}, r"\[0, 1\] under the metric 'acc' is no score"),
        ({}, {"metric": "f1"}, "`metric` names 'f1'"),
        ({}, {"filter": "digits"}, "no task has the filter 'digits'"),
        ({}, {"cache_requests": True}, "an earlier batch's prompts"),
        ({}, {"limit": 10}, "use `budget=`"),
        ({}, {"shots": 1}, "no option `shots`.*'num_fewshot'"),
        ({}, {"include_path": "."}, "give one of the two"),
        ({}, {"batch": 0}, "batch=0"),
        ({}, {"output": "answers.txt"}, "its ending tells the format"),
        ({}, {"rival": "nobody"}, "nobody"),
    ],
)
def test_a_refusal_comes_before_any_request(bank, home, manager, config, options, message):
    task = variant(home, **config)
    with pytest.raises(DataError, match=message):
        run_lm_eval(replaying(fail_at=0), task, bank, task_manager=manager, **options)


def test_other_refusals(bank, logs, manager, loaded, tmp_path):
    lm, wide = replaying(fail_at=0), read(logs[0]).to_wide()
    percent = jirt.fit(jirt.Responses.from_wide(20 + wide * np.linspace(30, 70, 120)))
    for arguments, options, message in [
        (("hf", "exam", bank), {}, "got a str where a loaded model belongs"),
        ((replaying(_world_size=2), "exam", bank), {}, "runs in 2 processes"),
        ((lm, "exams", bank), {}, "no task, group or tag 'exams'"),
        ((lm, [], bank), {}, "names no tasks"),
        ((lm, loaded["written"], bank), {}, "the fit has no item of 'written'"),
        ((lm, "exam", percent), {}, r"1 or 0, and the fit has .* another scale \(0 to 100"),
        ((lm, "exam", bank), {"output": write(tmp_path / "a.csv", "paid for")}, "exists"),
    ]:
        with pytest.raises(DataError, match=message):
            run_lm_eval(*arguments, task_manager=manager, **options)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "lm_eval", None)
    with pytest.raises(ImportError, match=r"pip install 'jirt\[lm-eval\]'"):
        run_lm_eval(None, "exam")


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="a real model needs torch")
def test_a_real_model_scores_as_in_a_full_run(home, tmp_path):
    """It downloads distilgpt2, of 350 MB."""
    from lm_eval.models.huggingface import HFLM
    from lm_eval.tasks import TaskManager

    docs = [
        {
            "question": f"{a} plus {b} is",
            "choices": [str(a + b), str(a + b + 1), str(a)],
            "label": 0,
        }
        for a in range(1, 9)
        for b in range(1, 7)
    ]
    write_task(tmp_path / "tasks", "adding", docs, **RANKED)
    manager = TaskManager(include_path=tmp_path / "tasks", include_defaults=False)
    lm = HFLM("distilbert/distilgpt2", device="cpu", batch_size=4)
    options = {"task_manager": manager, "num_fewshot": 2}
    full = jirt.read(
        full_run(lm, ["adding"], tmp_path / "logs", "distilbert/distilgpt2", **options)
    )
    assert 0.1 < full.to_wide().to_numpy().mean() < 0.9
    post = jirt.fit(as_table(jirt.simulate("2pl", items=48)[0], lambda x: f"adding/{int(x[5:])}"))
    found = run_lm_eval(lm, "adding", post, budget=24, **options)
    answers = found.diagnostics["responses"]
    assert answers.to_wide().equals(full.to_wide()[answers.items])
    same(found, AdaptiveTest(post, budget=24).replay(full, batch=8))
    again = run_lm_eval(lm, "adding", baseline=tmp_path / "logs", **options)
    assert again.changes.empty
