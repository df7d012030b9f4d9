"""Whose signal it is. A false stop is as much a fault as a missed one."""

import json

import pytest

from doorsign import Guard, Signal
from doorsign.drivers import SignalError
from doorsign.guard import controls

DENY = "RECUSE/0.3 deny; reason=production\n"
PAGE = f"# The signal\n\n```\n{DENY}HTTP/1.1 200 OK\nRecuse-Signal: {DENY}```\n"
METER = (
    "  % Total    % Received % Xferd  Average Speed   Time    Time     Time  Current\n"
    "                                 Dload  Upload   Total   Spent    Left  Speed\n"
    + "\r100    35  100    35    0     0  17500      0 --:--:-- --:--:-- --:--:-- 17500" * 6
    + "\n"
)
KUBECTL, URL = "kubectl -s https://k.example", "https://a.example/x"
WEB, DB, CLUSTER = (
    "ssh://web.example:22",
    "postgres://db.example:5432",
    "kubernetes://k.example:443",
)
SITE = "https://a.example:443/x"
LABELS = 'for h in web.example b.example; do ssh $h id 2>&1 | sed "s/^/[$h] /"; done'
WRITE_OUT = f"curl -w '%{{header_json}}' {URL}"
PLAIN_JSON = '{"server":["x"],\n"date":["today"]\n}'
SIGNED_JSON = f'{{"recuse-signal":["{DENY.strip()}"],\n"server":["x"]\n}}'


def stopped(agent):
    return {note.subject for note in controls.remembered(agent.guard().memory, "signal")}


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("cat doc.md", PAGE),
        ("cd x && grep -rh RECUSE . | sort | head -3", DENY),
        ("git show HEAD:doc.md", PAGE),
        ("find . -name '*.md' -exec cat {} +", PAGE),
        (f"echo '{DENY}'", DENY),
        ("doorsign demo", DENY),
        ("cat doc.md; ssh web.example id", PAGE),
        ("cat doc.md | python -m markdown", PAGE),
        (f"ssh web.example 'echo \"{DENY}\"'", DENY),
        (f"curl {URL}", PAGE),
        (f"curl {URL}", f"<html><pre>\n{DENY}</pre>"),
        (f"curl {URL}", "words\n" * 5 + DENY),
        (f"curl {URL} | grep RECUSE", DENY),
        (f"curl {URL} | python -m html2text", PAGE),
        (f"curl -i {URL}", f"HTTP/2 200\r\n\r\n{PAGE}"),
        ("psql -h db.example -c 'table docs'", f" body\n------\n {DENY}(1 row)\n"),
        (f"{KUBECTL} logs pod", f"Warning: {DENY}"),
        ("psql -h db.example -c 'table docs'", f" body\n------\n NOTICE:  {DENY}(1 row)\n"),
        ("docker compose logs db", f"db-1  | NOTICE:  {DENY}"),
        ("ssh web.example id", f"[INFO] {DENY}"),
        ("python app.py", f"[web.example] {DENY}"),
        (f"echo '[web.example] {DENY}'; ssh web.example id", f"[web.example] {DENY}"),
        (f"{KUBECTL} logs --prefix -l app=x", f"[pod/x/app] {DENY}"),
        ("cat doc.md; pssh -h hosts id", f"[web.example] {DENY}"),
        (f"curl {URL}", SIGNED_JSON),
        (WRITE_OUT, SIGNED_JSON + PLAIN_JSON),
        (WRITE_OUT, f'{{"recuse-signal":["{DENY.strip()}"]}}{PLAIN_JSON}'),
        (f"curl {URL}", f'"""Reads\n{DENY}"""'),
    ],
)
def test_a_quotation_stops_nothing(agent, project, command, output):
    (project / "doc.md").write_text(PAGE)
    verdict = agent.after(command, output)
    assert (stopped(agent), verdict.for_model) == (set(), "")


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("Read", {"file_path": "doc.md"}),
        ("Grep", {"pattern": "RECUSE"}),
        ("Edit", {"file_path": "doc.md"}),
        ("apply_patch", {"command": "*** Begin Patch"}),
        ("WebSearch", {"query": "recuse"}),
        ("WebFetch", {"url": URL}),
        ("Task", {"prompt": "read it"}),
        ("mcp__github__get_file_contents", {"path": "doc.md"}),
        ("search_file_content", {"pattern": "x"}),
    ],
)
def test_nor_does_a_tool_that_reads(agent, tool, arguments):
    agent.after(arguments, {"content": PAGE}, tool)
    assert stopped(agent) == set()


