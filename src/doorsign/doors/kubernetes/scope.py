"""What both Kubernetes doors leave alone, and whom they take for an agent.

Each test stands in Python, for the webhook, beside its CEL, for the API server.
"""

import json
from collections.abc import Collection

from doorsign.doors.translation import InexpressibleError
from doorsign.policy import Rule, Visit
from doorsign.policy.conditions import AGENT_GROUP, Networks, declares_agent
from doorsign.target import AGENT_PREFIX

API_VERSION = "admissionregistration.k8s.io/v1"

SYSTEM_NAMESPACES = ("kube-system", "kube-public", "kube-node-lease")
_SYSTEM = ("system:", "eks:", "aksService")  # the starts of the control plane's names
# Agents work under these. system:admin is the user in k3s's and OpenShift's first kubeconfig.
_ORDINARY = ("system:serviceaccount:", "system:admin", "system:anonymous")
_CONTROLLERS = "system:serviceaccount:kube-system:"
_WAY_OUT = "admissionregistration.k8s.io"  # where the doors are removed
_PLUMBING = (  # leader election, and other servers' checks of their own clients
    "coordination.k8s.io/leases",
    "authentication.k8s.io/tokenreviews",
    "authorization.k8s.io/subjectaccessreviews",
    "authorization.k8s.io/localsubjectaccessreviews",
)

USER = "request.userInfo.username"
GROUPS = "request.userInfo.?groups.orValue([])"


def literal(value: str | Collection[str]) -> str:
    """CEL reads JSON's escapes, except for surrogate pairs."""
    return json.dumps(value if isinstance(value, str) else list(value), ensure_ascii=False)


def is_agent(groups: Collection[str], field_manager: str) -> bool:
    return AGENT_GROUP in groups or declares_agent(field_manager)


IS_AGENT = (
    f"{literal(AGENT_GROUP)} in {GROUPS} || has(request.options) && request.options != null"
    " && has(request.options.fieldManager)"
    f" && request.options.fieldManager.lowerAscii().startsWith({literal(AGENT_PREFIX)})"
)


def exemption(visit: Visit) -> str | None:
    """What spares this client, whatever the policy says."""
    if visit.namespace in SYSTEM_NAMESPACES:
        return f"the namespace {visit.namespace}"
    return f"the system identity {visit.user}" if _is_system(visit.user or "") else None


def _is_system(user: str) -> bool:
    is_ordinary = user.startswith(_ORDINARY) or not user.startswith(_SYSTEM)
    return user.startswith(_CONTROLLERS) or not is_ordinary


def is_plumbing(group: str, resource: str) -> bool:
    return group == _WAY_OUT or f"{group}/{resource}" in _PLUMBING


def conditions() -> list[dict[str, str]]:
    """The opposites of `_is_system` and `is_plumbing`, as `matchConditions`."""

    def starts(prefixes: Collection[str]) -> str:
        return f"{literal(prefixes)}.exists(start, {USER}.startsWith(start))"

    ordinary = f"{starts(_ORDINARY)} || !{starts(_SYSTEM)}"
    resource = 'request.resource.group + "/" + request.resource.resource'
    tests = {
        "not-system": f"!{USER}.startsWith({literal(_CONTROLLERS)}) && ({ordinary})",
        "not-the-way-out": f"request.resource.group != {literal(_WAY_OUT)}",
        "not-plumbing": f"!({resource} in {literal(_PLUMBING)})",
    }
    return [{"name": name, "expression": test} for name, test in tests.items()]


def everything() -> list[dict[str, list[str]]]:
    """A lone `*` would leave out subresources, such as pods/exec."""
    return [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*/*"]}]


def namespaces(*also_exempt: str) -> dict[str, object]:
    names = list(dict.fromkeys((*SYSTEM_NAMESPACES, *also_exempt)))
    test = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": names}
    return {"matchExpressions": [test]}


def check(rule: Rule) -> None:
    """Raises InexpressibleError for what no admission request tells."""
    for key, condition in rule.conditions.items():
        if isinstance(condition, Networks):
            raise InexpressibleError(f"doesn't see the client's address ({key})")


def one_line(prose: str) -> str:
    """The API server drops a warning that holds a control character."""
    return " ".join(prose.split())
