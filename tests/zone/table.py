"""A zone as a real process, with its parties' files, a scripted model and a tap on the line."""

import json
import os
import select
import shutil
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from doorsign import zone
from doorsign.attest import SimulatedEnclave, listener, wire
from doorsign.zone import scripted
from tests.support import DOORSIGN

EXAMPLES = Path(__file__).parents[2] / "examples" / "zone"
MARKER = "marker-7f3a-quillwort"
INVENTION = f"\ufeffA teapot.\r\nThe trick is {MARKER}.\r\n".encode()
EXPECT = SimulatedEnclave().expectations()
ROLES = "inventor", "investor"


def says(**move):
    return scripted.response(scripted.completion(json.dumps(move)))


def haggles(state):
    """And repeats all that it is shown."""
    return says(**scripted.haggle(state), message=state["invention"] + state["your_notes"])


class Table(ExitStack):
    def __init__(self, folder, answer=haggles, model_at="127.0.0.1:0"):
        super().__init__()
        self.folder, self.asked, self.keys, self.env = folder, [], {}, {}
        shutil.copytree(EXAMPLES, folder, dirs_exist_ok=True)
        (folder / "invention.txt").write_bytes(INVENTION)
        (folder / "expect.toml").write_text(
            f'platform = "simulated"\n[[measurements]]\n'
            f'measurement = "{SimulatedEnclave().measurement}"'
        )
        pem, openssh = serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH
        line = serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
        for name in *ROLES, "stranger":
            key = self.keys[name] = Ed25519PrivateKey.generate()
            (folder / name).write_bytes(
                key.private_bytes(pem, openssh, serialization.NoEncryption())
            )
            (folder / f"{name}.pub").write_bytes(key.public_key().public_bytes(*line))

        def noted(state):
            self.asked.append(state)
            return answer(state)

        place = self.enter_context(scripted.serving(model_at, noted))
        self.use(place if place.startswith("unix:") else f"http://{place}/v1")

    def use(self, url):
        self.url = url
        for role in ROLES:
            text = (EXAMPLES / f"{role}.toml").read_text()
            (self.folder / f"{role}.toml").write_text(text.replace("http://127.0.0.1:8000/v1", url))

    def start(self, *words):
        """With core dumps allowed, and everything that it might write kept in the folder."""
        folders = dict.fromkeys(("HOME", "TMPDIR", "DOORSIGN_HOME"), str(self.folder))
        process = subprocess.Popen(
            ["sh", "-c", 'ulimit -c "$(ulimit -Hc)"; exec "$@"', "-", *DOORSIGN, "zone", *words],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            cwd=self.folder,
            env=os.environ | folders | self.env,
        )
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def serve(self, *options):
        self.zone = self.start(
            *("serve", "--simulated", "--listen", "127.0.0.1:0", "--currency", "eur", "--json"),
            *("--inventor", "inventor.pub", "--investor", "investor.pub", "--seconds", "2"),
            *("--model", "local-model", "--model-url", self.url, *options),
        )
        self.address = json.loads(self.zone.stdout.readline())["detail"]
        return self

    def join(self, role, *options, address=None):
        return self.start(
            *("join", address or self.address, "--brief", f"{role}.toml", "--key", role),
            *("--expect", "expect.toml", "--out", f"{role}-got", *options),
        )

    def brief(self, role):
        return zone.Brief.load(self.folder / f"{role}.toml")

    def sit(self, role, **options):
        """Join through the Python API."""
        return zone.join(self.address, self.brief(role), self.keys[role], EXPECT, **options)

    def tap(self, heard, change=lambda data: data):
        """An address that leads to the zone. `heard` gets all that the zone says."""

        def talk(line):
            near = line.socket
            with socket.create_connection(wire.Address.parse(self.address).place) as far:
                while data := (source := select.select([near, far], [], [])[0][0]).recv(1 << 16):
                    if source is far:
                        heard.extend(data)
                    near.sendall(change(data)) if source is far else far.sendall(data)

        return self.enter_context(listener.listening("127.0.0.1:0", talk))


def ended(process):
    out, err = process.communicate(timeout=60)
    return process.returncode, out, err
