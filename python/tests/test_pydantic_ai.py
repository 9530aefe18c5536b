"""Real agents of Pydantic AI."""

import asyncio
import json
import re
from dataclasses import replace

import pytest
from histories import (
    FOLD,
    LONG,
    SMALL_TASK,
    SUMMARY,
    TASK,
    assert_small_task_done,
    assert_stable,
    gauges,
    step,
)
from pydantic import BaseModel
from pydantic_ai import Agent, ModelRetry, RequestUsage, Tool
from pydantic_ai.capabilities import Capability, Hooks
from pydantic_ai.messages import (
    BinaryContent,
    CompactionPart,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    NativeToolCallPart,
    NativeToolReturnPart,
    RetryPromptPart,
    SystemPromptPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from ctxfold import LedgerCompaction, LoopControl
from ctxfold.pydantic_ai import CompactionCapability

IMAGE = BinaryContent(b"\x89PNG of a gauge", media_type="image/png")


@pytest.fixture(autouse=True)
def no_failure_is_hidden(caplog):
    """A request that we fail to compact is sent as it is, which a test might not notice."""
    yield
    assert not any("as it was" in record.getMessage() for record in caplog.get_records("call"))


async def bash(command: str) -> str:
    """Runs a command."""
    return gauges(command)


def chat(url):
    return OpenAIChatModel("test-model", provider=OpenAIProvider(f"{url}/v1", "dummy"))


def responses(url):
    return OpenAIResponsesModel("test-model", provider=OpenAIProvider(f"{url}/v1", "dummy"))


def anthropic(url):
    settings = {"max_tokens": 800, "anthropic_thinking": {"type": "adaptive"}}
    provider = AnthropicProvider(base_url=url, api_key="dummy")
    return AnthropicModel("test-model", provider=provider, settings=settings)


def blocking(agent, prompt=None, **options):
    return agent.run_sync(prompt, **options).all_messages()


def awaited(agent, prompt=None, **options):
    return asyncio.run(agent.run(prompt, **options)).all_messages()


def streamed(agent, prompt):
    """`run_stream` ends at the model's first text, even beside a call, so it is started again."""

    async def stream(prompt, history):
        async with agent.run_stream(prompt, message_history=history) as result:
            await result.get_output()
        messages = result.all_messages()
        return messages if messages[-1].kind == "response" else await stream(None, messages)

    return asyncio.run(stream(prompt, []))


def work(steps, topic="gauge"):
    """The result of step n is message 2n + 3."""
    messages = [ModelRequest([SystemPromptPart("Be brief."), UserPromptPart(TASK)])]
    for reply, result in (step(number, topic) for number in range(steps)):
        [call] = reply["tool_calls"]
        messages += [
            ModelResponse([ToolCallPart("bash", call["function"]["arguments"], call["id"])]),
            ModelRequest([ToolReturnPart("bash", result["content"], call["id"])]),
        ]
    return messages


def parts(messages, kind=object):
    return [part for message in messages for part in message.parts if isinstance(part, kind)]


def text(messages):
    return "\n".join(str(getattr(part, "content", "")) for part in parts(messages))


def calls(name, **arguments):
    return ModelResponse([ToolCallPart(name, arguments)])


def says(words="Done.", **fields):
    return ModelResponse([TextPart(words)], **fields)


class Scripted(FunctionModel):
    def __init__(self, *replies):
        self.sent, self.tools, left = [], [], iter(replies)

        async def reply(messages, info):
            self.sent.append(messages)
            self.tools.append([tool.name for tool in info.function_tools])
            return next(left)

        super().__init__(reply)


def sent_for(history, **options):
    model = Scripted(says())
    agent = Agent(model, capabilities=[CompactionCapability(window=4000)])
    awaited(agent, message_history=history, **options)
    return model.sent[0]


@pytest.mark.parametrize(
    ("model", "run"), [(chat, blocking), (responses, awaited), (anthropic, streamed)]
)
def test_an_agent_finishes_and_recalls(serve, tmp_path, model, run):
    provider, store = serve(SMALL_TASK), tmp_path / "store.db"
    compaction = CompactionCapability(model(provider.url), window=6000, recall=True, store=store)
    prompts = {"system_prompt": "Be brief.", "instructions": "Be exact."}
    agent = Agent(model(provider.url), tools=[bash], capabilities=[compaction], **prompts)
    messages = run(agent, TASK)
    asked = [call.args_as_dict() for call in parts(messages, ToolCallPart)]
    commands = [arguments["command"] for arguments in asked if "command" in arguments]
    assert_small_task_done(provider, messages[-1].text, commands)
    body = provider.requests()[-1]["body"]
    said = body.get("messages") or body["input"]
    system = [body.get("system"), body.get("instructions")]
    system += [message for message in said if message.get("role") in ("system", "developer")]
    assert [json.dumps(system).count(prompt) for prompt in prompts.values()] == [1, 1]
    assert "ctxfold_file" not in json.dumps(body)

    # The history has every message, whole, and nothing of ours.
    results = [part.content for part in parts(messages, ToolReturnPart)]
    assert results[:16] == list(map(gauges, commands))
    assert FOLD not in text(messages)

    saved = ModelMessagesTypeAdapter.validate_json(ModelMessagesTypeAdapter.dump_json(messages))
    reader = Scripted(calls("recall", message=3), says())
    messages = awaited(agent, "And now?", message_history=saved, model=reader)
    assert FOLD in text(reader.sent[0])
    assert results[0] in text(messages[-2:])


@pytest.mark.parametrize("model", [chat, responses, anthropic])
def test_unusual_parts_stay_valid_through_folds(serve, model):
    provider = serve("--window 12000 --steps 16 --step-tokens 700 --signed-thinking")
    seen = []

    async def bash(command: str):
        seen.append(command)
        if len(seen) % 5 == 0:
            raise ModelRetry("The gauge is busy.")
        return [gauges(command) * 2, IMAGE] if len(seen) % 3 == 0 else {"out": gauges(command)}

    compaction = CompactionCapability(window=12_000)
    agent = Agent(model(provider.url), tools=[bash], capabilities=[compaction])
    assert awaited(agent, [TASK, IMAGE])[-1].text == "All 16 steps are done."
    assert_stable(provider)


def test_recall_gives_a_folded_result_byte_for_byte():
    history, model = work(30), Scripted(calls("recall", message=7), says())
    history[6].parts[0].content += '\n\t"naïve" \\ 水位  '
    agent = Agent(model, capabilities=[CompactionCapability(window=4000, recall=True)])
    messages = blocking(agent, message_history=history)
    assert "gauge 2 sample 14" not in text(model.sent[0])
    assert history[6].parts[0].content in text(messages[-2:])


def test_the_fold_does_not_name_a_recall_tool_that_is_not_offered():
    fold = text(sent_for(work(30)))
    assert FOLD in fold
    assert "`recall`" not in fold


def test_concurrent_runs_each_recall_their_own_history():
    arrived = []

    async def reply(messages, info):
        if "Message 7" in (newest := text(messages[-1:])):
            return says(newest)
        # Every run has made its request before any calls the tool.
        arrived.append(messages)
        while len(arrived) < 3:
            await asyncio.sleep(0)
        return calls("recall", message=7)

    compaction = CompactionCapability(window=4000, recall=True)
    agent = Agent(FunctionModel(reply), capabilities=[compaction])
    histories = [work(30, topic) for topic in ("valve", "pump", "tank")]

    async def run_all():
        return await asyncio.gather(*(agent.run(message_history=h) for h in histories))

    for history, result in zip(histories, asyncio.run(run_all()), strict=True):
        assert history[6].parts[0].content in result.output


def test_it_sees_what_a_capability_listed_after_it_has_redacted():
    def redacted(ctx, request):
        return replace(request, messages=work(30, "redacted") + request.messages[61:])

    model = Scripted(calls("recall", message=7), says())
    compaction = CompactionCapability(window=4000, recall=True)
    agent = Agent(model, capabilities=[compaction, Hooks(prepare_model_request=redacted)])
    awaited(agent, message_history=work(30, "secret"))
    assert "redacted 2 sample 14" in text(model.sent[1][-1:])
    assert "secret" not in text(model.sent[0] + model.sent[1])


def unusual_step():
    thinking = ThinkingPart("Hm.", id="rs_1", signature="sealed", provider_name="function")
    search = [
        NativeToolCallPart("web_search", {"query": "gauge"}, "search", provider_name="function"),
        NativeToolReturnPart("web_search", {"hits": 3}, "search", provider_name="function"),
    ]
    asked = [ToolCallPart("bash", "{not json", "bad"), ToolCallPart("look", {}, "picture")]
    results = [
        RetryPromptPart("Invalid JSON.", tool_name="bash", tool_call_id="bad"),
        ToolReturnPart("look", ["A gauge.", IMAGE], "picture"),
    ]
    return [
        ModelResponse([thinking, *search, TextPart("Looking."), *asked]),
        ModelRequest([*results, UserPromptPart(["Like this one?", IMAGE])]),
    ]


@pytest.mark.filterwarnings("ignore:`RetryPromptPart` is deprecated")
def test_kept_messages_are_sent_as_they_would_be_without_it():
    history, plain = work(40) + unusual_step(), Scripted(says())
    awaited(Agent(plain), message_history=history)
    model = Scripted(says())
    control = LoopControl(fold_at=12_000, cache_timing=False)
    compaction = CompactionCapability(window=100_000, control=control, strategy=LedgerCompaction(3))
    awaited(Agent(model, capabilities=[compaction]), message_history=history)
    assert FOLD in text(model.sent[0])
    # Pydantic AI adds a last part, with the time, to say that the history's tools are gone.
    kept, expected = (parts(each.sent[0])[-10:-1] for each in (model, plain))
    assert kept == expected
    assert kept[0] == history[-2].parts[0]


def test_a_long_reply_and_a_long_result_are_clipped_in_place():
    reply = ModelResponse([TextPart(LONG * 4, id="msg_1"), ToolCallPart("look", {}, "long")])
    result = ModelRequest([ToolReturnPart("look", LONG * 4, "long", outcome="failed")])
    *_, sent_reply, sent_result = sent_for([*work(2), reply, result])
    assert (sent_reply.parts[0].id, sent_reply.parts[1]) == ("msg_1", reply.parts[1])
    assert (sent_result.parts[0].tool_name, sent_result.parts[0].outcome) == ("look", "failed")
    assert 100 < len(text([sent_reply])) < len(LONG) * 2
    assert 100 < len(text([sent_result])) < len(LONG) * 2
    assert reply.parts[0].content == result.parts[0].content == LONG * 4


def test_an_abandoned_call_is_closed():
    history = [*work(1), calls("bash"), ModelRequest([UserPromptPart("Stop.")]), says()]
    *_, closed = parts(sent_for(history, prompt="Go on."), ToolReturnPart)
    assert (closed.tool_name, closed.outcome) == ("bash", "interrupted")


def test_system_prompts_survive_a_fold_and_passing_ones_do_not():
    history = work(30)
    history[4].parts += [
        SystemPromptPart("Use metres."),
        SystemPromptPart("Hurry.", scope="request"),
    ]
    history[-1].parts += [SystemPromptPart("Answer now.", scope="request")]
    sent = sent_for(history)
    assert sent[0].parts[0] == history[0].parts[0]
    counts = [text(sent).count(words) for words in (FOLD, "Use metres.", "Hurry.", "Answer now.")]
    assert counts == [1, 1, 0, 1]


def test_tools_and_instructions_that_were_loaded_survive_a_fold():
    def refund() -> str:
        """Refunds an order."""

    def weather() -> str:
        """Tells the weather."""

    def read(number: int) -> str:
        return step(number)[1]["content"]

    billing = Capability(
        id="billing",
        description="Bills.",
        instructions=LONG[:200],
        tools=[refund],
        defer_loading=True,
    )
    loads = [calls("load_capability", id="billing"), calls("search_tools", queries=["weather"])]
    model = Scripted(*loads, *(calls("read", number=n) for n in range(24)), says())
    tools = [read, Tool(weather, defer_loading=True)]
    agent = Agent(model, tools=tools, capabilities=[billing, CompactionCapability(window=4000)])
    awaited(agent, TASK)
    assert not {"refund", "weather"} & set(model.tools[0])
    assert {"refund", "weather"} <= set(model.tools[2]) == set(model.tools[-1])
    assert FOLD in text(model.sent[-1])
    assert LONG[:200] in text(model.sent[-1])


@pytest.mark.parametrize("on_change", ["append", "rewrite"])
def test_the_newest_instructions_survive_a_fold(on_change):
    done = []

    def read() -> str:
        done.append(len(done))
        return step(len(done))[1]["content"]

    model = Scripted(*(calls("read") for _ in range(24)), says())
    agent = Agent(model, tools=[read], capabilities=[CompactionCapability(window=4000)])
    agent.instructions(name="phase", on_change=on_change)(lambda: f"Phase {min(len(done), 3)}.")
    awaited(agent, TASK)
    last = model.sent[-1]
    said = f"{last[-1].instructions}\n{text(last)}"
    assert FOLD in said
    assert re.findall(r"Phase (\d)", said)[-1] == "3"
    assert "Phase 2" not in said


class Report(BaseModel):
    gauges: int


def test_an_output_tool_is_retried_and_answered_after_a_fold():
    model = Scripted(calls("final_result", gauges="many"), calls("final_result", gauges=30), says())
    agent = Agent(model, output_type=Report, capabilities=[CompactionCapability(window=4000)])
    result = agent.run_sync(message_history=work(30))
    assert result.output == Report(gauges=30)
    assert model.sent[1][-1].parts[0].outcome == "retried"
    agent.run_sync("Thanks.", message_history=result.all_messages(), output_type=str)
    assert [parts(sent)[:2] for sent in model.sent] == [parts(model.sent[0])[:2]] * 3


@pytest.mark.parametrize(
    "fields",
    [{}, {"instructions": LONG}, {"tools": [Tool(bash, description=LONG)]}],
    ids=lambda fields: next(iter(fields), "nothing"),
)
def test_all_that_the_request_holds_is_counted(fields):
    model = Scripted(says())
    agent = Agent(model, capabilities=[CompactionCapability(window=4000)], **fields)
    awaited(agent, message_history=work(7))
    assert (FOLD in text(model.sent[0])) == bool(fields)


@pytest.mark.parametrize(("reported", "folds"), [(2400, False), (3900, True)])
def test_reported_usage_anchors_the_count(reported, folds):
    model = Scripted(says(usage=RequestUsage(input_tokens=reported, output_tokens=1)), says())
    agent = Agent(model, capabilities=[CompactionCapability(window=4000)])
    awaited(agent, "Really?", message_history=awaited(agent, message_history=work(7)))
    assert (FOLD in text(model.sent[1])) == folds


@pytest.mark.parametrize("reason", ["stop", "length"])
def test_a_summary_is_used_unless_it_was_cut_off(reason, caplog):
    writer, model = Scripted(says(SUMMARY, finish_reason=reason)), Scripted(says())
    agent = Agent(model, capabilities=[CompactionCapability(writer, window=4000)])
    awaited(agent, message_history=work(14))
    assert FOLD in text(model.sent[0])
    assert (SUMMARY in text(model.sent[0])) == ("cut off" not in caplog.text) == (reason == "stop")


def test_a_history_that_the_provider_holds_is_left_alone():
    for settings in {"openai_conversation_id": "conv"}, {"openai_previous_response_id": "resp"}:
        assert len(sent_for(work(30), model_settings=settings)) == 61
    history = work(30)
    history[1].parts.insert(0, CompactionPart("Earlier.", provider_name="function"))
    assert FOLD not in text(sent_for(history))


def test_a_request_that_cannot_be_compacted_is_sent_as_it_is(caplog):
    assert len(sent_for(work(1), instructions=LONG * 4)) == 3
    assert "left a request as it was" in caplog.text
    caplog.clear()
