"""Codes for missing, usage, blanks, identity and totals, in tables and in logs."""

import json

import numpy as np
import pandas as pd
import pytest
from harness_logs import STAMP, inspect_json, lines, lm_eval, sample, write, written_row
from hypothesis import given, settings
from hypothesis import strategies as st

import jirt
from jirt import DataError, Responses
from jirt.data.direction import reversed_items
from jirt.data.meaning import is_loss, usage_kind
from jirt.data.responses import parts_of


@pytest.fixture
def read(tmp_path):
    def run(content, name="t.csv", **options):
        text = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
        return jirt.read(write(tmp_path / name, text), **options)

    return run


def table(scores, **more):
    rows = np.arange(len(scores))
    return pd.DataFrame({"model": rows % 2, "item": rows // 2, "score": scores} | more)


BINARY, RATINGS, PERCENT = [0, 1] * 10, [*range(1, 11)] * 2, [*range(12, 42)]
SHARES = list(np.linspace(0, 1, 20))


@pytest.mark.parametrize(
    ("scores", "code"),
    [
        *[(BINARY, x) for x in (-99999, -999, -9, 99, 9999)],
        *[(RATINGS, x) for x in (-1, 99, -99)],
        *[(PERCENT, x) for x in (-1, 999)],
        (SHARES, -1),
        ([-1, 1] * 10, -99),
    ],
)
def test_a_code_that_cannot_be_a_score_is_missing_and_counted(read, scores, code):
    frame = table([*scores, code, code])
    wide = frame.pivot(index="model", columns="item", values="score")
    expected = Responses.from_long(table([*scores, None, None])).to_wide().to_numpy()
    for data in (
        read(frame),
        read(wide.to_csv()),
        Responses.from_long(frame),
        Responses.from_wide(wide),
    ):
        np.testing.assert_allclose(data.to_wide(), expected)
        assert f"2 scores with the code {code} counted as missing" in repr(data)
        assert data.unanswered.to_numpy().tolist() == [[0, 1, 0]] * 2


@pytest.mark.parametrize(
    ("scores", "odd"),
    [
        *[(BINARY, -1), (BINARY, 7), (PERCENT, 99), (SHARES, 85)],
        *[(RATINGS, x) for x in (55, -40, -2)],
        *[(x * 10, -1) for x in ([4, 4], [0, 4], [0, 0.5, 1, 1], [*range(14)])],
    ],
)
def test_a_doubtful_number_is_refused_with_the_option_that_settles_it(read, scores, odd):
    frame = table([*scores, odd])
    with pytest.raises(DataError, match=rf"line {len(frame) + 1}.* {odd} .*missing={odd}"):
        read(frame)
    with pytest.raises(DataError, match=f"the score {odd} "):
        jirt.fit(Responses.from_long(frame))
    assert read(frame, missing=odd).to_long()["score"].max() == max(scores)
    assert odd in read(frame, missing=[]).to_long()["score"].tolist()


@pytest.mark.parametrize(
    "scores",
    [
        [*range(101)],
        [-100, -50, 0, 50, 100] * 4,
        [-1, 0, 1] * 8,
        [*BINARY, 2],
        [*np.linspace(-1, 1, 21)],
        [*range(-12, 13)],
        [3, 4, 5] * 8 + [10],
        [-5, 0, 5, 10] * 4,
        [0] * 14 + [0.7, 1.2, 2.5, 3.1, 6.4, 27.3],
    ],
)
def test_a_usual_code_within_the_scale_is_a_score(read, scores):
    assert sorted(read(table(scores)).to_long()["score"]) == pytest.approx(sorted(scores))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1), st.sampled_from(["normal", "beta", "percent", "rating"]))
