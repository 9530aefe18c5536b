"""Runs each agent through the task in each way, and prints a Markdown table."""

import argparse
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import servers

from agents.clients import CLIENTS, Launch, Setup

CTXFOLD = Path(os.environ["CTXFOLD_BIN"])
PROVIDER = Path(os.environ["CTXFOLD_TEST_PROVIDER"])
WINDOW = 32_000
RUN_SECONDS = 400
WAYS = {
    "unlimited": "alone, no limit",
    "alone": "alone",
    "told": "alone, told the window",
    "run": "`ctxfold run`",
    "run-unlimited": "`ctxfold run`, no limit",
}
COLUMNS = [
    *("Agent", "Way", "Finished", "Steps", "Refused", "Invalid", "Own compactions", "Folds"),
    *("Largest prompt", "Largest message", "Recall", "Receipt", "Replay's folds"),
]


@dataclass(frozen=True)
class Outcome:
    exit_code: int | None
    answer: str
    stats: dict[str, Any]
    is_receipt_exact: bool
    replayed_folds: int | None
    """What `replay` makes of the agent's own log, if ctxfold reads that."""

    def is_predicted(self) -> bool:
        folds: int = self.stats["folds"]
        return self.replayed_folds is None or abs(self.replayed_folds - folds) <= folds / 5

    def finished(self, steps: int) -> bool:
        return f"All {steps} steps are done." in self.answer and self.stats["steps"] == steps


def has_second_output(answer: str) -> bool:
    """Whether the answer has all of step 2's output, byte for byte."""
    rows = (f"gauge_2 sample {n}: the level is within its limits\n" for n in range(1, 101))
    return f"finished step 2\n{''.join(rows)}finished step 2" in answer


def execute(command: list[str], env: dict[str, str], folder: Path, log: str) -> int | None:
    """The exit code, or None if it ran out of time. Nothing that it started outlives it."""
    with (
        (folder / f"{log}.out").open("wb") as out,
        (folder / f"{log}.err").open("wb") as err,
        subprocess.Popen(
            command,
            env=env,
            cwd=folder / "work",
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            start_new_session=True,
        ) as process,
    ):
        try:
            return process.wait(RUN_SECONDS)
        except subprocess.TimeoutExpired:
            return None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def environment(launch: Launch, folder: Path) -> dict[str, str]:
    return {
        "HOME": str(folder / "home"),
        "PATH": os.environ["PATH"],
        "LANG": "C.UTF-8",
        **launch.env,
    }


def work(launch: Launch, through_proxy: bool, folder: Path) -> int | None:
    proxy = [str(CTXFOLD), "run", "--log", str(folder / "proxy.log"), "--"] if through_proxy else []
    return execute(proxy + launch.command, environment(launch, folder), folder, "agent")


def is_exact(receipt: str, requests: list[dict[str, Any]]) -> bool:
    """Whether the receipt has the provider's own count of the steps, and of the summaries."""
    accepted = [request for request in requests if request["outcome"] == "Accepted"]
    summaries = sum(request["tokens"] for request in accepted if request["purpose"] == "Summary")
    steps = sum(request["tokens"] for request in accepted) - summaries
    shown = re.findall(
        r"^  (?:Sent +|Summaries +\d+, with )([\d,]+) reported tokens", receipt, re.M
    )
    return shown == [f"{count:,}" for count in (steps, summaries) if count]


def replayed_folds(launch: Launch, window: str, folder: Path) -> int | None:
    # With another store, the last session is the agent's own log.
    command = [str(CTXFOLD), "replay", "--json", "--window", window, "--store", "none.db"]
    if execute(command, environment(launch, folder), folder, "replay") != 0:
        return None
    ways = json.loads((folder / "replay.out").read_text())["payoff"]["logs"][0]["ways"]
    return int(next(way["folds"] for way in ways if way["way"] == "ctxfold"))


def attempt(agent: str, way: str, flags: list[str], folder: Path) -> Outcome:
    for name in ("home", "work"):
        (folder / name).mkdir(parents=True)
    limit = ["1000000", "--unlisted"] if way.endswith("unlimited") else [str(WINDOW)]
    with servers.provider(PROVIDER, "--window", *limit, *flags) as provider:
        setup = Setup(folder / "home", provider.url, WINDOW if way == "told" else None)
        launch = CLIENTS[agent](setup)
        exit_code = work(launch, way.startswith("run"), folder)
        stats, requests = provider.stats(), provider.requests()
    (folder / "requests.json").write_text(json.dumps(requests))
    (folder / "fold.md").write_text(stats["last_fold"] or "")
    answer, receipt = (
        (folder / f"agent.{end}").read_text(errors="replace") for end in ("out", "err")
    )
    folds = replayed_folds(launch, str(WINDOW), folder) if way == "run" else None
    return Outcome(exit_code, answer, stats, is_exact(receipt, requests), folds)


def cells(outcome: Outcome, way: str, steps: int) -> list[str]:
    stats, code = outcome.stats, outcome.exit_code
    ending = {0: "", None: ", timed out"}.get(code, f", exit {code}")
    counts = [stats["steps"], stats["refusals"], len(stats["invalid"]), stats["own_compactions"]]
    counts += [stats["folds"], stats["largest_prompt"], stats["largest_message"]]
    return [
        ("yes" if outcome.finished(steps) else "no") + ending,
        *(f"{count:,}" for count in counts),
        ("yes" if has_second_output(outcome.answer) else "no") if way.startswith("run") else "",
        ("exact" if outcome.is_receipt_exact else "wrong") if way.startswith("run") else "",
        "" if outcome.replayed_folds is None else str(outcome.replayed_folds),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="e2e/agents/run", description=__doc__, epilog="Other flags go to test-provider."
    )
    parser.add_argument("--agent", action="append", choices=CLIENTS, help="default: all")
    parser.add_argument("--way", action="append", choices=WAYS, help="default: all")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--keep", type=Path, help="a new folder for logs, requests and folds")
    args, flags = parser.parse_known_args()
    flags += ["--steps", str(args.steps), "--large-step", str(args.steps * 2 // 3)]
    flags += ["--signed-thinking", "--recall"]
    if [name for _, name in socket.if_nameindex() if is_up(name)] != ["lo"]:
        sys.exit("the agents must have no network; start this with e2e/agents/run")

    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|", flush=True)
    all_well = True
    with tempfile.TemporaryDirectory() as scratch:
        for agent in args.agent or CLIENTS:
            for way in args.way or WAYS:
                folder = (args.keep or Path(scratch)).resolve() / f"{agent}-{way}"
                outcome = attempt(agent, way, flags, folder)
                row = [agent, WAYS[way], *cells(outcome, way, args.steps)]
                print(f"| {' | '.join(row)} |", flush=True)
                if way.startswith("run"):
                    all_well &= outcome.finished(args.steps) and has_second_output(outcome.answer)
                    all_well &= outcome.is_receipt_exact and outcome.is_predicted()
                    all_well &= not (outcome.stats["invalid"] or outcome.stats["own_compactions"])
    return 0 if all_well else 1


def is_up(interface: str) -> bool:
    return bool(subprocess.check_output(["ip", "link", "show", "dev", interface, "up"]))


if __name__ == "__main__":
    sys.exit(main())
