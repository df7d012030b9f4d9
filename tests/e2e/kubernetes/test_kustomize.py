"""deploy/kustomize: admitted under the restricted level, and its command lines run."""

import json
import shutil

import httpx
import pytest

from doorsign import scan
from doorsign.doors.kubernetes import throwaway
from tests.support import doorsign, eventually, postgres
from tests.support.kubernetes import Webhook
from tests.support.manual import ROOT, example, follow
from tests.support.pod import Pod

BASES = ROOT / "deploy/kustomize"


def admitted(api, namespace, workload, folder):
    """The pod that a controller would make of it, once the server has admitted that."""
    here = ("--namespace", namespace)
    spec = json.loads(api.kubectl("get", workload, "-o", "json", *here).stdout)["spec"]
    pod = spec["template"]
    pod["metadata"]["name"] = "one"
    for claim in spec.get("volumeClaimTemplates", ()):
        pod["spec"]["volumes"].append({"name": claim["metadata"]["name"], "emptyDir": {}})
    pods = f"/api/v1/namespaces/{namespace}/pods"
    assert (made := api.send("POST", pods, json=pod)).is_success, made.text
    loose = {"metadata": {"name": "two"}, "spec": {"containers": [{"name": "a", "image": "a"}]}}
    assert "restricted" in api.send("POST", pods, json=loose).json()["message"]
    return Pod(api, namespace, pod["spec"], folder)


def assert_healthy(pod):
    named = {each["name"]: each["containerPort"] for each in pod.door["ports"]}
    for probe in (pod.door[kind]["httpGet"] for kind in ("readinessProbe", "livenessProbe")):
        port = pod.ports[str(named.get(probe["port"], probe["port"]))]
        assert httpx.get(f"http://127.0.0.1:{port}{probe['path']}", trust_env=False).text == "ok\n"


@pytest.fixture
def overlay(tmp_path):
    """Writes the overlay that docs/fleets.md shows for a base."""
    shutil.copytree(BASES, tmp_path / "doorsign/deploy/kustomize")

    def write(base, *replacements):
        text = example("docs/fleets.md", f"deploy/kustomize/{base}]", replacements)
        (tmp_path / "kustomization.yaml").write_text(text)
        (tmp_path / "policy.toml").write_text('[[rule]]\ndirective = "warn"\n')
        return tmp_path

    return write


def test_the_webhook_follows_its_configmaps(api, overlay, tmp_path):
    site = overlay("webhook")
    shell = {"cwd": site, "env": api.environment(throwaway.ADMIN)}
    without_service = {  # the test reaches the pod on loopback, and registers that below
        "doorsign-webhook.doorsign.svc": "doorsign-webhook.doorsign.svc,IP:127.0.0.1",
        "apply -f -": "apply --dry-run=server -f -",
    }
    done = follow(example("docs/fleets.md", "kubectl apply -k", without_service), **shell)
    assert "Warning" not in done.stderr
    shutil.copy(site / "tls.crt", tmp_path / "webhook.crt")
    pod = admitted(api, "doorsign", "deploy/doorsign-webhook", tmp_path)
    config = doorsign("kubernetes", "webhook-config", "--ca-from", "doorsign/doorsign-webhook")
    api.kubectl("apply", "--dry-run=server", "-f", "-", stdin=config.stdout)

    def control(*words, name="doorsign-halts"):
        words = (*words, "--configmap", f"doorsign/{name}")
        return doorsign(*words, env=api.environment("alice"))

    with pod.running("webhook") as port, api.calling(Webhook(None, port, tmp_path)):
        assert_healthy(pod)
        assert " warn" in api.ask("alice")[0]
        eventually(lambda: [record["event"] for record in pod.records()] == ["signalled"])
        assert "not found" in control("halt", name="other").stderr
        halt = json.loads(control("halt", "--terminate", "--yes", "--json").stdout)["halt"]
        refreshed = api.send("GET", "/api/v1/namespaces/doorsign/pods/one").json()["metadata"]
        assert "doorsign.internal/halts" in refreshed["annotations"]
        api.kubectl("apply", "-k", str(site))  # which must not lift it
        pod.mount(pod.door)
        eventually(lambda: api.ask("alice")[1])
        assert halt in control("resume", "--user", "other").stderr
        assert control("resume", halt).stdout == "Resumed everyone.\nNo halt is in force.\n"
        pod.mount(pod.door)
        eventually(lambda: not api.ask("alice")[1])
    swaps = {"kubectl -n doorsign exec": "#"}  # which needs a kubelet
    assert "patched" in follow(example("docs/fleets.md", "--configmap", swaps), **shell).stdout


def test_the_sidecar_signals_in_front_of_a_real_server(api, overlay, server, tmp_path):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    api.send("POST", "/api/v1/namespaces", json={"metadata": {"name": "db", "labels": labels}})
    site = overlay("postgres", ("10.0.0.0/8", "127.0.0.0/8"))
    assert api.kubectl("apply", "-k", str(site)).stderr == ""
    cert, key = throwaway.certificate(tmp_path, "webhook")
    secret = ("secret", "tls", "doorsign-proxy-tls", f"--cert={cert}", f"--key={key}")
    api.kubectl("create", *secret, "--namespace=db")
    pod = admitted(api, "db", "statefulset/postgres", tmp_path)
    pod.ports["5432"] = server.port
    with pod.running("doorsign") as port:
        assert_healthy(pod)
        client = postgres.Reachable(server.bin, port)
        done = client.psql("select 7", PGCHANNELBINDING="disable")
        assert (done.stdout, scan(done.stderr)[0].directive) == ("7\n", "warn")
        env = api.environment("alice")
        assert doorsign("halt", "--configmap", "db/doorsign-proxy-halts", env=env).returncode == 0
        pod.mount(pod.door)
        eventually(lambda: " halt" in client.psql("select 7", PGCHANNELBINDING="disable").stderr)
