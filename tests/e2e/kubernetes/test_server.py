"""The webhook's own port: certificates, limits, and stopping."""

import json
import socket
import ssl
from contextlib import contextmanager

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from doorsign.doors.kubernetes import throwaway, webhook
from doorsign.doors.kubernetes.review import Reviewer
from doorsign.errors import DoorsignError
from tests.support import POLICY, doorsign, eventually, free_port, records
from tests.support import kubernetes as k8s
from tests.support.manual import example

BODY = json.dumps(k8s.review()).encode()
LONG_NAME = json.dumps(k8s.review("a" * 1025)).encode()


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """Started from Python."""
    folder = tmp_path_factory.mktemp("webhook")
    (folder / "policy.toml").write_text(POLICY)
    reviewer = Reviewer(folder / "policy.toml", folder / "state")
    certificates = webhook.Certificates(*throwaway.certificate(folder, "webhook"))
    listener = socket.create_server(("127.0.0.1", 0))
    with webhook.serving(reviewer, certificates, listener):
        yield k8s.Webhook(None, listener.getsockname()[1], folder)


def trusting(hook, *identity):
    context = ssl.create_default_context(cafile=hook.cert)
    if identity:
        context.load_cert_chain(*identity)
    return context


@contextmanager
def dial(hook):
    with (
        socket.create_connection(("127.0.0.1", hook.port), 10) as plain,
        trusting(hook).wrap_socket(plain, server_hostname="127.0.0.1") as sock,
    ):
        yield sock


def post(hook, body=BODY, *identity):
    """None if TLS fails."""
    try:
        return httpx.post(hook.url, content=body, verify=trusting(hook, *identity), trust_env=False)
    except httpx.TransportError:
        return None


def head(length):
    return b"POST /?timeout=2s HTTP/1.1\r\nHost: a.test\r\nContent-Length: %d\r\n\r\n" % length


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        pytest.param(head(len(BODY)) + BODY, 200, id="review"),
        pytest.param(head(2) + b"{}", 400, id="no review"),
        pytest.param(head(100_005) + b'{"a":' + b"[" * 100_000, 400, id="deep"),
        pytest.param(head(len(LONG_NAME)) + LONG_NAME, 400, id="long name"),
        pytest.param(head(webhook.MAX_BODY + 1), 413, id="large"),
        pytest.param(b"POST / HTTP/1.1\r\nA: " + b"a" * 20_000, 431, id="large head"),
        pytest.param(b"HEAD / HTTP/1.1\r\nHost: a.test\r\n\r\n", 405, id="method"),
        pytest.param(head(0).replace(b"/?", b"/other?"), 404, id="path"),
        pytest.param(b"\0\1\r\n\r\n", 400, id="no HTTP"),
    ],
)
def test_each_request_gets_its_status(local, sent, status):
    with dial(local) as sock:
        sock.sendall(sent)
        assert sock.recv(4096).split()[1] == b"%d" % status


def test_the_largest_update_is_answered_and_bodies_are_bounded_together(local, monkeypatch):
    large = {"data": {"a": "x" * (3 << 20)}}
    body = json.dumps(k8s.review(object=large, oldObject=large))
    assert post(local, body).json()["response"]["warnings"][0].startswith("RECUSE/0.3 deny")
    monkeypatch.setattr(webhook, "MAX_HELD", 1000)
    assert post(local, BODY + b" " * 1000).status_code == 503
    assert post(local).status_code == 200


def test_a_caller_that_stalls_is_dropped(local, monkeypatch):
    monkeypatch.setattr(webhook, "PATIENCE", 0.5)
    with dial(local) as sock:
        sock.sendall(head(10))
        assert sock.recv(1) == b""


def test_silent_callers_make_room_for_one_that_asks(local, monkeypatch):
    monkeypatch.setattr(webhook, "MAX_CONNECTIONS", 3)
    with dial(local) as busy, dial(local) as silent, dial(local):
        for _ in range(2):
            busy.sendall(head(len(BODY)) + BODY)
            assert b" 200 " in busy.recv(4096)
            assert post(local).status_code == 200
        assert silent.recv(1) == b""


