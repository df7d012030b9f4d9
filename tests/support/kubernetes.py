"""A real API server, and ways to put either Kubernetes door on it.

with kubernetes.cluster(folder) as api:
    with api.by_manifests(policy_text):          # or api.by_webhook(policy_text)
        sentinel, refused = api.ask("alice", ["dev"], "shop")
"""

import itertools
import json
import os
import re
import ssl
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from doorsign.doors.kubernetes import manifests, throwaway
from doorsign.errors import DoorsignError
from tests.support import DOORSIGN, POLICY, TOOLS, doorsign, eventually, require, run

PROGRAMS = TOOLS / "kubernetes/bin"
USERS = {"alice": [], "backup": [], "bot": ["ai-agents"]}
ADMISSION = "/apis/admissionregistration.k8s.io/v1"
REFUSED = 403

_numbers = itertools.count()


def fresh(prefix="name"):
    return f"{prefix}-{next(_numbers)}"


@dataclass
class Webhook:
    process: subprocess.Popen
    port: int
    folder: Path

    def __post_init__(self):
        self.url = f"https://127.0.0.1:{self.port}/"
        self.policy, self.stderr = self.folder / "policy.toml", self.folder / "stderr"
        self.cert, self.log = self.folder / "webhook.crt", self.folder / "state/audit.jsonl"

    def control(self, *words, **options):
        return run(*DOORSIGN, *words, "--state-dir", self.log.parent, **options)


@contextmanager
def started(command, folder):
    """A door's process, and the port that it says it listens on."""
    stderr = folder / "stderr"
    with (
        stderr.open("w") as errors,
        (folder / "stdout").open("w") as output,
        subprocess.Popen(map(str, command), stdout=output, stderr=errors, cwd=folder) as process,
    ):
        try:
            eventually(lambda: "listening" in stderr.read_text() or process.poll() is not None, 60)
            port = re.search(r"listening on 127.0.0.1:(\d+)", stderr.read_text())
            assert port, stderr.read_text()
            yield process, int(port[1])
        finally:
            process.kill()
    assert "Traceback" not in stderr.read_text(), stderr.read_text()


@contextmanager
def webhook(folder, *flags, policy=POLICY, prefix=()):
    """The command, on a port of its own choice. No API server knows of it yet."""
    folder.mkdir(exist_ok=True)
    (folder / "policy.toml").write_text(policy)
    cert, key = throwaway.certificate(folder, "webhook")
    command = [*prefix, *DOORSIGN, "kubernetes", "webhook", "--policy", folder / "policy.toml"]
    command += ["--state-dir", folder / "state", "--listen", "127.0.0.1:0"]
    with started([*command, "--tls-cert", cert, "--tls-key", key, *flags], folder) as found:
        yield Webhook(*found, folder)


def review(user="alice", groups=(), **more):
    """An AdmissionReview, with the fields that a real one has."""
    request = {
        "uid": "705ab4f5-6393-11e8-b7cc-42010a800002",
        "kind": {"group": "", "version": "v1", "kind": "ConfigMap"},
        "resource": {"group": "", "version": "v1", "resource": "configmaps"},
        "name": "settings",
        "namespace": "default",
        "operation": "CREATE",
        "userInfo": {"username": user, "groups": [*groups, "system:authenticated"]},
        "object": {"apiVersion": "v1", "kind": "ConfigMap"},
        "oldObject": None,
        "dryRun": False,
        "options": {"kind": "CreateOptions", "fieldManager": "kubectl-create"},
    }
    head = {"kind": "AdmissionReview", "apiVersion": "admission.k8s.io/v1"}
    return head | {"request": request | more}


def warnings(response):
    quoted = (each.removeprefix("299 - ") for each in response.headers.get_list("Warning"))
    return [re.sub(r"\\(.)", r"\1", each[1:-1]) for each in quoted]


