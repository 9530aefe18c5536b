"""Starts a llama-server on the loopback interface, and talks to it."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

HOST = "127.0.0.1"
STARTUP_SECONDS = 120
REPLY_SECONDS = 600
# A model this small repeats itself up to the output cap. This grammar makes it finish.
ONE_SENTENCE = r'root ::= [A-Z] [^.\n]{20,120} "."'


@dataclass(frozen=True)
class Llama:
    port: int
    model: str = "smollm2"
    window: int = 2048

    @property
    def base_url(self) -> str:
        """The server's root, without `/v1`."""
        return f"http://{HOST}:{self.port}"

    def request(self, path: str, body: object = None) -> tuple[int, Any]:
        """GET `path`, or POST `body` to it. Returns the status and the JSON reply."""
        method, data = ("GET", None) if body is None else ("POST", json.dumps(body))
        with closing(HTTPConnection(HOST, self.port, timeout=REPLY_SECONDS)) as connection:
            connection.request(method, path, data, {"Content-Type": "application/json"})
            response = connection.getresponse()
            return response.status, json.load(response)

    def chat(self, body: object) -> tuple[int, Any]:
        return self.request("/v1/chat/completions", body)


@contextmanager
def serve(program: Path, model: Path, log: Path, window: int = Llama.window) -> Iterator[Llama]:
    llama = Llama(_free_port(), window=window)
    command = [str(program), "--model", str(model), "--alias", llama.model]
    command += ["--host", HOST, "--port", str(llama.port)]
    command += ["--ctx-size", str(llama.window), "--parallel", "1"]
    # Threads wait for each other by spinning, which on a busy machine is slower than using one.
    command += ["--threads", "1"]
    # Full precision, as for the weights. Without flash attention, BLAS does that work too.
    command += ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]
    command += ["--temp", "0", "--grammar", ONE_SENTENCE]
    # The developer's own server settings, such as an API key, must not reach this one.
    env = {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")}
    with (
        log.open("wb") as output,
        subprocess.Popen(command, stdout=output, stderr=output, env=env) as process,
    ):
        try:
            _wait_until_ready(llama, process, log)
            yield llama
        finally:
            process.kill()


def _free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


def _wait_until_ready(llama: Llama, process: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + STARTUP_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(ConnectionError):
            if llama.request("/health")[0] == 200:
                return
        time.sleep(0.1)
    cause = "timed out" if process.returncode is None else f"exited with {process.returncode}"
    raise RuntimeError(f"llama-server {cause} on starting:\n{log.read_text(errors='replace')}")
