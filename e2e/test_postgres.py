"""The PostgreSQL store: its conformance suite, TLS, passwords and rights."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from gateway import Gateway
from postgres import PASSWORD, Postgres

# Read now, as cargo needs the home that `isolated_environment` hides.
ENVIRONMENT = dict(os.environ)


def test_it_passes_the_conformance_suite(postgres: Postgres) -> None:
    built = ENVIRONMENT.get("CTXFOLD_DURABLE_TESTS")
    command = [built] if built else ["cargo", "test", "--workspace", "--test", "durable", "--"]
    env = ENVIRONMENT | {"CTXFOLD_TEST_POSTGRES": postgres.url("").rstrip("/")}
    done = subprocess.run(
        [*command, "--ignored", "postgres"], env=env, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"^test conformance::postgres::\w+ \.\.\. ok$", done.stdout, re.M)


def refusal(ctxfold: Path, url: str, **variables: str) -> str:
    """Why `store list` fails, or nothing."""
    command = [ctxfold, "store", "list", "--store", url]
    env = os.environ | variables
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert PASSWORD not in done.stdout + done.stderr
    return done.stderr if done.returncode else ""


def test_sslmode_means_what_it_does_to_libpq(ctxfold: Path, own_postgres: Postgres) -> None:
    server = own_postgres
    ca, stranger = server.certificate("ca"), server.certificate("stranger")
    named, numbered = server.url("postgres", "localhost"), server.url("postgres")
    assert refusal(ctxfold, named) == ""
    assert "does not support TLS" in refusal(ctxfold, f"{named}?sslmode=require")

    (server.folder / "data/pg_hba.conf").write_text(
        "hostssl all all all scram-sha-256\nlocal all all scram-sha-256\n"
    )
    for certificate, root in [(server.certificate("signed", "ca"), ca), (ca, ca)]:
        server.stop()
        server.start(certificate)
        for url, cause in [
            (named, ""),
            (f"{named}?sslmode=disable", "pg_hba.conf"),
            (f"{named}?sslmode=require&channel_binding=require", ""),
            (f"{named}?sslmode=require&sslrootcert={stranger}", "certificate"),
            (f"{numbered}?sslmode=verify-ca&sslrootcert={root}", ""),
            (f"{numbered}?sslmode=verify-full&sslrootcert={root}", "not valid for name"),
            (f"{named}?sslmode=verify-full&sslrootcert={root}", ""),
            (f"{named}?sslmode=verify-full&sslrootcert={stranger}", "certificate"),
            (f"{named}?sslmode=verify-full", "certificate"),
            (server.url("postgres", str(server.folder).replace("/", "%2F")), ""),
        ]:
            why = refusal(ctxfold, url)
            assert cause in why if cause else why == "", url
    assert "certificate" in refusal(ctxfold, named, PGSSLROOTCERT=str(stranger))


def test_another_host_is_reached_only_over_verified_tls(
    ctxfold: Path, own_postgres: Postgres
) -> None:
    server = own_postgres
    # The name is another machine's, and the address keeps the connection on this one.
    url = server.url("postgres", "db.test") + "?hostaddr=127.0.0.1"
    assert "sslmode=disable" in refusal(ctxfold, url)
    assert refusal(ctxfold, f"{url}&sslmode=disable") == ""

    ca = server.certificate("ca")
    for host, cause in [("localhost", "not valid for name"), ("db.test", "")]:
        server.stop()
        server.start(server.certificate("signed", "ca", host))
        assert "certificate" in refusal(ctxfold, url)
        why = refusal(ctxfold, f"{url}&sslrootcert={ca}")
        assert cause in why if cause else why == ""


def test_the_password_is_never_shown(ctxfold: Path, postgres: Postgres) -> None:
    url = postgres.url("postgres")
    assert "authentication failed" in refusal(ctxfold, url.replace(PASSWORD, PASSWORD * 2))
    assert "does not exist" in refusal(ctxfold, postgres.url("missing"))
    assert refusal(ctxfold, url.replace(f":{PASSWORD}", ""), PGPASSWORD=PASSWORD) == ""
    env = os.environ | {"CTXFOLD_STORE": url}
    assert PASSWORD not in subprocess.check_output([ctxfold, "serve", "--help"], env=env, text=True)


@pytest.mark.parametrize("is_granted", [True, False])
def test_a_role_needs_only_a_schema(
    gateway: Gateway, postgres: Postgres, database: str, is_granted: bool
) -> None:
    role = f"role_{database}"
    postgres.sql(database, f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
    if is_granted:
        postgres.sql(database, f"CREATE SCHEMA ctxfold AUTHORIZATION {role}")
    gateway.replica(store=gateway.store.replace("tester", role))
    assert ("permission denied" in gateway.log()) != is_granted
    assert ("CANNOT BE OPENED" in gateway.log()) != is_granted
