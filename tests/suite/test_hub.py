"""Downloads, from a mirror on loopback."""

import hashlib
import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from decodebench.support import processes

HELD, LACKED = "a" * 40, "b" * 40
FILES = {"config.json": b"{}", "model.safetensors": b"weights"}
DOWNLOAD = """
from decodebench.families import hub
print(sorted(path.name for path in hub.download("team/model", ["*"]).iterdir()))
"""


class Mirror(BaseHTTPRequestHandler):
    """Its index names a commit whose files it lacks."""

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        tree = [{"type": "file", "path": name, "size": len(data), "oid": name} for name, data in FILES.items()]
        pages = {f"/team/model/resolve/{at}/{name}": data for name, data in FILES.items() for at in ("main", HELD)}
        pages[f"/api/models/team/model/tree/{HELD}"] = json.dumps(tree).encode()
        pages["/api/models/team/model/revision/main"] = json.dumps({"id": "team/model", "sha": LACKED}).encode()
        body = b"" if self.server.refusing else pages.get(self.path.partition("?")[0], b"")
        self.send_response(200 if body else 403)
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", HELD)
        self.end_headers()
        return body


@pytest.fixture
def mirror():
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.refusing = False
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_model_comes_from_the_commit_that_the_mirror_holds_and_outlasts_a_refusal(mirror, tmp_path):
    def download(home):
        variables = {"HF_ENDPOINT": f"http://127.0.0.1:{mirror.server_port}", "HF_HUB_CACHE": str(tmp_path / home)}
        return processes.run([sys.executable, "-c", DOWNLOAD], env=os.environ | variables | {"HF_HUB_OFFLINE": "0"})

    assert download("used").stdout.strip() == str(sorted(FILES))
    mirror.refusing = True
    assert download("used").stdout.strip() == str(sorted(FILES))
    assert "The hub refused team/model (HTTP 403)" in download("new").stderr
