"""docs/kubernetes.md, followed as it is printed. test_server.py tries its --client-ca set-up."""

import shlex

from tests.support import DOORSIGN, eventually, free_port
from tests.support import kubernetes as k8s
from tests.support.manual import example, follow

PAGE = "docs/kubernetes.md"
POLICY = example(PAGE, "cert-manager") + '[[rule]]\ndirective = "deny"\nreason = "production"\n'


def test_the_manifests(api, tmp_path):
    (tmp_path / "policy.toml").write_text(POLICY)
    shell = {"env": api.environment("alice"), "cwd": tmp_path}
    applying = example(PAGE, "kubernetes manifests")
    follow(applying, **shell)
    try:
        eventually(lambda: api.ask("alice")[0], 30)
        assert api.ask("system:serviceaccount:argocd:server") == (None, False)
        api.kubectl("run", "doomed", "--image=web.test/web")
        transcript = example(PAGE, "$ kubectl delete", {"pod web": "pod doomed"})
        assert transcript.splitlines()[1] in follow(transcript, **shell).stderr.splitlines()
    finally:
        follow(applying.replace("apply", "delete"), **shell)
        eventually(lambda: not api.ask("alice")[0], 30)


def test_the_webhook(api, tmp_path):
    (tmp_path / "policy.toml").write_text(POLICY)
    port = free_port()
    serving, registering = example(PAGE, "webhook-config", {"8443": port}).splitlines()
    shell = {"env": api.environment("alice"), "cwd": tmp_path}
    follow(example(PAGE, "openssl req"), **shell)
    command = [*DOORSIGN, *shlex.split(serving)[1:], "--listen", f"127.0.0.1:{port}"]
    with k8s.started([*command, "--state-dir", "state"], tmp_path):
        follow(registering, **shell)
        try:
            eventually(lambda: "; id=" in (api.ask("alice")[0] or ""), 30)
        finally:
            api.kubectl("delete", "validatingwebhookconfiguration", "doorsign")
