"""How time and memory grow with the input. Run it by name, with a release build and `-s`."""

import json
import re
import subprocess
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import pytest
import servers
import usage

MIB = 1 << 20
Message = dict[str, Any]


def step(number: int, command: str, output: str, said: str = "Next.") -> list[Message]:
    function = {"name": "bash", "arguments": json.dumps({"command": command})}
    call = {"id": f"call_{number}", "type": "function", "function": function}
    return [
        {"role": "assistant", "content": said, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": output},
    ]


def work(steps: int, lines: int = 20) -> list[Message]:
    """Each command names a file that an earlier step listed, so that a replay has reuse to find."""
    messages: list[Message] = [{"role": "user", "content": "Check every unit."}]
    for n in range(steps):
        output = "".join(f"src/unit_{n}.rs: part {line} is in order\n" for line in range(lines))
        messages += step(n, f"check src/unit_{max(n - 9, 0)}.rs", output)
    return messages


@pytest.mark.parametrize("window", ["32k", "1m"])
@pytest.mark.parametrize("command", ["replay", "report -o -"])
def test_time(ctxfold: Path, command: str, window: str) -> None:
    """Valgrind counts instructions, which other work on the machine does not change."""
    counter = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=/dev/null"]

    def billions(steps: int) -> float:
        arguments = [*counter, str(ctxfold), *command.split(), "-", "--window", window]
        given = json.dumps(work(steps))
        done = subprocess.run(arguments, input=given, capture_output=True, text=True, check=True)
        (count,) = re.findall(r"I +refs: +([\d,]+)", done.stderr)
        return int(count.replace(",", "")) / 1e9

    small, large = billions(4_000), billions(40_000)
    print(f"\n{command}, {window}: {small:.1f} and {large:.1f} billion, {large / small:.1f} times")


def large_request(shape: str) -> list[Message]:
    text = "the line of the log is fine\n" * (188 * MIB // 29)
    if shape == "many results":
        return work(180, 29_000)
    if shape == "images":
        url = "data:image/png;base64," + "A" * (47 * MIB // 4)
        images = [{"type": "image_url", "image_url": {"url": url}}] * 16
        return [{"role": "user", "content": images}, *work(200)]
    if shape == "a user's text":
        return [{"role": "user", "content": text}, *work(200)]
    call, result = (text, "ok") if shape == "a call" else ("cat log", text)
    return [*work(200), *step(200, call, result), *step(201, "date", "today")]


@pytest.mark.parametrize("shape", ["a result", "a call", "a user's text", "images", "many results"])
def test_memory(ctxfold: Path, provider_bin: Path, tmp_path: Path, shape: str) -> None:
    body = json.dumps({"model": "m", "messages": large_request(shape)})
    flags = ["--window", "32k", "--no-summary"]
    with (
        servers.provider(provider_bin, "--forgetful") as provider,
        servers.proxy(ctxfold, provider.url, tmp_path / "proxy.log", *flags) as proxy,
    ):
        connection = HTTPConnection(proxy.url.removeprefix("http://"), timeout=300)
        connection.request("POST", "/v1/chat/completions", body)
        assert connection.getresponse().getheader("x-ctxfold-handle")
        peak = usage.peak_resident_bytes(proxy.process.pid)
        connection.close()
    print(f"\n{shape}: {len(body) // MIB} MiB, {peak // MIB} MiB, {peak / len(body):.2f} times")
    assert peak < 2.5 * len(body), "the large text was copied twice"
