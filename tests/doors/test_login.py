"""The PostgreSQL login as a conversation, cut anywhere."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from doorsign import pgwire
from doorsign.audit import AuditLog
from doorsign.doors.door import Door
from doorsign.doors.postgres import refusals
from doorsign.doors.postgres.login import MAX_EARLY, Login, Stage, visit_from
from tests.support import POLICY, records
from tests.support.postgres import message, query

CHALLENGE = message(b"R", b"\0\0\0\3")
WELCOME = message(b"R", bytes(4)) + message(b"K", bytes(260)) + message(b"Z", b"I")
NOTIFICATION = message(b"A", b"\0\0\0\1channel\0payload\0")


@pytest.fixture(scope="module")
def login(tmp_path_factory):
    folder = tmp_path_factory.mktemp("door")
    (folder / "policy.toml").write_text(POLICY)
    door, visit = Door(folder / "policy.toml", folder), visit_from({"user": "app"}, None)
    return lambda: Login(
        door, refusals.Refusals(door.log), visit, client_tls=False, seen_as_itself=False
    )


def kinds(data):
    found = b""
    while taken := pgwire.take_message(data, 10_000):
        found += taken[0]
    return found + data


@given(st.integers(0, len(WELCOME)), st.integers(0, len(NOTIFICATION) - 1))
def test_notices_go_between_messages_wherever_the_stream_is_cut(login, first, second):
    login = login()
    login.from_server(CHALLENGE)
    login.from_client(message(b"p", b"secret\0"))
    login.from_server(WELCOME[:first])
    login.from_server(WELCOME[first:] + NOTIFICATION[:second])
    login.from_client(b"Q")
    login.from_server(NOTIFICATION[second:])
    assert login.stage is Stage.RELAY
    assert kinds(login.to_client) == b"RRKNSZNA"
    assert login.to_server == message(b"p", b"secret\0") + b"Q"


def test_an_early_query_waits_for_the_server_to_be_ready(login):
    login = login()
    login.from_client(message(b"p", b"secret\0") + query("select 1"))
    assert kinds(login.to_server[:]) == b"p"
    login.from_server(CHALLENGE + WELCOME)
    assert kinds(login.to_server) == b"pQ"


def test_what_waits_is_limited(login):
    with pytest.raises(pgwire.ProtocolError, match="before login ended"):
        login().from_client(query("x" * MAX_EARLY))


def test_refusals_are_recorded_again_in_the_next_period(tmp_path, monkeypatch):
    log, visit = AuditLog(tmp_path), visit_from({"user": "app"}, None)
    capped = refusals.Refusals(log)
    for period in (60, 0, 0):
        monkeypatch.setattr(refusals, "PERIOD", period)
        for _ in range(refusals.MAX_RECORDS + 1):
            capped.add(visit, "network")
        capped.tick()
    allowed = [None] * refusals.MAX_RECORDS
    assert [r.get("count") for r in records(log.path)] == [*allowed, len(allowed) + 2, *allowed, 1]


def test_names_are_cut_as_the_server_cuts_them():
    visit = visit_from({"user": "u" * 100}, None)
    assert visit.user == visit.database == "u" * 63


texts = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1)


@given(st.dictionaries(texts, texts | st.just("")))
def test_startup_round_trips(parameters):
    body = pgwire.take_packet(bytearray(pgwire.startup(parameters)))
    assert pgwire.read_pairs(body[4:]) == parameters


@given(st.text(min_size=1))
def test_text_cannot_add_a_field(text):
    _, body = pgwire.take_message(bytearray(pgwire.notice(text + "\0Xy")), 10_000)
    assert list(pgwire.read_report(body)) == ["S", "V", "C", "M"]
