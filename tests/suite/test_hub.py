"""Downloads, from a mirror on loopback."""

import errno
import hashlib
import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from decodebench.errors import CannotMeasure
from decodebench.families import hub
from decodebench.support import processes

HELD, LACKED = "a" * 40, "b" * 40
FILES = {"config.json": b'{"model_type": "opt"}', "model.safetensors": b"weights"}
DOWNLOAD = """
from decodebench.families import hub
print(sorted(path.name for path in hub.download("team/model", ["*.json", "*.safetensors"]).iterdir()))
"""
FIND = """
import sys
from decodebench.suite import load_suite, models
suite = load_suite("suite.toml", python=next(iter(sys.argv[1:]), None))
print(models.find_model(suite, "m").checkpoint.weights[0].name)
"""


class Mirror(BaseHTTPRequestHandler):
    """Its index names a commit whose files it lacks."""

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        self.server.requests += 1
        tree = [{"type": "file", "path": name, "size": len(data), "oid": name} for name, data in FILES.items()]
        pages = {f"/team/model/resolve/{at}/{name}": data for name, data in FILES.items() for at in ("main", HELD)}
        pages[f"/api/models/team/model/tree/{HELD}"] = json.dumps(tree).encode()
        pages["/api/models/team/model/revision/main"] = json.dumps({"id": "team/model", "sha": LACKED}).encode()
        about = {"id": "team/model", "sha": HELD, "siblings": [{"rfilename": name} for name in FILES]}
        pages[f"/api/models/team/model/revision/{HELD}"] = json.dumps(about).encode()  # older clients list files by it
        body = b"" if self.server.refusing else pages.get(self.path.partition("?")[0], b"")
        self.send_response(200 if body else self.server.status)
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", HELD)
        self.end_headers()
        return body


@pytest.fixture
def mirror():
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.refusing, server.status, server.requests = False, 403, 0
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_model_comes_from_the_commit_that_the_mirror_holds_and_outlasts_a_refusal(mirror, tmp_path):
    def download(home):
        variables = {"HF_ENDPOINT": f"http://127.0.0.1:{mirror.server_port}", "HF_HUB_CACHE": str(tmp_path / home)}
        return processes.run([sys.executable, "-c", DOWNLOAD], env=os.environ | variables | {"HF_HUB_OFFLINE": "0"})

    first, again = download("used"), download("used")
    assert first.stdout.strip() == again.stdout.strip() == str(sorted(FILES))
    assert "Fetching" in first.stderr and "Fetching" not in again.stderr
    mirror.refusing = True
    assert download("used").stdout.strip() == str(sorted(FILES))
    refused = download("new").stderr
    assert "The hub refused team/model (HTTP 403)" in refused and "HF_TOKEN" in refused


@pytest.mark.parametrize("status", [404, 418])
def test_a_cached_model_is_used_whatever_the_hub_answers(mirror, tmp_path, status):
    variables = {"HF_ENDPOINT": f"http://127.0.0.1:{mirror.server_port}", "HF_HUB_CACHE": str(tmp_path / "hub")}
    (tmp_path / "suite.toml").write_text(
        'models.m.source = "team/model"\nworkloads.w = { model = "m", prompts = ["a"] }'
    )

    def find():
        return processes.run([sys.executable, "-c", FIND], cwd=tmp_path, env=os.environ | variables).stdout.strip()

    assert find() == "model.safetensors"
    mirror.refusing, mirror.status = True, status
    assert find() == "model.safetensors"


def test_with_an_interpreter_a_model_comes_from_the_cache_and_the_hub_is_never_asked(mirror, tmp_path):
    variables = {"HF_ENDPOINT": f"http://127.0.0.1:{mirror.server_port}", "HF_HUB_CACHE": str(tmp_path / "hub")}
    (tmp_path / "suite.toml").write_text(
        'models.m.source = "team/model"\nworkloads.w = { model = "m", prompts = ["a"] }'
    )

    def find(*python):
        return processes.run([sys.executable, "-c", FIND, *python], cwd=tmp_path, env=os.environ | variables)

    assert "CannotMeasure: team/model is not in the hub's cache" in find(sys.executable).stderr
    assert mirror.requests == 0
    fetched, asked = find().stdout, mirror.requests
    assert (find(sys.executable).stdout, mirror.requests) == (fetched, asked) and fetched


def test_shards_are_found_through_their_index_whatever_their_names(mirror, tmp_path, monkeypatch):
    index = json.dumps({"weight_map": {"a": "part_1.safetensors", "b": "part_2.safetensors"}}).encode()
    monkeypatch.delitem(FILES, "model.safetensors")
    for name, data in {
        "model.safetensors.index.json": index,
        "part_1.safetensors": b"1",
        "part_2.safetensors": b"2",
    }.items():
        monkeypatch.setitem(FILES, name, data)
    variables = {"HF_ENDPOINT": f"http://127.0.0.1:{mirror.server_port}", "HF_HUB_CACHE": str(tmp_path / "hub")}
    (tmp_path / "suite.toml").write_text(
        'models.m.source = "team/model"\nworkloads.w = { model = "m", prompts = ["a"] }'
    )

    def find():
        return processes.run([sys.executable, "-c", FIND], cwd=tmp_path, env=os.environ | variables).stdout.strip()

    assert find() == "part_1.safetensors"
    next((tmp_path / "hub").rglob("part_2.safetensors")).unlink()
    mirror.refusing = True
    assert find() == ""


def test_a_full_disk_is_named(monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("huggingface_hub.hf_hub_download", full)
    with pytest.raises(CannotMeasure, match="HF_HOME"):
        hub.download("team/model", ["*.json"])
