"""`ctxfold compact` rescues a conversation that a real server refuses as too long."""

import json
import subprocess
from pathlib import Path
from typing import Any

import pytest
from llama_server import Llama

CROPS = ["beans", "carrots", "leeks", "onions", "peas", "potatoes", "radishes", "squash"]
MONTHS = ["March", "April", "May"]


def long_request(llama: Llama) -> dict[str, Any]:
    """A conversation of about 2,600 tokens."""
    messages = [{"role": "system", "content": "You help to plan a community garden."}]
    for bed in range(1, 27):
        crop, month = CROPS[bed % len(CROPS)], MONTHS[bed % len(MONTHS)]
        question = (
            f"Bed {bed} is {bed % 5 + 2} metres long and gets {bed % 4 + 4} hours of sun a day. "
            f"The volunteers would like to grow {crop} there. When should we start, "
            "and what does the soil need?"
        )
        answer = (
            f"Sow the {crop} in bed {bed} in {month}, once the ground has dried. Dig in "
            f"{bed % 3 + 1} bags of compost a week before, water in the morning, "
            "and cover the rows with a net until the seedlings are strong."
        )
        messages += [
            {"role": "user", "content": question},
            {"role": "assistant", "content": answer},
        ]
    messages.append({"role": "user", "content": "Which bed did we plan first?"})
    return {"model": llama.model, "max_tokens": 16, "messages": messages}


def test_the_converted_model_answers_sensibly(llama: Llama) -> None:
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    status, reply = llama.chat({"messages": messages, "max_tokens": 32, "temperature": 0})
    assert status == 200, reply
    assert "Paris" in reply["choices"][0]["message"]["content"]
    assert reply["choices"][0]["finish_reason"] == "stop"


def test_the_server_refuses_the_whole_conversation(llama: Llama) -> None:
    status, reply = llama.chat(long_request(llama))
    assert status == 400, reply
    assert reply["error"]["type"] == "exceed_context_size_error"
    assert reply["error"]["n_ctx"] == llama.window
    assert 2500 < reply["error"]["n_prompt_tokens"] < 2700


@pytest.mark.parametrize("flags", [[], ["--strategy", "simple"]], ids=["default", "simple"])
def test_the_server_accepts_the_compacted_conversation(
    ctxfold: Path, llama: Llama, tmp_path: Path, flags: list[str]
) -> None:
    request = long_request(llama)
    file = tmp_path / "request.json"
    file.write_text(json.dumps(request))

    summariser = ["--base-url", f"{llama.base_url}/v1", "--model", llama.model]
    run = subprocess.run(
        [ctxfold, "compact", file, *summariser, *flags], capture_output=True, text=True, timeout=900
    )
    assert run.returncode == 0, run.stderr
    summaries = [line for line in run.stderr.splitlines() if line.startswith("Summary:")]
    assert len(summaries) == 1, run.stderr
    assert f"written by {llama.model}" in summaries[0]

    compacted = json.loads(run.stdout)
    assert compacted["messages"][0] == request["messages"][0]
    assert compacted["messages"][-1] == request["messages"][-1]
    status, reply = llama.chat(compacted)
    assert status == 200, reply
    assert reply["usage"]["prompt_tokens"] + request["max_tokens"] <= llama.window
