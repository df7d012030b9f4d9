"""Real web servers: uvicorn and gunicorn with the middleware, and three more with a snippet."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

from doorsign.errors import DoorsignError
from tests.support import DOORSIGN, POLICY, TOOLS, doorsign, eventually, free_port, require, run

ROOT = Path(__file__).parents[2]
PROGRAMS = {
    "nginx": TOOLS / "web/usr/sbin/nginx",
    "haproxy": TOOLS / "web/usr/sbin/haproxy",
    "caddy": TOOLS / "caddy/bin/caddy",
}
AGENT = {"Signature-Agent": '"https://agent.example"'}


@dataclass
class Site:
    process: subprocess.Popen
    port: int
    folder: Path

    def __post_init__(self):
        self.url = f"http://127.0.0.1:{self.port}"
        self.policy, self.stderr = self.folder / "policy.toml", self.folder / "stderr"
        self.log = self.folder / "state/audit.jsonl"

    def client(self, source="127.0.0.1", **options):
        transport = httpx.HTTPTransport(verify=False, local_address=source)
        return httpx.Client(base_url=self.url, transport=transport, trust_env=False, **options)

    def get(self, path="/", user=None, source="127.0.0.1", headers=None):
        with self.client(source, auth=user and (user, "secret"), timeout=30) as client:
            return client.get(path, headers=headers)

    def control(self, *words):
        return run(*DOORSIGN, *words, "--state-dir", self.log.parent)


def signal_of(response):
    return response.headers.get("Recuse-Signal")


@contextmanager
def running(command, folder, port, **variables):
    with (
        (folder / "stderr").open("w") as errors,
        subprocess.Popen(
            map(str, command),
            cwd=ROOT,
            env={"PATH": os.environ["PATH"], "HOME": str(folder), **variables},
            stdout=errors,
            stderr=errors,
            process_group=0,
        ) as process,
    ):
        try:
            eventually(lambda: process.poll() is not None or _accepts(port), 60)
            assert process.poll() is None, (folder / "stderr").read_text()
            yield Site(process, port, folder)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def _accepts(port):
    with socket.socket() as sock:
        return sock.connect_ex(("127.0.0.1", port)) == 0


def on_small_disk(folder):
    """The start of a command that finds a small tmpfs at `folder`, in a namespace of its own."""
    mount = f'mount -t tmpfs -o size=256k,mode=700 none {folder} && exec "$@"'
    return ("unshare", "--mount", "sh", "-c", mount, "-")


def small_disk(pid, folder):
    """That tmpfs, from outside."""
    found = os.statvfs(inside := Path(f"/proc/{pid}/root{folder}"))
    assert found.f_blocks * found.f_frsize == 256 << 10
    return inside


def application(name, folder, policy=POLICY, *flags, prefix=(), **variables):
    """One of apps.py, under uvicorn or gunicorn. With no policy, it is bare."""
    folder.mkdir(exist_ok=True)
    port, app = free_port(), f"tests.support.apps:{name}"
    if policy is not None:
        (folder / "policy.toml").write_text(policy)
        variables |= {"POLICY": str(folder / "policy.toml"), "STATE": str(folder / "state")}
    if name.endswith(("asgi", "fastapi")):
        words = ("uvicorn", "--factory", app, "--port", port, "--no-proxy-headers")
        words += ("--no-access-log",)
    else:
        words = ("gunicorn", f"{app}()", "--bind", f"127.0.0.1:{port}", "--threads", 4)
    command = [*prefix, sys.executable, "-m", *words, *flags]
    return running(command, folder, port, GATE=str(folder / "gate"), **variables)


def snippet(server, policy_file, context="server"):
    done = doorsign("http", "snippet", server, "--policy", policy_file, "--context", context)
    if done.returncode:
        raise DoorsignError(done.stderr)
    return done.stdout


def front(server, folder, upstream, policy=POLICY, more="", outer=""):
    """Before `upstream`. `more` goes into the snippet's block, and `outer` into nginx's http."""
    require(PROGRAMS[server].exists(), server)
    folder.mkdir(exist_ok=True)
    port, config, file = free_port(), folder / "config", folder / "policy.toml"
    file.write_text(policy or POLICY)
    ours = snippet(server, file) if policy else ""
    if server == "nginx":
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        words = ("-p", folder, "-c", config)
        text = f"""
            daemon off; master_process off; pid nginx.pid; error_log stderr;
            events {{}}
            http {{
                access_log off;
                {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
                proxy_cache_path cache keys_zone=shared:1m;
                upstream app {{ server 127.0.0.1:{upstream}; keepalive 16; }}
                {snippet(server, file, "http") if policy else ""}
                {outer}
                server {{
                    listen 127.0.0.1:{port};
                    {ours}
                    {more}
                    proxy_http_version 1.1;
                    proxy_set_header Connection "";
                    proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
                    location / {{ proxy_pass http://app; }}
                }}
            }}"""
    elif server == "haproxy":
        words = ("-db", "-f", config)
        text = f"""
            global
            maxconn 200
            listen site
            mode http
            timeout connect 5s
            timeout client 1m
            timeout server 1m
            retries 0
            bind 127.0.0.1:{port}
            {ours}
            {more}
            server app 127.0.0.1:{upstream}
"""
    else:
        words = ("run", "--adapter", "caddyfile", "--config", config)
        text = f"""{{
                admin off
                auto_https off
            }}
            http://:{port} {{
                bind 127.0.0.1
                {ours}
                {more}
                handle {{
                    reverse_proxy 127.0.0.1:{upstream}
                }}
            }}"""
    config.write_text(text)
    return running([PROGRAMS[server], *words], folder, port)
