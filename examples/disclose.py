"""An agent's tool asks for a secret to be sent: once to an impostor, once to a simulated enclave.

In real use the holder runs under a user of its own: see docs/secrets.md.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from doorsign.agents.disclose import disclose_tool
from doorsign.attest import Delivery, Recipient, SimulatedEnclave, serve


def take(delivery: Delivery) -> bytes:
    print(f"in the enclave: {delivery.name}, {len(delivery.secret)} bytes")
    return b""


enclave = SimulatedEnclave()
with (
    serve(Recipient(enclave), "127.0.0.1:0", take) as lab,
    serve(Recipient(SimulatedEnclave(forged=True)), "127.0.0.1:0", take) as impostor,
    tempfile.TemporaryDirectory() as folder,
):
    files = {
        "design.txt": "the design",
        "lab.toml": f'platform = "simulated"\nmeasurements.measurement = "{enclave.measurement}"',
        "holder.toml": f"""
            users = [{os.getuid()}]
            unsafe_same_user = true
            socket = "socket"

            [secrets.design]
            file = "design.txt"
            expect = "lab.toml"
            recipients = {{ lab = "{lab}", impostor = "{impostor}" }}
        """,
    }
    for name, text in files.items():
        Path(folder, name).touch(0o600)
        Path(folder, name).write_text(text)

    hold = [sys.executable, "-m", "doorsign", "attest", "hold", f"{folder}/holder.toml"]
    with subprocess.Popen(hold, stdout=subprocess.PIPE) as holder:
        try:
            holder.stdout.readline()  # it is listening
            disclose = disclose_tool(f"{folder}/socket")  # this is what a framework gets
            print("to the model:", disclose("design", "impostor"))
            print("to the model:", disclose("design", "lab"))
        finally:
            holder.terminate()
