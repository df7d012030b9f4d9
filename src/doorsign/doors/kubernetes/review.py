"""From an AdmissionReview to its answer. The objects in it are skipped, and never kept."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from doorsign import policy
from doorsign.doors.door import Door
from doorsign.doors.kubernetes import scope
from doorsign.doors.translation import translate
from doorsign.doors.visitors import Answer, Visitors
from doorsign.policy import Policy, Visit

MAX_NAME = 1024  # characters. A session keeps these, and its records hold the user's
MAX_DELAY = 1.0  # seconds. Once the API server has stopped waiting, the client gets no signal

# A request doesn't say which name its client called. A grant's target is among the policy's hosts.
_SERVER = ("kubernetes.default.svc", 443)
_QUESTIONS = ("authentication.k8s.io", "authorization.k8s.io")  # kubectl auth whoami, and can-i

_Name = Annotated[str, msgspec.Meta(max_length=MAX_NAME)]


class _User(msgspec.Struct):
    username: _Name = ""
    groups: tuple[str, ...] = ()


class _Resource(msgspec.Struct):
    group: str
    resource: str


class _Options(msgspec.Struct, rename="camel"):
    field_manager: str = ""


class _Request(msgspec.Struct, rename="camel"):
    uid: _Name
    resource: _Resource
    user_info: _User
    operation: str = ""
    namespace: _Name = ""
    dry_run: bool = False
    options: _Options | None = None


class _Review(msgspec.Struct, rename="camel"):
    api_version: Literal["admission.k8s.io/v1"]
    request: _Request


_DECODER = msgspec.json.Decoder(_Review)


class Reviewer:
    def __init__(
        self,
        policy_file: Path,
        state_dir: Path,
        audit_to: Collection[str] = (),
        own_namespace: str | None = None,
    ) -> None:
        """`own_namespace` is exempt, so that a halt can always be taken out of its ConfigMap."""
        self.door = Door(policy_file, state_dir, audit_to=audit_to, load=_load)
        self.door.log.prepare()
        self._take_stock()
        self.visitors = Visitors(self.door, on_tick=self._take_stock)
        self._own_namespace = own_namespace or None  # a request for no namespace has ""

    def review(self, body: bytes | bytearray) -> tuple[bytes, float]:
        """The answer, and the seconds to hold it back. Raises ValueError if it is no review."""
        try:
            review = _DECODER.decode(body)
        except RecursionError:
            raise ValueError("it is nested too deeply: the limit is about 900 levels") from None
        except msgspec.DecodeError as error:
            raise ValueError(f"this is no AdmissionReview: {error}") from None
        response: dict[str, object] = {"uid": review.request.uid, "allowed": True}
        answer = self._answer(review.request)
        if answer and answer.ruling.rule:
            texts = (answer.sentinel, scope.one_line(answer.ruling.rule.notice))
            response["warnings"] = list(filter(None, texts))
            if answer.refusal:
                status = {"code": 403, "reason": "Forbidden", "message": answer.refusal.rstrip()}
                response |= {"allowed": False, "status": status}
        reply = {"apiVersion": review.api_version, "kind": "AdmissionReview", "response": response}
        return msgspec.json.encode(reply), min(answer.delay, MAX_DELAY) if answer else 0

    def _take_stock(self) -> None:
        """While no other thread can change the sessions."""
        self.presence = self.door.presence()

    def _answer(self, request: _Request) -> Answer | None:
        user, what = request.user_info, request.resource
        manager = request.options.field_manager if request.options else ""
        visit = Visit(
            "kubernetes",
            user.username,
            namespace=request.namespace or None,
            groups=user.groups,
            agent=scope.is_agent(user.groups, manager),
            server=_SERVER,
        )
        if (
            scope.exemption(visit)
            or scope.is_plumbing(what.group, what.resource)
            or request.namespace == self._own_namespace
        ):
            return None
        if what.group in _QUESTIONS:
            return self.visitors.foretell(visit)._replace(refusal="")
        if request.dry_run:
            return self.visitors.foretell(visit)
        # kubectl shows no warning on exec, attach or port-forward.
        return self.visitors.meet(visit, is_shown=request.operation != "CONNECT")


def _load(file: Path) -> Policy:
    loaded = policy.load(file)
    translate(loaded, "kubernetes", "admission", scope.check)
    return loaded
