import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pooch
import pytest

from jirt import DataError, datasets

CONTENT = b",0,1\na,-1,1\nb,1,1\n"


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """Stands in for the real host in every test. It serves `body`, and lists what was `asked`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            host.asked.append(self.path)
            self.send_response(200 if host.body else 404)
            self.end_headers()
            self.wfile.write(host.body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as host:
        host.asked, host.body = [], CONTENT
        threading.Thread(target=host.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(datasets, "_HOST", f"http://127.0.0.1:{host.server_port}")
        monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / name)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("JIRT_DATA", raising=False)
        yield host
        host.shutdown()


@pytest.fixture
def small(monkeypatch):
    pinned = datasets._DATASETS["math500"]._replace(sha256=hashlib.sha256(CONTENT).hexdigest())
    monkeypatch.setitem(datasets._DATASETS, "math500", pinned)
    return pinned


def test_a_download_is_cached_and_credited(server, small, tmp_path, capsys):
    for _ in range(2):
        data = datasets.load("math500")
    assert data.to_wide().values.tolist() == [[0, 1], [1, 1]]
    assert server.asked == [f"/JackQuu/cBMM/{small.commit}/Y_MATH-500.csv"]
    assert "MIT licence" in repr(data)
    (tmp_path / "jirt/Y_MATH-500.csv").write_text("damaged")
    assert (datasets.load("math500").shape, len(server.asked)) == ((2, 2), 2)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(("body", "message"), [(b"other", "does not match its hash"), (b"", "404")])
def test_a_bad_download_is_not_kept(server, small, tmp_path, body, message):
    server.body = body
    with pytest.raises(DataError, match=f"{message}.*JIRT_DATA"):
        datasets.load("math500")
    assert not list((tmp_path / "jirt").iterdir())


def test_a_folder_of_files_is_checked_and_never_added_to(server, small, tmp_path, monkeypatch):
    monkeypatch.setenv("JIRT_DATA", str(tmp_path))
    with pytest.raises(DataError, match="is absent"):
        datasets.load("math500")
    (tmp_path / "Y_MATH-500.csv").write_bytes(CONTENT + b"c,1,1\n")
    with pytest.raises(DataError, match="does not match its hash"):
        datasets.load("math500")
    with pytest.raises(DataError, match="use one of 'math500', 'swebench', 'llmfao'"):
        datasets.load("mnist")
    assert not server.asked


@pytest.mark.parametrize(
    ("name", "shape"), [("math500", (140, 500)), ("swebench", (134, 500)), ("llmfao", (59, 13))]
)
def test_the_pinned_files(server, shared, monkeypatch, name, shape):
    folder = shared / "data/upstream"
    server.body = (folder / datasets._DATASETS[name].path.rpartition("/")[2]).read_bytes()
    assert datasets.load(name).shape == shape
    monkeypatch.setenv("JIRT_DATA", str(folder))
    assert (datasets.load(name).shape, len(server.asked)) == (shape, 1)
