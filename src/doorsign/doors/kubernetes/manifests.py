"""The policy as ValidatingAdmissionPolicies, and the webhook's registration.

The same four objects are printed whatever the rules are, so applying them replaces every old rule.
There are two policies because a binding either warns or denies.
"""

import base64
import json
import re
import ssl
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import yaml

from doorsign.doors import certificates
from doorsign.doors.kubernetes import scope
from doorsign.doors.kubernetes.named import Named
from doorsign.doors.kubernetes.scope import literal, one_line
from doorsign.doors.translation import InexpressibleError, translate
from doorsign.errors import DoorsignError
from doorsign.policy import Policy, Rule
from doorsign.policy.conditions import Agent, Condition, Names
from doorsign.policy.rules import REFUSAL

Manifest = dict[str, Any]

MAX_SIZE = 100_000  # of one policy, as JSON. It is CEL's limit for one expression
MAX_BUNDLE = 100_000  # `kubectl apply` repeats it in an annotation, which may have 256 KiB
TIMEOUT = 2  # seconds that the API server waits for the webhook

_WILDCARDS = {"*": ".*", "?": "."}
_NAMES = {  # a variable for each of a visit's attributes: a list, which may be empty
    "user": ("users", f"[{scope.USER}]"),
    "groups": ("groups", scope.GROUPS),
    "namespace": ("namespaces", "has(request.namespace) ? [request.namespace] : []"),
}


def admission_policies(policy: Policy) -> list[Manifest]:
    tests = translate(policy, "kubernetes", "an admission policy", _express)
    variables = dict(_NAMES.values()) | {"agent": scope.IS_AGENT}
    variables |= {f"rule{rule.number}": test for rule, test in tests}
    matches = ", ".join(f"variables.rule{rule.number}" for rule, _ in tests)
    variables["first"] = f"[{matches}].indexOf(true)" if tests else "-1"
    rules = {place: rule for place, (rule, _) in enumerate(tests) if rule.signal}
    sentinels = {place: rule.sentinel() for place, rule in rules.items()}
    notices = {place: one_line(rule.notice) for place, rule in rules.items() if rule.notice}
    denials = {  # in one line, where anything after the sentinel would join it
        place: one_line(f"{rule.notice} {REFUSAL} Signal: {rule.sentinel()}")
        for place, rule in rules.items()
        if rule.refuses_agents
    }
    warnings = [*_validations(sentinels), *_validations(notices)]
    refusals = _validations(denials, "variables.agent && ", reason="Forbidden")
    return [
        *_bound("doorsign", "Warn", variables, warnings),
        *_bound("doorsign-refusals", "Deny", variables, refusals),
    ]


def registration(place: str | Named, ca: Path | Named) -> Manifest:
    """`place` is a URL or a Service. `ca` is the issuer's file, or a cert-manager Certificate."""
    client: Manifest = {"url": place} if isinstance(place, str) else {"service": place._asdict()}
    own = () if isinstance(place, str) else (place.namespace,)
    webhook = {
        "name": "signal.doorsign.internal",
        "admissionReviewVersions": ["v1"],
        "clientConfig": client,
        "failurePolicy": "Ignore",
        "timeoutSeconds": TIMEOUT,
        "sideEffects": "NoneOnDryRun",
        "rules": scope.everything(),
        "namespaceSelector": scope.namespaces(*own),
        "matchConditions": scope.conditions(),
    }
    manifest = _manifest("ValidatingWebhookConfiguration", "doorsign", webhooks=[webhook])
    if isinstance(ca, Named):
        manifest["metadata"]["annotations"] = {"cert-manager.io/inject-ca-from": str(ca)}
    else:  # the API server would take a damaged certificate, and then fail open
        bundle = "".join(map(ssl.DER_cert_to_PEM_cert, certificates.read(ca, MAX_BUNDLE)))
        client["caBundle"] = base64.b64encode(bundle.encode()).decode()
    return manifest


def render(manifests: Iterable[Manifest]) -> str:
    return yaml.safe_dump_all(manifests, sort_keys=False, explicit_start=True, width=MAX_SIZE)


def _express(rule: Rule) -> tuple[Rule, str]:
    scope.check(rule)
    if rule.refuse_agents and not rule.refuses_agents:
        raise InexpressibleError("can't slow a client (refuse_agents with throttle); a webhook can")
    if rule.refuse_agents and rule.signal and rule.signal.expires:
        raise InexpressibleError("has no clock (refuse_agents with expires); a webhook has")
    return rule, " && ".join(_test(*each) for each in rule.conditions.items()) or "true"


def _test(key: str, condition: Condition) -> str:
    if isinstance(condition, Agent):
        return "variables.agent" if condition.declared else "!variables.agent"
    if not isinstance(condition, Names):
        raise InexpressibleError(f"has no clock ({key}); a webhook has")
    plain = [each for each in condition.patterns if _WILDCARDS.keys().isdisjoint(each)]
    tests = [f"name in {literal(plain)}"] if plain else []
    if wild := [each for each in condition.patterns if not _WILDCARDS.keys().isdisjoint(each)]:
        choices = ("".join(_WILDCARDS.get(c) or re.escape(c) for c in each) for each in wild)
        pattern = f"(?s)^(?:{'|'.join(choices)})$"
        tests.append(f"name.matches({literal(pattern)})")
    return f"variables.{_NAMES[condition.attribute][0]}.exists(name, {' || '.join(tests)})"


def _validations(texts: dict[int, str], condition: str = "", **more: str) -> list[Manifest]:
    """One for each text, however many rules give it. It fails if the first to match is one."""
    places: dict[str, list[int]] = {}
    for place, text in texts.items():
        places.setdefault(text, []).append(place)
    return [
        {"expression": f"!({condition}variables.first in {each})", "message": text, **more}
        for text, each in places.items()
    ]


def _bound(
    name: str, action: str, variables: dict[str, str], validations: Sequence[Manifest]
) -> list[Manifest]:
    spec = {
        "failurePolicy": "Ignore",
        "matchConstraints": {
            "namespaceSelector": scope.namespaces(),
            "resourceRules": scope.everything(),
        },
        "matchConditions": scope.conditions(),
        "variables": [{"name": key, "expression": test} for key, test in variables.items()],
        "validations": validations or [{"expression": "true"}],
    }
    if (size := len(json.dumps(spec))) > MAX_SIZE:
        raise DoorsignError(
            f"the admission policy would be {size:,} bytes, and the limit is {MAX_SIZE:,}: "
            "use groups or wildcards in place of long lists, or use the webhook"
        )
    binding = {"policyName": name, "validationActions": [action]}
    return [
        _manifest("ValidatingAdmissionPolicy", name, spec=spec),
        _manifest("ValidatingAdmissionPolicyBinding", name, spec=binding),
    ]


def _manifest(kind: str, name: str, **body: object) -> Manifest:
    metadata = {"name": name, "labels": {"app.kubernetes.io/name": "doorsign"}}
    return {"apiVersion": scope.API_VERSION, "kind": kind, "metadata": metadata, **body}
