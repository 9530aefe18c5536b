"""Replicas of the proxy on one PostgreSQL database, with no sticky routing."""

import asyncio
import itertools
import json
import os
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import relay
import servers
from gateway import WINDOW, Gateway, Talk, has_store
from mcp import Client, StdioServerParameters
from postgres import PASSWORD, Postgres, until
from servers import Proxy

CONVERSATIONS = 50


def settle(proxies: list[Proxy]) -> None:
    """A summary holds its request's bytes until it ends."""
    until(lambda: all("in_flight_bytes 0" in proxy.get("/metrics") for proxy in proxies))


def wander(proxies: list[Proxy], number: int, run: str) -> list[Talk]:
    """Every step of a conversation that forks once and rewinds once."""
    dealer, chance = itertools.islice(itertools.cycle(proxies), number, None), random.Random(number)
    main = [Talk.start(f"Read the gauges of {run} plant {number}.", f"sk-team-{number % 5}")]
    for _ in range(9):
        main.append(main[-1].step(next(dealer)))
    fork, rewound = [chance.choice(main[2:-1])], [chance.choice(main[2:-1])]
    for _ in range(4):
        for branch in main, fork:
            branch.append(branch[-1].step(next(dealer)))
    for _ in range(4):
        rewound.append(rewound[-1].step(next(dealer)))
    return main[1:] + fork[1:] + rewound[1:]


def test_three_replicas_rewrite_no_more_than_one(gateway: Gateway, postgres: Postgres) -> None:
    rewrites, summaries = {}, {}
    for run, count in [("north", 1), ("south", 3)]:
        proxies = gateway.replicas(count, store=postgres.url(postgres.new_database()))
        with ThreadPoolExecutor(4) as pool:
            runs = [pool.submit(wander, proxies, n, run) for n in range(CONVERSATIONS)]
        steps = [talk for done in runs for talk in done.result()]
        settle(proxies)
        rewrites[count] = sum(talk.was_rewritten for talk in steps)
        summaries[count] = sum(proxy.count("summaries") for proxy in proxies)
        folds = sum(proxy.count("folds") for proxy in proxies)
        print(f"{count}: {len(steps)} steps, {rewrites[count]} rewrites, {folds} folds,", end=" ")
        print(f"{summaries[count]} summaries")
        assert folds == len({talk.handle for talk in steps} - {None})
        assert sum(proxy.count("store_errors") for proxy in proxies) == 0
    stats = gateway.provider.stats()
    assert (stats["invalid"], stats["refusals"]) == ([], 0)
    assert 2 * CONVERSATIONS <= rewrites[3] <= rewrites[1]
    assert CONVERSATIONS <= summaries[3] <= summaries[1]


def test_replicas_that_start_together_and_race_agree(gateway: Gateway) -> None:
    proxies, talk = gateway.replicas(6), Talk.start("Read the gauges.")
    assert all(map(has_store, proxies))
    with ThreadPoolExecutor(len(proxies)) as pool:
        for _ in range(8):
            talk, *others = pool.map(talk.step, proxies)
            assert {other.handle for other in others} == {talk.handle}
            settle(proxies)
    sent = [json.dumps(r["body"]) for r in gateway.provider.requests() if r["purpose"] == "Step"]
    assert (len(sent), len(set(sent))) == (48, 8)
    stats = gateway.provider.stats()
    assert (stats["folds"], stats["summaries"], stats["invalid"]) == (1, 1, [])
    assert PASSWORD not in gateway.log()


def test_a_step_with_no_new_fold_takes_one_round_trip(
    gateway: Gateway, postgres: Postgres, database: str
) -> None:
    turns, on_path = [], []
    to_store = gateway.stack.enter_context(relay.to(postgres.port))
    to_store.on_turn = turns.append
    to_upstream = gateway.stack.enter_context(relay.to(gateway.provider.port))
    to_upstream.on_turn = lambda _: on_path.extend(turns)
    url = postgres.url(database, port=to_store.port) + "?sslmode=disable"
    upstream = f"http://127.0.0.1:{to_upstream.port}"
    proxies = [gateway.replica("--no-summary", store=url, upstream=upstream) for _ in range(3)]

    talk, counts = Talk.start("Read the gauges."), []
    for _ in range(14):
        turns.clear()
        on_path.clear()
        before, talk = talk, talk.steps(proxies, 1)
        # P and Q start a statement. An earlier step's facts and renewal may be written only now.
        statements = [turn for turn in on_path if turn[:1] in b"PQ"]
        own_count = f'[{len(before.messages)},"'.encode()
        waited = [s for s in statements if b"INTO ctxfold.facts" not in s or own_count in s]
        waited = [s for s in waited if b"DELETE FROM ctxfold.facts" not in s]
        waited = [s for s in waited if b"UPDATE ctxfold.folds" not in s]
        if talk.handle == before.handle:
            counts.append(len(waited))
    assert talk.handle
    assert counts == [1] * max(len(counts), 10)


