"""deploy/systemd: read by systemd's own tools, and its command lines run. No service is started."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from doorsign.doors.kubernetes import throwaway
from tests.support import POLICY, free_port, require, run
from tests.support.kubernetes import started
from tests.support.manual import example

UNITS = Path(__file__).parents[3] / "deploy/systemd"


@pytest.fixture(params=["proxy", "webhook"])
def unit(request, tmp_path):
    """A copy, for this machine's doorsign."""
    name = f"doorsign-{request.param}.service"
    text = (UNITS / name).read_text()
    (tmp_path / name).write_text(
        text.replace("/opt/doorsign/bin", str(Path(sys.executable).parent))
    )
    return tmp_path / name


def test_systemd_finds_no_fault_and_little_exposure(unit):
    require(shutil.which("systemd-analyze"), "systemd-analyze")
    assert unit.name not in run("systemd-analyze", "verify", unit).stderr
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


def test_the_pages_commands_enable_a_unit_and_make_its_user(host):
    require(shutil.which("systemd-sysusers"), "systemd")
    host.run("cp", "-r", UNITS.parent, "/srv")
    host.run("mkdir", "/var/lib/doorsign-proxy")  # as starting it would
    host.follow(example("docs/fleets.md", "systemctl enable", {" --now": ""}))
    assert (
        host / "/etc/systemd/system/multi-user.target.wants/doorsign-proxy.service"
    ).is_symlink()
    for unit in UNITS.glob("*.service"):
        host.run("id", re.search(r"(?m)^User=(.*)", unit.read_text())[1])


def test_its_command_line_starts_the_door(unit, tmp_path):
    text = re.sub(r" /(etc/doorsign|var/lib)/", f" {tmp_path}/", unit.read_text())
    text = re.sub(r"127\.0\.0\.1:\d+", lambda _: f"127.0.0.1:{free_port()}", text)
    options = re.search(r'Environment="OPTIONS=(.*)"', text)[1]
    command = re.search(r"ExecStart=(.*)", text)[1].replace("$OPTIONS", options)
    (tmp_path / "policy.toml").write_text(POLICY)
    throwaway.certificate(tmp_path, "webhook")
    with started(shlex.split(command), tmp_path) as (process, _):
        process.terminate()
        assert process.wait(20) == 0
    assert (tmp_path / re.search(r"StateDirectory=(.*)", text)[1] / "audit.jsonl").exists()
