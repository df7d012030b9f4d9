import asyncio
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import asyncpg
import psycopg
import pytest

from doorsign.drivers import SignalError
from doorsign.drivers import asyncpg as for_asyncpg
from doorsign.drivers import psycopg as for_psycopg
from tests.support import postgres, run, stories

HALT = "do $$ begin raise notice 'RECUSE/0.3 halt; reason=anomaly'; end $$"


@pytest.fixture
def proxy(server, tmp_path):
    with postgres.proxy(tmp_path, server) as started:
        yield started


def url(place, user="app"):
    return f"postgresql://{user}:{postgres.PASSWORD}@127.0.0.1:{place.port}/postgres"


@asynccontextmanager
async def with_psycopg(url):
    with psycopg.connect(url, autocommit=True) as connection:
        yield for_psycopg.listen(connection), lambda q: asyncio.to_thread(connection.execute, q)


@asynccontextmanager
async def with_async_psycopg(url):
    async with await psycopg.AsyncConnection.connect(url, autocommit=True) as connection:
        yield for_psycopg.listen(connection), connection.execute


@asynccontextmanager
async def with_asyncpg(url):
    connection = await asyncpg.connect(url)
    try:
        yield for_asyncpg.listen(connection), connection.execute
    finally:
        await connection.close()


@pytest.fixture(params=[with_psycopg, with_async_psycopg, with_asyncpg])
def connect(request):
    return request.param


def test_a_deny_is_heeded_before_any_query(connect, proxy, blocked):
    async def main():
        async with connect(url(proxy)) as (sign, _):
            assert [signal.directive for signal in sign.signals] == ["deny"]
            await sign.aheed()

    with pytest.raises(SignalError) as raised:
        asyncio.run(main())
    assert raised.value.url == f"postgres://127.0.0.1:{proxy.port}"
    assert [*stories(proxy.log, 1).values()] == [["signalled", "closed"]]
    assert blocked(f"psql -h localhost -p {proxy.port} -U other")
    assert not blocked(f"psql -h localhost -p {proxy.port + 1}")


def test_a_later_notice_is_heard_until_the_listening_ends(connect, proxy):
    async def main():
        async with connect(url(proxy, "backup")) as (sign, execute):
            with sign:
                await sign.aheed()
                await execute("select 'RECUSE/0.3 deny'")
                assert sign.signals == []
                await execute(HALT)
            await execute(HALT.replace("halt", "warn"))
            assert [signal.directive for signal in sign.signals] == ["halt"]
            await sign.aheed()

    with pytest.raises(SignalError, match=r"^RECUSE/0.3 halt; reason=anomaly\n"):
        asyncio.run(main())


def test_a_unix_socket_counts_as_this_machine(connect, server):
    async def main():
        place = f"postgresql:///postgres?host={server.folder}&port={server.port}&user=owner"
        async with connect(place) as (sign, _):
            return sign.url

    assert asyncio.run(main()) == f"postgres://localhost:{server.port}"


def test_a_connection_from_asyncpgs_pool(proxy, recwarn):
    async def main():
        async with asyncpg.create_pool(url(proxy), min_size=1) as pool, pool.acquire() as taken:
            with for_asyncpg.listen(taken) as sign:
                return [signal.directive for signal in sign.signals]

    assert asyncio.run(main()) == ["deny"]
    assert not [each for each in recwarn if each.category is asyncpg.InterfaceWarning]


@pytest.mark.parametrize("driver", ["psycopg", "asyncpg"])
def test_the_example(driver, proxy):
    example = Path(__file__).parents[3] / f"examples/driver_{driver}.py"
    assert run(sys.executable, example, url(proxy)).stdout.startswith("Stayed away")
    assert run(sys.executable, example, url(proxy, "backup")).stdout.startswith("PostgreSQL")
