"""Real agents of the OpenAI Agents SDK."""

import asyncio
import json
from dataclasses import replace

import httpx2
import pytest
from agents import (
    Agent,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    RunConfig,
    Runner,
    SQLiteSession,
    Usage,
    function_tool,
    set_tracing_disabled,
    trace,
)
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from histories import (
    LONG,
    SMALL_TASK,
    SUMMARY,
    TASK,
    assert_small_task_done,
    gauges,
    is_folded,
    step,
)
from openai import AsyncOpenAI
from pydantic import Field, create_model

from ctxfold.openai_agents import CompactionFilter

set_tracing_disabled(True)


@function_tool
async def bash(command: str) -> str:
    """Runs a command."""
    return gauges(command)


def client(url):
    return AsyncOpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=0)


def responses(url):
    return OpenAIResponsesModel("test-model", client(url))


def chat(url):
    return OpenAIChatCompletionsModel("test-model", client(url))


def options(compaction, **more):
    return {"run_config": RunConfig(call_model_input_filter=compaction), "max_turns": 50, **more}


def blocking(agent, items, compaction, **more):
    return Runner.run_sync(agent, items, **options(compaction, **more))


def awaited(agent, items, compaction, **more):
    return asyncio.run(Runner.run(agent, items, **options(compaction, **more)))


def streamed(agent, items, compaction, **more):
    async def stream():
        result = Runner.run_streamed(agent, items, **options(compaction, **more))
        async for _ in result.stream_events():
            pass
        return result

    return asyncio.run(stream())


def work(steps, topic="gauge"):
    """The result of step n is message 2n + 3."""
    items = [{"role": "user", "content": TASK}]
    for reply, result in (step(number, topic) for number in range(steps)):
        [call] = reply["tool_calls"]
        items.append({"type": "function_call", "call_id": call["id"], **call["function"]})
        output = result["content"]
        items.append({"type": "function_call_output", "call_id": call["id"], "output": output})
    return items


def says(text="Done."):
    return [assistant_message(text)]


def calls(name, **arguments):
    return [function_call(name, arguments, call_id=f"call_{name}")]


def scripted(*steps, **fields):
    return Agent(fields.pop("name", "worker"), model=ScriptedModel(steps), **fields)


def sent(agent, call=-1):
    return agent.model.calls[call].input


def newest_result(agent):
    return sent(agent)[-1]["output"]


@pytest.mark.parametrize(("model", "run"), [(responses, streamed), (chat, blocking)])
def test_an_agent_finishes_and_recalls(serve, tmp_path, model, run):
    provider = serve(SMALL_TASK)
    compaction = CompactionFilter(model(provider.url), window=6000, store=tmp_path / "store.db")
    tools, session = [bash, compaction.recall_tool], SQLiteSession("gauges")
    agent = Agent("worker", instructions="Be brief.", model=model(provider.url), tools=tools)
    result = run(agent, TASK, compaction, hooks=compaction.hooks, session=session)
    items = result.to_input_list()
    commands = [json.loads(i["arguments"])["command"] for i in items if i.get("name") == "bash"]
    assert_small_task_done(provider, result.final_output, commands)

    # The result and the session have every item, whole, and nothing of ours.
    outputs = [item["output"] for item in items if "output" in item]
    assert outputs[:16] == list(map(gauges, commands))
    assert not is_folded(items)
    number = next(n for n, item in enumerate(items, 1) if "output" in item)
    reader = scripted(calls("recall", message=number), says(), tools=tools)
    run(reader, "And the first?", compaction, session=session)
    assert is_folded(sent(reader, 0))
    assert outputs[0] in newest_result(reader)


@pytest.mark.parametrize("run", [blocking, awaited, streamed])
def test_recall_gives_a_folded_result_byte_for_byte(run):
    compaction, history = CompactionFilter(window=4000), work(30)
    history[6]["output"] += '\n\t"naïve" \\ 水位  '
    agent = scripted(calls("recall", message=7), says(), tools=[compaction.recall_tool])
    run(agent, history, compaction)
    assert "gauge 2 sample 14" not in json.dumps(sent(agent, 0))
    assert history[6]["output"] in newest_result(agent)


