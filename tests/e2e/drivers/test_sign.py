import pickle
import sys
import time
from pathlib import Path

import pytest

from doorsign import Guard
from doorsign.drivers import Sign, SignalError
from doorsign.guard.memory import Note
from tests.support import run

LIBRARIES = {"psycopg", "asyncpg", "paramiko", "asyncssh", "httpx"}
URL = "postgres://app:hunter2@db.example/shop?password=hunter2"


def error_for(said):
    with pytest.raises(SignalError) as raised:
        Sign(URL, said).heed()
    return raised.value


def test_the_errors_text_is_enough_for_the_runs_own_guard(tmp_path):
    error = pickle.loads(pickle.dumps(error_for("RECUSE/0.3 halt; reason=anomaly")))
    assert "hunter2" not in f"{error} {error!r} {error.url}"
    guard = Guard(home=tmp_path / "elsewhere")
    assert guard.after("query", {"sql": "select 1"}, str(error)).ends_run


def test_a_remembered_stop_holds_on_a_connection_that_said_nothing():
    error_for("RECUSE/0.3 halt")
    assert error_for(None).signal.directive == "halt"


@pytest.mark.parametrize("said", ["RECUSE/7.0 warn", "RECUSE/0.3 deny; ref=" + "é" * 400])
def test_a_signal_that_cannot_be_written_again_still_stops(said):
    assert str(error_for(said)).startswith("RECUSE/0.3 deny")


def test_an_expired_signal_hides_no_other():
    sign = Sign(URL, "RECUSE/0.3 deny; reason=pii")
    sign.hear("RECUSE/0.3 deny; expires=2001-01-01T00:00:00Z")
    assert [signal.params for signal in sign.signals] == [{"reason": "pii"}]


def test_a_warning_is_told_once(capsys):
    sign = Sign(URL, "RECUSE/0.3 warn")
    sign.heed()
    sign.heed()
    assert capsys.readouterr().err.count("has a warning") == 1
    sign.hear("RECUSE/0.3 halt")
    with pytest.raises(SignalError):
        sign.heed()


def test_a_stop_that_a_person_lifted_raises_nothing():
    sign, now = Sign(URL, "RECUSE/0.3 deny"), time.time()
    lift = Note("allow", "postgres://db.example:5432", "", now, now + 600, now + 600, "deny")
    Guard().memory.change(lambda notes: notes.append(lift))
    sign.heed()
    assert sign.signals[0].stops


@pytest.mark.parametrize("library", sorted(LIBRARIES))
def test_a_helper_imports_no_other_library(library):
    code = f"import sys, doorsign.drivers.{library}; print(*sys.modules)"
    assert LIBRARIES & set(run(sys.executable, "-c", code).stdout.split()) <= {library}


@pytest.mark.parametrize("library", ["paramiko", "asyncssh", "httpx"])
def test_the_example(library):
    example = Path(__file__).parents[3] / f"examples/driver_{library}.py"
    assert "Stayed away from" in run(sys.executable, example).stdout
