"""Published estimates and real leaderboards. Skipped where the data are absent."""

import json

import numpy as np
import pytest

import jirt


def test_lsat7_items_lie_inside_the_published_intervals(shared):
    published = json.loads((shared / "data/classic/published.json").read_text())["lsat7_2pl"]
    post = jirt.fit(jirt.read(shared / "data/classic/lsat7.csv"))
    for name, key in (("discrimination", "a_ci95"), ("intercept", "d_ci95")):
        assert post.summary(name)["mean"].between(*np.transpose(published[key])).all()


def test_sat12_with_a_fixed_floor_agrees_with_the_published_items(shared):
    published = json.loads((shared / "data/classic/published.json").read_text())
    data = jirt.read(shared / "data/classic/sat12.csv")
    post = jirt.fit(data, jirt.models.ThreePL(guessing=0.1))
    for name, key in (("discrimination", "a"), ("intercept", "d")):
        summary, values = post.summary(name), published["sat12_guess_fixed_0.1"][key]
        assert ((summary["lower"] <= values) & (values <= summary["upper"])).all(), name


@pytest.mark.parametrize(("name", "best_peer"), [("math500", 0.3693), ("swebench", 0.2967)])
def test_held_out_loss_is_below_the_best_peer(yardstick, name, best_peer):
    frame = yardstick.load(name)
    train, hidden = yardstick.hold_out(frame)
    predicted = jirt.fit(jirt.Responses.from_wide(train)).predict()
    assert yardstick.log_loss(frame.to_numpy()[hidden], predicted.to_numpy()[hidden]) < best_peer


def test_near_equal_subjects_keep_their_order(shared):
    data = jirt.read(shared / "data/mmlu_redux/responses.csv.gz")
    with pytest.warns(jirt.FitWarning, match="slopes were constrained"):
        table = jirt.rank(jirt.fit(data)).table
    assert table["ability"].corr(table["score"], method="spearman") > 0.9
