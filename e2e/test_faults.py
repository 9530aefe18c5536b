"""The gateway, while its parts fail."""

import json
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPResponse, IncompleteRead
from pathlib import Path

import pytest
import relay
from gateway import Gateway, Talk, has_store
from postgres import PASSWORD, Postgres, until
from relay import Fault
from servers import Proxy

STEPS_BEFORE_A_FOLD = 6


def about_to_fold(proxies: list[Proxy], task: str = "Read the gauges.") -> Talk:
    talk = Talk.start(task).steps(proxies, STEPS_BEFORE_A_FOLD)
    assert talk.handle is None
    return talk


def assert_no_refusal(gateway: Gateway) -> None:
    stats = gateway.provider.stats()
    assert (stats["invalid"], stats["refusals"]) == ([], 0)


def test_a_replica_killed_mid_fold_leaves_nothing_and_another_goes_on(
    gateway: Gateway, postgres: Postgres, database: str
) -> None:
    doomed, other = gateway.replicas(2)
    talk = about_to_fold([doomed, other])
    # The fold's row is written by then, and its messages are not.
    waiting = "SELECT 1 FROM pg_locks WHERE relation = 'ctxfold.messages'::regclass AND NOT granted"
    with postgres.locking(database, "ctxfold.messages"), closing(talk.send(doomed)):
        until(lambda: postgres.sql(database, waiting))
        doomed.process.kill()
        doomed.process.wait()
    assert postgres.sql(database, "SELECT count(*) FROM ctxfold.folds") == "0"

    talk = talk.steps([other, gateway.replica()], 3)
    assert talk.recalled(other, 3) == talk.messages[2]
    assert other.count("store_errors") == 0
    assert_no_refusal(gateway)


def test_a_backend_does_not_wait_for_a_lock_once_its_replica_has_left(
    gateway: Gateway, postgres: Postgres, database: str
) -> None:
    replica = gateway.replica()
    talk = about_to_fold([replica])
    waiting = "SELECT 1 FROM pg_locks WHERE relation = 'ctxfold.messages'::regclass AND NOT granted"
    with postgres.locking(database, "ctxfold.messages"), closing(talk.send(replica)):
        until(lambda: postgres.sql(database, waiting))
        replica.process.kill()
        until(lambda: not postgres.sql(database, waiting))
        assert postgres.sql(database, "SELECT count(*) FROM ctxfold.folds") == "0"


def test_a_replica_killed_during_a_simple_summary_is_not_waited_for(gateway: Gateway) -> None:
    stuck = gateway.stack.enter_context(relay.to(gateway.provider.port))
    upstream = f"http://127.0.0.1:{stuck.port}"
    doomed, other = (gateway.replica("--strategy=simple", upstream=upstream) for _ in range(2))
    talk = about_to_fold([doomed, other])
    stuck.fault = Fault.HANG
    with closing(talk.send(doomed)):
        until(lambda: stuck.hung)
        doomed.process.kill()
    stuck.fault = None
    assert talk.step(other).handle
    assert "## Summary" in json.dumps(gateway.provider.requests()[-1]["body"])


def test_no_step_fails_while_postgres_restarts(gateway: Gateway, own_postgres: Postgres) -> None:
    proxies = gateway.replicas(3, store=own_postgres.url("postgres"))
    talks = [Talk.start(f"Read the gauges of plant {n}.") for n in range(6)]
    with ThreadPoolExecutor(len(talks)) as pool:
        early = list(pool.map(lambda talk: talk.steps(proxies, 8), talks))
        going = pool.map(lambda talk: talk.steps(proxies, 8), early)
        own_postgres.stop()
        talks = list(pool.map(lambda talk: talk.steps(proxies, 3), going))
        assert not any(map(has_store, proxies))
        going = pool.map(lambda talk: talk.steps(proxies, 3), talks)
        own_postgres.start()
        talks = list(going)

    def is_agreed(talk: Talk) -> bool:
        [handle, *others] = {talk.step(proxy).handle for proxy in proxies}
        stored = f"SELECT 1 FROM ctxfold.folds WHERE handle = '{handle}'"
        return not others and bool(own_postgres.sql("postgres", stored))

    for talk, before in zip(talks, early, strict=True):
        until(lambda talk=talk: is_agreed(talk))
        assert before.recalled(proxies[0], 3) == talk.messages[2]
        assert talk.step(proxies[1]).recalled(proxies[2], 27) == talk.messages[26]
    assert PASSWORD not in gateway.log()
    stats = gateway.provider.stats()
    assert stats["refusals"] == 0
    # Replicas that cannot agree on a fold send thinking that was signed for another's, and retry.
    assert all("signature" in why for why in stats["invalid"])