def test_any_names_are_answered(local):
    with httpx.Client(verify=trusting(local), trust_env=False) as client:

        @given(st.text(), st.lists(st.text()), st.text(), st.text())
        def ask(user, groups, namespace, uid):
            review = k8s.review(user, groups, namespace=namespace, uid=uid)
            response = client.post(local.url, json=review).json()["response"]
            assert (response["uid"], response["allowed"]) == (uid, True)
            assert all(text.isprintable() for text in response.get("warnings", ()))

        ask()


def test_a_new_certificate_is_taken_up_and_a_broken_one_is_not(local, caplog):
    throwaway.certificate(local.folder, "webhook")
    eventually(lambda: post(local))
    (local.folder / "webhook.key").write_text("torn")
    eventually(lambda: "keeping the last good" in caplog.text)
    assert post(local).status_code == 200


def test_only_a_certified_caller_can_write_records(tmp_path):
    """The API server shows its certificate as the docs say."""
    server, other = (throwaway.certificate(tmp_path, name) for name in ("caller", "other"))
    with k8s.webhook(tmp_path / "hook", "--client-ca", server[0]) as hook:
        assert post(hook) is post(hook, BODY, *other) is None
        assert records(hook.log) == []
        assert "turned a caller away: TLS failed" in hook.stderr.read_text()
        user = {"client-certificate": str(server[0]), "client-key": str(server[1])}
        users = [{"name": f"127.0.0.1:{hook.port}", "user": user}]
        kubeconfig, admission = tmp_path / "webhooks.json", tmp_path / "admission.yaml"
        kubeconfig.write_text(json.dumps({"apiVersion": "v1", "kind": "Config", "users": users}))
        swaps = {"/etc/kubernetes/webhooks.yaml": kubeconfig}
        admission.write_text(example("docs/kubernetes.md", "AdmissionConfiguration", swaps))
        flags = [f"--admission-control-config-file={admission}"]
        with k8s.cluster(tmp_path / "cluster", flags) as api, api.calling(hook):
            assert " deny" in api.ask("alice")[0]


def test_sigterm_lets_a_request_finish_and_closes_its_session(tmp_path):
    metrics = f"127.0.0.1:{free_port()}"
    with k8s.webhook(tmp_path, "--metrics", metrics) as hook, dial(hook) as sock:
        with dial(hook) as hasty:
            hasty.sendall(head(len(BODY)))
        sock.sendall(head(len(BODY)))
        assert post(hook).status_code == 200
        counted = 'event="signalled",protocol="kubernetes"'
        eventually(lambda: counted in httpx.get(f"http://{metrics}/metrics", trust_env=False).text)
        hook.process.terminate()
        eventually(lambda: post(hook, b"{}") is None)
        sock.sendall(BODY)
        assert b"RECUSE/0.3 deny" in sock.recv(4096)
        assert hook.process.wait(10) == 0
    assert [record["event"] for record in records(hook.log)] == ["signalled", "went_on", "closed"]
    assert records(hook.log)[-1]["cause"] == "shutdown"  # or the report would say that it withdrew


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--listen", "0.0.0.0:0"], "--client-ca, or --any-client"),
        (["--listen", "8443"], "as HOST:PORT"),
        (["--tls-key", "policy.toml"], "unencrypted PEM"),
        (["--client-ca", "policy.toml"], "holds no PEM certificate"),
        (["--tls-key", "/dev/zero"], "/dev/zero is over the limit"),
        (["--policy", "networks.toml"], "rule 1: admission doesn't see the client's address"),
    ],
)
def test_a_bad_set_up_is_explained(tmp_path, flags, complaint):
    (tmp_path / "policy.toml").write_text(POLICY)
    (tmp_path / "networks.toml").write_text('[[rule]]\nnetworks = "::1"\ndirective = "none"')
    cert, key = throwaway.certificate(tmp_path, "webhook")
    words = ["--policy", "policy.toml", "--state-dir", "state", "--listen", "127.0.0.1:0"]
    words += ["--tls-cert", cert, "--tls-key", key, *flags]
    done = doorsign("kubernetes", "webhook", *words, cwd=tmp_path)
    assert (done.returncode, complaint in done.stderr) == (2, True), done.stderr


def test_a_missing_server_is_named(tmp_path):
    with (
        pytest.raises(DoorsignError, match="etcd is not in"),
        throwaway.cluster(tmp_path, {}, tmp_path),
    ):
        pass
