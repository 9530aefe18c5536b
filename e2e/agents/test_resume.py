"""Real agents' logs, found, compacted and resumed. `e2e/agents/run tests` runs these."""

import json
import shlex
from contextlib import ExitStack
from pathlib import Path

import pytest
import servers

from agents.clients import PROMPT
from agents.measure import PROVIDER
from agents.session import FOLD, WINDOWS, Session, assert_all_accepted, handle_of, steps_of, text_of

STEPS = 10


@pytest.fixture
def held(tmp_path, monkeypatch):
    """A session that has done the task, with no plugin. Commands run in its folder."""
    with ExitStack() as stack:

        def hold(agent, *flags):
            task = ["--window", str(WINDOWS[agent]), "--steps", str(STEPS), *flags]
            provider = stack.enter_context(servers.provider(PROVIDER, *task))
            session = Session(agent, tmp_path, provider)
            monkeypatch.chdir(tmp_path / "work")
            assert f"All {STEPS} steps are done." in session.say(PROMPT)[0]
            return session

        yield hold


def logs_of(session):
    return {log: log.read_bytes() for log in (session.folder / "home").rglob("*.jsonl")}


def compact(session):
    """The flags that resume the new session."""
    before = logs_of(session)
    program, *flags = shlex.split(session.ctxfold("compact", "--to", "session"))
    after = logs_of(session)
    assert program == session.agent
    assert len(after) == len(before) + 1
    assert {log: after[log] for log in before} == before
    return flags


@pytest.mark.parametrize("thinking", [[], ["--signed-thinking"]], ids=["plain", "thinking"])
@pytest.mark.parametrize("agent", ["claude", "pi"])
def test_the_agent_resumes_from_the_fold(held, agent, thinking):
    session = held(agent, *thinking)
    whole = session.provider.stats()["largest_prompt"]
    original = logs_of(session)
    _, _, requests = session.say("Go on.", *compact(session))

    first = steps_of(requests)[0]
    assert text_of(first).count(FOLD) == 1
    assert PROMPT in text_of(first)
    assert "Go on." in text_of(first).split("[end of compacted context]")[1]
    assert "gauge_3 sample 50:" not in text_of(first)
    assert first["tokens"] < whole - 5000
    assert first["body"]["tools"]
    assert "gauge_3 sample 50:" in session.ctxfold("recall", handle_of(first), "--message", "7")
    assert session.provider.stats()["own_compactions"] == 0
    assert_all_accepted(session)
    assert all(log.read_bytes() == original[log] for log in original if "history" not in log.name)


@pytest.mark.parametrize("agent", ["claude", "pi"])
def test_a_second_fold_is_made_from_the_first_messages(held, agent):
    session = held(agent)
    words = " ".join(f"Gauge {number} hangs by door {number * 7}." for number in range(900))
    flags = compact(session)
    session.say(words, *flags)
    session.say("Thank you.", *flags)
    _, _, requests = session.say("Go on.", *compact(session))

    first = steps_of(requests)[0]
    assert text_of(first).count(FOLD) == 1
    assert "earlier compaction" not in text_of(first)
    assert "gauge_3 sample 50:" in session.ctxfold("recall", handle_of(first), "--message", "7")
    assert_all_accepted(session)


@pytest.mark.parametrize("agent", ["opencode", "pi"])
def test_the_last_session_is_found_and_has_the_calls_and_the_size_that_were_sent(held, agent):
    session = held(agent)
    session.env["PATH"] += f":{Path(session.command[0]).parent}"
    found = json.loads(session.ctxfold("inspect", "--json"))
    assert (found["format"], found["tool_calls"]) == (agent, STEPS)
    assert found["recorded"]["tokens"] == steps_of(session.provider.requests())[-1]["tokens"]
