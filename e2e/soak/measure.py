"""Keeps the proxy under a mixed load, and prints its memory and descriptors as they go."""

import argparse
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import linear_regression
from tempfile import TemporaryDirectory
from threading import Event

import postgres
import servers
import usage

from soak.client import Client

CLIENTS = 16
WINDOW = 4000
MIB = 1 << 20
# The proxy's caches fill in the first part of a run, so only its end is judged.
JUDGED_SHARE = 0.5
MAX_BYTES_PER_STEP = 15


def main() -> None:
    parser = argparse.ArgumentParser(prog="e2e/soak/run", description=__doc__)
    parser.add_argument("ctxfold", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("provider", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("postgres", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--minutes", type=int, default=20)
    parser.add_argument("--rate", type=float, default=300, help="steps a second (default: 300)")
    parser.add_argument("--store", choices=["postgres", "sqlite"], default="postgres")
    args = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        store = str(folder / "store.db")
        if args.store == "postgres":
            store = stack.enter_context(postgres.running(args.postgres)).url("postgres")
        flags = "--window", str(WINDOW), "--forgetful"
        upstream = stack.enter_context(servers.provider(args.provider, *flags)).url
        proxy = servers.proxy(args.ctxfold, upstream, folder / "log", "--store", store)
        faults = soak(stack.enter_context(proxy), args.minutes, args.rate)
    sys.exit("\n".join(faults) or None)


def soak(proxy: servers.Proxy, minutes: int, rate: float) -> list[str]:
    """Runs the load, and says what went wrong."""
    stop = Event()
    clients = [Client(proxy.url, seed, CLIENTS / rate, stop) for seed in range(CLIENTS)]
    for client in clients:
        client.start()
    try:
        samples = watch(proxy, clients, minutes)
    finally:
        stop.set()
    for client in clients:
        client.join()

    steps, memory = zip(*samples[-int(len(samples) * JUDGED_SHARE) :], strict=True)
    growth = linear_regression(steps, memory).slope
    pid = proxy.process.pid
    print(
        f"\n{sum(client.conversations for client in clients):,} conversations and",
        f"{sum(client.hang_ups for client in clients):,} hang-ups.",
        f"The proxy took {usage.cpu_seconds(pid):.0f} s of CPU,",
        f"and {usage.peak_resident_bytes(pid) / MIB:.1f} MiB at its peak.",
        f"In the second half it grew by {growth:.0f} bytes a step.",
    )
    faults = [failure for client in clients for failure in client.failures][:20]
    faults += [f"{name}: {n}" for name in ("overflows", "store_errors") if (n := proxy.count(name))]
    faults += [f"there were no {name}" for name in ("folds", "summaries") if not proxy.count(name)]
    # Beside its own few, it needs one for each client, each call upstream and each summary.
    if (descriptors := usage.descriptors(pid)) > 30 + 4 * CLIENTS:
        faults.append(f"{descriptors} descriptors are open")
    if growth > MAX_BYTES_PER_STEP:
        faults.append(
            "memory is still growing: it leaks, or the run was too short to fill its caches"
        )
    return faults


def watch(proxy: servers.Proxy, clients: list[Client], minutes: int) -> list[tuple[int, int]]:
    """The steps so far and the anonymous memory, once a second. It prints a row each minute."""
    pid, started, samples = proxy.process.pid, time.monotonic(), []
    print(
        "| Minute | Steps | Folds | Summaries | Resident MiB | Anonymous MiB | Descriptors |\n"
        + "|---" * 7
        + "|"
    )
    for second in range(1, 60 * minutes + 1):
        time.sleep(max(0, started + second - time.monotonic()))
        steps, memory = sum(client.steps for client in clients), usage.anonymous_bytes(pid)
        samples.append((steps, memory))
        if second % 60 == 0:
            counts = second // 60, steps, proxy.count("folds"), proxy.count("summaries")
            cells = [f"{count:,}" for count in counts]
            cells += [f"{size / MIB:.1f}" for size in (usage.resident_bytes(pid), memory)]
            print("|", " | ".join(cells), "|", usage.descriptors(pid), "|", flush=True)
    return samples


if __name__ == "__main__":
    main()
