import importlib
import io
import json
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import typer
from pandas.testing import assert_frame_equal

import jirt
from jirt.cli.commands import app


def test_fit_then_rank(run, data, post):
    data.to_wide().to_csv("results.csv.gz")
    code, out, err = run("fit results.csv.gz -o fit.nc")
    table = jirt.rank(post).table
    assert code == 0
    assert [line.split()[1] for line in out.splitlines()[1:31]] == table.index.tolist()
    assert "of 435 pairs can be told apart" in out
    assert err.splitlines() == [repr(data), repr(post), "Saved fit.nc"]
    assert run("rank fit.nc") == (0, out, "")
    assert_frame_equal(
        pd.read_csv(io.StringIO(run("rank fit.nc --format csv")[1]), index_col=0), table
    )
    records = json.loads(run("rank fit.nc --format json --top 2")[1])
    assert records == table.head(2).reset_index().to_dict("records")


@pytest.mark.slow
def test_model_options_reach_the_fit(run, data):
    data.to_wide().to_csv("results.csv")
    assert run("fit results.csv -m 1pl --repeats independent -o fit.nc")[0] == 0
    assert jirt.load("fit.nc").model == jirt.models.Rasch(repeats="independent")


def test_pairs_and_differences(run, post):
    post.save("fit.nc")
    ranking = jirt.rank(post, prob=0.8, adjust="holm")
    rows = json.loads(run("rank fit.nc --pairs --prob 0.8 --adjust holm --format json")[1])
    assert len(rows) == 435
    assert all(x["distinguishable"] == ranking.distinguishable.loc[x["a"], x["b"]] for x in rows)
    lower = ranking.difference("subject_01", "subject_02")["lower"]
    assert f"{lower:.3f}" in run("rank fit.nc --prob 0.8 --difference subject_01 subject_02")[1]


def test_names_stay_text_and_warnings_are_repeated(run, data):
    frame = data.to_wide().rename({"subject_00": "=1+1", "subject_01": "[red]\x1b[2J"})
    frame.assign(item_07=None).to_csv("results.csv")
    _, out, err = run("fit results.csv -o fit.nc")
    assert "[red]\\x1b[2J" in out
    assert "warning: No scores for 1 item ('item_07')" in err
    _, out, err = run("rank fit.nc --format csv")
    assert "\n'=1+1," in out
    assert err.startswith("warning: No scores for 1 item")


@pytest.mark.parametrize(
    ("content", "line", "message"),
    [
        ("", "fit in.csv -o fit.nc", "empty"),
        ("model,x,y\na,1,0\n", "fit in.csv -o fit.nc", "only one subject"),
        ("model,x\na,1\nb,oops\n", "fit in.csv -o fit.nc", "line 3"),
        ("model,x\na,1\nb,inf\n", "fit in.csv -o fit.nc", "'inf'"),
        ("model,x\na,1\na,0\n", "fit in.csv -o fit.nc", "appears twice"),
        ("model,x\na,1\nb,0\n", "fit in.csv -o fit.nc -m 5pl", "'5pl'"),
        ("model,x\na,1\nb,0\n", "fit in.csv -o fit.nc --prob 95", "prob=95"),
        ("model,x\na,1\nb,0\n", "fit in.csv -o fit.nc --draws 0", "draws=0"),
        ("model,x\na,1\nb,0\n", "fit in.csv -o fit.nc --thin 0", "thin=0"),
        ("model,x\na,1\nb,0\n", "fit in.csv -o fit.nc --dims 3", "dims=3 is too many"),
        ("model,x\na,1\nb,0\n", "fit in.csv -o fit.nc --dims many", "dims='many'"),
        ("model,x\na,1\nb,0\n", "fit in.csv -o fit.nc --guessing 0.25", "use -m 3pl or -m 4pl"),
        ("model,x\na,1\nb,0\n", "fit in.csv -o fit.nc -m 3pl --guessing 25", "guessing=25"),
        ("model,x\na,1\nb,0\n", "fit in.csv -o in.csv", "also an input"),
        ("model,x\na,1\nb,0\n", "fit in.csv -o absent/fit.nc", "does not exist"),
        ("model,x\na,1\nb,0\n", "rank in.csv", "not a saved fit"),
        ("", "fit absent.csv -o fit.nc", "No such file"),
    ],
)
def test_bad_input_gets_one_message_and_loses_nothing(run, tmp_path, content, line, message):
    files = {tmp_path / "in.csv": content, tmp_path / "fit.nc": "precious"}
    for path, text in files.items():
        path.write_text(text)
    code, out, err = run(line)
    assert (code, out, len(err.splitlines())) == (2, "", 1)
    assert message in err
    assert {path: path.read_text() for path in tmp_path.iterdir()} == files


@pytest.mark.slow
def test_the_demo_runs_as_a_program(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "jirt", "demo"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0
    assert "30 subjects in" in done.stdout
    assert "Simulated" in done.stderr
    assert "\x1b" not in done.stderr
    assert [x.name for x in tmp_path.iterdir()] == ["jirt-demo.html"]
    planted = re.findall(r"item_\d+", done.stderr)
    finding = re.search(
        "flagged as likely misgraded: .*", (tmp_path / "jirt-demo.html").read_text()
    )
    assert len(planted) == 3
    assert set(re.findall(r"item_\d+", finding[0])) <= set(planted)


def test_a_closed_pipe_is_quiet(post, tmp_path):
    post.save(tmp_path / "fit.nc")
    command = [sys.executable, "-m", "jirt", "rank", "fit.nc", "--pairs", "--format", "json"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=-1, stderr=-1) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_ctrl_c_is_quiet_and_loses_nothing(run, data, tmp_path, monkeypatch):
    data.to_wide().to_csv("results.csv")
    (tmp_path / "fit.nc").write_text("precious")
    # Python's own handler is called, as a job in the background ignores the signal.
    interrupt = signal.default_int_handler
    monkeypatch.setattr(jirt, "fit", lambda *_, **__: interrupt(signal.SIGINT, None))
    code, out, err = run("fit results.csv -o fit.nc")
    assert (code, out, err.strip()) == (130, "", repr(data))
    assert (tmp_path / "fit.nc").read_text() == "precious"


def test_every_command_has_help_with_an_example_that_parses(run):
    commands = typer.main.get_command(app).commands
    promised = "demo fit rank audit select score anomalies dif lineage explain fingerprint report"
    assert {*promised.split(), "convert", "batch"} <= set(commands)
    for name, command in commands.items():
        assert run([name, "--help"])[0] == 0
        words = shlex.split(command.help.partition("For example: ")[2].split("\n")[0])
        assert words[:2] == ["jirt", name]
        command.make_context(name, words[2:])
    assert run("--version")[:2] == (0, f"jirt {jirt.__version__}\n")


def test_type_checkers_see_the_public_names_and_no_others():
    stub = Path(jirt.__file__).with_suffix(".pyi").read_text()
    homes = {name: home for home, name in re.findall(r"from (\S+) import \w+ as (\w+)", stub)}
    assert sorted(homes) == jirt.__all__
    for name, home in homes.items():
        assert getattr(jirt, name) is getattr(importlib.import_module(home, "jirt"), name)


def test_progress_shows_on_a_terminal(data, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    jirt.fit(data)
    assert "Finding the centre" in terminal.getvalue()


def test_importing_changes_no_setting_and_loads_nothing_slow():
    program = """
import sys, jax
before = dict(jax.config.values)
from jirt import *
assert {name: jax.config.values[name] for name in before} == before
assert not {"arviz", "matplotlib", "numpyro", "xarray"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
