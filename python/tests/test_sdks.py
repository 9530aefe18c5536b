"""Loops written with the official SDKs, which keep the SDKs' own objects in their history."""

import json
from datetime import date
from types import MappingProxyType

import pytest
from anthropic import Anthropic, beta_tool
from google import genai
from google.genai import types
from histories import TASK, assert_finished, is_folded, shell
from openai import OpenAI, omit

from ctxfold import Compactor, recall_tool

MODEL = "test-model"
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}


def plain(view):
    return json.loads(json.dumps(view))


def work_in_chat(url, compactor):
    history, usage = [{"role": "user", "content": TASK}], None
    bash = {"type": "function", "function": {"name": "bash", "parameters": SCHEMA}}
    tools = [bash, recall_tool("chat")]
    with OpenAI(base_url=f"{url}/v1", api_key="dummy") as client:
        while True:
            view = plain(compactor.view(history, tools=tools, usage=usage))
            reply = client.chat.completions.create(model=MODEL, messages=view, tools=tools)
            message, usage = reply.choices[0].message, reply.usage
            if not message.tool_calls:
                return history
            [call] = message.tool_calls
            output = shell(**json.loads(call.function.arguments))
            history += [message, {"role": "tool", "tool_call_id": call.id, "content": output}]


def work_in_responses(url, compactor):
    history, usage = [{"role": "user", "content": TASK}], None
    tools = [{"type": "function", "name": "bash", "parameters": SCHEMA}, recall_tool("responses")]
    request = {"model": MODEL, "tools": tools, "instructions": "Be brief."}
    with OpenAI(base_url=f"{url}/v1", api_key="dummy") as client:
        while True:
            view = plain(compactor.view(history, system="Be brief.", tools=tools, usage=usage))
            with client.responses.stream(input=view, **request) as events:
                reply = events.get_final_response()
            call, usage = reply.output[-1], reply.usage
            if call.type != "function_call":
                return history
            output = shell(**json.loads(call.arguments))
            result = {"type": "function_call_output", "call_id": call.call_id, "output": output}
            history += [*reply.output, result]


def work_in_anthropic(url, compactor):
    history, usage = [{"role": "user", "content": TASK}], None
    tools = [{"name": "bash", "input_schema": SCHEMA}, recall_tool("anthropic")]
    fixed = {"system": "Be brief.", "tools": tools}
    request = {"model": MODEL, "max_tokens": 1000, "thinking": {"type": "adaptive"}, **fixed}
    with Anthropic(base_url=url, api_key="dummy") as client:
        while True:
            view = plain(compactor.view(history, usage=usage, **fixed))
            with client.messages.stream(messages=view, **request) as events:
                reply = events.get_final_message()
            call, usage = reply.content[-1], reply.usage
            if call.type != "tool_use":
                return history
            result = {"type": "tool_result", "tool_use_id": call.id, "content": shell(**call.input)}
            # Users append either the reply or its blocks.
            turn = (
                reply if len(history) % 4 == 1 else {"role": "assistant", "content": reply.content}
            )
            history += [turn, {"role": "user", "content": [result]}]


def work_in_gemini(url, compactor):
    history, usage = [types.UserContent(TASK)], None
    bash = types.FunctionDeclaration(name="bash", parameters_json_schema=SCHEMA)
    tools = [types.Tool(function_declarations=[bash]), recall_tool("gemini")]
    config = {"system_instruction": "Be brief.", "tools": tools, "thinking_config": {}}
    with genai.Client(api_key="dummy", http_options={"base_url": url}) as client:
        while True:
            view = plain(compactor.view(history, system="Be brief.", tools=tools, usage=usage))
            reply = client.models.generate_content(model=MODEL, contents=view, config=config)
            usage = reply.usage_metadata
            if not reply.function_calls:
                return history
            [call] = reply.function_calls
            output = {"result": shell(**call.args)}
            result = types.Part.from_function_response(name=call.name, response=output)
            history += [reply.candidates[0].content, types.UserContent(result)]


@pytest.mark.parametrize(
    "work", [work_in_chat, work_in_responses, work_in_anthropic, work_in_gemini]
)
def test_a_tool_loop_with_signed_thinking_runs_past_the_window(serve, work):
    task = "--steps 30 --step-tokens 600 --large-step 20 --large-tokens 9000"
    provider = serve(f"--window 8000 --signed-thinking {task}")
    with OpenAI(base_url=f"{provider.url}/v1", api_key="dummy") as client:

        def summarise(prompt):
            messages = [{"role": "user", "content": prompt}]
            return client.responses.create(model=MODEL, input=messages).output_text

        compactor = Compactor(8000, llm=summarise)
        history = work(provider.url, compactor)
    stats = assert_finished(provider, 30)
    assert "Goal: read" in stats["last_fold"]
    assert "`recall`" in stats["last_fold"]
    assert "gauge_2 sample 1:" in compactor.recall(history, "gauge_2 sample 1:")


def test_other_values_that_the_sdks_take_are_taken():
    message = MappingProxyType({"role": "user", "content": TASK, "sent": date(2020, 1, 2)})
    view = Compactor(4000).view([message], system=omit, tools=omit)
    assert view == [{"role": "user", "content": TASK, "sent": "2020-01-02"}]


def test_a_decorated_tool_is_counted():
    @beta_tool(description="Mind the gauges. " * 300)
    def read(gauge: int) -> str:
        return "fine"

    history = [{"role": role, "content": "Fine. " * 150} for role in ["user", "assistant"] * 4]
    assert not is_folded(Compactor(4000).view(history))
    assert is_folded(Compactor(4000).view(history, tools=[read]))
