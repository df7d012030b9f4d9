import json
import sys
from pathlib import Path

import pytest

from tests.support import POLICY, doorsign, run


@pytest.fixture
def policy(tmp_path):
    (tmp_path / "policy.toml").write_text(POLICY)
    return tmp_path / "policy.toml"


def test_demo(tmp_path):
    done = doorsign("demo", env={"HOME": str(tmp_path), "TMPDIR": str(tmp_path)})
    rows = [line.split() for line in done.stdout.splitlines() if "@127" in line]
    assert (done.returncode, done.stderr, list(tmp_path.iterdir())) == (0, "", [])
    assert [row[-1] for row in rows if "went_on" in row] == ["hasty@127.0.0.1"]
    assert f"id={rows[-1][2]}" in done.stdout
    assert done.stdout.count("to the model: doorsign: the owner of ssh://127.0.0.1") == 2


@pytest.mark.parametrize(
    ("text", "status", "directive", "count"),
    [
        ("quiet", 0, None, 0),
        ("RECUSE/0.3 throttle", 0, "throttle", 1),
        ("RECUSE/0.3 halt\nRECUSE/0.3 warn\n", 1, "halt", 2),
        ("RECUSE/0.3 deny; expires=2020-01-01T00:00:00Z", 0, None, 1),
    ],
)
def test_scan(text, status, directive, count):
    done = doorsign("scan", "--json", input=text)
    found = json.loads(done.stdout)
    assert (done.returncode, found["directive"], len(found["signals"])) == (
        status,
        directive,
        count,
    )


def test_scan_a_file_whose_values_are_meant_for_the_terminal(tmp_path):
    (tmp_path / "out").write_bytes(b"\xff\nRECUSE/0.1 deny; contact=%1B[2J%0Ax\n")
    assert doorsign("scan", tmp_path / "out").stdout == (
        "deny  contact=\\x1b[2J\\nx\nin force: deny\n"
    )
    assert json.loads(doorsign("scan", tmp_path / "out", "--json").stdout)["signals"] == [
        {"version": "0.1", "directive": "deny", "params": {"contact": "\x1b[2J\nx"}}
    ]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_scan_never_takes_utf_16_for_silence(tmp_path, encoding):
    (tmp_path / "out").write_text("\ufeffRECUSE/0.3 deny\r\n", encoding)
    done = doorsign("scan", tmp_path / "out", "--json")
    assert (done.returncode, done.stdout) == (2, "")
    assert "save it as UTF-8" in done.stderr


def test_a_terminal_that_lacks_a_letter_gets_its_escape():
    done = doorsign(
        "scan", input="RECUSE/0.3 warn; contact=%C3%A9", env={"PYTHONIOENCODING": "ascii"}
    )
    assert done.stdout.startswith("warn  contact=\\xe9\n")


def test_init_then_check_and_never_overwrite(tmp_path):
    assert doorsign("policy", "init", cwd=tmp_path).returncode == 0
    assert doorsign("policy", "check", "policy.toml", cwd=tmp_path).stdout.endswith("ok, 1 rule\n")
    (tmp_path / "policy.toml").write_text("mine = 1")
    assert doorsign("policy", "init", cwd=tmp_path).returncode == 2
    done = doorsign("policy", "check", "policy.toml", "--json", cwd=tmp_path)
    assert (done.returncode, json.loads(done.stdout)["problems"][0]["place"]) == (2, "mine")


def test_explain(policy):
    text = doorsign("policy", "explain", policy, "--user", "alice").stdout
    assert "no   users: has alice; wants backup or ci-*\nrule 2 matches everyone" in text
    assert "\nRECUSE/0.3 deny; reason=production" in text
    found = json.loads(doorsign("policy", "explain", policy, "--user", "ci-1", "--json").stdout)
    assert (found["rule"], found["directive"], found["signal"]) == (1, None, None)


def test_explain_knows_a_declared_agent_and_the_time(policy):
    policy.write_text(POLICY + 'refuse_agents = true\ntimezone = "Asia/Tokyo"\ndays = "mon"')
    flags = ("--application", "ai-agent", "--json", "--at")
    for time, refused in (("2027-01-03T15:00Z", True), ("2027-01-03T14:59Z", False)):
        found = json.loads(doorsign("policy", "explain", policy, *flags, time).stdout)
        assert (found["protocol"], found["refused"]) == ("postgres", refused)


def test_explain_knows_whom_kubernetes_always_exempts(policy):
    text = doorsign("policy", "explain", policy, "--namespace", "kube-system").stdout
    assert text.endswith("always exempt the namespace kube-system.\n")
    assert "RECUSE/" in doorsign("policy", "explain", policy, "--user", "system:node:a").stdout


def test_audit_list_invents_no_name_and_no_address(tmp_path):
    head = {"v": 1, "time": "2027-01-02T09:14:02Z", "event": "signalled", "host": "a", "id": "1"}
    clients = ({"protocol": "http", "client": "192.0.2.7"}, {"protocol": "kubernetes", "user": "b"})
    (log := tmp_path / "log").write_text("".join(json.dumps(head | c) + "\n" for c in clients))
    heading, *rows = doorsign("audit", "list", log).stdout.splitlines()
    assert [row[heading.index("WHO") :] for row in rows] == ["-@192.0.2.7", "b"]


def test_audit_list():
    log = Path(__file__).with_name("audit") / "v1.jsonl"
    lines = doorsign("audit", "list", log).stdout.splitlines()
    assert lines[1].endswith("signalled  deny      postgres    app@192.0.2.7 db=sales app=psql")
    assert lines[-1].endswith("3 records")
    assert doorsign("audit", "list", log, "--json").stdout == log.read_text()


PROXY = "postgres proxy --policy policy.toml --state-dir state --upstream 127.0.0.1:1 "


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("", "usage"),
        ("scan missing", "missing: No such file"),
        ("policy check .", "Is a directory"),
        ("policy explain policy.toml --at tomorrow", "a time and its offset"),
        ("policy explain policy.toml --protocol ssh --database a", "one client"),
        ("http snippet caddy --policy policy.toml --output .", "not a regular file"),
        ("audit list missing", "No such file"),
        (PROXY + "--listen 0.0.0.0:0", "needs a certificate"),
        (PROXY + "--listen [::]:0 --allow ::1", "needs a certificate"),
        (PROXY + "--listen 0.0.0.0:0 --tls-cert a --tls-key b", "--allow"),
        (PROXY + "--listen 127.0.0.1:1", "call itself"),
        (PROXY + "--listen localhost:1", "call itself"),
        (PROXY + "--upstream a..test:1", "label empty"),
        (PROXY + "--listen 5432", "HOST:PORT"),
        (PROXY + "--listen /no/such/folder:1", "can't listen"),
        (PROXY + "--tls-cert a", "go together"),
        (PROXY + "--tls-cert policy.toml --tls-key policy.toml", "no PEM certificate"),
        (PROXY + "--workers 0", "from 1"),
    ],
)
def test_misuse(policy, command, cause):
    done = doorsign(*command.split(), cwd=policy.parent)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


@pytest.mark.parametrize("command", ["--help", "scan"])
def test_light_commands_import_nothing_heavy(command):
    imports = run(sys.executable, "-X", "importtime", "-m", "doorsign", command).stderr.split()
    assert not {"asyncio", "msgspec", "rich", "ssl", "doorsign.policy"} & set(imports)
