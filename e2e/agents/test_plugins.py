"""Real agents with ctxfold's plugin and no proxy. `e2e/agents/run tests` runs these."""

import base64
import json
import re
import shlex
from contextlib import ExitStack

import pytest
import servers

from agents.clients import PROMPT
from agents.measure import CTXFOLD, PROVIDER, has_second_output
from agents.session import FOLD, WINDOWS, Session, assert_all_accepted, handle_of, steps_of, text_of

AGENTS = ["claude", "opencode", "pi"]
STEPS = 80
PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAC"
    "hwGA60e6kgAAAABJRU5ErkJggg=="
)


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:

        def started(agent, *flags, steps=STEPS, window=None):
            task = ["--window", str(window or WINDOWS[agent]), "--steps", str(steps), *flags]
            session = Session(
                agent, tmp_path, stack.enter_context(servers.provider(PROVIDER, *task))
            )
            session.ctxfold("install", agent)
            return session

        yield started


@pytest.mark.parametrize("thinking", [[], ["--signed-thinking"]], ids=["plain", "thinking"])
@pytest.mark.parametrize("agent", AGENTS)
def test_it_folds_three_times_recalls_and_resumes(start, agent, thinking):
    session = start(agent, "--recall", *thinking)
    answer, told, requests = session.say(PROMPT)
    stats = session.provider.stats()
    print(f"{agent}: {stats['folds']} folds, largest prompt {stats['largest_prompt']}")

    assert f"All {STEPS} steps are done." in answer
    assert has_second_output(answer)
    assert (stats["steps"], stats["own_compactions"]) == (STEPS, 0)
    assert stats["folds"] >= 3
    assert told.count("folded messages 1 to") >= stats["folds"]
    assert stats["summaries"] >= stats["folds"] * (agent != "opencode")
    # The last fold was made from the first messages, and not from the fold before it.
    assert "### Opening #1\n```\n" in stats["last_fold"]
    assert PROMPT in stats["last_fold"]
    assert "earlier compaction" not in stats["last_fold"]
    steps = steps_of(requests)
    for before, after in zip(steps[1:], steps[2:], strict=False):
        if handle_of(before) == handle_of(after):
            assert after["cached_tokens"] >= 0.97 * before["tokens"]

    if agent == "claude":
        for summary in (request for request in requests if request["purpose"] == "Summary"):
            assert summary["cached_tokens"] >= 0.9 * summary["tokens"]

    question = "What did the samples of gauge_7 show?"
    _, _, resumed = session.say(question, "--continue")
    first = steps_of(resumed)[0]
    assert handle_of(first) is not None
    assert text_of(first).count(FOLD) == 1
    assert question in text_of(first)
    assert "[ctxfold: excerpts]" in text_of(first)
    assert "gauge_20 sample 50:" not in text_of(first)
    assert_all_accepted(session)
    [listed] = json.loads(session.ctxfold("store", "list", "--json"))
    assert (listed["agent"], listed["expires"]) == (agent, None)


@pytest.mark.parametrize("agent", AGENTS)
def test_a_result_that_is_larger_than_the_room_is_clipped(start, agent):
    session = start(agent, "--large-step", "9", "--large-tokens", "45000", steps=14)
    answer, _, _ = session.say(PROMPT)
    assert "All 14 steps are done." in answer
    stats = session.provider.stats()
    assert (stats["own_compactions"], stats["invalid"]) == (0, [])
    # pi takes this result for a quarter of its size, so only a refusal makes it compact.
    assert stats["refusals"] == (agent == "pi")


def test_claude_code_folds_on_compact_with_instructions_and_resumes_with_the_fold(start):
    session = start("claude", "--signed-thinking", steps=10)
    session.say(PROMPT)
    _, told, requests = session.say("/compact keep the calibration dates", "--continue")
    assert "folded messages 1 to" in told
    assert [request["purpose"] for request in requests] == ["Summary"]
    assert "keep the calibration dates" in text_of(requests[0])

    [log] = (session.folder / "home").glob(".claude/projects/*/*.jsonl")
    _, _, resumed = session.say("Go on.", "--resume", log.stem)
    assert text_of(resumed[0]).count(FOLD) == 1
    assert "gauge_3 sample 50:" not in text_of(resumed[0])
    assert_all_accepted(session)