def test_concurrent_runs_each_recall_their_own_history():
    compaction, arrived = CompactionFilter(window=4000), []

    async def reply(call):
        if "Message 7" in (newest := call.input[-1]["output"]):
            return says(newest)
        # Every run has passed the filter before any calls the tool.
        arrived.append(call)
        while len(arrived) < 3:
            await asyncio.sleep(0)
        return calls("recall", message=7)

    agent = scripted(*[ModelStep.respond(reply)] * 6, tools=[compaction.recall_tool])
    histories = [work(30, topic) for topic in ("valve", "pump", "tank")]

    async def run_all():
        with trace("all"):
            runs = (Runner.run(agent, history, **options(compaction)) for history in histories)
            return await asyncio.gather(*runs)

    for history, result in zip(histories, asyncio.run(run_all()), strict=True):
        assert history[6]["output"] in result.final_output


@pytest.mark.parametrize("config", [None, RunConfig()], ids=["same filter", "no filter"])
def test_an_agent_used_as_a_tool_and_its_caller_do_not_recall_each_other(config):
    compaction, history = CompactionFilter(window=4000), work(30)
    inner = scripted(calls("recall", query="gauge"), says(), tools=[compaction.recall_tool])
    tools = [inner.as_tool("ask", "Asks.", run_config=config), compaction.recall_tool]
    outer = scripted(calls("ask", input="Hello.") + calls("recall", message=7), says(), tools=tools)
    awaited(outer, history, compaction)
    assert "within its limits" not in newest_result(inner)
    assert history[6]["output"] in newest_result(outer)


def test_a_resumed_run_does_not_recall_the_run_before_it_in_the_task():
    compaction = CompactionFilter(window=4000)
    tools = [replace(compaction.recall_tool, needs_approval=True), bash]
    other_run = [calls("bash", command="Nothing."), says()]
    agent = scripted(calls("recall", message=7), *other_run, says(), tools=tools)

    async def interleave():
        with trace("both"):
            paused = await Runner.run(agent, work(30), **options(compaction))
            await Runner.run(agent, work(30, "secret"), **options(compaction))
            state = paused.to_state()
            state.approve(paused.interruptions[0])
            await Runner.run(agent, state, **options(compaction))

    asyncio.run(interleave())
    assert newest_result(agent).startswith("Error: the history of this run is not available")


def test_the_fold_names_recall_only_to_an_agent_that_has_it():
    compaction = CompactionFilter(window=4000)
    disabled = replace(compaction.recall_tool, is_enabled=lambda context, agent: False)
    second = scripted(says(), name="second", tools=[disabled])
    first = scripted(calls("transfer_to_second"), tools=[compaction.recall_tool], handoffs=[second])
    awaited(first, work(30), compaction)
    assert "`recall`" in json.dumps(sent(first))
    assert is_folded(sent(second))
    assert "`recall`" not in json.dumps(sent(second))


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"instructions": LONG},
        {"tools": [replace(bash, description=LONG)]},
        {"handoffs": [Agent("other", handoff_description=LONG)]},
        {"output_type": create_model("Report", gap=(int, Field(description=LONG)))},
    ],
    ids=lambda fields: next(iter(fields), "nothing"),
)
def test_all_that_the_request_holds_is_counted(fields):
    agent = scripted(says('{"gap": 1}'), **fields)
    awaited(agent, work(7), CompactionFilter(window=4000))
    assert is_folded(sent(agent)) == bool(fields)


@pytest.mark.parametrize("run", [awaited, streamed])
@pytest.mark.parametrize(("reported", "folds"), [(2400, False), (3900, True)])
def test_the_hooks_anchor_the_count(run, reported, folds):
    compaction = CompactionFilter(window=4000)
    usage = Usage(requests=1, input_tokens=reported)
    agent = scripted(ModelStep(calls("recall"), usage), says(), tools=[compaction.recall_tool])
    run(agent, work(7), compaction, hooks=compaction.hooks)
    assert (is_folded(sent(agent, 0)), is_folded(sent(agent, 1))) == (False, folds)


