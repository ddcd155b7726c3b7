"""Local tasks for the real lm-evaluation-harness, which needs no network for them."""

import json

import pytest
from harness_logs import lines, write

OPTIONS = ["right", "wrong answer"]
RANKED = {
    "output_type": "multiple_choice",
    "doc_to_choice": "choices",
    "doc_to_target": "label",
    "metric_list": [{"metric": "acc"}, {"metric": "acc_norm"}],
}


def offline(home, monkeypatch):
    """Import lm-eval, with its data sets' cache under `home`."""
    pytest.importorskip("lm_eval")
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", home / "cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)


def documents(name, count):
    return [
        {"question": f"{name} {k}?", "choices": OPTIONS, "label": 0, "reply": "7"}
        for k in range(count)
    ]


def write_task(folder, name, docs, **config):
    data = write(folder / f"{name}.jsonl", lines(docs))
    source = {"dataset_path": "json", "dataset_kwargs": {"data_files": {"test": str(data)}}}
    own = {"task": name, "test_split": "test", "doc_to_text": "question"}
    write(folder / f"{name}.yaml", json.dumps(own | source | config))


def write_group(folder, name, members):
    config = {"group": name, "task": members, "aggregate_metric_list": [{"metric": "acc"}]}
    write(folder / f"{name}.yaml", json.dumps(config))