def test_claude_code_keeps_the_prompt_that_sets_off_a_fold_and_resumes_with_the_fold(start):
    """Some versions were reported to resume with the old history once a mod had kept a message."""
    session = start("claude", "--signed-thinking", steps=14)
    session.say(PROMPT)
    session.env["CLAUDE_AUTOCOMPACT_PCT_OVERRIDE"] = "40"
    _, told, requests = session.say("Now list the gauges by name.", "--continue")
    assert "folded messages 1 to" in told
    _, after = text_of(steps_of(requests)[0]).split("[end of compacted context]")
    assert "Now list the gauges by name." in after

    _, _, resumed = session.say("Go on.", "--continue")
    assert text_of(resumed[0]).count(FOLD) == 1
    assert text_of(resumed[0]).count("Now list the gauges by name.") == 1
    assert "gauge_3 sample 50:" not in text_of(resumed[0])
    assert_all_accepted(session)


def test_claude_code_shows_the_image_of_the_step_that_sets_off_a_fold(start, tmp_path):
    image = tmp_path / "work" / "gauge.png"
    session = start("claude", "--signed-thinking", "--image", str(image), steps=24)
    image.write_bytes(base64.b64decode(PIXEL))
    _, told, requests = session.say(PROMPT)
    assert "folded messages 1 to" in told
    for request in steps_of(requests)[1:]:
        assert '"type": "image"' in text_of(request)
    assert_all_accepted(session)


@pytest.mark.parametrize("blocks", [False, True])
def test_claude_codes_precompact_hooks_run_once_and_can_block(start, blocks):
    session = start("claude", steps=10)
    calls = session.folder / "calls"
    hook = {"type": "command", "command": f"echo >> {calls}; exit {2 * blocks}"}
    settings = {"hooks": {"PreCompact": [{"hooks": [hook]}]}}
    (session.folder / "home/.claude/settings.json").write_text(json.dumps(settings))
    session.say(PROMPT)
    _, told, _ = session.say("/compact", "--continue")
    assert calls.read_text() == "\n"
    assert ("folded messages 1 to" in told) != blocks
    assert session.provider.stats()["own_compactions"] == 0


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (None, "stand-in"),
        ("echo 'error: the disk is full' >&2; exit 1", "the disk is full"),
        ("exec sleep 600", "1"),
    ],
    ids=["missing", "failing", "slow"],
)
@pytest.mark.parametrize("agent", AGENTS)
def test_without_ctxfold_the_agent_compacts_by_itself_and_says_so(start, agent, script, cause):
    session = start(agent, steps=26, window=100_000)
    session.replace_ctxfold(script)
    session.env["CTXFOLD_PLUGIN_TIMEOUT"] = "1"
    answer, told, _ = session.say(PROMPT)
    stats = session.provider.stats()
    assert "All 26 steps are done." in answer
    assert stats["own_compactions"] > 0
    assert re.search(rf"by itself: .*{cause}", told), told


def test_opencode_keeps_its_last_fold_when_ctxfold_stops_working(start):
    session = start("opencode", steps=45)
    count = shlex.quote(str(session.folder / "calls"))
    session.replace_ctxfold(
        f"echo >> {count}; [ $(wc -l < {count}) -gt 30 ] && exit 1; exec {CTXFOLD} plugin"
    )
    answer, told, _ = session.say(PROMPT)
    stats = session.provider.stats()
    assert "All 45 steps are done." in answer
    assert told.count("by itself") == 1
    assert (stats["folds"] > 0, stats["own_compactions"] > 0) == (True, True)
    assert_all_accepted(session)


@pytest.mark.parametrize("agent", AGENTS)
def test_under_run_only_the_proxy_folds(start, agent):
    session = start(agent, "--recall", steps=40)
    answer, told, requests = session.say(PROMPT, before=[str(CTXFOLD), "run", "--"])
    assert has_second_output(answer)
    assert "folded messages 1 to" not in told
    assert all(text_of(request).count(FOLD) <= 1 for request in requests)
    assert len(re.findall(r'"name": "\w*recall"', json.dumps(requests[-1]["body"]["tools"]))) == 1
    [listed] = json.loads(session.ctxfold("store", "list", "--json"))
    assert listed["caller"] != "plugin"


@pytest.mark.parametrize("agent", AGENTS)
def test_after_uninstall_the_agent_is_as_it_was(start, agent):
    session = start(agent, steps=1)
    assert "recall" in json.dumps(steps_of(session.say(PROMPT)[2])[-1]["body"]["tools"])
    session.ctxfold("uninstall", agent)
    assert "ctxfold" not in json.dumps(steps_of(session.say(PROMPT)[2])[-1]["body"]["tools"])
    assert not [file for file in (session.folder / "home").rglob("ctxfold/*.ts")]
