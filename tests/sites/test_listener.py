"""These fail when uvicorn changes the insides that `uvicorn_internals.py` relies on."""

import asyncio
import contextlib
import socket
import threading

import httpx
import pytest
import uvicorn

from disticl.live.http import uvicorn_internals
from disticl.live.http.listener import Listener
from tests.sites.waiting import eventually

WHOLE = b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"
STALLS = [
    b"",
    b"POST /examples HT",
    b"POST /ledger HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{",
]


async def slow(scope, receive, send):
    if scope["type"] != "http":
        return
    while (await receive()).get("more_body"):
        pass
    await asyncio.sleep(0.7)
    headers = [(b"content-length", b"0")]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body"})


@pytest.fixture
def address(monkeypatch):
    monkeypatch.setattr(uvicorn_internals, "PATIENCE", 0.2)
    servers, run = [], uvicorn.Server.run
    monkeypatch.setattr(uvicorn.Server, "run", lambda *a: servers.append(a[0]) or run(*a))
    listener = Listener("127.0.0.1", 0, None, None)
    thread = threading.Thread(target=listener.serve, args=[slow, "Serving"], daemon=True)
    thread.start()
    eventually(lambda: servers)
    yield "127.0.0.1", httpx.URL(listener.url).port
    servers[0].should_exit = True
    thread.join()


def assert_closed(line):
    with contextlib.suppress(ConnectionResetError):
        assert line.recv(1) == b""


def test_stalled_and_idle_connections_are_closed(address):
    for sent in STALLS:
        with socket.create_connection(address, 30) as line:
            line.sendall(sent)
            assert_closed(line)


def test_a_slow_answer_is_waited_for_and_a_stall_after_it_is_not(address):
    with socket.create_connection(address, 30) as line:
        line.sendall(WHOLE)
        assert line.recv(1000).startswith(b"HTTP/1.1 200")
        line.sendall(STALLS[1])
        assert_closed(line)
