"""deploy/ansible, run over SSH against the sshd that it changes."""

import json
import re
import shlex
import sys

from tests.support.manual import ROOT, example

SWAPS = {  # with doorsign installed already, as building and installing a wheel needs an index
    "pip wheel": "#",
    "-e doorsign_wheel": "# ",
    "deploy/": f"{ROOT}/deploy/",
}


def play(host, **variables):
    """How many tasks changed something, and how many failed."""
    variables |= {"doorsign_home": str(host.venv), "ansible_python_interpreter": sys.executable}
    variables |= {"ansible_become": False, "ansible_user": "admin"}
    variables |= {"ansible_ssh_common_args": "-F /etc/ssh/ssh_config"}
    (host / "/srv/inventory").write_text("host.test\n")
    program = f"{sys.executable} -m ansible playbook -e {shlex.quote(json.dumps(variables))}"
    settings = "export LC_ALL=C.UTF-8 ANSIBLE_PIPELINING=1 ANSIBLE_HOME=/srv/ansible\n"
    text = example("docs/fleets.md", "ansible-playbook", SWAPS | {"ansible-playbook": program})
    done = host.follow(settings + text, check=False)
    print(done.stdout, done.stderr)
    changed, failed = re.search(r"changed=(\d+) +unreachable=0 +failed=(\d+)", done.stdout).groups()
    return int(changed), int(failed)


def test_the_role_installs_changes_nothing_the_second_time_and_removes(host):
    host.start_sshd()
    before = host.snapshot()
    assert play(host) == (3, 0)
    assert "RECUSE/0.3 deny" in host.ssh("alice@host.test", "true").stderr
    installed = host.snapshot()
    assert play(host) == (0, 0)
    assert host.snapshot() == installed
    assert play(host, doorsign_state="absent") == (1, 0)
    assert host.snapshot() == before
