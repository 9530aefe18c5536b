"""Prints the figures on sizing in docs/measurements.md: `e2e/run -s measure_replicas.py`."""

import subprocess
import time
from contextlib import closing
from pathlib import Path

from gateway import Gateway, Message, Talk
from postgres import Postgres, until

SOURCES = sorted((Path(__file__).parent.parent / "crates").glob("*/src/**/*.rs"))
CONVERSATIONS = 10_000
# Each has 100 messages of 1 KB and two folds of 4 KB, and was last folded up to 100 hours ago.
FILL = f"""
    SET search_path = ctxfold;
    INSERT INTO branches (fork) SELECT 0 FROM generate_series(1, {CONVERSATIONS});
    INSERT INTO messages
    SELECT sha256(int8send(id * 1000 + n)), id, n, repeat('x', 1000)::bytea
    FROM branches, generate_series(1, 100) AS n;
    INSERT INTO folds
    SELECT (id || '-' || n)::bytea, CASE n WHEN 100 THEN (id || '-50')::bytea END,
        sha256(int8send(id * 1000 + n)), n, 'chat', 'scope', (id % 500)::text::bytea, 0,
        (extract(epoch FROM now()) - id % 100 * 3600) * 1000, repeat('x', 4000)::bytea
    FROM branches, unnest(ARRAY[50, 100]) AS n;
    ANALYZE"""


def test_bytes_stored(gateway: Gateway, postgres: Postgres, database: str) -> None:
    messages: list[Message] = []
    for source in SOURCES:
        messages += [{"role": "user", "content": source.read_text()}]
        messages += [{"role": "assistant", "content": f"I have read {source.name}."}]
    with closing(Talk("sk-tester", tuple(messages[:-1])).send(gateway.replica())) as call:
        assert call.getresponse().status == 200
    sizes = "SELECT sum(length(json)), pg_total_relation_size('ctxfold.messages')"
    sent, stored = map(int, postgres.sql(database, f"{sizes} FROM ctxfold.messages").split("|"))
    print(f"\n{len(messages) - 1} messages of {sent} bytes take {stored}: {stored / sent:.2f}")


def test_a_large_store(gateway: Gateway, postgres: Postgres, database: str) -> None:
    proxies = gateway.replicas(3)
    postgres.sql(database, FILL)
    print("\nsize:", postgres.sql(database, "SELECT pg_database_size(current_database())"))
    postgres.sql(database, "SELECT pg_stat_reset()")
    for number in range(50):
        Talk.start(f"Read the gauges of plant {number}.").steps(proxies, 20)
    folds = sum(proxy.count("folds") for proxy in proxies)
    # A session reports its statistics when it ends.
    for proxy in proxies:
        proxy.process.kill()
    own = f"WHERE datname = '{database}'"
    until(lambda: not postgres.sql("postgres", f"SELECT 1 FROM pg_stat_activity {own}"))
    work = postgres.sql("postgres", f"SELECT active_time, xact_commit FROM pg_stat_database {own}")
    print(f"1000 steps with {folds} folds, in ms of the server's time and transactions: {work}")

    command = [str(gateway.ctxfold), "store", "prune", "--store", gateway.store, "--older-than"]
    for age in "99h", "98h", "97h":
        start = time.monotonic()
        subprocess.check_call([*command, age])
        print(f"prune: {time.monotonic() - start:.2f} s")