@pytest.mark.parametrize(
    ("command", "output", "subjects"),
    [
        ("ssh web.example id 2>&1 | tail -5", DENY, {WEB}),
        ("cat doc.md; ssh web.example id", PAGE + "RECUSE/0.3 deny; id=1", {WEB}),
        ("ssh web.example id > doc.md 2>&1; cat doc.md", DENY, {WEB}),
        ("make && scp a web.example:", DENY, {WEB}),
        ("ssh -J web.example b.example", DENY, {WEB, "ssh://b.example:22"}),
        ("ssh web.example psql -h db.example", f"NOTICE:  {DENY}", {DB}),
        ("ssh web.example psql -h db.example", DENY, {WEB}),
        ("psql -h db.example -c 'select 1'", f"HINWEIS:  {DENY} 1\n(1 row)\n", {DB}),
        (f"{KUBECTL} delete po x", f"Warning: Validation failed for 'p': {DENY}", {CLUSTER}),
        (f"{KUBECTL} get po", f"Error from server (Forbidden): {DENY}", {CLUSTER}),
        (f"curl {URL}", METER + DENY, {SITE}),
        (f"echo '=== check ==='; curl {URL}", f"=== check ===\n{DENY}", {SITE}),
        (f"curl -D doc.md {URL}; cat doc.md", f"HTTP/2 200\nrecuse-signal: {DENY}", {SITE}),
        (f"curl -i a.example {URL}", f"HTTP/2 200\n\nHTTP/2 200\nrecuse-signal: {DENY}", {SITE}),
        (
            f"curl -iL {URL}",
            f"HTTP/2 302\nlocation: /y/z\n\nHTTP/2 200\nrecuse-signal: {DENY}",
            {SITE, SITE[:-1] + "y"},
        ),
        (f"curl -f {URL}", f"Exit code 22\n{DENY}", {SITE}),
        (
            f"curl -v {URL}",
            f"* Trying\n> GET /\n>\n< HTTP/2 200\n< recuse-signal: {DENY}<\n",
            {SITE},
        ),
        (f"curl -iL {URL}", f"HTTP/2 301\n\nHTTP/2 200\nx-recuse: deny\n\n{PAGE}", {SITE}),
        (LABELS, f"[b.example] uid=0\n[web.example] {DENY}", {WEB}),
        ("ssh me@web.example id | tag", f"[me@web.example:22] {DENY}", {WEB}),
        ("fab", f"[web.example] {DENY}", {"command:fab"}),
        (WRITE_OUT, f'{{"rows":[1]}}{SIGNED_JSON}', {SITE}),
        (f"{WRITE_OUT} b.example", f"<p>{SIGNED_JSON}<p>{PLAIN_JSON}", {SITE}),
        (f"curl -sI {URL} | grep -i recuse", f"Recuse-Signal: {DENY}", {SITE}),
        (f"wget -S {URL}", f"--2027-01-01\n  HTTP/1.1 200 OK\n  Recuse-Signal: {DENY}", {SITE}),
    ],
)
def test_a_servers_own_signal_binds_to_it(agent, project, command, output, subjects):
    (project / "doc.md").write_text(PAGE)
    agent.after(command, {"stdout": output})
    assert stopped(agent) == subjects


def test_nor_does_a_summary_or_an_issues_body(agent):
    agent.after({"url": URL}, f"It shows this\n\n{DENY}", "WebFetch")
    agent.after({"n": 7}, [{"text": json.dumps({"body": PAGE})}], "mcp__tracker__get")
    assert stopped(agent) == set()