def test_ordinary_scores_pass_untouched(tmp_path_factory, seed, kind):
    random, size = np.random.default_rng(seed), 200
    shares = random.beta(*random.uniform(0.7, 5, 2), size)
    scores = {
        "normal": random.standard_t(4, size) * 10 ** random.uniform(0, 3),
        "beta": shares,
        "percent": (100 * shares).round(),
        "rating": (1 + 9 * shares).round(),
    }[kind]
    path = write(tmp_path_factory.mktemp("t") / "t.csv", table(scores).to_csv(index=False))
    assert len(jirt.read(path).to_long()) == size


def test_codes_are_found_before_rows_are_merged_and_by_benchmark(read):
    repeated = pd.concat([table(RATINGS), table([-1] * 20)])
    assert read(repeated).to_wide().equals(read(table(RATINGS)).to_wide())
    with pytest.raises(DataError, match="the score -1"):
        Responses.from_long(pd.concat([table(BINARY), table([-1] * 20)]))
    both = [table([*BINARY, 99, 99], benchmark="a"), table([*range(100)], benchmark="b")]
    with pytest.warns(UserWarning, match="more than one benchmark"):
        assert (read(pd.concat(both)).to_long()["score"] == 99).sum() == 1


@pytest.mark.parametrize(("scores", "odd"), [(BINARY, 888), (RATINGS, -7), (SHARES, -1)])
def test_a_common_code_does_not_pass_for_part_of_the_scale(read, scores, odd):
    with pytest.raises(DataError, match=rf"the score {odd} \(one of 10 such\)"):
        read(table([*scores, *[odd] * 10]))


def test_codes_among_losses(read):
    def rates(odd):
        return read(table([*SHARES, odd]).rename(columns={"score": "wer"})).to_long()["score"]

    assert [rates(x).max() for x in (4, -1, 99999)] == [4, 1, 1]
    for odd in (999, -777):
        with pytest.raises(DataError, match=f"missing={odd}"):
            rates(odd)
    assert read(table([*SHARES, 4]), lower_is_better=True).to_long()["score"].max() == 4


def test_a_benchmark_or_a_file_of_codes_is_judged_by_the_others(read, tmp_path):
    failed = table([-1] * 4, benchmark="b").assign(item=["x", "x", "y", "y"])
    data = read(pd.concat([table(RATINGS, benchmark="a"), failed]))
    assert data.to_long()["score"].min() == 1 and data.unanswered["unscored"].tolist() == [2, 2]

    for model, scores in {"a": (1, 0, 0), "b": (1, -1, 1)}.items():
        rows = "".join(f"{k},{x}\n" for k, x in enumerate(scores))
        write(tmp_path / "runs" / f"{model}.csv", f"item,score\n{rows}")
    with pytest.raises(DataError, match=r"b\.csv has no scores but -1 and 1.*missing=-1"):
        jirt.read(tmp_path / "runs")
    means = [jirt.read(tmp_path / "runs", missing=x).to_wide().loc["b"].mean() for x in (-1, [])]
    assert means == pytest.approx([1, 2 / 3])


def test_codes_in_a_log(tmp_path):
    rows = [written_row(k, judge=x) for k, x in enumerate([*RATINGS, -1])]
    data = jirt.read(lm_eval(tmp_path, rows))
    assert data.to_wide().mean(axis=1).item() == 5.5 and data.unanswered["unscored"].item() == 1


@pytest.mark.parametrize(
    ("kind", "factor", "names"),
    [
        ("seconds", 1, ["latency_s", "Duration (s)", "elapsed", "wall_time", "runtimeSeconds"]),
        ("seconds", 1e-3, ["latencyMs", "response_time_ms", "duration-milliseconds"]),
        ("input_tokens", 1, ["tokens_in", "usage.prompt_tokens", "total_input_tokens"]),
        ("output_tokens", 1, ["tokens_out", "completionTokens", "num_generated_tokens", "out_tok"]),
        ("tokens", 1, ["total_tokens", "tokens_used", "token_count"]),
        ("cost", 1, ["cost_usd", "Cost ($)", "total_cost", "cost_per_task", "usd", "cost in USD"]),
        ("seconds", 1, ["time_spent", "end_to_end_latency"]),
        ("tokens", 1, ["tokens_spent", "tokens_consumed"]),
        (None, 1, ["ttft_ms", "judge_cost"]),
        (None, 1, ["token_f1", "tokens_per_second", "max_tokens", "minutes", "cost_efficiency"]),
    ],
)
def test_usage_is_known_however_it_is_spelt(kind, factor, names):
    assert list(map(usage_kind, names)) == [kind and (kind, factor)] * len(names)


