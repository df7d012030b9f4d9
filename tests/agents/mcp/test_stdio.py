"""The relay as a process: pipes, signals and exits."""

import signal
import sys
from pathlib import Path

import pytest

from doorsign import Guard
from tests.agents.mcp.wire import DATABASE, DENY, PSQL, THROTTLE, call, line, notification, result
from tests.support import doorsign, eventually

pytestmark = pytest.mark.usefixtures("home")
linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def python(code):
    return ["--", sys.executable, "-uc", f"import os, signal, sys, time\n{code}"]


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


def test_huge_and_many_messages_pass_while_both_pipes_are_full(start):
    huge = [call("big", text="x" * 50_000_000), result("big", "y" * 50_000_000)]
    data = b"".join(map(line, [*huge, *map(call, range(2000)), b"\xff no JSON\n", b"no ending"]))
    relay = start("--", "cat")
    output, errors = relay.communicate(data)
    assert (output == data, errors, relay.returncode) == (True, b"", 0)


def test_refusals_that_are_not_read_yet_hold_up_nothing(start):
    Guard(tell=None).after(*PSQL, f"NOTICE:  {DENY}")
    relay = start("--target", DATABASE, "--", "cat")
    relay.send(b"".join(line(call(n, padding="x" * 1000)) for n in range(400)))
    answers = relay.communicate()[0].splitlines()
    assert len(answers) == sum(b"This call was not run" in each for each in answers) == 400


def test_delayed_call_is_overtaken_and_a_cancelled_one_is_never_sent(start, home):
    Guard(tell=None).after(*PSQL, f"NOTICE:  {THROTTLE}")
    (home / "guard/settings.toml").write_text("pace_seconds = 20\nmax_delay_seconds = 0.5")
    relay, ping = start("--target", DATABASE, "--", "cat"), {"id": 3, "method": "ping"}
    sent = [call(1), notification("cancelled", requestId=1), call(2), ping]
    assert relay.communicate(b"".join(map(line, sent)))[0] == line(ping) + line(call(2))


def test_stderr_passes_and_is_heard_before_the_result(start):
    answer = f"os.write(2, b'{DENY}\\n'); os.write(1, {line(result(1))})"
    relay = start(*python(f"for _ in sys.stdin: {answer}"))
    assert len(relay.ask(call(1))["result"]["content"]) == 2
    assert relay.ask(call(2))["result"]["isError"]
    passed, told = relay.communicate()[1].decode().splitlines()
    assert passed == DENY
    assert "Calls to it are blocked in this run" in told


def test_server_gets_its_arguments_and_its_exit_ends_the_relay(start):
    relay = start(*python("print(sys.argv[1:]); sys.exit(7)"), "--target", "--", "-h")
    assert relay.wait(10) == 7
    assert relay.stdout.read() == b"['--target', '--', '-h']\n"


def test_end_of_output_reaches_the_client_while_input_goes_on(start):
    relay = start(*python("os.close(1); sys.exit(int(input()))"))
    assert relay.stdout.read() == b""
    relay.send(5)
    assert relay.wait(10) == 5


def test_grandchild_that_holds_the_pipes_does_not_hold_the_relay(start):
    relay = start(*python("os.fork() or sys.stdin.read(); sys.exit(3)"))
    assert relay.wait(10) == 3


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_signal_reaches_the_server(start, number):
    relay = start(*python(f"signal.signal({number}, lambda *_: sys.exit(9)); print(1); input()"))
    relay.receive()
    relay.send_signal(number)
    assert relay.wait(10) == 9


@linux
def test_killed_relay_leaves_no_orphan(start):
    relay = start(*python("print(os.getpid()); time.sleep(30)"))
    pid = relay.receive()
    relay.kill()
    assert eventually(lambda: is_gone(pid))


@linux
def test_server_that_outstays_its_client_is_ended(start):
    relay = start("--", "sleep", "30")
    relay.stdin.close()
    relay.stdout.close()
    assert relay.wait(10) == 128 + signal.SIGTERM


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--", "/nowhere/server"], "can't start '/nowhere/server': No such file"),
        ([], "required"),
        (["--target", "db.test", "--", "cat"], "write the URL as"),
        (["--header", "A: s3cret", "--", "cat"], "given by its URL"),
        (["ws://mcp.test"], "starts with http"),
        (["http://mcp.test", "--header", "Bearer s3cret"], "'Name: value'"),
        (["http://mcp.test", "--header", "A: s3cret\r\nB: c"], "one line"),
        (["http://mcp.test", "--header-env", "A=s3cret"], "must be set"),
    ],
)
def test_misuse(words, cause):
    done = doorsign("mcp", *words)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
    assert "s3cret" not in done.stderr