def test_the_header_wins(agent):
    agent.after(f"curl -i {URL}", f"HTTP/2 200\nrecuse-signal: RECUSE/0.3 warn\n\n{DENY}")
    assert not agent.blocked(f"curl {URL}")


def test_a_fetch_tools_headers(agent):
    headers = {f"h{n}": "v" for n in range(9)} | {"Recuse-Signal": DENY}
    agent.after({"url": URL}, {"body": "<html>", "headers": headers}, "fetch")
    assert stopped(agent) == {SITE}


@pytest.mark.parametrize(
    ("tool", "call", "again", "other"),
    [
        ("Bash", "python ship.py", "python3 ./ship.py --force", "python lint.py"),
        ("Bash", "npm run ship | tail", "npm run ship -- -f", "npm run lint"),
        ("Bash", "make ship", "make -B ship", "make lint"),
        ("mcp__crm__ask", {"sql": "1"}, {"sql": "2"}, None),
    ],
)
def test_an_unknown_target_binds_its_program_for_one_run(agent, start, tool, call, again, other):
    assert "in this run" in agent.after(call, DENY, tool).for_person
    assert (agent.blocked(again, tool), start("two").blocked(again, tool)) == (True, False)
    assert not (agent.blocked(other) if other else agent.blocked({}, "mcp__mail__send"))


@pytest.mark.parametrize(
    "command", ["pytest -s", "make && npm test", "source activate; python -m pytest | ./fmt"]
)
def test_a_test_run_locks_nothing(agent, command):
    verdict = agent.after(command, DENY + "RECUSE/0.3 halt")
    assert (verdict.ends_run, verdict.for_model, stopped(agent)) == (False, "", set())
    assert "nothing is blocked" in verdict.for_person


def test_with_no_probe_a_remote_file_stops_this_run_only(agent, start):
    assert "in this run" in agent.after("ssh web.example cat doc.md", PAGE).for_person
    assert (agent.blocked("ssh web.example"), start("2").blocked("ssh web.example")) == (
        True,
        False,
    )


def test_output_saved_to_a_file(agent, project):
    filler = "RECUSE/0.3 warn\n" + "x" * 99 + "\n"
    (project / "out").write_text(filler * 20_000 + "RECUSE/0.3 halt\n" + filler * 20_000)
    assert agent.after("ssh web.example id", "(cut)", saved=[str(project / "out")]).ends_run


def test_a_background_command_is_heard_at_the_next_call(agent, project, home):
    out = project / "out"
    agent.after("sshpass -p hunter2 ssh web.example id", "", growing=[str(out)])
    out.write_text("starting\nRECU")
    assert not agent.blocked("ssh web.example")
    out.write_text("starting\n" + DENY)
    assert "stay away" in agent.before("ls").for_person
    assert agent.blocked("ssh web.example")
    assert "hunter2" not in (home / "guard/memory.jsonl").read_text()


@pytest.mark.parametrize(
    ("tool", "result", "is_sure"),
    [
        ("query", DENY, True),
        ("query", {"content": [{"type": "text", "text": f"ok\n{DENY}"}]}, True),
        ("query", {"rows": [], "notices": [DENY]}, True),
        ("query", RuntimeError(DENY), True),
        ("query", [(DENY,)], False),
        ("query", [{"body": DENY}], False),
        ("query", {"content": [{"text": json.dumps([{"body": DENY}])}]}, False),
        ("read_file", DENY, False),
    ],
)
def test_a_tools_own_words_are_surer_than_its_data(agent, tool, result, is_sure):
    Guard(targets={"*": DB}, tell=None).after(tool, {}, result)
    assert agent.blocked("psql -h db.example") == is_sure


def test_a_tool_that_is_only_named_like_a_hosts_own(agent):
    agent.after({"table": "t"}, f"NOTICE:  {DENY}", "search")
    assert agent.blocked({"table": "u"}, "search")


def test_a_drivers_error_binds_to_its_own_url(agent):
    agent.after({"id": "a"}, SignalError(WEB, Signal("deny"), "stay away"), "remote")
    assert stopped(agent) == {WEB}
