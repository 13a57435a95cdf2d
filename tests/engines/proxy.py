"""A server on loopback that passes requests on to a real one, and spoils what comes back."""

import json
import threading
import urllib.request
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Refusal(Exception):
    """A status and a body to answer with, and any headers."""


@contextmanager
def proxy(upstream, spoil):
    """`spoil(body, chunks, headers)` returns the chunks to send; a whole reply is one. Yields the proxy's URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer(200, urllib.request.urlopen(upstream + self.path.removeprefix("/v1")).read())

        def do_POST(self):
            data = self.rfile.read(int(self.headers["Content-Length"]))
            body, text = json.loads(data), urllib.request.urlopen(upstream + self.path.removeprefix("/v1"), data).read()
            lines = [line.removeprefix(b"data: ") for line in text.splitlines() if line and b"[DONE]" not in line]
            try:
                chunks = spoil(body, list(map(json.loads, lines)), self.headers)
            except Refusal as refusal:
                status, said, *headers = refusal.args
                return self.answer(status, json.dumps({"error": {"message": said}}).encode(), *headers)
            if not body.get("stream"):
                return self.answer(200, json.dumps(chunks[0]).encode())
            events = "".join(f"data: {json.dumps(each)}\n\n" for each in chunks)
            return self.answer(200, events.encode(), {"Content-Type": "text/event-stream"})

        def answer(self, status, data, headers=None):
            self.send_response(status)
            for name, value in ({"Content-Type": "application/json"} | (headers or {})).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

        def handle(self):
            with suppress(OSError):  # the real one is gone, and so this connection is dropped too
                super().handle()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()
