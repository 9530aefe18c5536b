"""`ctxfold chat` outlasts a real server's window."""

import json
import subprocess
from pathlib import Path

from llama_server import Llama

TURNS = 14


def log_of(week: int) -> str:
    """About 230 tokens on one line."""
    return " ".join(
        f"In week {week}, bed {bed} gave {(week * 37 + bed * 11) % 90 + 10} kilos of beans."
        for bed in range(1, 14)
    )


def test_a_chat_passes_its_window_three_times_over(ctxfold: Path, small_llama: Llama) -> None:
    llama = small_llama

    def run(*args: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [ctxfold, *args], input=stdin, capture_output=True, text=True, timeout=900
        )
        assert done.returncode == 0, done.stderr
        return done

    lines = [log_of(week) for week in range(1, TURNS + 1)]
    _, counted = llama.request("/tokenize", {"content": "\n".join(lines)})
    assert len(counted["tokens"]) > 3 * llama.window

    # No window is given, so it has to come from the server.
    model = ["--base-url", f"{llama.base_url}/v1", "--model", llama.model]
    flags = ["--conversation", "garden", "--max-output-tokens", "24"]
    chat = run("chat", *model, *flags, stdin="\n".join(lines))

    assert len(chat.stdout.splitlines()) >= TURNS
    assert chat.stderr.count("Compacted: ") >= 3, chat.stderr
    assert f"in a window of {llama.window:,}" in chat.stderr
    assert "too long" not in chat.stderr
    [listed] = json.loads(run("store", "list", "--json").stdout)
    assert listed["messages"] == 2 * TURNS
    assert run("recall", listed["fold"], "--message", "3").stdout == lines[1]