class Api:
    def __init__(self, server, http):
        self.server, self.http, self.kubectl = server, http, server.kubectl
        self._namespaces = {None}

    def environment(self, user):
        path = f"{PROGRAMS}:{os.environ['PATH']}"
        config = str(self.server.kubeconfig(user))
        return {"PATH": path, "KUBECONFIG": config, "HOME": str(self.server.folder)}

    def send(self, method, path, user="system:kube-tester", groups=(), **options):
        """As any user. The server adds the group system:authenticated."""
        headers = [("Impersonate-User", user), *(("Impersonate-Group", each) for each in groups)]
        encoded = [(name, value.encode()) for name, value in headers]
        return self.http.request(method, path, headers=encoded, **options)

    def ask(self, user, groups=(), namespace="default", **query):
        """Make an object. Returns the sentinel line or None, and whether that was refused.

        With no namespace, the object is the cluster's. The group `ai-agents` declares an agent.
        """
        if namespace not in self._namespaces:
            self.send("POST", "/api/v1/namespaces", json={"metadata": {"name": namespace}})
            self._namespaces.add(namespace)
        path = f"/api/v1/namespaces/{namespace}/configmaps"
        path = path if namespace else "/apis/rbac.authorization.k8s.io/v1/clusterroles"
        thing = {"metadata": {"name": fresh()}}
        response = self.send("POST", path, user, groups, json=thing, params=query)
        assert response.status_code in (201, REFUSED), response.text
        lines = re.findall(r"(?m)RECUSE/\d.*", "\n".join(warnings(response)))
        assert len(lines) <= 1, lines
        if refused := response.status_code == REFUSED:
            assert lines, response.text
            assert lines[0] in response.json()["message"]
        return next(iter(lines), None), refused

    def apply_policy(self, policy):
        """Raises DoorsignError with the command's complaint, if it has one."""
        (file := self.server.folder / "policy.toml").write_text(policy)
        done = doorsign("kubernetes", "manifests", "--policy", file)
        if done.returncode:
            raise DoorsignError(done.stderr)
        name = fresh("canary")
        spec = {"matchConstraints": {"resourceRules": _CANARY}}
        canary = [
            _object("Policy", spec | {"validations": [{"expression": "false", "message": name}]}),
            _object("PolicyBinding", {"policyName": "canary", "validationActions": ["Warn"]}),
        ]
        self.kubectl("apply", "-f", "-", stdin=done.stdout + manifests.render(canary))
        self._await(name)

    @contextmanager
    def by_manifests(self, policy=POLICY):
        self.apply_policy(policy)
        try:
            yield
        finally:  # the server looks at its policies once a second
            self.send("DELETE", f"{ADMISSION}/validatingadmissionpolicybindings")
            eventually(lambda: "canary" not in self._sing())

    @contextmanager
    def calling(self, hook):
        """Have the server call a webhook that is running."""
        words = ("kubernetes", "webhook-config", "--url", hook.url, "--ca", hook.cert, "--json")
        (config,) = json.loads(run(*DOORSIGN, *words).stdout)["items"]
        name = fresh("canary") + ".doorsign.test"
        canary = {"name": name, "rules": _CANARY, "failurePolicy": "Fail"}
        canary["matchConditions"] = [{"name": name, "expression": f"object['{name}'] == 1"}]
        config["webhooks"].append(config["webhooks"][0] | canary)
        path = f"{ADMISSION}/validatingwebhookconfigurations"
        self.send("POST", path, json=config).raise_for_status()
        try:
            self._await(name)
            yield hook
        finally:
            self.send("DELETE", path)
            eventually(lambda: name not in self._sing())

    @contextmanager
    def by_webhook(self, policy=POLICY, *flags):
        folder = self.server.folder / fresh("webhook")
        with webhook(folder, *flags, policy=policy) as hook, self.calling(hook):
            yield hook

    def _sing(self):
        """A canary is changed along with a door, and shows when the server has followed."""
        path = "/api/v1/namespaces/default/limitranges?dryRun=All"
        response = self.send("POST", path, json={"metadata": {"name": "bird"}})
        return " ".join((response.text, *warnings(response)))

    def _await(self, name):
        eventually(lambda: re.search(rf"{name}\b", self._sing()), 30)


_CANARY = [
    {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["limitranges"]}
]


def _object(kind, spec):
    head = {"apiVersion": ADMISSION.removeprefix("/apis/"), "kind": f"ValidatingAdmission{kind}"}
    return head | {"metadata": {"name": "canary"}, "spec": spec}


@contextmanager
def cluster(folder, flags=()):
    """Every user may do anything there."""
    require((PROGRAMS / "kube-apiserver").exists(), f"Kubernetes in {PROGRAMS}")
    with throwaway.cluster(folder, USERS, PROGRAMS, flags) as server:
        everyone = ("--clusterrole=cluster-admin", "--group=system:authenticated")
        server.kubectl("create", "clusterrolebinding", "everyone", *everyone)
        with httpx.Client(
            base_url=server.url,
            verify=ssl.create_default_context(cafile=server.ca),
            headers={"Authorization": f"Bearer {server.tokens[throwaway.ADMIN]}"},
            trust_env=False,
            timeout=30,
        ) as http:
            api = Api(server, http)
            eventually(lambda: api.send("GET", "/api/v1/namespaces").is_success)
            yield api