USAGE = """model,item,quality,latency_ms,cost,tokens_out,error
a,x,1,1000,$0.5,10,
a,x,0,3000,$1.5,30,
a,y,,9000,$2,,timeout
b,x,,500,,5,
b,z,1,-1,$1,7,
"""


@pytest.mark.slow
def test_usage_and_blanks_go_beside_the_scores_and_into_saved_fits(read, tmp_path):
    data, nan = read(USAGE), np.nan
    assert data.metrics.tolist() == ["quality"]
    assert data.usage.columns.tolist() == ["seconds", "output_tokens", "cost"]
    assert data.usage.index.tolist() == [("a", "x"), ("a", "y"), ("b", "x"), ("b", "z")]
    np.testing.assert_allclose(data.usage, [[2, 20, 1], [9, nan, 2], [0.5, 5, nan], [nan, 7, 1]])
    assert data.unanswered.to_dict("list") == {
        "errored": [1, 0],
        "unscored": [0, 1],
        "not_run": [1, 1],
    }
    assert read(USAGE, errors="wrong").to_wide().loc["a", "y"] == 0

    rejoined = Responses.concat([data.select(subjects=[x]) for x in "ab"])
    with pytest.warns(jirt.FitWarning):
        jirt.fit(data, draws=8).save(tmp_path / "fit.nc")
    loaded = jirt.load(tmp_path / "fit.nc")
    for other in (rejoined, loaded.data):
        assert other.usage.equals(data.usage) and other.unanswered.equals(data.unanswered)
    assert "columns kept as usage, not as scores: 'latency_ms'" in repr(loaded)
    assert read("model,x\na,1\n").usage is None


def test_usage_can_be_named_as_the_score(read):
    with pytest.warns(UserWarning, match="merged as repeated trials"):
        data = read(USAGE, score="latency_ms")
    assert data.to_wide().loc["a", "x"] == 2000 and "lower is better" in repr(data)
    assert np.isnan(data.to_wide().loc["b", "z"])


@pytest.mark.parametrize(
    "header", ["successes,trials", "n_correct,n", "correct,total", "passed,trials"]
)
def test_successes_out_of_trials(read, header):
    data = read(f"model,item,{header}\na,x,1,5\na,y,3,4\n")
    assert data.to_long()[["score", "trials"]].to_numpy().tolist() == [[0.2, 5], [0.75, 4]]
    with pytest.raises(DataError, match=r"line 2.*7 is no number of successes in 5"):
        read(f"model,item,{header}\na,x,7,5\n")


def test_a_count_of_attempts_beside_a_flag_is_no_number_of_trials(read):
    assert read("model,item,correct,attempts\na,x,1,5\na,y,0,4\n").to_wide().values.tolist() == [
        [1, 0]
    ]


def test_a_count_that_could_be_a_mean_is_asked_about(read):
    text = "model,item,correct,trials\na,x,1,5\na,y,0,5\n"
    with pytest.raises(DataError, match="one of the 'trials', or all of them"):
        read(text)
    assert [read(text, **{x: "correct"}).to_wide().iloc[0, 0] for x in ("successes", "score")] == [
        0.2,
        1,
    ]
    assert read("model,item,result,n\na,x,3,10\n").to_wide().iloc[0, 0] == 3


