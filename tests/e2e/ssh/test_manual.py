"""The pages on SSH, halts, grants and doctor, as they are printed."""

import json
import re

from doorsign import scan
from tests.support import doorsign, eventually, stories
from tests.support.grants import Owner
from tests.support.manual import example, follow

AGENT = ("-o", "SetEnv=LC_AI_AGENT=1")


def test_put_up_the_door_halt_a_session_and_take_it_down(host):
    host.start_sshd()
    before = host.snapshot()
    assert "ok           files" in host.follow(example("docs/ssh.md", "ssh install")).stdout
    checks = {"alice@localhost": "alice@h", "doorsign doctor --state-dir": "#"}
    assert "ok           record:" in host.follow(example("docs/doctor.md", "sudo", checks)).stdout

    transcript = example("docs/halts.md", "doorsign sessions", {"--user app": "--user alice"})
    with host.sessions(1) as (session,):
        eventually(lambda: "deny" in host.doorsign("sessions").stdout)
        shown = host.follow(transcript).stdout
        signals = scan(session.stderr.read())
    assert [signal.directive for signal in signals] == ["deny", "halt", "halt"]
    assert shown.splitlines()[0] == transcript.splitlines()[1]
    assert shown.endswith("No halt is in force.\n")

    host.follow(example("docs/ssh.md", "ssh uninstall"))
    assert host.snapshot() == before


def test_a_grant_from_its_owner_to_the_guard_and_the_door(door, home):
    (home / ".ssh").mkdir()
    owner = Owner(home / ".ssh", "id_ed25519")
    top = example("docs/grants.md", "owners =", {"ssh-ed25519 AAAAC3Nz… ops": owner.public})
    door.policy.write_text(top + '[[rule]]\ndirective = "deny"\nrefuse_agents = true\n')
    door.install()
    assert door.ssh(*AGENT, "alice@h", "true", check=False).returncode == 255

    terms = {"--user app": "--user alice", "postgres://db.example:6543": "ssh://db.example"}
    token = {"dsg1.…": follow(example("docs/grants.md", "--key", terms)).stdout.strip()}
    assert "alice may use" in follow(example("docs/grants.md", "guard allow", token)).stdout
    listed = door.follow(example("docs/grants.md", "grants add", token)).stdout
    banner, own = scan(door.ssh(*AGENT, "alice@h", "true").stderr)
    assert (banner.params["owners"], own.directive) == (owner.fingerprint, "warn")
    story = stories(door.log, 2)[own.params["id"]]
    assert story[1:] == ["signalled", "granted", "went_on", "closed"]
    assert door.ssh(*AGENT, "bob@h", "true", check=False).returncode == 255
    stories(door.log, 3)
    report = json.loads(doorsign("audit", "report", "--json", door.log).stdout)
    assert [report[key] for key in ("signalled", "refused", "granted", "ignored")] == [3, 2, 1, 0]

    door.doorsign("grants", "remove", re.match(r"Grant (\w+)", listed)[1].upper())
    assert door.ssh(*AGENT, "alice@h", "true", check=False).returncode == 255
