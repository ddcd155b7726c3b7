"""The examples of docs/harness.md, in the real harnesses."""

from pathlib import Path

import numpy as np
import pytest
from lm_eval_tasks import RANKED, documents, offline, write_group, write_task
from test_docs import HARNESS_PAGE, run_page
from test_inspect_runs import IDS, Replay, home, quiz  # noqa: F401
from test_lm_eval_runs import EXAM, SIZES, full_run, replaying

import jirt


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_the_page_runs(tmp_path, monkeypatch):
    offline(tmp_path, monkeypatch)
    from lm_eval.tasks import TaskManager

    for name in EXAM:
        write_task(tmp_path / "tasks", name, documents(name, SIZES[name]), **RANKED)
    write_group(tmp_path / "tasks", "exam", EXAM)
    manager = TaskManager(include_path="tasks", include_defaults=False)
    scores = jirt.simulate("2pl", subjects=5, items=40)[0].to_wide().set_axis(IDS[:40], axis=1)
    scores = scores.loc[scores.mean(axis=1).sort_values().index[[0, 1, 3, 4, 2]]]
    task, models = quiz(IDS[:40]), [Replay(x, name=name) for name, x in scores.iterrows()]
    for model, name, ability in zip(models, ["main", *"abc"], np.linspace(-2, 2, 4), strict=False):
        old_log = model.run(task, log_dir="inspect-logs")
        full_run(replaying(ability), ["exam"], Path("lm-eval-logs"), name, task_manager=manager)

    given = {"task": task, "model": models[-1].model, "old_log": old_log, "lm": replaying()}
    names = run_page(HARNESS_PAGE, given)
    assert names["scores"].table["items"].item() == jirt.read("answers.csv").shape[1] == 48
    assert names["verdict"].table["difference"].item() < 0