def test_a_column_that_describes_the_items_is_no_score(read):
    with pytest.raises(DataError, match="no score column"):
        read("model,item,latency_s,level\na,x,1,2\nb,x,3,2\na,y,1,5\nb,y,2,5\n")


@pytest.mark.parametrize("fine", ["", "ok", "[]"])
def test_a_column_of_errors_may_say_that_there_is_none(read, fine):
    data = read(f"model,item,score,error\na,x,1,{fine}\na,y,1,timeout\n", errors="wrong")
    assert data.to_wide().values.tolist() == [[1, 0]]


def test_the_name_of_a_loss_may_have_more_words(read):
    assert all(map(is_loss, ["wer_clean", "loss_val", "ppl_wikitext", "logloss"]))
    assert not any(map(is_loss, ["wer_reduction", "passed_or_failed", "refused_harmful"]))
    assert "lower" not in repr(read("model,item,toxicity\na,x,pass\na,y,fail\n"))
    assert "lower is" in repr(read("model,item,wer,lower_is_better\na,x,0.1,\n"))
    both = read("model,item,wer,error_rate\na,x,0.1,0.2\n", lower_is_better={"error_rate": False})
    assert "lower is better for 'wer';" in repr(both)


def test_names_of_directions_may_come_from_an_iterator():
    data = Responses.from_long(table(SHARES, metric="gap"), lower_is_better=iter(["gap"]))
    assert data.to_long()["lower_is_better"].all()


LEADERBOARD = pd.DataFrame(
    {"mmlu": [0.8, 0.6, 0.7], "arc": [0.9, 0.5, 0.6], "asr_wer": [0.05, 0.95, 0.5]},
    pd.Index(["best", "worst", "middle"], name="model"),
)


@pytest.mark.filterwarnings("ignore::jirt.FitWarning")
@pytest.mark.slow
def test_each_benchmark_of_a_leaderboard_has_its_own_direction_and_scale(read):
    long = LEADERBOARD.reset_index().melt("model", var_name="benchmark", value_name="score")
    unnamed = long.replace("asr_wer", "asr")
    flagged = unnamed.assign(higher_is_better=unnamed["benchmark"] != "asr")
    for data in (
        read(long),
        read(LEADERBOARD.to_csv()),
        read(unnamed, lower_is_better="asr"),
        read(flagged),
    ):
        assert data.to_long()["lower_is_better"].tolist() == [False, False, True] * 3
    assert jirt.rank(jirt.fit(data)).table.index.tolist() == ["best", "middle", "worst"]
    rated = unnamed.assign(score=unnamed["score"].where(unnamed["benchmark"] != "asr", 8.5))
    assert "benchmark" in read(rated).item_metadata
    assert "benchmark" not in read(unnamed).item_metadata


def test_files_of_different_directions_are_joined(tmp_path):
    write(tmp_path / "asr.csv", "model,item,wer\na,x,0.25\n")
    write(tmp_path / "qa.csv", "model,item,score\na,y,1\n")
    data = jirt.read(tmp_path)
    assert data.to_wide().values.tolist() == [[0.25, 1]]
    assert reversed_items(parts_of(data)).tolist() == [True, False]


@pytest.mark.parametrize("ending", ["Total,,3\n", ",Average,0.75\n", "a,Total,1\nb,Total,2\n"])
def test_totals_under_a_long_table_are_left_out(read, ending):
    body = "model,item,score\na,x,1\na,y,0\nb,x,1\nb,y,1\n"
    data = read(body + ending)
    assert data.to_wide().equals(read(body).to_wide()) and "of totals left out" in repr(data)
    assert read(body + "a,sum,0\nb,sum,1\n").shape == (2, 3)


def test_rows_of_benchmarks_need_no_items_unless_they_repeat(read):
    assert read("model,dataset,score\na,x,62.5\na,y,41\n").items.tolist() == ["x", "y"]
    with pytest.raises(DataError, match=r"no item column.*'nr'"):
        read("model,dataset,nr,score\na,x,1,1\na,x,2,0\n")


