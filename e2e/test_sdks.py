"""The official SDKs talk through the proxy: to a real server, and through a scripted tool task."""

import json
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
import servers
from anthropic import Anthropic
from anthropic import BadRequestError as AnthropicRefusal
from google import genai
from google.genai import types
from llama_server import Llama
from openai import BadRequestError as OpenAIRefusal
from openai import OpenAI

Messages = list[dict[str, Any]]
CAP = 16
MODEL = "test-model"


def openai(url: str) -> OpenAI:
    return OpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=0)


def anthropic(url: str) -> Anthropic:
    return Anthropic(base_url=url, api_key="dummy", max_retries=0)


def ask_chat(url: str, model: str, messages: Messages, stream: bool) -> str:
    request = {"model": model, "messages": messages, "max_tokens": CAP}
    with openai(url) as client:
        if not stream:
            return client.chat.completions.create(**request).choices[0].message.content
        chunks = client.chat.completions.create(**request, stream=True)
        return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)


def ask_responses(url: str, model: str, messages: Messages, stream: bool) -> str:
    items = [{"type": "message", **message} for message in messages]
    request = {"model": model, "input": items, "max_output_tokens": CAP, "store": False}
    with openai(url) as client:
        if not stream:
            return client.responses.create(**request).output_text
        events = client.responses.create(**request, stream=True)
        return "".join(e.delta for e in events if e.type == "response.output_text.delta")


def ask_anthropic(url: str, model: str, messages: Messages, stream: bool) -> str:
    request = {"model": model, "messages": messages, "max_tokens": CAP}
    with anthropic(url) as client:
        if not stream:
            return client.messages.create(**request).content[0].text
        with client.messages.stream(**request) as events:
            return events.get_final_text()


def log_of(week: int) -> str:
    """About 230 tokens."""
    return " ".join(
        f"In week {week}, bed {bed} gave {(week * 37 + bed * 11) % 90 + 10} kilos of beans."
        for bed in range(1, 14)
    )


@pytest.mark.parametrize("ask", [ask_chat, ask_responses, ask_anthropic])
def test_a_conversation_goes_on_past_a_real_window(
    ctxfold: Path, small_llama: Llama, tmp_path: Path, ask: Callable[..., str]
) -> None:
    llama, messages = small_llama, []
    # No window is given, so it has to come from the server.
    with servers.proxy(ctxfold, llama.base_url, tmp_path / "proxy.log") as proxy:
        for week in range(1, 7):
            messages.append({"role": "user", "content": log_of(week)})
            # The model reads slowly, so it is spared the weeks that only fill the window.
            reply = "Noted."
            if week in (1, 5, 6):
                reply = ask(proxy.url, llama.model, messages, stream=week == 5)
                assert reply.strip()
            messages.append({"role": "assistant", "content": reply})
        assert proxy.count("folds") >= 1
        assert proxy.count("overflows") == 0

    # The last two requests, one of them streamed, were too long for the server itself.
    with pytest.raises((OpenAIRefusal, AnthropicRefusal), match="exceeds the available context"):
        ask(llama.base_url, llama.model, messages[:-3], stream=False)


SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}
TASK = {"role": "user", "content": "Read every gauge."}


def shell(arguments: dict[str, str]) -> str:
    return subprocess.check_output(arguments["command"], shell=True, text=True)


def work_in_chat(url: str) -> str:
    messages = [TASK]
    tools = [{"type": "function", "function": {"name": "bash", "parameters": SCHEMA}}]
    with openai(url) as client:
        while True:
            reply = client.chat.completions.create(model=MODEL, messages=messages, tools=tools)
            message = reply.choices[0].message
            if not message.tool_calls:
                return message.content
            [call] = message.tool_calls
            output = shell(json.loads(call.function.arguments))
            messages += [message, {"role": "tool", "tool_call_id": call.id, "content": output}]


def work_in_responses(url: str) -> str:
    items = [TASK]
    tools = [{"type": "function", "name": "bash", "parameters": SCHEMA}]
    with openai(url) as client:
        while True:
            with client.responses.stream(model=MODEL, input=items, tools=tools) as events:
                reply = events.get_final_response()
            call = reply.output[-1]
            if call.type != "function_call":
                return reply.output_text
            output = shell(json.loads(call.arguments))
            result = {"type": "function_call_output", "call_id": call.call_id, "output": output}
            items += [*reply.output, result]


def work_in_anthropic(url: str) -> str:
    messages = [TASK]
    tools = [{"name": "bash", "input_schema": SCHEMA}]
    request = {"model": MODEL, "max_tokens": 1000, "tools": tools, "thinking": {"type": "adaptive"}}
    with anthropic(url) as client:
        while True:
            with client.messages.stream(messages=messages, **request) as events:
                content = events.get_final_message().content
            call = content[-1]
            if call.type != "tool_use":
                return call.text
            result = {"type": "tool_result", "tool_use_id": call.id, "content": shell(call.input)}
            messages += [
                {"role": "assistant", "content": content},
                {"role": "user", "content": [result]},
            ]


def work_in_gemini(url: str, stream: bool = False) -> str:
    bash = types.FunctionDeclaration(name="bash", parameters_json_schema=SCHEMA)
    config = {"tools": [types.Tool(function_declarations=[bash])], "thinking_config": {}}
    with genai.Client(api_key="dummy", http_options={"base_url": url}) as client:
        chat, message = client.chats.create(model=MODEL, config=config), TASK["content"]
        while True:
            chunks = (
                list(chat.send_message_stream(message)) if stream else [chat.send_message(message)]
            )
            calls = [call for chunk in chunks for call in chunk.function_calls or []]
            if not calls:
                return "".join(chunk.text or "" for chunk in chunks)
            [call] = calls
            output = {"result": shell(call.args)}
            message = types.Part.from_function_response(name=call.name, response=output)


def work_in_gemini_streamed(url: str) -> str:
    return work_in_gemini(url, stream=True)


@pytest.mark.parametrize(
    "work",
    [work_in_chat, work_in_responses, work_in_anthropic, work_in_gemini, work_in_gemini_streamed],
)
@pytest.mark.parametrize(
    "flags",
    [[], ["--unlisted", "--summary", "500"], ["--summary", "blank"], ["--summary", "slow"]],
    ids=["plain", "unlisted", "blank", "slow"],
)
def test_a_tool_loop_takes_no_step_twice(
    ctxfold: Path, provider_bin: Path, tmp_path: Path, work: Callable[[str], str], flags: list[str]
) -> None:
    task = ["--window", "8000", "--steps", "30", "--step-tokens", "600", "--signed-thinking"]
    large = ["--large-step", "20", "--large-tokens", "9000"]
    with (
        servers.provider(provider_bin, *task, *large, *flags) as provider,
        servers.proxy(ctxfold, provider.url, tmp_path / "proxy.log") as proxy,
    ):
        assert work(proxy.url) == "All 30 steps are done."
        stats = provider.stats()
    assert stats["turns"] == 31
    assert stats["invalid"] == []
    assert stats["folds"] >= 3
    assert "Read every gauge." in stats["last_fold"]
    if "--unlisted" in flags:
        assert stats["refusals"] >= 1
