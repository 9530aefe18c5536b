"""Prints what `--fold-at` would have cost on agents' logs, as a Markdown table."""

import argparse
import json
import os
import subprocess
from pathlib import Path
from typing import Any

# Each way's name in the output of `replay`, but for the one that has the size in it.
PLAIN, OWN, UNTIMED = "no compaction", "as it really ran", "with no cache timing"


def replayed(files: list[Path], size: int) -> list[dict[str, Any]]:
    command = [os.environ.get("CTXFOLD_BIN", "ctxfold"), "replay", "--json", "--window", "1m"]
    output = subprocess.check_output([*command, "--fold-at", str(size), *map(str, files)])
    return [log for log in json.loads(output)["payoff"]["logs"] if log["has_times"]]


def costs(log: dict[str, Any], size: int) -> list[float]:
    names = {way["way"].strip(): way["cost"] for way in log["ways"]}
    timed = next(way["cost"] for way in log["ways"] if way["fold_at"] == size)
    return [names[PLAIN], names[OWN], names[UNTIMED], timed]


def row(label: str, logs: list[list[float]]) -> str:
    plain, *others = map(sum, zip(*logs, strict=True))
    worst = [max(log[3] / log[at] for log in logs) for at in (0, 1)]
    shares = [f"{share:.2f}" for share in [*(cost / plain for cost in others), *worst]]
    return f"| {' | '.join([label, str(len(logs)), *shares])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--fold-at", type=int, action="append", dest="sizes", required=True)
    parser.add_argument("--long", type=int, default=150_000, help="the size of a long log")
    args = parser.parse_args()
    columns = ["`--fold-at`", "Logs", "The agent's own", "No timing", "Timing"]
    columns += ["Worst log", "Worst against its own"]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for size in args.sizes:
        logs = [(log["tokens"], costs(log, size)) for log in replayed(args.files, size)]
        for label, least in [("long logs", args.long), ("all logs", 0)]:
            chosen = [each for tokens, each in logs if tokens > least and each[0] > 0]
            if chosen:
                print(row(f"{size:,}, {label}", chosen), flush=True)


if __name__ == "__main__":
    main()