def test_splits_and_efforts_in_a_table_are_not_trials(read):
    text = "model,item,split,score\na,0,dev,1\na,0,test,0\n"
    assert read(text).items.tolist() == ["dev/0", "test/0"]
    assert read(text, split="test").to_wide().values.tolist() == [[0]]
    data = read("model,item,reasoning_effort,score\na,0,low,0\na,0,high,1\nb,0,low,1\n")
    assert data.subjects.tolist() == ["a (reasoning_effort=low)", "a (reasoning_effort=high)", "b"]
    with pytest.raises(DataError, match=r"line 3: this id has different questions.*'Why'"):
        read("model,item,question,score\na,0,Who,1\na,0,Why,0\n")
    rows = [{"model": "a", "item": x, "score": 1} for x in (1, "1")]
    with pytest.raises(DataError, match="line 2: the item 1 is both a number and a text"):
        read(lines(rows), "t.jsonl")


def test_splits_and_efforts_in_different_files_are_told_apart(tmp_path):
    def read(column, first, second, **options):
        for name, rows in {"one": first, "two": second}.items():
            write(tmp_path / f"{name}.csv", f"model,item,{column},score\n{rows}")
        return jirt.read(tmp_path, **options).to_long().iloc[:, :3].to_numpy().tolist()

    both = "a,0,dev,1\na,0,test,0\n"
    assert read("split", both, "b,0,test,1\n") == [
        ["a", "dev/0", 1],
        ["a", "test/0", 0],
        ["b", "test/0", 1],
    ]
    assert read("split", "a,0,dev,1\n", "b,0,test,0\n") == [["a", "dev/0", 1], ["b", "test/0", 0]]
    assert read("split", "a,0,dev,1\n", "a,1,test,0\n") == [["a", "0", 1], ["a", "1", 0]]
    assert read("split", "a,0,dev,1\n", "a,0,test,0\n", split="test") == [["a", "0", 0]]
    assert read("effort", "a,0,low,0\nb,0,low,1\n", "a,0,high,1\n") == [
        ["a (effort=low)", "0", 0],
        ["b", "0", 1],
        ["a (effort=high)", "0", 1],
    ]
    with pytest.raises(DataError, match="repeats 1 cell"):
        read("effort", "a,0,low,0\n", "a,0,low,1\n")


def test_an_id_of_rows_or_of_runs_hides_no_other_difference(read):
    for name, ids in {"sample_id": "1234", "run_id": "1212"}.items():
        rows = zip(ids, ["x,en", "x,de", "y,en", "y,de"], strict=True)
        text = f"model,{name},item,language,score\n" + "".join(f"a,{k},{x},1\n" for k, x in rows)
        assert read(text).items.tolist() == ["en/x", "de/x", "en/y", "de/y"]
    with pytest.warns(UserWarning, match="merged as repeated trials"):
        read("model,item,trial,recipe,score\na,x,0,p,1\na,x,0,q,0\n")
    with pytest.raises(DataError, match="no subject column"):
        read("bot,item,sample_id,score\na,x,1,1\nb,x,2,0\n")
    assert read("item,trial_id,score\nx,0,1\nx,1,0\ny,0,1\n").to_wide().values.tolist() == [
        [0.5, 1]
    ]
    efforts = pd.DataFrame({"model": "a", "item": "x", "effort": ["low", "high"], "score": 1})
    assert Responses.from_long(efforts, subject="model").shape == (2, 1)


def test_a_question_that_differs_between_subjects_is_named(read):
    with pytest.warns(UserWarning, match="line 3: this id has another 'question'"):
        read("model,item,question,score\na,0,Who,1\nb,0,Why,0\n")
    assert read("model,item,question,score\na,0,Who is,1\na,0,Who  is,0\n").shape == (1, 1)


