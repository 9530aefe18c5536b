"""A PostgreSQL server of the tests' own, on a free loopback port, with passwords and TLS."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PASSWORD = "xyzzy-0123456789"
PATIENCE_SECONDS = 60
MEMORY = "/dev/shm"
KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-days", "2"]


def until(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError("it never came to hold")
        time.sleep(0.05)


class Postgres:
    def __init__(self, programs: Path, folder: Path) -> None:
        self.programs, self.folder = programs, folder
        self.process: subprocess.Popen[bytes] | None = None
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.owner: dict[str, Any] = {"cwd": folder}
        # PostgreSQL refuses to run as root.
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            self.owner |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def create(self) -> None:
        (self.folder / "password").write_text(PASSWORD)
        (self.folder / "password").chmod(0o644)
        login = ["--username=tester", "--pwfile=password", "--auth=scram-sha-256"]
        self._run(self.programs / "initdb", "--no-sync", "--no-locale", *login, "data")

    def certificate(self, name: str, signer: str | None = None, host: str = "localhost") -> Path:
        """Makes NAME.crt, for `host`. With no signer it signs itself."""
        files = ["-keyout", f"{name}.key", "-out", f"{name}.crt", "-subj", f"/CN={name}"]
        uses = ["-addext", f"subjectAltName=DNS:{host}"]
        if signer:
            uses += ["-CA", f"{signer}.crt", "-CAkey", f"{signer}.key"]
            uses += ["-addext", "basicConstraints=CA:FALSE"]
        openssl = shutil.which("openssl", path=f"{self.programs}:{os.environ['PATH']}")
        self._run(openssl or "openssl", "req", "-x509", *KEY, *files, *uses)
        return self.folder / f"{name}.crt"

    def start(self, certificate: Path | None = None) -> None:
        settings = {"port": self.port, "listen_addresses": "127.0.0.1", "fsync": "off"}
        settings |= {"unix_socket_directories": self.folder, "shared_buffers": "32MB"}
        if certificate:
            settings |= {"ssl": "on", "ssl_cert_file": certificate}
            settings |= {"ssl_key_file": certificate.with_suffix(".key")}
        flags = [f"--{name}={value}" for name, value in settings.items()]
        log = self.folder / "server.log"
        with log.open("ab") as output:
            command = [str(self.programs / "postgres"), "-D", "data", *flags]
            process = self.process = subprocess.Popen(command, stderr=output, **self.owner)
        ready = [str(self.programs / "pg_isready"), "-q", "-d", self.url("postgres")]
        until(lambda: process.poll() is not None or subprocess.call(ready) == 0)
        if process.poll() is not None:
            raise RuntimeError(f"PostgreSQL did not start:\n{log.read_text()}")

    def stop(self) -> None:
        """As in a crash: connections are cut, and the next start recovers from the log."""
        if self.process:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()

    def url(self, database: str, host: str = "127.0.0.1", port: int | None = None) -> str:
        return f"postgres://tester:{PASSWORD}@{host}:{port or self.port}/{database}"

    def new_database(self) -> str:
        name = f"test_{uuid.uuid4().hex}"
        self.sql("postgres", f"CREATE DATABASE {name}")
        return name

    def sql(self, database: str, statement: str) -> str:
        command = [*self._psql(database), "-c", statement]
        return subprocess.check_output(command, text=True).strip()

    @contextmanager
    def locking(self, database: str, table: str) -> Iterator[None]:
        """Writes to the table wait until the block ends."""
        pipe = subprocess.PIPE
        with subprocess.Popen(self._psql(database), stdin=pipe, stdout=pipe, text=True) as psql:
            assert psql.stdin
            assert psql.stdout
            print(f"BEGIN; LOCK {table} IN EXCLUSIVE MODE; SELECT 1;", file=psql.stdin, flush=True)
            psql.stdout.readline()
            yield

    def _psql(self, database: str) -> list[str]:
        return [str(self.programs / "psql"), "-XAtq", "-d", self.url(database)]

    def _run(self, *command: str | Path) -> None:
        done = subprocess.run(command, capture_output=True, text=True, check=False, **self.owner)
        if done.returncode:
            raise RuntimeError(f"{command[0]} failed:\n{done.stderr}")


@contextmanager
def running(programs: Path) -> Iterator[Postgres]:
    # pytest's folders are closed to other users, and too long for a socket's path.
    # Memory is preferred, since some disks take a minute to delete so many files.
    has_memory = Path(MEMORY).is_dir() and shutil.disk_usage(MEMORY).free > 4 << 30
    with tempfile.TemporaryDirectory(
        prefix="ctxfold-pg-", dir=MEMORY if has_memory else "/tmp"
    ) as folder:
        server = Postgres(programs, Path(folder))
        try:
            server.create()
            server.start()
            yield server
        finally:
            server.stop()
