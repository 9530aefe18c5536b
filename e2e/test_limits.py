"""Input past each stated limit is refused, by a process that has too little memory to take it in.

Going over RLIMIT_DATA ends a Rust program, so an answer shows that it stayed under the cap.
"""

import json
import resource
import subprocess
import sys
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPResponse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain, repeat
from pathlib import Path

import brotli
import pytest
import servers
import usage
import zstandard

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps and counts are Linux's")

MIB = 1 << 20
BODY_MIB = 256
FILE_MIB = 1024
# Enough for the program and its threads' stacks, and half of the smallest body that is refused.
SMALL_MIB = 128
TIMEOUT = 90
CHAT = "/v1/chat/completions"
SPACES = b" " * MIB
HELLO = {"role": "user", "content": "Hello"}

Capped = Callable[[int], servers.Proxy]


@pytest.fixture(autouse=True)
def no_idle_reserves(monkeypatch: pytest.MonkeyPatch) -> None:
    """The cap counts unused pages too: a stack for each core, and the allocator's 1 GiB."""
    monkeypatch.setenv("TOKIO_WORKER_THREADS", "2")
    monkeypatch.setenv("MIMALLOC_ARENA_EAGER_COMMIT", "0")


def cap(pid: int, mebibytes: int) -> None:
    resource.prlimit(pid, resource.RLIMIT_DATA, (mebibytes * MIB, mebibytes * MIB))


@pytest.fixture
def capped(ctxfold: Path, provider_bin: Path, tmp_path: Path) -> Iterator[Capped]:
    """Gives a proxy with this many MiB. After the test it must still serve a request."""
    with (
        servers.provider(provider_bin, "--forgetful") as provider,
        servers.proxy(ctxfold, provider.url, tmp_path / "proxy.log") as proxy,
    ):

        def with_cap(mebibytes: int) -> servers.Proxy:
            cap(proxy.process.pid, mebibytes)
            return proxy

        yield with_cap
        hello = json.dumps({"model": "m", "messages": [HELLO]}).encode()
        assert answer(proxy, CHAT, hello)[0] == 200


@contextmanager
def posted(
    proxy: servers.Proxy, path: str, body: bytes | Iterable[bytes], headers: dict[str, str]
) -> Iterator[HTTPConnection]:
    """An iterable is sent chunked, unless the headers state a length."""
    with closing(HTTPConnection(proxy.url.removeprefix("http://"), timeout=TIMEOUT)) as connection:
        connection.request("POST", path, body, headers)
        yield connection


def answer(
    proxy: servers.Proxy,
    path: str,
    body: bytes | Iterable[bytes],
    headers: dict[str, str] | None = None,
) -> tuple[int, str]:
    with posted(proxy, path, body, headers or {}) as connection:
        response = connection.getresponse()
        return response.status, response.read().decode()


def assert_too_large(status: int, text: str) -> None:
    assert status == 413
    assert "larger than 256 MiB" in json.loads(text)["error"]["message"]


def peak_mib(proxy: servers.Proxy) -> float:
    return usage.peak_resident_bytes(proxy.process.pid) / MIB


def test_the_cap_holds(ctxfold: Path) -> None:
    assert "out of memory" in run([ctxfold, "inspect", "/dev/zero"], SMALL_MIB).stderr


@pytest.mark.parametrize("path", [CHAT, "/v1/files"])
@pytest.mark.parametrize("length", [BODY_MIB * MIB + 1, 1 << 62])
def test_a_stated_length_is_refused_before_the_body(capped: Capped, path: str, length: int) -> None:
    assert_too_large(*answer(capped(SMALL_MIB), path, b"", {"content-length": str(length)}))


def test_a_chunked_body_is_held_only_up_to_the_limit(capped: Capped) -> None:
    # A growing buffer reserves up to twice what it touches.
    proxy = capped(2 * BODY_MIB + SMALL_MIB)
    assert_too_large(*answer(proxy, CHAT, repeat(SPACES, 3 * BODY_MIB)))
    assert peak_mib(proxy) < BODY_MIB + SMALL_MIB


def test_a_chunked_body_that_passes_through_is_not_held(capped: Capped) -> None:
    assert_too_large(*answer(capped(SMALL_MIB), "/v1/files", [*repeat(SPACES, BODY_MIB), b" "]))


def bomb(encoding: str, mebibytes: int) -> bytes:
    """Each has the largest window that HTTP allows for its encoding."""
    if encoding == "br":
        packer = brotli.Compressor(quality=2, lgwin=24)
        return b"".join(map(packer.process, repeat(SPACES, mebibytes))) + packer.finish()
    if encoding == "zstd":
        return zstd_bomb(mebibytes, window_log=23)
    deflater = zlib.compressobj(1, wbits={"gzip": 31, "deflate": 15}[encoding])
    return b"".join(map(deflater.compress, repeat(SPACES, mebibytes))) + deflater.flush()


def zstd_bomb(mebibytes: int, window_log: int) -> bytes:
    settings = zstandard.ZstdCompressionParameters.from_level(1, window_log=window_log)
    packer = zstandard.ZstdCompressor(compression_params=settings).compressobj()
    return b"".join(map(packer.compress, repeat(SPACES, mebibytes))) + packer.flush()


@pytest.mark.parametrize("encoding", ["gzip", "deflate", "zstd", "br"])
def test_a_compression_bomb_is_refused(capped: Capped, encoding: str) -> None:
    packed = bomb(encoding, BODY_MIB + 1)
    assert_too_large(*answer(capped(SMALL_MIB), CHAT, packed, {"content-encoding": encoding}))