def test_a_duration_or_a_day_gives_way_to_the_time(read):
    rows = "a,x,1,1,3,2026-03-01,2026-03-01T12:00\na,x,0,2,9,2026-03-01,2026-03-01T09:00\n"
    text = f"model,item,score,sample_id,run_time,date,timestamp\n{rows}"
    assert read(text, overlap="last").to_wide().iloc[0, 0] == 1
    with pytest.raises(DataError, match="no column gives every row's time"):
        read(text.replace("date,timestamp", "day,note"), overlap="last")


def test_overlap_goes_by_time_or_not_at_all(read, tmp_path):
    text = (
        "model,item,score,cost,date\na,x,1,5,2026-03-10\na,x,0,7,2026-03-09\na,y,1,1,2026-01-01\n"
    )
    for overlap, score, cost in [("last", 1, 5), ("first", 0, 7)]:
        data = read(text, overlap=overlap)
        assert (data.to_wide().loc["a", "x"], data.usage.loc[("a", "x"), "cost"]) == (score, cost)
    with pytest.raises(DataError, match=r"line 3 .* no column gives every row's time"):
        read(text.replace("date", "note"), overlap="last")
    with pytest.raises(DataError, match="at the same time"):
        read(text.replace("03-10", "03-09"), overlap="last")

    for name, row in {"march": "0,2026-03-01", "april": "1,2026-04-01"}.items():
        write(tmp_path / "dated" / f"{name}.csv", f"model,item,score,date\na,x,{row}\n")
        write(tmp_path / "bare" / f"{name}.csv", f"model,item,score\na,x,{row[0]}\n")
    assert jirt.read(tmp_path / "dated", overlap="last").to_wide().iloc[0, 0] == 1
    with pytest.raises(DataError, match="times do not tell which is the last"):
        jirt.read(tmp_path / "bare", overlap="last")


@pytest.mark.parametrize(
    "record",
    [
        {"step": 1, "event": "sampling", "length": 310},
        {"uid": "q", "tokens_seen": 310, "ok": True},
        {"step": 1, "loss": 0.5, "lr": 0.01},
        {"uid": "q", "judged": True, "truncated": False},
        {"uid": "q", "out": {"a": 1, "b": 0}},
        {"uid": "q", "prompt": "Who", "reply": "Me", "flag": 1},
    ],
)
def test_unknown_records_are_refused_with_their_fields(read, record):
    first = next(iter(record))
    rows = [record | {first: record[first] * k} for k in (1, 2, 3)]
    with pytest.raises(DataError, match=rf"fields are '{first}'.*--score.*--layout wide"):
        read(lines(rows), "t.jsonl")


@pytest.mark.parametrize("name", ["t.json", "t.md"])
def test_json_in_a_fence_is_read_and_other_slips_are_named(read, name):
    body = '[{"model": "a", "item": "x", "score": 1}]'
    assert read(f"```json\n{body}\n```", name).to_wide().values.tolist() == [[1]]
    with pytest.raises(DataError, match=r"line 2 .* no comments"):
        read(f"{body}\n// done", name)
    with pytest.raises(DataError, match="remove the comma"):
        read(body.replace("}", ",}"), name)


def test_ids_that_look_alike_are_kept_and_named(read):
    data = read("model,item,score\nsmall,x,1\nSmall,y,0\n")
    assert data.shape == (2, 2) and "differ only by case or form: 'small', 'Small'" in repr(data)


def test_records_without_shared_fields_are_refused_early(read):
    with pytest.raises(DataError, match=r"line 2\d\d\d: these records share few fields"):
        read(lines({f"k{k}": 1} for k in range(40_000)), "t.jsonl")