def test_replicas_that_start_before_postgres_take_it_up(
    gateway: Gateway, own_postgres: Postgres
) -> None:
    own_postgres.stop()
    proxies = gateway.replicas(3, store=own_postgres.url("postgres"))
    talk = Talk.start("Read the gauges.").steps(proxies[:1], 8)
    assert talk.handle
    assert not any(map(has_store, proxies))

    own_postgres.start()
    until(lambda: all(map(has_store, proxies)))
    talk = talk.steps(proxies, 3)
    assert sum(proxy.count("folds") for proxy in proxies) == 2
    assert talk.recalled(proxies[2], 3) == talk.messages[2]
    assert PASSWORD not in gateway.log()
    assert_no_refusal(gateway)


def test_a_database_that_stops_answering_is_given_up_and_found_again(
    gateway: Gateway, postgres: Postgres, database: str
) -> None:
    link = gateway.stack.enter_context(relay.to(postgres.port))
    proxy = gateway.replica("--no-summary", store=postgres.url(database, port=link.port))
    talk = about_to_fold([proxy])
    link.fault = Fault.HANG
    talk = talk.steps([proxy], 2)
    assert talk.handle
    link.fault = None
    until(lambda: talk.step(proxy) and postgres.sql(database, "SELECT 1 FROM ctxfold.folds"))
    assert talk.recalled(proxy, 3) == talk.messages[2]
    assert not link.hung


@pytest.mark.parametrize("fault", list(Fault))
def test_an_upstream_that_fails_on_a_fold_gets_the_same_fold_again(
    gateway: Gateway, fault: Fault
) -> None:
    link = gateway.stack.enter_context(relay.to(gateway.provider.port))
    upstream = f"http://127.0.0.1:{link.port}"
    one, other = (gateway.replica("--no-summary", upstream=upstream) for _ in range(2))
    talk = about_to_fold([one, other])
    link.fault = fault
    with closing(talk.send(one, stream=True)) as call:
        if fault is Fault.HANG:
            until(lambda: link.hung)
            link.fault = None
            assert Talk.start("Another task.").steps([one], 8).handle
        elif fault is Fault.RESET:
            response = call.getresponse()
            assert response.status == 502
            assert "no answer from" in json.loads(response.read())["error"]["message"]
        else:
            with pytest.raises(IncompleteRead) as cut:
                call.getresponse().read()
            assert b"message_start" in cut.value.partial
            assert b"message_stop" not in cut.value.partial
    link.fault = None
    until(lambda: not link.hung and "in_flight_bytes 0" in one.get("/metrics"))

    talk = talk.steps([other], 2)
    assert talk.recalled(one, 3) == talk.messages[2]
    assert other.count("folds") == 0
    assert_no_refusal(gateway)


def test_slow_and_vanishing_clients_hold_up_nobody(gateway: Gateway) -> None:
    proxy = gateway.replica("--no-summary")
    talk = about_to_fold([proxy])
    body = talk.body()
    head = f"POST /v1/messages HTTP/1.1\r\nhost: localhost\r\nx-api-key: {talk.key}\r\n"
    whole = f"{head}content-length: {len(body)}\r\n\r\n".encode() + body

    def begin(length: int) -> socket.socket:
        client = socket.create_connection(("127.0.0.1", proxy.port), timeout=60)
        client.sendall(whole[:length])
        return gateway.stack.enter_context(client)

    # They stop in the head, in the body, and before they read.
    stalled = [begin(length) for length in [20, len(whole) // 2, len(whole)] * 20]
    for _ in range(20):
        begin(len(whole)).close()
    slow = begin(0)
    others = Talk.start("Another task.")
    for start in range(0, len(whole), len(whole) // 8):
        slow.sendall(whole[start : start + len(whole) // 8])
        others = others.step(proxy)
    with HTTPResponse(slow) as response:
        response.begin()
        assert response.status == 200

    assert "in_flight_bytes 0" not in proxy.get("/metrics")
    for client in stalled:
        client.close()
    until(lambda: "in_flight_bytes 0" in proxy.get("/metrics"))
    assert talk.step(proxy).recalled(proxy, 3) == talk.messages[2]
    assert proxy.count("store_errors") == 0
    assert_no_refusal(gateway)


@pytest.mark.parametrize("intact", [0, 8192], ids=["header", "pages"])
def test_a_damaged_sqlite_file_is_reported_and_never_overwritten(
    gateway: Gateway, tmp_path: Path, intact: int
) -> None:
    file = tmp_path / "store.db"
    first = gateway.replica(store=str(file))
    Talk.start("Read the gauges.").steps([first], 8)
    first.process.terminate()
    first.process.wait()
    damaged = file.read_bytes()[:intact].ljust(file.stat().st_size, b"Z")
    file.write_bytes(damaged)

    proxy = gateway.replica("--retention=1s", store=str(file))
    assert Talk.start("Another task.").steps([proxy], 8).handle
    assert not has_store(proxy)
    assert "store.db is damaged" in gateway.log()
    listed = subprocess.run([gateway.ctxfold, "store", "list", "--store", file], check=False)
    assert listed.returncode == 1
    proxy.process.terminate()
    proxy.process.wait()
    assert file.read_bytes() == damaged
    assert_no_refusal(gateway)
