"""docs/attest.md and docs/secrets.md, as they are printed."""

import os
import re
import runpy
import signal
import subprocess
import sys
from contextlib import contextmanager

from cryptography.hazmat.primitives import hashes

from doorsign import attest
from tests.attest.test_fetch import service
from tests.attest.vendors import amd
from tests.support import DOORSIGN, free_port, records, run
from tests.support.manual import ROOT, example, follow

__all__ = ["service"]

ATTEST, SECRETS = "docs/attest.md", "docs/secrets.md"


def test_the_public_names():
    names = "Collateral Delivery Enclave Expectations Recipient Release SimulatedEnclave"
    names += " Verification hardware release serve signed_by verify"
    assert attest.__all__ == names.split()
    pages = (ROOT / ATTEST).read_text() + (ROOT / SECRETS).read_text()
    for name in attest.__all__:
        assert getattr(attest, name).__name__ == name
        assert re.search(rf"(`|attest\.){name}\b", pages), name
    assert not hasattr(attest, "Holder")


def test_help_and_the_agents_tool_load_no_cryptography():
    modules = "doorsign.cli.attest, doorsign.cli.zone, doorsign.attest.asking"
    loaded = run(sys.executable, "-c", f"import sys, {modules}; print(*sys.modules)").stdout
    assert not {"cryptography", "msgspec", "tomllib"} & set(loaded.split())


def test_verifying(service, tmp_path, trusted, home, monkeypatch, capsys):
    """With the tests' own root, and their stand-in for AMD's service."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "report.bin").write_bytes(amd.attest().evidence)
    root = amd.root.certificate.fingerprint(hashes.SHA256()).hex()
    pinning = f"import doorsign.attest.roots as r, doorsign.cli as c; r.AMD['{root}'] = 'Milan'"
    wrapper = f'doorsign() {{ python -c "{pinning}; exit(c.main())" "$@"; }}\n'
    commands = example(ATTEST, "--out vendor", {"--out": f"--from {service} --out"})
    assert follow(wrapper + commands).stdout.endswith("Verified.\n")

    exec(example(ATTEST, "Collateral.load"), {})
    assert capsys.readouterr().out == "Verified.\n"
    printed = attest.Expectations.parse(example(ATTEST, "[firmware.Milan]", {"7f51…": "aa" * 48}))
    assert attest.verify(amd.attest().evidence, printed, attest.Collateral.load("vendor"))


@contextmanager
def started(*command, **options):
    """A server, once it has printed its first line."""
    options |= {"stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(command, **options) as server:
        try:
            assert server.stdout.readline()
            yield server
        finally:
            if server.poll() is None:
                os.killpg(server.pid, signal.SIGKILL)


def test_trying_it_and_then_the_holder(tmp_path):
    port = {"7443": free_port()}
    *preparing, serving = example(SECRETS, "attest collect", port).splitlines()
    follow("\n".join(preparing), cwd=tmp_path)
    serve = *DOORSIGN, *serving.split()[1:]
    with started(*serve, cwd=tmp_path) as server:
        follow(example(SECRETS, "attest release", port), cwd=tmp_path)
        assert server.wait(10) == 0
    assert (tmp_path / "inbox/secret").read_text() == "the design\n"

    swaps = {
        '["agent"]': f'[{os.getuid()}]\nunsafe_same_user = true\nsocket = "socket"',
        "/var/log/doorsign-secrets/": "",
        "lab.example:7443": f"127.0.0.1:{port['7443']}",
    }
    (tmp_path / "holder.toml").write_text(example(SECRETS, "[secrets.design]", swaps))
    (tmp_path / "expect.toml").rename(tmp_path / "lab.toml")
    (tmp_path / "vendor").mkdir()
    run("chmod", "-R", "go=", tmp_path)
    with (
        started(*serve, cwd=tmp_path),
        started(*DOORSIGN, "attest", "hold", "holder.toml", cwd=tmp_path),
    ):
        said = follow("doorsign attest disclose design lab --socket socket", cwd=tmp_path).stdout
    assert said.startswith(example(SECRETS, "Disclosed:").splitlines()[0])
    events = [each["event"] for each in records(tmp_path / "disclosures.jsonl")]
    assert events == ["asked", "released"]


def test_releasing_from_python(capsys):
    exec(example(SECRETS, "attest.release"), {})
    assert capsys.readouterr().out == "design has 10 bytes\nreleased b'thank you'\nTrue\n"


def test_the_example(capsys):
    runpy.run_path(ROOT / "examples" / "disclose.py")
    said = [line.split(":")[1] for line in capsys.readouterr().out.splitlines()]
    assert said == [" Not disclosed", " design, 10 bytes", " Disclosed"]
