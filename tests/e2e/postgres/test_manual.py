"""The proxy's part of docs/postgres.md, as it is printed. test_signal.py tries each driver."""

import re
import shlex
import subprocess

from doorsign import scan
from tests.support import DOORSIGN, doorsign, free_port, stories
from tests.support.manual import ROOT, example
from tests.support.postgres import Reachable

PAGE = "docs/postgres.md"


def test_the_first_command(server, tmp_path):
    port = free_port()
    command = example(PAGE, "postgres proxy", {":6543": f":{port}", ":5432": f":{server.port}"})
    doorsign("policy", "init", cwd=tmp_path).check_returncode()
    words = [*DOORSIGN, *shlex.split(command)[1:], "--state-dir", "state"]  # never this machine's
    with subprocess.Popen(words, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as proxy:
        try:
            assert "listening on" in proxy.stderr.readline()
            done = Reachable(server.bin, port).psql("select 1")
        finally:
            proxy.terminate()
    at_connect, at_query = scan(done.stderr)
    assert (done.stdout, at_connect, proxy.returncode) == ("1\n", at_query, 0)
    assert list(stories(tmp_path / "state/audit.jsonl", 1)) == [at_query.params["id"]]


def test_every_option_is_on_the_page():
    shown = set(re.findall(r"--[a-z-]+", doorsign("postgres", "proxy", "--help").stdout))
    section = (ROOT / PAGE).read_text().partition("### Options")[2].partition("###")[0]
    assert set(re.findall(r"`(--[a-z-]+)", section)) == shown - {"--help"}
