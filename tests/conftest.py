import importlib.util
import os
from pathlib import Path

import pytest

import jirt
from jirt.cli.app import main


def pytest_itemcollected(item):
    for marker in item.iter_markers("slow_for"):
        if item.callspec.id in marker.args:
            item.add_marker("slow")


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("JIRT_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "data").is_dir():
        pytest.skip(f"the public data sets are not in {folder}; set JIRT_SHARED")
    return folder


@pytest.fixture(scope="session")
def yardstick(shared):
    spec = importlib.util.spec_from_file_location("yardstick", shared / "yardstick.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="session")
def leaderboard():
    """Simulated data and their truth. Most tests use this shape, so that it compiles once."""
    return jirt.simulate("2pl", subjects=30, items=100, missing=0.1, seed=1)


@pytest.fixture(scope="session")
def data(leaderboard):
    return leaderboard[0]


@pytest.fixture(scope="session")
def post(data):
    return jirt.fit(data)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command in an empty folder; return its exit status and its two streams."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        with pytest.raises(SystemExit) as stopped:
            main(line.split() if isinstance(line, str) else list(map(str, line)))
        return stopped.value.code, *capsys.readouterr()

    return run
