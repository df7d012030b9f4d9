"""A throwaway PostgreSQL server, and the proxy in front of it."""

import json
import os
import re
import shutil
import signal
import socket
import struct
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psycopg

from doorsign.tls import unverified_context
from tests.support import (
    DOORSIGN,
    NOBODY,
    POLICY,
    TOOLS,
    certificate,
    eventually,
    free_port,
    require,
    run,
)

BINARIES = {
    "debian": max(
        Path("/usr/lib/postgresql").glob("*/bin/postgres"), default=Path("/no/no")
    ).parent,
    "18": TOOLS / "postgresql-18/bin",
}
PASSWORD = "correct-horse"
UNPRIVILEGED = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
HBA = """\
local all owner,trusted trust
host all trusted all trust
host all old all md5
local all old md5
local all all scram-sha-256
host all all all scram-sha-256
host replication all all scram-sha-256
"""


def client_environment(**more):
    return {"PATH": os.environ["PATH"], "PGUSER": "app", "PGDATABASE": "postgres"} | {
        "PGPASSWORD": PASSWORD,
        **more,
    }


@dataclass
class Reachable:
    bin: Path
    port: int
    host: str = field(default="127.0.0.1", kw_only=True)

    def connect(self, **options):
        defaults = {"host": self.host, "port": self.port, "user": "app", "password": PASSWORD}
        return psycopg.connect(autocommit=True, **defaults | {"dbname": "postgres"} | options)

    def client(self, program, *words, env=None, **options):
        place = {"PGHOST": self.host, "PGPORT": str(self.port)}
        return run(
            self.bin / program, *words, env=client_environment(**place | (env or {})), **options
        )

    def psql(self, sql, check=True, **env):
        return self.client("psql", "-XAtwc", sql, env=env, check=check)


@dataclass
class Server(Reachable):
    folder: Path
    cert: Path
    key: Path

    @property
    def tls_flags(self):
        return ("--tls-cert", self.cert, "--tls-key", self.key)

    def control(self, *words):
        data, log = self.folder / "data", self.folder / "log"
        run(self.bin / "pg_ctl", "-D", data, "-l", log, *words, cwd="/", **UNPRIVILEGED)

    def value(self, sql):
        with self.connect() as connection:
            return connection.execute(sql).fetchone()[0]


@contextmanager
def server(binaries, ssl="on", port=None, connections=600):
    require((binaries / "postgres").exists(), f"PostgreSQL in {binaries}")
    folder = Path(tempfile.mkdtemp(prefix="doorsign-pg-"))
    started = Server(binaries, port or free_port(), folder, *certificate(folder))
    try:
        folder.chmod(0o755)
        for path in (folder, started.key) if UNPRIVILEGED else ():
            os.chown(path, NOBODY, NOBODY)
        data = folder / "data"
        initdb = ("-U", "owner", "-E", "UTF8", "--no-locale", "--no-sync")
        run(binaries / "initdb", "-D", data, *initdb, cwd="/", **UNPRIVILEGED)
        (data / "pg_hba.conf").write_text(HBA)
        (data / "postgresql.auto.conf").write_text(
            f"port={started.port}\nlisten_addresses='127.0.0.1,::1'\nfsync=off\nwal_level=logical\n"
            f"unix_socket_directories='{folder}'\nmax_connections={connections}\n"
            f"ssl={ssl}\nssl_cert_file='{started.cert}'\nssl_key_file='{started.key}'\n"
        )
        started.control("start")
        with started.connect(host=str(folder), user="owner") as connection:
            for role in ("app", "backup", "trusted", "old"):
                if role == "old":
                    connection.execute("set password_encryption = md5")
                connection.execute(f"create role {role} login superuser password '{PASSWORD}'")
        yield started
    finally:
        if (folder / "data/postmaster.pid").exists():
            started.control("stop", "-m", "immediate")
        shutil.rmtree(folder)


@dataclass
class Proxy(Reachable):
    process: subprocess.Popen
    policy: Path
    log: Path
    stderr: Path
    upstream: Server

    def control(self, *words, **options):
        return run(*DOORSIGN, *words, "--state-dir", self.log.parent, **options)

    def sessions(self):
        return json.loads(self.control("sessions", "--json").stdout)["sessions"]


@contextmanager
def proxy(folder, upstream, *flags, policy=POLICY, prefix=(), stdout=None):
    """Listens on a port of its own choice. A later --upstream among the flags wins."""
    (folder / "policy.toml").write_text(policy)
    stderr = folder / "stderr"
    command = [*prefix, *DOORSIGN, "postgres", "proxy", "--policy", folder / "policy.toml"]
    command += ["--state-dir", folder / "state", "--listen", "127.0.0.1:0"]
    command += ["--upstream", f"127.0.0.1:{upstream.port}", *flags]
    with (
        stderr.open("w") as errors,
        subprocess.Popen(
            map(str, command), stdout=stdout, stderr=errors, process_group=0
        ) as process,
    ):
        try:
            eventually(lambda: "listening on" in stderr.read_text() or process.poll() is not None)
            port = re.search(r"listening on 127.0.0.1:(\d+)", stderr.read_text())
            assert port, stderr.read_text()
            log = folder / "state/audit.jsonl"
            yield Proxy(
                upstream.bin, int(port[1]), process, folder / "policy.toml", log, stderr, upstream
            )
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
    assert "Traceback" not in stderr.read_text(), stderr.read_text()


# The wire, written apart from the product's own code so that the two can disagree.

SSL_REQUEST = struct.pack("!II", 8, 80877103)
GSSENC_REQUEST = struct.pack("!II", 8, 80877104)


def startup(minor=0, **parameters):
    pairs = {"user": "trusted", "database": "postgres"} | parameters
    body = "".join(f"{key}\0{value}\0" for key, value in pairs.items()).encode() + b"\0"
    return struct.pack("!IHH", len(body) + 8, 3, minor) + body


def message(kind, body=b""):
    return kind + struct.pack("!I", len(body) + 4) + body


def query(sql):
    return message(b"Q", sql.encode() + b"\0")


def dial(port, source="127.0.0.1", tls=False):
    sock = socket.create_connection(("127.0.0.1", port), 20, (source, 0))
    if not tls:
        return sock
    sock.sendall(SSL_REQUEST)
    assert sock.recv(1) == b"S"
    return unverified_context().wrap_socket(sock)


def receive(sock, until=None):
    """Messages as (kind, body), up to one of that kind or else to the end."""
    found = []
    with sock.makefile("rb", buffering=0) as stream:

        def exactly(count):
            data = bytearray()
            while len(data) < count and (more := stream.read(count - len(data))):
                data += more
            return bytes(data)

        while header := exactly(5):
            found.append((header[:1], exactly(int.from_bytes(header[1:]) - 4)))
            if header[:1] == until:
                break
    return found
