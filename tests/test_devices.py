"""Several devices, and several processes on loopback, against one device."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import jirt

ON_FOUR_DEVICES = """
import re, sys
import jax, numpy as np, jirt
from jirt.inference.laplace import schur
from jirt.inference.variational import loop
from jirt.inference.joint_mode import binary_mm

def exchanged(module, name):
    original = getattr(module, name)
    def spy(*arguments):
        calls[name] = original, arguments
        return original(*arguments)
    setattr(module, name, spy)

calls = {}
exchanged(binary_mm, "solve"), exchanged(loop, "_update_units"), exchanged(schur, "reduce")
data = jirt.load("one.nc").data
point, post = jirt.estimate(data, devices=4), jirt.fit(data, devices="all")
post.save("four.nc")
np.save("point.npy", point.predict())
for name, (function, arguments) in calls.items():
    assert len(arguments[1][0].devices()) == 4, name
    text = function.compiled().lower(*arguments).compile().as_text()
    passed = re.findall(r"= (.*) (?:all-reduce|all-gather|all-to-all|collective-permute)\\(", text)
    sizes = set(map(int, re.findall(r"(?<=[\\[,])\\d+(?=[\\],])", str(passed))))
    assert 48 in sizes and max(sizes) < 60 and 32 not in sizes, (name, sizes)  # 128 items, 32 each
"""

LOSING_THE_SECOND = """
import os, sys
from jirt.cli.app import main
from jirt.inference.variational import loop

if sys.argv[-1] == "1":
    loop.sweep = lambda *_: os._exit(9)
main(sys.argv[1:])
"""


def test_four_devices_exchange_only_subject_sized_sums(tmp_path):
    data, _ = jirt.simulate("2pl", subjects=40, items=100, missing=0.1, seed=1)  # padded to 48
    post = jirt.fit(data)
    post.save(tmp_path / "one.nc")
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    done = subprocess.run(
        [sys.executable, "-c", ON_FOUR_DEVICES], env=environment, cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()[-2000:]
    np.testing.assert_allclose(
        np.load(tmp_path / "point.npy"), jirt.estimate(data).predict(), atol=1e-4
    )
    four = jirt.load(tmp_path / "four.nc")
    for name in post.draws.drop_vars("difficulty"):
        np.testing.assert_allclose(four.draws[name], post.draws[name], atol=1e-3, err_msg=name)


def launch(folder: Path, *program):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        shared = f"--coordinator 127.0.0.1:{probe.getsockname()[1]} --processes 2 --process".split()
    processes = [
        subprocess.Popen(
            [sys.executable, *program, "fit", f"{k}.csv", "-o", f"{k}.nc", *shared, str(k)],
            cwd=folder,
            env=os.environ | {"JAX_PLATFORMS": "cpu"},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        for k in range(2)
    ]
    try:
        return [(x.communicate(timeout=400)[1], x.returncode) for x in processes]
    finally:
        for process in processes:
            process.kill()


def test_two_processes_each_hold_their_own_items_and_a_loss_is_an_error(data, post, tmp_path):
    for number, columns in enumerate((slice(60), slice(60, None))):
        data.to_wide().iloc[:, columns].to_csv(tmp_path / f"{number}.csv")
    for message, status in launch(tmp_path, "-m", "jirt"):
        assert status == 0, message[-2000:]
    parts = [jirt.load(tmp_path / f"{k}.nc").draws for k in range(2)]
    assert [x.sizes["item"] for x in parts] == [60, 40]
    for part in parts:
        for name in ("ability", "discrimination", "intercept"):
            whole = post.draws.sel(item=part["item"])[name]
            np.testing.assert_allclose(part[name], whole, atol=2e-3, err_msg=name)

    (message, status), (_, lost) = launch(tmp_path, "-c", LOSING_THE_SECOND)
    assert (status, lost) == (1, 9), message[-2000:]
    assert "another of its processes was lost" in message


@pytest.mark.slow
def test_two_processes_fit_benchmarks_on_their_own_scales(tmp_path):
    kinds = ["binary", "continuous", "binary"]
    data, _ = jirt.simulate("lego-mb", subjects=30, items=180, benchmarks=kinds, missing=0.1)
    long = data.to_long().sort_values(["subject", "item"])
    is_first = data.items.get_indexer(long["item"]) % 3 > 0
    for number, rows in enumerate((is_first, ~is_first)):
        long[rows].to_csv(tmp_path / f"{number}.csv", index=False)
    for message, status in launch(tmp_path, "-m", "jirt"):
        assert status == 0, message[-2000:]
    parts = [jirt.load(tmp_path / f"{k}.nc") for k in range(2)]
    whole = jirt.fit(data, parts[0].model)
    assert [len(x.data.items) for x in parts] == [120, 60]
    for part in parts:
        for name in ("benchmark_ability", "intercept"):
            one = part.summary(name)
            other = whole.summary(name).loc[one.index]
            assert ((one["mean"] - other["mean"]) / other["sd"]).abs().max() < 0.2
            assert (one["sd"] / other["sd"]).median() == pytest.approx(1, abs=0.05)


def test_devices_that_are_not_there(data):
    for devices, message in [(64, "devices=64, but JAX sees"), ("gpu", "devices='gpu' is unknown")]:
        with pytest.raises(jirt.DataError, match=message):
            jirt.estimate(data, devices=devices)
