"""Real LangChain agents, with a window of 32,000."""

import asyncio
import json

import pytest
from histories import FOLD, SUMMARY, TASK, assert_finished, shell, work
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, convert_to_messages
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI

from ctxfold.langchain import CompactionMiddleware

WINDOW = 32_000
START = {"messages": [{"role": "user", "content": TASK}]}


@tool
def bash(command: str) -> str:
    """Runs a command."""
    return shell(command)


def openai(url, **options):
    return ChatOpenAI(
        model="test-model", base_url=f"{url}/v1", api_key="dummy", max_retries=0, **options
    )


def responses(url):
    return openai(url, use_responses_api=True)


def anthropic(url, **options):
    options |= {"max_tokens": 2000, "thinking": {"type": "adaptive"}}
    return ChatAnthropic(model="test-model", base_url=url, api_key="dummy", **options)


def anthropic_in_standard_blocks(url):
    return anthropic(url, output_version="v1")


def agent_of(model):
    middleware = [CompactionMiddleware(model, window=WINDOW)]
    return create_agent(model, [bash], system_prompt="Be brief.", middleware=middleware)


def blocking(agent, start=START):
    return agent.invoke(start)["messages"]


def awaited(agent, start=START):
    return asyncio.run(agent.ainvoke(start))["messages"]


@pytest.mark.parametrize("run", [blocking, awaited])
@pytest.mark.parametrize(
    ("flags", "has_summary"),
    [
        ("", True),
        ("--large-step 9 --large-tokens 40000", True),
        ("--summary blank", False),
        ("--summary 500", False),
    ],
    ids=["32 steps", "40k result", "blank summary", "summariser 500"],
)
def test_an_agent_finishes(serve, run, flags, has_summary):
    provider = serve(f"--steps 32 {flags}")
    messages = run(agent_of(openai(provider.url)))
    assert messages[-1].text == "All 32 steps are done."
    assert ("Goal: read" in assert_finished(provider, 32)["last_fold"]) == has_summary

    # The state has every message, whole, and nothing of ours.
    assert len(messages) == 2 + 2 * 32
    assert not any(FOLD in message.text for message in messages)
    assert messages[18].text == shell(**messages[17].tool_calls[0]["args"])
    assert "ctxfold_origin" not in json.dumps(provider.requests())


@pytest.mark.parametrize("model", [responses, anthropic, anthropic_in_standard_blocks])
def test_an_agent_with_signed_reasoning_finishes(serve, model):
    provider = serve("--steps 32 --signed-thinking --large-step 9 --large-tokens 40000")
    assert blocking(agent_of(model(provider.url)))[-1].text == "All 32 steps are done."
    assert_finished(provider, 32)


def test_summaries_stay_out_of_the_stream(serve):
    provider = serve("--steps 24")
    chunks = agent_of(openai(provider.url)).stream(START, stream_mode="messages")
    said = "".join(chunk.text for chunk, _ in chunks if isinstance(chunk, AIMessage))
    assert said == "All 24 steps are done."
    assert provider.stats()["summaries"] >= 1


@pytest.mark.parametrize("model", [openai, responses, anthropic])
def test_huge_arguments_are_clipped_and_an_abandoned_call_is_closed(serve, model):
    provider = serve("--steps 0")
    call = {"id": "big", "name": "bash", "args": {"command": "echo one two three\n" * 9000}}
    history = [
        HumanMessage(TASK),
        AIMessage(
            [{"type": "tool_call", **call}],
            tool_calls=[call],
            response_metadata={"output_version": "v1"},
        ),
        ToolMessage("ok", tool_call_id="big"),
    ]
    agent = agent_of(model(provider.url))
    blocking(agent, {"messages": history})
    abandoned = AIMessage("", tool_calls=[{"id": "lost", "name": "bash", "args": {}}])
    blocking(agent, {"messages": [HumanMessage(TASK), abandoned, HumanMessage("Go on.")]})
    clipped, closed = (r for r in provider.requests() if r["purpose"] == "Step")
    assert (clipped["outcome"], closed["outcome"]) == ("Accepted", "Accepted")
    assert "echo one two three" in json.dumps(clipped)
    assert "interrupted" in json.dumps(closed)


class Scripted(GenericFakeChatModel):
    seen: list = []

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *arguments, **options):
        self.seen.append(messages)
        return super()._generate(messages, *arguments, **options)


@pytest.mark.parametrize("run", [blocking, awaited])
def test_the_recall_tool_reads_the_state(run):
    call = {"id": "again", "name": "recall", "args": {"message": 7}}
    model = Scripted(messages=iter([AIMessage("", tool_calls=[call]), "Done."]))
    agent = create_agent(model, middleware=[CompactionMiddleware(window=4000, recall=True)])
    history = work(30)
    messages = run(agent, {"messages": convert_to_messages(history)})
    assert "`recall`" in model.seen[0][1].text
    assert history[7]["content"] in messages[-2].text


def test_a_summary_that_was_cut_off_is_not_used(caplog):
    cut = AIMessage(SUMMARY, response_metadata={"finish_reason": "length"})
    middleware = CompactionMiddleware(Scripted(messages=iter([cut])), window=4000)
    model = Scripted(messages=iter(["Done."]))
    blocking(create_agent(model, middleware=[middleware]), {"messages": work(14)})
    assert model.seen[0][1].text.startswith(FOLD)
    assert SUMMARY not in model.seen[0][1].text
    assert "cut off" in caplog.text


@pytest.mark.parametrize(("reported", "folds"), [(2400, False), (3900, True)])
def test_reported_usage_anchors_the_count(reported, folds):
    usage = {"input_tokens": reported, "output_tokens": 1, "total_tokens": reported + 1}
    model = Scripted(messages=iter([AIMessage("Done.", usage_metadata=usage), "Yes."]))
    agent = create_agent(model, middleware=[CompactionMiddleware(window=4000)])
    messages = blocking(agent, {"messages": work(7)})
    blocking(agent, {"messages": [*messages, HumanMessage("Really?")]})
    assert any(FOLD in message.text for message in model.seen[1]) == folds
