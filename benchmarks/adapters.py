"""What each framework adapter and driver adds to a call, beside the same call without doorsign.

The model is scripted and the servers are on loopback, so a real call hides far more of this.
"""

import asyncio
import os
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

import asyncpg
import asyncssh
import httpx
import paramiko

from benchmarks import interleaved, ratio, table, timed
from doorsign import Guard
from doorsign.drivers import asyncpg as for_asyncpg
from doorsign.drivers import asyncssh as for_asyncssh
from doorsign.drivers import httpx as for_httpx
from doorsign.drivers import paramiko as for_paramiko
from doorsign.drivers import psycopg as for_psycopg
from tests.support import postgres

sys.path.append(str(Path(__file__).parents[1] / "examples"))

from scaffold import new_home, servers

from tests.agents.frameworks import harness

ROUNDS, TURNS, QUERIES = 5, 6, 20  # a scripted OpenAI model has 50 replies
CASES = {  # a command, and what it prints
    "`ls`, 100 bytes": ("ls", "x" * 99 + "\n"),
    "`ls`, 100 kB": ("ls", ("x" * 99 + "\n") * 1000),
    "`ssh`, 100 bytes": ("ssh db.example uptime", "x" * 99 + "\n"),
}
WARN = '[[rule]]\nusers = ["backup"]\ndirective = "none"\n[[rule]]\ndirective = "warn"\n'
USERS = {"no signal": "backup", "warn": "app"}


def compare(bare, guarded, calls, rounds=ROUNDS):
    """Each of the two gives the seconds that its calls took."""
    runs = {"bare": bare, "guarded": guarded}
    interleaved(runs, 1)  # to warm up
    theirs, ours = interleaved(runs, rounds).values()
    added = median(a - b for a, b in zip(ours, theirs, strict=True))
    times = (f"{seconds / calls * 1000:.2f} ms" for seconds in (median(theirs), added))
    return [*times, f"{ratio(ours, theirs):.2f}"]


def agent(framework, command, output, guarded):
    """Timed from the first call to the last, which leaves out the start of Claude Code."""
    shell, times = harness.Shell(), []
    run = framework(shell, retries=False, guard=guarded, tell=None)

    def answer():
        times.append(time.perf_counter())
        return output

    def measure():
        times.clear()
        shell.outcomes[command] = [answer] * (TURNS + 1)
        run(*[command] * (TURNS + 1))
        return times[TURNS] - times[0]

    return measure


def frameworks():
    for name, framework in {
        "OpenAI Agents": harness.openai_agents,
        "LangChain": harness.langchain,
        "LangChain, async": partial(harness.langchain, is_async=True),
        "Pydantic AI": harness.pydantic_ai,
    }.items():
        for case, call in CASES.items():
            pair = (agent(framework, *call, guarded) for guarded in (False, True))
            yield [name, case, *compare(*pair, TURNS)]
    case, call = list(CASES.items())[-1]
    pair = (agent(harness.claude, *call, guarded) for guarded in (False, True))
    yield ["Claude Agent SDK", case, *compare(*pair, TURNS, rounds=2)]


def repeated(*steps):
    return timed(lambda: [step() for _ in range(QUERIES) for step in steps])


def drivers(stack):
    guard, loop = Guard(tell=None), stack.enter_context(asyncio.Runner())

    def sync(sign, query):
        return compare(repeated(query), repeated(partial(sign.heed, guard), query), QUERIES)

    def awaited(sign, query):
        async def repeat(*steps):
            return [await step() for _ in range(QUERIES) for step in steps]

        bare = timed(lambda: loop.run(repeat(query)))
        guarded = timed(lambda: loop.run(repeat(partial(sign.aheed, guard), query)))
        return compare(bare, guarded, QUERIES)

    async def opened(connect, listen):
        return (connection := await connect()), listen(connection)

    (folder := Path.home() / "proxy").mkdir()
    server = stack.enter_context(postgres.server(postgres.BINARIES["debian"]))
    proxy = stack.enter_context(postgres.proxy(folder, server, policy=WARN))
    port = stack.enter_context(servers.ssh_server(WARN))
    servers.KEY.write_private_key(key := Path.home() / "key")
    for said, user in USERS.items():
        connection = stack.enter_context(proxy.connect(user=user))
        sign = for_psycopg.listen(connection)
        yield ["psycopg", said, *sync(sign, partial(connection.execute, "select 1"))]

        url = f"postgres://{user}:{postgres.PASSWORD}@127.0.0.1:{proxy.port}/postgres"
        connection, sign = loop.run(opened(partial(asyncpg.connect, url), for_asyncpg.listen))
        yield ["asyncpg", said, *awaited(sign, partial(connection.fetchval, "select 1"))]
        loop.run(connection.close())

        login = servers.LOGIN | {"username": user, "client_factory": for_asyncssh.BannerReader}
        connect = partial(asyncssh.connect, "127.0.0.1", port, **login)
        connection, sign = loop.run(opened(connect, for_asyncssh.listen))
        yield ["asyncssh", said, *awaited(sign, partial(connection.run, "uptime"))]
        connection.close()

        transport = stack.enter_context(paramiko.Transport(("127.0.0.1", port)))
        transport.connect(username=user, pkey=paramiko.Ed25519Key(filename=str(key)))
        yield ["paramiko", said, *sync(for_paramiko.listen(transport), partial(uptime, transport))]

        headers = {"Recuse-Signal": "RECUSE/0.3 warn"} if said == "warn" else {}
        site = stack.enter_context(servers.http_server(lambda *_, sent=headers: (sent, "fine")))
        clients = httpx.Client(), for_httpx.guarded(httpx.Client(), guard)
        pair = (repeated(partial(stack.enter_context(each).get, site)) for each in clients)
        yield ["httpx", said, *compare(*pair, QUERIES)]


def uptime(transport):
    with transport.open_session() as channel:
        channel.exec_command("uptime")
        channel.recv_exit_status()


def main():
    with new_home(), ExitStack() as stack:
        os.chdir(Path.home())
        os.environ["DOORSIGN_HOME"] = str(home := Path.home() / "guard")
        home.mkdir(0o700)
        (home / "settings.toml").write_text("knock = false")
        figures = ["Without", "Added", "Ratio"]
        table(["Framework", "A turn with one call", *figures], list(frameworks()))
        table(["Driver", "The server says", *figures], sorted(drivers(stack)))


if __name__ == "__main__":
    main()
