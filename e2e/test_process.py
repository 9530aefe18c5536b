"""The proxy under what machines do to a process: limits, unread pipes and read-only files."""

import fcntl
import json
import os
import pwd
import resource
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from typing import Any

import pytest
import servers
import usage
from gateway import has_store
from postgres import until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the counts are Linux's")

MIB = 1 << 20


@pytest.fixture
def upstream(provider_bin: Path) -> Iterator[str]:
    with servers.provider(provider_bin, "--forgetful") as provider:
        yield provider.url


@contextmanager
def serving(
    program: Path,
    upstream: str,
    *flags: str,
    user: int | None = None,
    preexec_fn: Callable[[], None] | None = None,
) -> Iterator[servers.Proxy]:
    """A proxy whose log is a pipe that is read only up to its address."""
    command = [str(program), "serve", "--upstream", upstream, "--listen", "0", "--no-summary"]
    with subprocess.Popen(
        [*command, *flags], stderr=subprocess.PIPE, user=user, preexec_fn=preexec_fn
    ) as process:
        try:
            assert process.stderr
            line = next(line for line in process.stderr if b"listening on" in line)
            yield servers.Proxy(line.split(b"listening on ")[1].split()[0].decode(), process)
        finally:
            process.kill()


def talk(opening: str) -> list[dict[str, Any]]:
    turn = [{"role": "assistant", "content": "A row. " * 200}, {"role": "user", "content": "More."}]
    return [{"role": "user", "content": opening}, *turn * 4]


def post(proxy: servers.Proxy, path: str, body: dict[str, Any]) -> HTTPResponse:
    with closing(HTTPConnection(proxy.url.removeprefix("http://"), timeout=120)) as connection:
        connection.request("POST", path, json.dumps(body))
        response = connection.getresponse()
        response.read()
        return response


def fold(proxy: servers.Proxy, messages: list[dict[str, Any]]) -> str:
    response = post(proxy, "/v1/chat/completions", {"model": "m", "messages": messages})
    assert response.status == 200
    return response.headers["x-ctxfold-handle"]


def test_requests_go_on_when_nobody_reads_the_log(ctxfold: Path, upstream: str) -> None:
    with serving(ctxfold, upstream, "--window", "2k") as proxy:
        assert proxy.process.stderr
        room = fcntl.fcntl(proxy.process.stderr, fcntl.F_SETPIPE_SZ, 4096)
        # A fold's line has over 100 bytes.
        handles = {fold(proxy, talk(f"Task {n}")) for n in range(2 * room // 100)}
        assert len(handles) == proxy.count("folds")


def test_it_holds_more_connections_than_the_soft_limit_on_files(
    ctxfold: Path, upstream: str
) -> None:
    def lower_limit() -> None:
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 1024))

    with (
        serving(ctxfold, upstream, "--window", "2k", preexec_fn=lower_limit) as proxy,
        ExitStack() as idle,
    ):
        for _ in range(100):
            idle.enter_context(socket.create_connection(("127.0.0.1", proxy.port)))
        assert fold(proxy, talk("Task"))
        assert usage.descriptors(proxy.process.pid) > 100


def test_no_room_is_made_for_bodies_that_are_only_announced(ctxfold: Path, upstream: str) -> None:
    head = f"POST /v1/messages HTTP/1.1\r\ncontent-length: {200 * MIB}\r\n\r\n"
    with serving(ctxfold, upstream, "--window", "2k") as proxy, ExitStack() as silent:
        fold(proxy, talk("Before"))
        before = usage.reserved_bytes(proxy.process.pid)
        for _ in range(400):
            client = silent.enter_context(socket.create_connection(("127.0.0.1", proxy.port)))
            client.sendall(head.encode() + b"{")
        until(lambda: "ctxfold_in_flight_bytes 400\n" in proxy.get("/metrics"))
        assert usage.reserved_bytes(proxy.process.pid) - before < 400 * MIB


@pytest.mark.parametrize("place", ["user", "assistant", "call", "result"])
def test_a_huge_message_takes_under_three_times_its_size(
    ctxfold: Path, upstream: str, place: str
) -> None:
    huge = 'a "line" of the text\n' * (2 * MIB)
    text = {
        name: huge if name == place else "Go." for name in ["user", "assistant", "call", "result"]
    }
    function = {"name": "bash", "arguments": json.dumps({"command": text["call"]})}
    call = {"id": "c", "type": "function", "function": function}
    messages: list[dict[str, Any]] = [
        {"role": "user", "content": text["user"]},
        {"role": "assistant", "content": text["assistant"], "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": text["result"]},
        *talk("Next."),
    ]
    with serving(ctxfold, upstream, "--window", "8k") as proxy:
        idle = usage.resident_bytes(proxy.process.pid)
        assert fold(proxy, messages)
        peak = usage.peak_resident_bytes(proxy.process.pid)
    assert peak - idle < 3 * len(json.dumps(messages))


def test_a_read_only_store_is_written_again_once_it_can_be(ctxfold: Path, upstream: str) -> None:
    # Root may write any file, and pytest's folders are closed to anyone else.
    user = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else os.geteuid()
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, user, -1)
        program, store = Path(shutil.copy(ctxfold, folder)), Path(folder, "store.db")
        flags = ["--window", "2k", "--store", str(store)]
        with serving(program, upstream, *flags, user=user) as proxy:
            fold(proxy, talk("First"))
        store.chmod(0o400)
        with serving(program, upstream, *flags, user=user) as proxy:
            asked = {"handle": fold(proxy, talk("Second")), "message": 1}
            until(lambda: not has_store(proxy))
            for file in store.parent.glob("store.db*"):
                file.chmod(0o600)

            def is_saved() -> bool:
                fold(proxy, talk("Second"))
                return post(proxy, "/ctxfold/message", asked).status == 200

            until(is_saved)
