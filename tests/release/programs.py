"""Run `disticl` as a user does, so that the same steps can record a release and check today's."""

import json
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
from typer.testing import CliRunner

from disticl.cli import app

DISTICL = Path(sys.executable).with_name("disticl")
TOKEN = "token"


def environment(home):
    """The variables that these programs need, and that keep their own files in `home`."""
    from huggingface_hub import constants

    return {
        "DISTICL_TOKEN": TOKEN,
        "DISTICL_API_TOKEN": TOKEN,
        "HF_HOME": constants.HF_HOME,  # it would follow the cache folder otherwise
        "XDG_CACHE_HOME": str(home / "cache"),
        "XDG_STATE_HOME": str(home / "state"),
    }


def command(*arguments):
    """What it prints. It runs in this process, and must succeed."""
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def ask(*arguments):
    lines = command("ask", "--file", "queries.txt", "--json", *arguments).splitlines()
    return [*map(json.loads, lines)]


@contextmanager
def listening(*arguments):
    """The URL of `disticl serve` or `disticl api`, in a process of its own."""
    started = [DISTICL, *arguments, "--port", "0"]
    with subprocess.Popen(started, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = next((line.split()[-1] for line in process.stdout if " at http" in line), None)
            assert url, "it ended before it listened"
            yield url
        finally:
            process.terminate()


def exchange(url, route, request=None, token=TOKEN):
    reply = httpx.request(
        "GET" if request is None else "POST",
        url + route,
        json=request,
        headers={"Authorization": f"Bearer {token}"},
        timeout=120,
        trust_env=False,
    )
    sent = {"route": route, "request": request, "token": token}
    return sent | {"status": reply.status_code, "reply": reply.json()}


@contextmanager
def replaying(exchanges):
    """A site that gives each route's recorded reply: its URL, and the requests that it gets."""
    replies = {one["route"]: one["reply"] for one in exchanges if one["status"] == 200}
    requests = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = json.dumps(replies[self.path]).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_POST(self):
            requests[self.path] = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()
