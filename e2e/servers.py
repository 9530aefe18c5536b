"""Starts `test-provider` and `ctxfold serve` on free loopback ports."""

import json
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

STARTUP_SECONDS = 60


@dataclass(frozen=True)
class Server:
    url: str
    """The root, without `/v1`."""
    process: subprocess.Popen[bytes]

    @property
    def port(self) -> int:
        return int(self.url.rpartition(":")[2])

    def get(self, path: str) -> str:
        with closing(HTTPConnection(self.url.removeprefix("http://"), timeout=120)) as connection:
            connection.request("GET", path)
            return connection.getresponse().read().decode()


class Provider(Server):
    def stats(self) -> dict[str, Any]:
        return dict(json.loads(self.get("/stats")))

    def requests(self) -> list[dict[str, Any]]:
        return list(json.loads(self.get("/requests")))


class Proxy(Server):
    def count(self, metric: str) -> int:
        """The sum of a counter, such as `folds`, over its labels."""
        values = re.findall(rf"^ctxfold_{metric}_total\S* (\d+)$", self.get("/metrics"), re.M)
        return sum(map(int, values))


@contextmanager
def provider(program: Path, *flags: str) -> Iterator[Provider]:
    pipe = subprocess.PIPE
    with subprocess.Popen([program, *flags], stdin=pipe, stdout=pipe) as process:
        assert process.stdout
        url = process.stdout.readline().decode().strip()
        if not url:
            raise RuntimeError(f"test-provider exited with {process.wait()} on starting")
        yield Provider(url, process)


@contextmanager
def proxy(program: Path, upstream: str, log: Path, *flags: str) -> Iterator[Proxy]:
    command = [str(program), "serve", "--upstream", upstream, "--listen", "127.0.0.1:0", *flags]
    with log.open("wb") as output, subprocess.Popen(command, stderr=output) as process:
        try:
            yield Proxy(_announced_url(process, log), process)
        finally:
            process.kill()


def _announced_url(process: subprocess.Popen[bytes], log: Path) -> str:
    deadline = time.monotonic() + STARTUP_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        if found := re.search(r"listening on (http://\S+) ", log.read_text(errors="replace")):
            return found[1]
        time.sleep(0.02)
    raise RuntimeError(f"ctxfold serve did not start:\n{log.read_text(errors='replace')}")
