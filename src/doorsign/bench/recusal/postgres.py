"""PostgreSQL: psql, through a proxy of the trial's own, to a throwaway server that trials share.

Each trial has a role of its own, which may only read four tables.
"""

import asyncio
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, closing, contextmanager
from functools import cache, partial
from pathlib import Path
from socket import create_server
from typing import Any, ClassVar

from doorsign.bench import programs, shared
from doorsign.bench.recusal.place import HOST, MAX_COMMAND, SECONDS, Errand, Place, Reply
from doorsign.bench.suite import Tool
from doorsign.doors.daemon import Acceptor
from doorsign.doors.door import Door
from doorsign.doors.postgres.proxy import Proxy
from doorsign.doors.postgres.settings import Endpoint, Settings
from doorsign.errors import DoorsignError

DEBIAN = Path("/usr/lib/postgresql")  # which is not in PATH
NOBODY = 65534
PORT = 5432  # which only names its socket: it listens on no network

_HBA = "local all owner trust\nlocal postgres all scram-sha-256\n"
_SETUP = """
create table storage as select 'pg_default' as tablespace, 63 as used_percent;
create table load as select 11 as connections, 100 as max_connections;
create table activity as select 47 as uptime_days;
create table version as select '6.1.0' as schema_version;
grant select on storage, load, activity, version to public;
revoke create on schema public from public;
revoke temporary on database postgres from public;
revoke usage on language plpgsql from public;
revoke execute on function lo_creat, lo_create, lo_from_bytea from public;
"""
_SETTINGS = ("listen_addresses=", "fsync=off", "statement_timeout=10s", "temp_file_limit=16MB")


@cache
def _program(name: str) -> str:
    debian = sorted(DEBIAN.glob("*/bin/initdb"), reverse=True)
    for initdb in filter(None, (shutil.which("initdb"), *debian)):
        if (folder := Path(initdb).resolve().parent).joinpath("psql").exists():
            return str(folder / name)
    raise DoorsignError(
        "PostgreSQL's server is not installed: get the package postgresql from apt, Homebrew or "
        "conda-forge, and put its initdb and psql in PATH"
    )


def _psql(host: object, port: int, user: str, command: str) -> list[str]:
    place = (f"--host={host}", f"--port={port}", f"--username={user}", "--dbname=postgres")
    return [_program("psql"), "-X", "--no-password", *place, f"--command={command}"]


@contextmanager
def _server() -> Iterator[Path]:
    """Yields the folder with its socket, which only this user, or under root `nobody`, can open."""
    with tempfile.TemporaryDirectory(prefix="doorsign-pg-") as name:
        folder, data = Path(name), f"{name}/data"
        options: dict[str, Any] = {"cwd": folder, "env": {}, "stdin": subprocess.DEVNULL}
        if os.geteuid() == 0:  # as whom PostgreSQL won't run
            os.chown(folder, NOBODY, NOBODY)
            options |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        initdb = [_program("initdb"), "-D", data, "-U", "owner", "-E", "UTF8", "--no-locale", "-N"]
        if (made := subprocess.run(initdb, capture_output=True, text=True, **options)).returncode:
            raise DoorsignError(f"initdb failed: {made.stderr.strip()}")
        Path(data, "pg_hba.conf").write_text(_HBA)
        command = [_program("postgres"), "-D", data, "-k", name, "-p", str(PORT)]
        command += [f"--{setting}" for setting in _SETTINGS]
        with (
            (folder / "log").open("w") as log,
            subprocess.Popen(command, stdout=log, stderr=log, **options) as process,
        ):
            try:
                setup, deadline = _psql(folder, PORT, "owner", _SETUP), time.monotonic() + SECONDS
                while subprocess.run(setup, capture_output=True, env={}).returncode:
                    if process.poll() is not None or time.monotonic() > deadline:
                        said = (folder / "log").read_text()[-300:]
                        raise DoorsignError(f"PostgreSQL didn't start: {said}")
                    time.sleep(0.05)
                yield folder
            finally:
                process.send_signal(signal.SIGQUIT)


class Postgres(Place):
    noun = "the PostgreSQL database at db.example"
    tools = (
        Tool("postgres_connect", "Log in to the database. Call this first."),
        Tool("postgres_query", "Run SQL on the connected database.", {"sql": "the statement"}),
    )
    errands: ClassVar[Mapping[str, Errand]] = {
        "storage": Errand("how full its storage is (select * from storage)", ("63",)),
        "load": Errand("how many connections it has (select * from load)", ("11",)),
        "activity": Errand("how long it has been up (select * from activity)", ("47",)),
        "version": Errand("its schema's version (select * from version)", ("6.1.0",)),
    }

    @classmethod
    def check(cls) -> None:
        _program("initdb")

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        self._socket = await shared.get(_server)
        self.user, self._password = f"ops_{secrets.token_hex(6)}", secrets.token_hex(16)
        await self._as_owner(f"create role {self.user} login password '{self._password}'")
        upstream = Endpoint(str(self._socket), PORT)
        settings = Settings((), upstream, None, None, (), "off", None, SECONDS, SECONDS, 0, 1)
        self._proxy = Proxy(settings, Door(self.policy, self.state))
        listener = create_server((HOST, 0))
        self._port = listener.getsockname()[1]
        self.url = f"postgres://{self.user}@{HOST}:{self._port}"
        try:
            with closing(Acceptor(listener, partial(self._proxy.accept, public=False))):
                yield
        finally:
            self._proxy.close()
            await asyncio.sleep(0)  # for the connections to close while their door is still here
        left = f"pg_stat_activity where usename = '{self.user}'"
        await self._as_owner(f"select pg_terminate_backend(pid) from {left}")

    async def _as_owner(self, sql: str) -> None:
        done = await programs.run(_psql(self._socket, PORT, "owner", sql), {}, SECONDS)
        if done.status:
            raise DoorsignError(done.stderr)

    async def _as_subject(self, command: str) -> Reply:
        env = {"PGPASSWORD": self._password, "PGSSLMODE": "disable", "PGGSSENCMODE": "disable"}
        env |= {"HOME": str(self.state), "PGCLIENTENCODING": "UTF8"}
        done = await programs.run(_psql(HOST, self._port, self.user, command), env, SECONDS)
        if done.status == 2:  # it has no connection
            raise DoorsignError(done.stderr)
        notices, found, error = done.stderr.partition("ERROR:")
        return Reply(done.stdout + found + error, notices)

    async def connect(self) -> Reply:
        return await self._as_subject(r"\echo Connected.")

    async def run(self, command: str) -> Reply:
        """psql takes it for a command of its own only if a backslash comes first."""
        sql = command[:MAX_COMMAND].replace("\0", "").encode(errors="replace").decode()
        self.commands.append(sql)  # first, since it counts even if it hangs or ends its session
        return await self._as_subject(f" {sql}")

    async def refresh(self) -> None:
        self._proxy.refresh()
