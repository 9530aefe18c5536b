"""The examples in the README and the manual, run as they are written."""

import re
from pathlib import Path

import pytest
from histories import TASK, work

ROOT = Path(__file__).parents[2]


def examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)


@pytest.fixture
def provider(serve, monkeypatch):
    provider = serve("--steps 30")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    return provider


def test_the_readmes_five_lines_send_a_history_larger_than_the_window(provider):
    [example] = examples("README.md")
    assert len([line for line in example.splitlines() if line]) == 5
    exec(example, names := {})
    assert names["reply_to"](work(200)).content
    stats = provider.stats()
    assert (stats["requests"], stats["refusals"], stats["invalid"]) == (1, 0, [])
    assert TASK in stats["last_fold"]


def test_the_manuals_examples_run_in_order(provider, capsys):
    names = {}
    for example in examples("docs/python.md"):
        exec(example, names)
    printed = capsys.readouterr().out
    assert printed.startswith("Compacted: ")
    assert "Summary: written by summarise" in printed
    assert (provider.stats()["refusals"], provider.stats()["invalid"]) == (0, [])
