"""PostgreSQL URLs as hosts and frameworks hand them out."""

import shutil
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import asyncpg
import pytest

from app.db.address import check_database_url, connect_arguments, hosts_of, postgres_dsn
from app.db.migrate import migrate
from app.db.postgres_options import unmet_demands
from app.kit.errors import StartupError
from tests.support.servers import Postgres
from tests.support.topologies.secured import write_certificate


async def ask(url, query):
    connection = await asyncpg.connect(**connect_arguments(check_database_url(url)))
    try:
        return await connection.fetchval(query)
    finally:
        await connection.close()


@pytest.mark.parametrize(
    "form",
    [
        "postgres://postgres@{at}/postgres?keepalives=1&keepalives_idle=30&tcp_user_timeout=9",
        "postgresql://postgres@{at}/postgres?schema=public&connection_limit=5&pool_timeout=0",
        "postgresql+asyncpg://postgres@{at}/postgres?ssl=prefer&prepared_statement_cache_size=0",
        "postgresql+psycopg://postgres@/postgres?host={at}&host=127.0.0.1:1",
        "postgresql://postgres@127.0.0.1/postgres?port={port}",
        "postgresql://postgres@localhost:{port}/postgres?host=127.0.0.1",
        "postgresql:///?host=127.0.0.1&port={port}&user=postgres&dbname=postgres",
        "jdbc:postgresql://{at}/postgres?user=postgres&ssl=false&currentSchema=shop",
        "postgis://postgres@{at}/postgres?serverVersion=16&charset=utf8&pool=5",
        "postgresql://postgres@{at}/postgres?options=-c%20timezone%3DUTC&channel_binding=require",
    ],
)
async def test_a_frameworks_url_connects(postgres, form):
    url = form.format(at=f"127.0.0.1:{postgres.port}", port=postgres.port)
    assert await ask(url, "SELECT current_database()") == "postgres"


def test_a_socket_in_the_options_wins_over_the_host():
    dsn = postgres_dsn("postgresql://shop@localhost/shop?host=/cloudsql/a:b:c")
    assert dsn == "postgresql://shop@/shop?host=%2Fcloudsql%2Fa%3Ab%3Ac"
    check_database_url(dsn)
    check_database_url("postgresql://shop@localhost/shop?host=/cloudsql/a:b:c")


@pytest.mark.parametrize(
    ("rest", "advice"),
    [
        ("shop:hunter2@host/shop?sslmode=hunter2", "sslmode must be one of"),
        ("shop:hunter2@host/shop?ssl=hunter2", "ssl must be one of"),
        ("shop:hunter2@host/shop?sslidentity=hunter2.p12", "sslidentity is not supported"),
        ("shop:hunter2@host/shop?require_auth=scram-sha-256", "require_auth is not supported"),
        ("shop:hunter2@host/shop?sslrootcert=hunter2.pem", "sslrootcert names a file"),
        ("shop:hunter2@host/shop?ssl_min_protocol_version=9", "ssl_min_protocol_version must"),
        ("shop:hunter2@host/shop?password=other", "password contradicts"),
        ("shop:hunter2@host/shop?port=hunter2", "port is malformed"),
        ("shop:hunter2@a,,b/shop", "port is malformed"),
        ("shop:hunter2@host/shop?schema=a%22b", "schema's name"),
        ("shop:12?hunter2@host/shop", "percent-encode"),
        ("shop:12?hunter2=x@host/shop", "percent-encode"),
    ],
)
def test_a_refusal_names_the_option_and_no_value(rest, advice):
    with pytest.raises(ValueError, match=advice) as refusal:
        check_database_url(f"postgresql://{rest}")
    assert "hunter2" not in str(refusal.value)


async def test_the_server_refuses_an_unknown_option_by_name(postgres_url):
    with pytest.raises(StartupError, match='parameter "keepalifes"'):
        await migrate(f"{postgres_url}?keepalifes=1")


@pytest.mark.parametrize(
    "query",
    ["ssl=require", "ssl=true", "requiressl=1", "sslmode=no-verify", "sslrootcert=system",
     "sslaccept=strict", "sslmode=disable&ssl=require"],
)  # fmt: skip
async def test_a_demand_for_tls_never_falls_back_to_plain_text(postgres_url, query):
    with pytest.raises(StartupError, match="rejected SSL upgrade"):
        await migrate(check_database_url(f"{postgres_url}?{query}"))


def test_a_protection_that_is_lacking_is_reported():
    assert unmet_demands("sslmode=require&channel_binding=require") == ["channel_binding"]
    assert unmet_demands("sslrootcert=system&channel_binding=require") == []


@pytest.mark.slow
async def test_the_server_is_checked_as_each_form_asks(tmp_path, stack, monkeypatch):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    certificate, key = write_certificate(folder)
    key.chmod(0o600)
    server = Postgres(
        tmp_path, "--ssl=on", f"--ssl_cert_file={certificate}", f"--ssl_key_file={key}"
    )
    for path in (folder, key):
        shutil.chown(path, server._data.stat().st_uid if server._owner else path.owner())
    url = stack.enter_context(server).create_database()
    encrypted = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"

    assert await ask(f"{url}?ssl=require", encrypted)
    assert await ask(f"{url}?sslaccept=strict&sslcert={certificate}", encrypted)
    for query in ("sslrootcert=system", "sslmode=require&sslrootcert=system", "sslaccept=strict"):
        with pytest.raises(StartupError, match="sslrootcert=FILE"):
            await migrate(f"{url}?{query}")

    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    await migrate(f"{url}?sslrootcert=system")
    by_name = url.replace(urlsplit(url).hostname, "localhost")
    with pytest.raises(StartupError, match="cannot use the database"):
        await migrate(f"{by_name}?sslrootcert=system")


@pytest.mark.parametrize(
    ("url", "hosts"),
    [
        ("postgresql://u:p@a:1,b/name", [("a", 1), ("b", 5432)]),
        ("postgresql://[::1]:7,[::2]/name?port=9", [("::1", 7), ("::2", 9)]),
        ("postgresql:///name?host=a,b&port=1,2", [("a", 1), ("b", 2)]),
        ("postgresql:///name?host=a:1&host=b:2", [("a", 1), ("b", 2)]),
    ],
)
def test_each_host_of_a_url_has_its_port(url, hosts):
    assert hosts_of(url) == hosts