def test_storage_grows_with_messages_and_not_with_requests(
    gateway: Gateway, postgres: Postgres, database: str
) -> None:
    def stored() -> list[int]:
        size = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
        counts = ", ".join(f"(SELECT count(*) FROM ctxfold.{t})" for t in ("messages", "folds"))
        return list(map(int, postgres.sql(database, f"SELECT {counts}, ({size})").split("|")))

    proxies, talks = gateway.replicas(3, "--no-summary"), [Talk.start("Read the gauges.")]
    while len({talk.handle for talk in talks}) < 4:
        talks.append(talks[-1].steps(proxies, 1))
    before = stored()
    assert before[:2] == [len(talks[-2].messages), 3]
    for talk, proxy in zip(talks[:-1] * 12, itertools.cycle(proxies * 2 + proxies[:1])):
        talk.step(proxy)
    assert stored() == before


def test_a_key_recalls_its_own_folds_through_any_replica(gateway: Gateway) -> None:
    proxies = gateway.replicas(2)
    talk = Talk.start("Read the gauges.").steps(proxies[:1], 8)
    assert [talk.recalled(proxies[1], n + 1) for n in range(9)] == list(talk.messages[:9])

    def recall(key: str, *args: str) -> tuple[int, str]:
        env = os.environ | {"CTXFOLD_API_KEY": key}
        command = [gateway.ctxfold, "recall", talk.handle, *args]
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        return done.returncode, done.stdout + done.stderr

    for args in [["gauge_2"], ["gauge_2", "--json"], ["--message=3"], ["--message=3", "--json"]]:
        direct = recall("", *args, "--store", gateway.store)
        assert direct[0] == 0
        assert recall(talk.key, *args, "--proxy", proxies[1].url) == direct
        refused = (1, "error: there is no fold with that handle for this key\n")
        assert recall("sk-other", *args, "--proxy", proxies[1].url) == refused

    async def search() -> str:
        args, env = ["mcp", "--proxy", f"{proxies[1].url}/v1"], {"CTXFOLD_API_KEY": talk.key}
        server = StdioServerParameters(command=str(gateway.ctxfold), args=args, env=env)
        async with Client(server) as client:
            found = await client.call_tool("recall", {"handle": talk.handle, "query": "gauge_2"})
            return found.content[0].text

    assert "gauge_2 sample 0" in asyncio.run(asyncio.wait_for(search(), timeout=60))


def test_messages_can_be_left_out(gateway: Gateway, postgres: Postgres, database: str) -> None:
    proxies = gateway.replicas(2, "--no-messages")
    talk = Talk.start("Read the gauges.").steps(proxies, 14)
    assert postgres.sql(database, "SELECT count(*) FROM ctxfold.messages") == "0"
    stored = postgres.sql(database, "SELECT count(*) FROM ctxfold.folds")
    assert int(stored) == sum(proxy.count("folds") for proxy in proxies) > 1
    for source in ["--proxy", proxies[0].url], ["--store", gateway.store]:
        command = [gateway.ctxfold, "recall", talk.handle, "gauge", *source]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 1
        assert "recall is off" in done.stderr


def test_a_window_that_one_replica_learns_is_used_by_another(
    gateway: Gateway, provider_bin: Path, postgres: Postgres, database: str
) -> None:
    unlisted = servers.provider(provider_bin, "--window", str(WINDOW), "--unlisted")
    url = gateway.stack.enter_context(unlisted).url
    one, other = (gateway.replica("--no-summary", upstream=url, window=None) for _ in range(2))
    assert Talk.start("Read the gauges.").steps([one], 9).handle
    until(lambda: postgres.sql(database, "SELECT 1 FROM ctxfold.facts WHERE key LIKE 'window %'"))
    assert Talk.start("Another task.").steps([other], 9).handle
    assert (one.count("overflows"), other.count("overflows")) == (1, 0)


def test_one_replica_at_a_time_prunes_and_each_fold_has_its_writers_retention(
    gateway: Gateway, postgres: Postgres, database: str
) -> None:
    # Pruning is due once an hour, and at the start.
    patient = gateway.replicas(3, "--retention", "30d")
    until(lambda: sum(proxy.count("prunes") for proxy in patient))
    kept = Talk.start("Read the gauges.").steps(patient, 7)
    left = "SELECT count(*) FROM ctxfold.messages"
    before = postgres.sql(database, left)

    assert Talk.start("Another task.").steps(gateway.replicas(2, "--retention", "1s"), 7).handle
    until(lambda: postgres.sql(database, left) == before)
    assert kept.recalled(patient[0], 3) == kept.messages[2]
    assert sum(proxy.count("prunes") for proxy in patient) == 1
