"""Real servers for the tests and the benchmarks, and the little that they share."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

TOOLS = Path("/var/cache/doorsign-test")  # filled by scripts/servers
DOORSIGN = [sys.executable, "-m", "doorsign"]
NOBODY = 65534

POLICY = """\
ref = "https://example.org/ai-policy"

[[rule]]
users = ["backup", "ci-*"]
directive = "none"

[[rule]]
directive = "deny"
reason = "production"
"""


def require(present, what):
    if not present:
        message = f"needs {what}; scripts/test sets that up"
        pytest.fail(message) if os.environ.get("CI") == "true" else pytest.skip(message)


def run(*command, check=True, **options):
    options = {"capture_output": True, "text": True, "timeout": 100} | options
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run([str(word) for word in command], **options)
    assert not check or done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done


def doorsign(*words, **options):
    return run(*DOORSIGN, *words, check=False, **options)


def eventually(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return sock.getsockname()[1]


def records(log):
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def stories(log, count):
    """Each signal id's events, once `count` sessions have closed."""
    eventually(lambda: sum(record["event"] == "closed" for record in records(log)) >= count)
    found = {}
    for record in records(log):
        found.setdefault(record["id"], []).append(record["event"])
    return found


def memory_kb(pid, field="VmRSS"):
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0])


def certificate(folder, name="server"):
    """A self-signed certificate and its key, for loopback and for db.test."""
    cert, key = folder / f"{name}.crt", folder / f"{name}.key"
    run(
        *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"),
        *("-subj", f"/CN={name}.test", "-out", cert, "-keyout", key),
        *("-addext", "subjectAltName=DNS:localhost,DNS:db.test,IP:127.0.0.1"),
    )
    return cert, key
