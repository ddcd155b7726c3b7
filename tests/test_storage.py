import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import special, stats

import jirt
from jirt.data.choices import Choices
from jirt.posterior import storage
from jirt.posterior.arviz_adapter import import_arviz

SAVED = Path(__file__).parent / "saved"


@pytest.fixture
def path(post, tmp_path):
    post.save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def test_a_fit_comes_back_whole(data, tmp_path):
    ids = ["007", "7", "NA", "=1+1", "模型", " a\nb", *data.items[6:]]
    frame = data.to_wide().set_axis(ids, axis=1)
    metadata = pd.DataFrame(
        {
            "size": pd.array([7, None] * 15, "Int64"),
            "date": pd.date_range("2024-01-01", periods=30),
            "org": pd.Categorical(["a", "b", "c"] * 10),
            "mixed": [1, "two", None] * 10,
        },
        data.subjects,
    )
    post = jirt.fit(jirt.Responses.from_wide(frame).annotate(subjects=metadata), "1pl")
    post.save(tmp_path / "模型.nc")
    back = jirt.load(tmp_path / "模型.nc")
    assert back.draws.identical(post.draws)
    assert (back.model, back.diagnostics, back.provenance) == (
        post.model,
        post.diagnostics,
        post.provenance,
    )
    assert_frame_equal(back.data.to_long(), post.data.to_long())
    assert_frame_equal(back.data.subject_metadata.iloc[:, :3], metadata.iloc[:, :3])
    assert back.data.subject_metadata["mixed"].tolist()[:2] == ["1", "two"]


def test_the_file_alone_predicts_the_same_in_a_new_process(post, path):
    program = "import jirt, numpy; numpy.save('out.npy', jirt.load('fit.nc').predict())"
    subprocess.run([sys.executable, "-c", program], cwd=path.parent, check=True)
    np.testing.assert_array_equal(np.load(path.parent / "out.npy"), post.predict())


def test_arviz_opens_the_file(post, path):
    opened = import_arviz().from_netcdf(str(path), engine="h5netcdf")
    np.testing.assert_array_equal(opened.posterior["ability"], post.draws["ability"])


@pytest.mark.parametrize("version", range(1, storage.FORMAT_VERSION + 1))
def test_every_format_version_still_opens(version):
    post = jirt.load(SAVED / f"format-{version}.nc")
    expected = pd.read_csv(SAVED / f"format-{version}.csv", index_col=0)
    assert_frame_equal(jirt.rank(post, by="ability").table[expected.columns], expected, atol=1e-4)
    assert ("cluster" in post.data.item_metadata) == (version == 2)
    assert post.data.to_long()["trials"].unique().tolist() == [3]
    assert post.data.item_metadata["benchmark"].unique().tolist() == ["sums", "proofs"]
    assert post.to_arviz().sample_stats["diverging"].shape == (2, 20)
    covariates = {"item_covariates": ["benchmark", "log(minutes)"]} if version == 5 else {}
    assert post.model == jirt.models.TwoPL(**covariates)
    assert post.diagnostics["warnings"]


def test_format_4_keeps_an_offset():
    post = jirt.load(SAVED / "format-4.nc")
    draws = post.draws.isel(chain=0, draw=0)
    logit = (draws["ability"] * draws["discrimination"] + draws["intercept"]).values
    logit = logit + 0.5 * (np.arange(logit.size).reshape(logit.shape) % 3 == 0)
    right = (3 * post.data.to_wide()).round()
    expected = np.nansum(stats.binom.logpmf(right, 3, special.expit(logit)), 0)
    found = post.to_arviz(log_likelihood="item").log_likelihood["score"][0, 0]
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_format_3_keeps_direction_usage_errors_and_questions():
    post = jirt.load(SAVED / "format-3.nc")
    assert "lower is better for 'toxic'" in repr(post)
    assert post.data.usage["cost"].groupby("subject").mean().tolist() == [1, 2, 3, 4]
    assert post.data.unanswered["errored"].tolist() == [1, 0, 0, 0]
    new = pd.DataFrame(
        {"model": "e", "item": ["q0", "q1"], "question": "What is 0 + 0?", "toxic": 0}
    )
    with pytest.raises(jirt.DataError, match=r"1 item \('q1'\) had another question"):
        jirt.score(post, jirt.Responses.from_long(new))


def test_a_saved_fit_of_several_metrics_still_opens():
    post = jirt.load(SAVED / "format-1-metrics.nc")
    expected = pd.read_csv(SAVED / "format-1-metrics.csv", index_col=[0, 1])
    for metric in ("metric_0", "metric_1"):
        np.testing.assert_allclose(post.predict(metric=metric), expected.loc[metric], atol=0.01)
    assert post.model.scale == {"metric_0": (0, 100), "metric_1": "unbounded"}
    assert post.model.lower_is_better == ("metric_1",)
    assert post.model.priors["noise"].scale == 2


@pytest.mark.parametrize("share", [0, 0.00001, 0.001, 0.5, 0.9999])
def test_a_truncated_file_is_named(path, share):
    os.truncate(path, int(path.stat().st_size * share))
    with pytest.raises(jirt.DataError, match=r"fit\.nc: the saved fit is truncated or damaged"):
        jirt.load(path)


def test_a_flipped_bit_among_the_draws_is_noticed(path):
    with h5py.File(path) as file:
        offset = file["posterior/ability"].id.get_chunk_info(0).byte_offset
    raw = bytearray(path.read_bytes())
    raw[offset + 40] ^= 1
    path.write_bytes(raw)
    with pytest.raises(jirt.DataError, match="damaged"):
        jirt.load(path)


def test_newer_and_foreign_files_are_named(path):
    with h5py.File(path, "r+") as file:
        file.attrs["jirt_format_version"] = 99
    with pytest.raises(jirt.DataError, match=r"format version 99.*Upgrade jirt"):
        jirt.load(path)
    with h5py.File(path, "r+") as file:
        del file.attrs["jirt_format_version"]
    with pytest.raises(jirt.DataError, match="jirt did not write"):
        jirt.load(path)
    path.write_text("model,x\n")
    with pytest.raises(jirt.DataError, match="not a saved fit"):
        jirt.load(path)


def test_a_failed_save_leaves_the_old_file_and_no_litter(post, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "fit.nc"
    path.write_text("precious")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space left.*fit\.nc"):
        post.save(path)
    assert path.read_text() == "precious"
    assert list(tmp_path.iterdir()) == [path]


def test_saving_follows_a_link_and_keeps_permissions(post, path):
    path.chmod(0o600)
    link = path.with_name("latest.nc")
    link.symlink_to(path)
    post.save(link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600


def test_chosen_options_are_kept(post, tmp_path):
    parts = post.data._parts
    codes = np.arange(parts.cells.values.size).reshape(parts.cells.values.shape) % 3 - 1
    data = jirt.Responses(parts._replace(choices=Choices.of(codes, ["A", "B"])))
    jirt.Posterior(post._record._replace(data=data)).save(tmp_path / "fit.nc")
    assert jirt.load(tmp_path / "fit.nc").data.choices.equals(data.choices)
