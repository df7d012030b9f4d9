"""Halts in a ConfigMap, which pods mount as their `halts/`. It is reached by the user's kubectl."""

import json
import logging
import secrets
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import suppress

from doorsign.doors.halts import Halt, parse
from doorsign.doors.kubernetes.named import Named
from doorsign.errors import DoorsignError
from doorsign.quoting import printable

LABEL = "doorsign.internal/halts"  # on a pod, its value is the name of the ConfigMap
PATIENCE = 60  # seconds, in which a person may have to log in

logger = logging.getLogger(__name__)


class ConfigMap:
    def __init__(self, named: Named) -> None:
        self.named = named

    def halts(self) -> dict[str, Halt | None]:
        """None stands for an entry that is no halt."""
        found = json.loads(self._kubectl("get", "configmap", self.named.name, "--output=json"))
        halts: dict[str, Halt | None] = {}
        for key, text in found.get("data", {}).items():
            halts[key] = None
            with suppress(ValueError):
                halts[key] = parse(text)
        return halts

    def put(self, halt: Halt) -> None:
        self._change({halt.file_name: halt.encode()})

    def remove(self, keys: Iterable[str]) -> None:
        if gone := dict.fromkeys(keys):
            self._change(gone)

    def _change(self, data: Mapping[str, str | None]) -> None:
        patch = json.dumps({"data": data})
        self._kubectl("patch", "configmap", self.named.name, "--type=merge", f"--patch={patch}")
        try:  # a kubelet refreshes a pod's volumes when the pod changes, or else at its next round
            pods, mark = f"--selector={LABEL}={self.named.name}", f"{LABEL}={secrets.token_hex(4)}"
            self._kubectl("annotate", "pods", pods, "--overwrite", mark)
        except DoorsignError as error:
            logger.warning("the pods may take two minutes to follow: %s", error)

    def _kubectl(self, *words: str) -> str:
        if not (program := shutil.which("kubectl")):
            raise DoorsignError("--configmap needs kubectl, which is not in PATH")
        command = [program, *words, f"--namespace={self.named.namespace}"]
        failure = f"kubectl can't {words[0]} {words[1]} ({self.named})"
        try:  # given --request-timeout, kubectl in a pod no longer uses the pod's account
            done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
        except subprocess.TimeoutExpired:
            raise DoorsignError(f"{failure}: no answer in {PATIENCE} seconds") from None
        if done.returncode:
            cause = printable(done.stderr.strip().rpartition("\n")[2], limit=600)
            raise DoorsignError(f"{failure}: {cause}")
        return done.stdout
