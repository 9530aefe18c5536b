import os
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import servers

# The folder of `servers` has an `agents` package too, which would hide the OpenAI Agents SDK.
E2E = Path(servers.__file__).parent.resolve()
sys.path.sort(key=lambda entry: Path(entry).resolve() == E2E)

PROGRAM = os.environ.get("CTXFOLD_BIN")


@pytest.fixture
def serve():
    """Starts `test-provider` with these flags, until the test ends."""
    program = os.environ.get("CTXFOLD_TEST_PROVIDER")
    if not program:
        pytest.exit("CTXFOLD_TEST_PROVIDER is not set; start the tests with python/test", 2)
    with ExitStack() as stack:
        yield lambda flags="": stack.enter_context(servers.provider(program, *flags.split()))


@pytest.fixture
def ctxfold_bin():
    """The `ctxfold` command."""
    return PROGRAM or pytest.exit("CTXFOLD_BIN is not set; start the tests with python/test", 2)


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch):
    """Keeps the developer's keys, tracing and proxy out of the tests."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "LANGCHAIN_", "LANGSMITH_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("PYDANTIC_AI_NO_VERSION_CHECK", "1")
