"""`Compactor.view`: which fold applies to a history, and what comes back."""

import asyncio
import copy
import itertools
import json
import logging
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from histories import SUMMARY, TASK, extends, growing, is_folded, step, work

from ctxfold import Compactor, LoopControl, SimpleCompaction, recall_tool

WINDOW = 4000


def numbering():
    """No two of its summaries are alike, so a fold that is made again shows."""
    numbers = itertools.count()
    return Compactor(WINDOW, llm=lambda _: f"This is summary number {next(numbers)}.")


def views(compactor, history):
    return [compactor.view(so_far) for so_far in growing(history)]


def test_a_short_history_comes_back_as_it_is():
    history = work(2)
    assert Compactor(WINDOW).view(history) == history
    assert Compactor(WINDOW).view([]) == []


def test_views_extend_each_other_between_folds(caplog):
    history = work(60)
    original = copy.deepcopy(history)
    with caplog.at_level(logging.INFO, "ctxfold"):
        seen = views(numbering(), history)
    rewrites = sum(not extends(view, earlier) for earlier, view in itertools.pairwise(seen))
    assert 3 <= rewrites <= 15
    assert [message[:10] for message in caplog.messages] == ["Compacted:"] * rewrites
    assert (seen[-1][0], seen[-1][-2:]) == (history[0], history[-2:])
    assert TASK in seen[-1][1]["content"]
    assert history == original


def test_kept_messages_are_equal_whatever_they_hold():
    odd = {"n": (10**30, 0.1, float("inf"), True, None), 7: "\0\U0001f388"}
    history = [*work(30), {"role": "user", "content": "caf\udce9", "metadata": odd}]
    view = Compactor(WINDOW).view(history)
    assert is_folded(view)
    assert view[-3:] == history[-3:]


def test_a_retry_or_a_rewind_gets_the_view_that_it_had():
    compactor, history = numbering(), work(40)
    seen = views(compactor, history)
    rewound = [compactor.view(copy.deepcopy(so_far)) for so_far in reversed(growing(history))]
    assert rewound[::-1] == seen


def test_forks_share_the_fold_from_before_they_parted():
    compactor, trunk = numbering(), work(30)
    shared = compactor.view(trunk)
    for topic in ("valve", "pump"):
        branch = step(99, topic)
        assert compactor.view(trunk + branch) == shared + branch


def test_an_edit_in_place_is_not_hidden_by_an_old_fold():
    compactor, history = Compactor(WINDOW), work(30)
    compactor.view(history)
    history[1]["content"] = "Read no gauge."
    note = compactor.view(history)[1]["content"]
    assert "Read no gauge." in note
    assert TASK not in note


def test_a_new_system_prompt_keeps_the_fold():
    compactor, history = numbering(), work(30)
    before = compactor.view(history)
    history[0] = {"role": "system", "content": "It is noon."}
    assert compactor.view(history) == [history[0], *before[1:]]


def test_conversations_in_threads_get_what_each_would_alone():
    shared = Compactor(WINDOW)
    histories = [work(40, topic) for topic in ("valve", "pump", "fan", "belt")] * 2
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda history: views(shared, history), histories))
    assert together == [views(Compactor(WINDOW), history) for history in histories]


def test_tasks_that_fold_at_once_agree():
    async def race():
        numbers, both = itertools.count(1), asyncio.Event()

        async def llm(_):
            if (number := next(numbers)) == 2:
                both.set()
            await both.wait()
            return f"This is summary number {number}."

        compactor = Compactor(WINDOW, llm=llm)
        return await asyncio.gather(*(compactor.view_async(work(14)) for _ in range(2)))

    first, second = asyncio.run(race())
    assert "summary number" in first[1]["content"]
    assert first == second


@pytest.mark.parametrize(
    "usage",
    [
        3300,
        {"prompt_tokens": 3300, "completion_tokens": 9},
        {"input_tokens": 3300, "input_tokens_details": {"cached_tokens": 3000}},
        {"input_tokens": 9, "cache_read_input_tokens": 3000, "cache_creation_input_tokens": 291},
    ],
)
def test_reported_usage_anchors_the_count(usage):
    for reported, folds in [(None, False), (0, False), (usage, True)]:
        compactor = Compactor(WINDOW)
        compactor.view(work(7))
        assert is_folded(compactor.view(work(8), usage=reported)) == folds


def test_usage_of_a_view_that_it_did_not_give_is_ignored():
    compactor = Compactor(WINDOW)
    compactor.view(work(6))
    assert not is_folded(compactor.view(work(8), usage=3900))
    assert not is_folded(compactor.view(work(7, "pump"), usage=3900))


