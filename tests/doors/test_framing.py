import weakref

from hypothesis import given
from hypothesis import strategies as st

from doorsign.doors.postgres import framing
from doorsign.doors.postgres.activity import Activity, State
from tests.support.postgres import message

OURS = message(b"N", b"ours")
# Rows are made of what looks like the end of a result.
sizes = st.lists(st.sampled_from([0, 1, 2, 50, framing.MAX_HELD // 6 + 1]), max_size=6)


@given(sizes, st.data(), st.booleans())
def test_ours_goes_between_messages_wherever_the_stream_is_cut(sizes, data, last):
    messages = [message(b"D", message(b"Z", b"I") * size) for size in sizes]
    stream, sent, ended = b"".join(messages), [], []
    near = [len(b"".join(messages[:n])) + d for n in range(len(messages)) for d in (0, 1, 4, 5, 11)]
    cuts = sorted(data.draw(st.lists(st.sampled_from([0, *near]) | st.integers(0, len(stream)))))
    pieces = [stream[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
    moment = data.draw(st.integers(0, len(pieces) - 1))
    framer = framing.Framer(sent.append, hear=len)
    for index, piece in enumerate(pieces):
        if index == moment:
            framer.insert(OURS, then=(lambda: ended.append(True)) if last else None)
        framer.feed(piece)
    outcomes = (
        b"".join([*messages[:n], OURS, *([] if last else messages[n:])])
        for n in range(len(messages) + 1)
    )
    assert b"".join(sent) in outcomes
    assert ended == [True] * last


def test_half_a_row_keeps_nothing_waiting_and_is_not_lost():
    framer = framing.Framer((sent := []).append, hear=len)
    framer.feed(half := message(b"D", b"x" * 99)[:50])
    framer.insert(OURS)
    framer.flush()
    assert sent == [OURS, half]


def test_a_framer_that_has_ended_lets_go_of_its_caller():
    framer, then = framing.Framer(write=len, hear=len), lambda: None
    held = weakref.ref(then)
    framer.insert(OURS, then)
    del then
    assert held() is None


def test_only_the_servers_own_word_makes_a_session_idle():
    activity = Activity(write_server=len)
    framer = framing.Framer(write=len, hear=activity.hear)

    def after(data):
        framer.feed(data)
        return activity.state

    assert after(message(b"D", idle := message(b"Z", b"I"))) is State.BUSY
    assert (after(idle[:3]), after(idle[3:])) == (State.BUSY, State.IDLE)
    activity.ask(b"begin")
    began = activity.began
    assert (activity.state, began > 0) == (State.BUSY, True)
    assert after(message(b"C", b"BEGIN\0") + message(b"Z", b"T")) is State.IN_TRANSACTION
    activity.ask(b"update")
    assert (activity.state, activity.began) == (State.BUSY, began)
