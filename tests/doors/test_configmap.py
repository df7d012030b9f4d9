"""How kubectl is run. tests/e2e/kubernetes has the real one."""

import pytest

from doorsign.doors.kubernetes import configmap
from doorsign.doors.kubernetes.named import Named
from doorsign.errors import DoorsignError


def test_a_kubectl_that_hangs_is_ended_with_no_flag_that_fails_in_a_pod(tmp_path, monkeypatch):
    (kubectl := tmp_path / "kubectl").write_text('#!/bin/sh\necho "$@" >"$0.args"; exec sleep 60\n')
    kubectl.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setattr(configmap, "PATIENCE", 1)
    with pytest.raises(DoorsignError, match=r"can't get configmap \(a/b\): no answer"):
        configmap.ConfigMap(Named("a", "b")).halts()
    assert "--request-timeout" not in (tmp_path / "kubectl.args").read_text()
