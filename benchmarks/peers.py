"""HAProxy and PgBouncer, each as it comes, and a bare relay, in front of the benchmark's server."""

import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager

from tests.support import eventually, free_port
from tests.support.postgres import UNPRIVILEGED, Reachable


def haproxy(server):
    port = free_port()
    config = f"""\
global
    maxconn 1000
listen postgres
    mode tcp
    timeout connect 5s
    timeout client 1h
    timeout server 1h
    bind 127.0.0.1:{port}
    server real 127.0.0.1:{server.port}
"""
    return _configured(["haproxy", "-f"], config, server, port)


def pgbouncer(server, sslmode):
    port = free_port()
    (server.folder / "users").write_text('"trusted" ""\n')
    config = f"""\
[databases]
* = host=127.0.0.1 port={server.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
pool_mode = session
auth_type = trust
auth_file = {server.folder}/users
server_tls_sslmode = {sslmode}
client_tls_sslmode = {sslmode}
client_tls_cert_file = {server.cert}
client_tls_key_file = {server.key}
"""
    return _configured(["pgbouncer", "-q"], config, server, port)


def floor(server, *identity):
    port = free_port()
    command = [sys.executable, "-m", "benchmarks.relay", port, server.port, *identity]
    return _running(command, server, port)


def _configured(command, config, server, port):
    program = shutil.which(command[0], path="/usr/sbin:/usr/bin:/usr/local/bin")
    if not program:
        raise SystemExit(f"this needs {command[0]}: apt-get install haproxy pgbouncer")
    file = server.folder / f"{port}.conf"
    file.write_text(config)
    return _running([program, *command[1:], file], server, port, cwd="/", **UNPRIVILEGED)


@contextmanager
def _running(command, server, port, **options):
    with subprocess.Popen(map(str, command), **options) as process:
        try:
            eventually(lambda: _accepts(port))
            yield Reachable(server.bin, port)
        finally:
            process.kill()


def _accepts(port):
    with socket.socket() as sock:
        return sock.connect_ex(("127.0.0.1", port)) == 0