def large_window_brotli_bomb() -> bytes:
    """272 MiB of spaces in a window of 1 GiB, which the Python package cannot write."""
    header = [(0x11, 8), (30, 6)]
    # Each (value, bits) is as in RFC 7932, section 9.2: a length of 16 MiB, the default settings,
    # one literal, one command that inserts it throughout, and one distance.
    length, defaults = [(0, 1), (2, 2), (2**24 - 1, 24)], [(0, 14)]
    codes = [(1, 4), (ord(" "), 8), (1, 4), (504, 10), (1, 4), (0, 8)]
    block = [*length, *defaults, *codes, (2**24 - 22594, 24)]
    packed = size = 0
    for value, bits in [*header, *block * 17, (3, 2)]:
        packed, size = packed | value << size, size + bits
    return packed.to_bytes((size + 7) // 8, "little")


@pytest.mark.parametrize("encoding", ["zstd", "br"])
def test_a_window_that_http_does_not_allow_is_not_unpacked(capped: Capped, encoding: str) -> None:
    is_zstd = encoding == "zstd"
    packed = zstd_bomb(BODY_MIB + 1, 27) if is_zstd else large_window_brotli_bomb()
    # The cap leaves room for the window, since a decoder may survive a failure to get it.
    proxy = capped(1024 + SMALL_MIB)
    status, text = answer(proxy, CHAT, packed, {"content-encoding": encoding})
    assert peak_mib(proxy) < SMALL_MIB
    assert (status, "not valid JSON" in text) == (400, True), "the upstream's own answer"


def test_bodies_beyond_the_bound_in_flight_get_503(capped: Capped) -> None:
    proxy = capped(3 * BODY_MIB + SMALL_MIB)
    stated = {"content-length": str(BODY_MIB * MIB)}
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(posted(proxy, CHAT, repeat(SPACES, 220), stated)).sock
            for _ in range(3)
        ]
        with HTTPResponse(sockets[-1]) as response:
            response.begin()
            assert (response.status, response.getheader("retry-after")) == (503, "1")
    assert peak_mib(proxy) < 640 + SMALL_MIB


@pytest.mark.parametrize(
    "body",
    [
        '{"model":"m","messages":[{"role":"user","content":DEEP}]}',
        '{"model":"m","messages":[{"role":"user","content":"Hello"}],"tools":DEEP}',
        '{"model":"m","messages":[{"role":"user","content":"Hello"}],"system":DEEP}',
    ],
    ids=["message", "tools", "system"],
)
@pytest.mark.parametrize("path", [CHAT, "/v1/messages"])
def test_a_deeply_nested_request_is_left_to_the_upstream(
    capped: Capped, path: str, body: str
) -> None:
    deep = '[{"content":' * 50_000 + "0" + "}]" * 50_000
    status, text = answer(capped(SMALL_MIB), path, body.replace("DEEP", deep).encode())
    assert (status, "not valid JSON" in text) == (400, True)


def test_a_request_with_too_many_values_is_left_to_the_upstream(capped: Capped) -> None:
    body = b'{"model":"m","messages":[' + b"0," * 12_000_000 + b"]}"
    status, text = answer(capped(SMALL_MIB), CHAT, body)
    assert (status, "not valid JSON" in text) == (400, True)


def run(command: list[str | Path], mebibytes: int) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        preexec_fn=lambda: cap(0, mebibytes),
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )


COMMANDS = [["compact"], ["inspect"], ["recall", "--message", "1"], ["replay", "--window", "8k"]]


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_a_file_too_large_or_too_deep_is_refused(
    ctxfold: Path, tmp_path: Path, command: list[str]
) -> None:
    large, deep = tmp_path / "large.json", tmp_path / "deep.json"
    with large.open("wb") as sparse:
        sparse.truncate(FILE_MIB * MIB + 1)
    deep.write_text("[" * 1_000_000 + "]" * 1_000_000)
    for path, cause in [(large, "limit of 1 GiB"), (deep, "nested more than 128 deep")]:
        result = run([ctxfold, *command, path], SMALL_MIB)
        assert (result.returncode, result.stdout) == (1, "")
        assert cause in result.stderr


def test_input_with_no_end_is_read_only_up_to_the_limit(ctxfold: Path) -> None:
    result = run([ctxfold, "inspect", "/dev/zero"], 2 * FILE_MIB + SMALL_MIB)
    assert result.returncode == 1
    assert "limit of 1 GiB" in result.stderr


@contextmanager
def endless_provider(start: bytes) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.send_response(200)
            self.end_headers()
            with suppress(OSError):
                self.wfile.writelines(chain([start], repeat(SPACES)))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("start", [b"{", b"data: {"], ids=["whole", "stream"])
def test_a_reply_with_no_end_is_dropped(ctxfold: Path, tmp_path: Path, start: bytes) -> None:
    talk = tmp_path / "talk.json"
    talk.write_text(json.dumps([HELLO, {"role": "assistant", "content": "A row. " * 200}] * 20))
    with endless_provider(start) as url:
        model = ["--base-url", url, "--model", "m"]
        result = run([ctxfold, "compact", talk, "--window", "8k", *model], 2 * SMALL_MIB)
    assert result.returncode == 0, "the ledger needs no summary"
    assert "larger than 64 MiB" in result.stderr