def test_the_system_prompt_tools_and_reserve_take_room():
    words, history = "Mind the gauges. " * 300, work(8)
    assert not is_folded(Compactor(WINDOW).view(history))
    assert is_folded(Compactor(WINDOW).view(history, system=words))
    assert is_folded(Compactor(WINDOW).view(history, system=[{"type": "text", "text": words}]))
    assert is_folded(Compactor(WINDOW).view(history, tools=[{"description": words}]))
    control = LoopControl(reserved_context_size=1800)
    assert is_folded(Compactor(WINDOW, control=control).view(history))


@pytest.mark.parametrize(
    ("format", "hints", "kind"),
    [
        ("responses", {}, "input_text"),
        (None, {"tools": [recall_tool("responses")]}, "input_text"),
        (None, {"tools": [recall_tool("anthropic")]}, "text"),
        (None, {"system": "Be brief."}, None),
    ],
)
def test_plain_text_is_folded_in_the_format_that_is_named_or_shown(format, hints, kind):
    roles = itertools.cycle(["user", "assistant"])
    history = [{"role": next(roles), "content": f"Gauge {n} is fine. " * 50} for n in range(31)]
    strategy = SimpleCompaction(max_preserved_messages=1)
    compactor = Compactor(WINDOW, llm=lambda _: SUMMARY, strategy=strategy, format=format)
    [joined] = compactor.view(history, **hints)
    content = joined["content"]
    assert (None if isinstance(content, str) else content[-1]["type"]) == kind


def failing(_):
    raise ConnectionError("no route")


@pytest.mark.parametrize("strategy", [None, SimpleCompaction()])
@pytest.mark.parametrize(
    ("llm", "why"),
    [
        (failing, "ConnectionError: no route"),
        (lambda _: None, "the summary was blank"),
        (lambda _: {}, "must return the summary as a str, not dict"),
    ],
)
def test_the_ledger_carries_on_when_the_summary_fails(caplog, strategy, llm, why):
    view = Compactor(WINDOW, llm=llm, strategy=strategy).view(work(30))
    assert view == Compactor(WINDOW).view(work(30))
    [warning] = caplog.messages
    assert why in warning


def test_recall_finds_and_reads_what_was_folded():
    compactor, history = Compactor(WINDOW), work(40)
    history[7]["content"] += "\nthe password hint is marmalade"
    note = compactor.view(history, tools=[recall_tool("chat")])[1]["content"]
    assert "`recall`" in note
    assert "Message 7" in compactor.recall(history, "Marmalade")
    arguments = json.loads('{"message": "#7", "history": 1, "self": 2}')
    assert history[7]["content"] in compactor.recall(history, **arguments)


@pytest.mark.parametrize(
    ("arguments", "why"),
    [({}, "give a query"), ({"message": 900}, "no message 900"), ({"page": -1}, "whole number")],
)
def test_recall_tells_the_model_of_its_mistakes(arguments, why):
    assert why in Compactor(WINDOW).recall(work(2), **arguments)


def test_an_async_llm_stays_on_one_event_loop():
    loops = []

    async def llm(prompt):
        loops.append(asyncio.get_running_loop())
        return "The work goes on."

    for steps in (20, 21):
        Compactor(WINDOW, llm=llm).view(work(steps))
    assert len(loops) > 1
    assert len(set(loops)) == 1


@pytest.mark.parametrize("kind", ["audio", "video", "media"])
def test_a_recording_is_counted_as_one_and_not_as_text(kind):
    block = {"type": kind, "base64": "QUJD" * 60_000, "mime_type": "audio/wav"}
    history = [{"role": "user", "content": [{"type": "text", "text": "What is said?"}, block]}]
    assert Compactor(32_000).view(history) == history


def test_the_fold_counts_every_message_that_it_leaves_out():
    history = []
    for order in range(1000):
        history.append({"role": "user", "content": f"Where is order {order}?"})
        history.append({"role": "assistant", "content": "It has shipped."})
    view = json.dumps(Compactor(4000).view(history))
    left_out = int(re.search(r"\((\d+) more are left out", view)[1])
    assert left_out + view.count("Where is order") == 1000


def test_an_odd_usage_does_not_shrink_the_window():
    compactor = Compactor(32_000)
    compactor.view(work(40))
    compactor.view(work(41), usage=2048)
    assert not any(is_folded(compactor.view(history)) for history in [work(42), work(40, "pump")])


def test_after_a_leap_the_summary_covers_all_that_is_folded():
    compactor = Compactor(WINDOW, llm=lambda _: SUMMARY)
    assert not any(map(is_folded, views(compactor, work(9))))
    note = compactor.view(work(40))[1]["content"]
    assert re.search(r"messages 1 to (\d+)", note)[1] == re.search(r"up to #(\d+)", note)[1]


def test_it_folds_at_a_chosen_size_in_a_window_that_everything_fits():
    history, control = work(40), LoopControl(fold_at=WINDOW)
    assert Compactor(1_000_000).view(history) == history
    assert is_folded(Compactor(1_000_000, control=control).view(history))
    with pytest.raises(ValueError, match="fold_at"):
        LoopControl(fold_at=0)