@pytest.mark.parametrize("run", [awaited, streamed])
@pytest.mark.parametrize("steps", [0, 30], ids=["short input", "folded input"])
@pytest.mark.parametrize("held", [{"previous_response_id": "resp"}, {"conversation_id": "conv"}])
def test_a_provider_that_holds_the_history_gets_only_the_new_results(run, steps, held):
    compaction = CompactionFilter(window=4000)
    script = [calls("recall", message=1), calls("bash", command="Nothing."), says()]
    agent = scripted(*script, tools=[bash, compaction.recall_tool])
    history = work(steps)
    if steps:
        history[-1]["output"] = LONG * 4
    run(agent, history, compaction, **held)
    assert is_folded(sent(agent, 0)) == bool(steps)
    later = [(item["type"], item["call_id"]) for item in sent(agent, 1) + sent(agent, 2)]
    assert later == [("function_call_output", "call_recall"), ("function_call_output", "call_bash")]


@pytest.mark.parametrize(
    ("items", "instructions"),
    [([{"type": "item_reference", "id": "msg_1"}, *work(30)], None), (work(1), LONG * 4)],
    ids=["a reference", "no room"],
)
def test_a_request_that_cannot_be_compacted_is_sent_as_it_is(items, instructions, caplog):
    agent = scripted(says(), instructions=instructions)
    awaited(agent, items, CompactionFilter(window=4000))
    assert sent(agent) == items
    assert "left a request as it was" in caplog.text


@pytest.mark.parametrize("arguments", ["[7]", "{", '{"message": "seven"}'])
def test_bad_arguments_to_recall_are_answered(arguments):
    compaction = CompactionFilter(window=4000)
    call = function_call("recall", arguments, call_id="bad")
    agent = scripted([call], says(), tools=[compaction.recall_tool])
    awaited(agent, TASK, compaction)
    assert newest_result(agent).startswith("Error: ")


def replying(model, body):
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, json=body))
    http = httpx2.AsyncClient(transport=transport)
    return model("m", AsyncOpenAI(base_url="http://127.0.0.1", api_key="dummy", http_client=http))


def chat_summary(is_cut):
    message = {"role": "assistant", "content": SUMMARY}
    choice = {"index": 0, "message": message, "finish_reason": "length" if is_cut else "stop"}
    return replying(OpenAIChatCompletionsModel, {"id": "reply", "choices": [choice]})


def responses_summary(is_cut):
    status, output = "incomplete" if is_cut else "completed", [says(SUMMARY)[0].model_dump()]
    return replying(OpenAIResponsesModel, {"id": "reply", "status": status, "output": output})


def other_summary(is_cut):
    def reply(call):
        tokens = call.model_settings.max_tokens if is_cut else 10
        return ModelStep(says(SUMMARY), Usage(requests=1, output_tokens=tokens))

    return ScriptedModel([ModelStep.respond(reply)] * 4)


@pytest.mark.parametrize("is_cut", [False, True])
@pytest.mark.parametrize("model", [chat_summary, responses_summary, other_summary])
def test_a_summary_is_used_unless_it_was_cut_off(model, is_cut, caplog):
    agent = scripted(says())
    awaited(agent, work(14), CompactionFilter(model(is_cut), window=4000))
    assert is_folded(sent(agent))
    assert (SUMMARY in json.dumps(sent(agent))) != is_cut
    assert ("without a new summary" in caplog.text) == is_cut


def test_a_store_spares_a_new_filter_the_summary(tmp_path):
    for model in other_summary(is_cut=False), ScriptedModel([]):
        agent = scripted(says())
        awaited(agent, work(14), CompactionFilter(model, window=4000, store=tmp_path / "store.db"))
        assert SUMMARY in json.dumps(sent(agent))
