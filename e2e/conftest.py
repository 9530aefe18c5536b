"""Fixtures for the programs that e2e/run provides."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest
import servers
from gateway import WINDOW, Gateway
from llama_server import HOST, Llama, serve
from postgres import Postgres, running

# Read now, as `isolated_environment` hides them from the tests.
PROVIDED = {name: value for name, value in os.environ.items() if name.startswith("CTXFOLD_")}
# Real agents are run only by `e2e/agents/run`.
collect_ignore = ["agents"]


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "model: it needs llama-server and a model")


def pytest_itemcollected(item: pytest.Item) -> None:
    if {"llama", "small_llama"} & set(getattr(item, "fixturenames", [])):
        item.add_marker("model")


def provided_path(variable: str) -> Path:
    if variable not in PROVIDED:
        pytest.exit(f"{variable} is not set; start the tests with e2e/run", returncode=2)
    return Path(PROVIDED[variable])


@pytest.fixture(scope="session")
def ctxfold() -> Path:
    """The binary under test."""
    return provided_path("CTXFOLD_BIN")


@pytest.fixture(scope="session")
def provider_bin() -> Path:
    """The strict, scripted provider, for `servers.provider`."""
    return provided_path("CTXFOLD_TEST_PROVIDER")


@pytest.fixture(scope="session")
def chromium() -> Path:
    """The browser's program."""
    return provided_path("CTXFOLD_E2E_BROWSER")


@pytest.fixture(scope="session")
def llama(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Llama]:
    """A real server with one slot and a window of 2,048 tokens."""
    program, model = provided_path("CTXFOLD_E2E_SERVER"), provided_path("CTXFOLD_E2E_MODEL")
    with serve(program, model, tmp_path_factory.mktemp("llama") / "server.log") as server:
        yield server


@pytest.fixture
def small_llama(tmp_path: Path) -> Iterator[Llama]:
    """A server with a window of 1,024 tokens, which takes half as long to fill."""
    program, model = provided_path("CTXFOLD_E2E_SERVER"), provided_path("CTXFOLD_E2E_MODEL")
    with serve(program, model, tmp_path / "server.log", window=1024) as server:
        yield server


@pytest.fixture(scope="session")
def postgres() -> Iterator[Postgres]:
    """A real server, shared by all tests."""
    with running(provided_path("CTXFOLD_E2E_POSTGRES")) as server:
        yield server


@pytest.fixture
def own_postgres() -> Iterator[Postgres]:
    """A server that the test may stop."""
    with running(provided_path("CTXFOLD_E2E_POSTGRES")) as server:
        yield server


@pytest.fixture
def database(postgres: Postgres) -> str:
    """The name of an empty database."""
    return postgres.new_database()


@pytest.fixture
def gateway(
    ctxfold: Path, provider_bin: Path, postgres: Postgres, database: str, tmp_path: Path
) -> Iterator[Gateway]:
    """Starts replicas on `database`, before a provider that signs its thinking."""
    with ExitStack() as stack:
        provider = servers.provider(provider_bin, "--window", str(WINDOW), "--signed-thinking")
        yield Gateway(
            ctxfold, stack.enter_context(provider), postgres.url(database), tmp_path, stack
        )


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    """Keep the developer's settings, keys, store and proxy away from the binary."""
    for name in list(os.environ):
        if name.startswith(("CTXFOLD_", "XDG_", "PG")) or name.endswith("_API_KEY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("NO_PROXY", HOST)
