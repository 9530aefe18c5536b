"""The trigger, the two strategies, and each kind of `llm`."""

import asyncio
import contextvars

import pytest
from histories import SUMMARY, TASK, work

from ctxfold import (
    Compactor,
    HttpModel,
    LedgerCompaction,
    SimpleCompaction,
    SummaryError,
    should_auto_compact,
)


async def summarise_later(_):
    await asyncio.sleep(0)
    return SUMMARY


def awaited(strategy, *arguments, **options):
    return asyncio.run(strategy.compact(*arguments, **options))


def blocking(strategy, *arguments, **options):
    return strategy.compact_sync(*arguments, **options)


@pytest.mark.parametrize(
    ("tokens", "reserve", "is_due"),
    [(849, 0, False), (850, 0, True), (699, 300, False), (700, 300, True)],
)
def test_either_threshold_triggers(tokens, reserve, is_due):
    assert (
        should_auto_compact(tokens, 1000, trigger_ratio=0.85, reserved_context_size=reserve)
        is is_due
    )


@pytest.mark.parametrize("compact", [awaited, blocking])
@pytest.mark.parametrize("llm", [lambda _: SUMMARY, summarise_later, lambda p: summarise_later(p)])
def test_simple_compaction_keeps_the_last_messages(compact, llm):
    history = work(20)
    result = compact(SimpleCompaction(max_preserved_messages=2), history, llm)
    system, note, *kept = result.messages
    assert (system, kept) == (history[0], history[-4:])
    assert SUMMARY in note["content"]
    assert TASK in note["content"]
    assert result.compacted
    assert f"{result.estimated_tokens:,} tokens" in result.receipt


def test_the_ledger_needs_no_model():
    result = LedgerCompaction().compact_sync(work(40), window=4000)
    assert "cat gauge_30.log" in result.messages[1]["content"]
    assert result.estimated_tokens < 3400
    assert result.usage is None


def test_a_short_conversation_is_left_alone():
    result = SimpleCompaction().compact_sync(work(1), lambda _: SUMMARY)
    assert (result.compacted, result.messages) == (False, work(1))
    assert "too little to fold" in result.receipt


@pytest.mark.parametrize("compact", [awaited, blocking])
def test_the_llm_gets_the_focus_in_its_callers_context(compact):
    tenant, seen = contextvars.ContextVar("tenant"), []
    tenant.set("acme")

    def llm(prompt):
        seen.append((tenant.get(), "the third gauge" in prompt, "cat gauge_3.log" in prompt))
        return SUMMARY

    compact(SimpleCompaction(), work(20), llm, focus="the third gauge")
    assert seen == [("acme", True, True)]


def test_a_summariser_that_overflows_gets_smaller_pieces():
    def llm(prompt):
        if len(prompt) > 16_000:
            raise RuntimeError("This model's maximum context length is 4000 tokens.")
        return SUMMARY

    assert SUMMARY in SimpleCompaction().compact_sync(work(40), llm).messages[1]["content"]


@pytest.mark.parametrize("compact", [awaited, blocking])
@pytest.mark.parametrize("format", ["chat", "anthropic", "responses"])
def test_our_client_writes_the_summary(serve, compact, format):
    provider = serve()
    model = HttpModel(provider.url, "test-model", format=format, api_key="dummy")
    result = compact(SimpleCompaction(), work(20), model)
    [request] = provider.requests()
    assert "Goal: read" in result.messages[1]["content"]
    assert result.usage["input_tokens"] == request["tokens"]


def test_our_client_has_a_deadline(serve):
    model = HttpModel(serve("--summary slow").url, "test-model", timeout=0.2)
    with pytest.raises(SummaryError, match="did not answer within 0.2 s"):
        SimpleCompaction().compact_sync(work(20), model)


def test_a_blocking_call_inside_a_loop_says_why_it_cannot_await(caplog):
    async def main():
        return Compactor(4000, llm=summarise_later).view(work(20))

    assert TASK in asyncio.run(main())[1]["content"]
    assert "needs `view_async`" in caplog.text
