"""One real agent in a scratch home, and how to read the requests that it made."""

import json
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from servers import Provider

from agents.clients import CLIENTS, Setup
from agents.measure import CTXFOLD, environment, execute

Request = dict[str, Any]

FOLD = "[ctxfold: compacted context]"
# Claude Code's own prompt is large, and it takes no window below 100,000.
WINDOWS = {"claude": 64_000, "opencode": 32_000, "pi": 40_000}


class Session:
    """One agent in a scratch home, with a provider of its own."""

    def __init__(self, agent: str, folder: Path, provider: Provider) -> None:
        self.agent, self.folder, self.provider = agent, folder, provider
        for name in ("home", "work"):
            (folder / name).mkdir()
        setup = Setup(folder / "home", provider.url, WINDOWS[agent])
        launch = CLIENTS[agent](setup)
        self.command, self.env = launch.command[:-1], environment(launch, folder)
        self.env.pop("OPENCODE_PURE", None)
        self.env["CLAUDE_AUTOCOMPACT_PCT_OVERRIDE"] = "60"
        if agent == "pi":
            compaction = {"reserveTokens": 12_000, "keepRecentTokens": 4000}
            setup.write(".pi/agent/settings.json", json.dumps({"compaction": compaction}))
        if agent == "claude":
            self.command += ["--output-format", "stream-json", "--verbose"]

    def ctxfold(self, *arguments: str, program: Path = CTXFOLD) -> str:
        done = subprocess.run([program, *arguments], env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def say(
        self, prompt: str, *flags: str, before: Sequence[str] = ()
    ) -> tuple[str, str, list[Request]]:
        """The agent's output, what it told the user, and the requests that it made."""
        sent = len(self.provider.requests())
        command = [*before, *self.command, *flags, prompt]
        code = execute(command, self.env, self.folder, "agent")
        out, err = ((self.folder / f"agent.{end}").read_text() for end in ("out", "err"))
        requests = self.provider.requests()[sent:]
        (self.folder / "requests.json").write_text(json.dumps(requests))
        assert code == 0, out + err
        if self.agent == "claude":
            events = [json.loads(line) for line in out.splitlines()]
            out = events[-1]["result"]
            err += "\n".join(e["text"] for e in events if e.get("subtype") == "ui_log")
        return out, err, requests

    def replace_ctxfold(self, script: str | None) -> None:
        """Has the installed plugin run this shell script, or nothing that exists."""
        stand_in = self.folder / "stand-in"
        if script:
            stand_in.write_text(f'#!/bin/sh\n[ "$1" = mcp ] && exec {CTXFOLD} mcp\n{script}\n')
            stand_in.chmod(0o755)
        [file] = (self.folder / "home").rglob("ctxfold/command.ts")
        file.write_text(file.read_text().replace(str(CTXFOLD), str(stand_in)))


def steps_of(requests: list[Request]) -> list[Request]:
    return [request for request in requests if request["purpose"] == "Step"]


def text_of(request: Request) -> str:
    return json.dumps(request["body"]["messages"])


def handle_of(request: Request) -> str | None:
    found = re.search(r"This stands for messages 1 to \d+ .*?\(handle (\w+)\)", text_of(request))
    return found[1] if found else None


def assert_all_accepted(session: Session) -> None:
    stats = session.provider.stats()
    assert (stats["refusals"], stats["invalid"]) == (0, [])