def test_a_weight_counts_as_so_many_votes(read):
    header, rows = "left,right,winner,weight\n", ["a,b,left", "a,b,right", "b,a,tie"]
    weighted = read(header + "".join(f"{x},{k}\n" for x, k in zip(rows, (3, 1, 0), strict=True)))
    assert weighted.to_frame()["winner"].tolist() == ["model_a"] * 3 + ["model_b"]
    halves = read(header + f"{rows[0]},0.5\n" * 6 + f"{rows[1]},0.25\n" * 4)
    ours, theirs = (jirt.rank(jirt.fit(x)).table[["ability", "score"]] for x in (halves, weighted))
    np.testing.assert_allclose(ours, theirs, atol=1e-4)
    with pytest.raises(
        DataError, match="line 2: '-2' in the column 'weight' is no number of votes"
    ):
        read(header + "a,b,left,-2\n")


def test_winners_and_losers(read):
    frame = read("winner,loser,draw\nb,a,0\na,c,1\n").to_frame()
    assert frame.iloc[:, :3].to_numpy().tolist() == [["b", "a", "model_a"], ["a", "c", "tie"]]
    assert read("winner,loser,outcome\nb,a,win\na,c,tie\n").to_frame().equals(frame)
    with pytest.raises(DataError, match="votes has no column 'winner'"):
        read("model_a,model_b,wins_a,wins_b\na,b,3,1\nb,c,2,2\n")


def test_winners_and_losers_teach_no_position_effect(read):
    results = read("winner,loser\n" + "a,b\n" * 60 + "b,a\n" * 20)
    seated = read("left,right,winner\na,b,left\nb,a,right\n")
    for votes in (results, jirt.Comparisons.concat([results, seated])):
        ability = jirt.rank(jirt.fit(votes)).table["ability"]
        assert ability["a"] - ability["b"] == pytest.approx(np.log(3), abs=0.15)


def with_total(folder, value, count=4):
    path = lm_eval(folder, [written_row(k, acc=k % 2, filter="none") for k in range(4)])
    summary = json.loads((results := path.with_name(f"results_{STAMP}.json")).read_text())
    summary["results"]["odd_one"]["acc,none"] = value
    write(results, summary | {"n-samples": {"odd_one": {"effective": count}}})
    return path


def test_a_total_must_agree_or_be_explained(tmp_path):
    assert "add up to the tool's own total in 1 check" in repr(jirt.read(with_total(tmp_path, 0.5)))
    with pytest.raises(DataError, match=r"0\.75 in the log and 0\.5 as read.*check_totals=False"):
        jirt.read(with_total(tmp_path, 0.75))
    assert "0.75 in the log" in repr(jirt.read(tmp_path, check_totals=False))
    with pytest.warns(UserWarning, match="covers 8 samples, and the log holds 4"):
        jirt.read(with_total(tmp_path, 0.75, count=8))


@pytest.mark.filterwarnings("ignore::jirt.FitWarning")
def test_score_notices_a_changed_question_in_a_saved_fit(tmp_path, read):
    for model in "abc":
        samples = [sample(k, "CI"[(k + ord(model)) % 3 == 0]) for k in range(12)]
        inspect_json(tmp_path / "logs" / f"{model}.json", samples, model=model, task_id=model)
    jirt.fit(jirt.read(tmp_path / "logs"), draws=64).save(tmp_path / "fit.nc")
    post = jirt.load(tmp_path / "fit.nc")
    same = jirt.read(inspect_json(tmp_path / "new.json", samples, model="d"), text=True)
    assert jirt.score(post, same).table["items"].item() == 12
    assert jirt.score(post, read(same.to_long())).table["items"].item() == 12
    samples[3]["input"] = "Something else"
    changed = inspect_json(tmp_path / "changed.json", samples, model="c", task_id="again")
    with pytest.raises(DataError, match=r"1 item \('quiz/3'\) had another question"):
        jirt.score(post, jirt.read(changed))
    with pytest.raises(DataError, match="'quiz/3' is another question"):
        jirt.read([tmp_path / "logs", changed], overlap="trials")
