import json

import pytest


class Report:
    """What `doctor --json` printed."""

    def __init__(self, done):
        assert not done.stderr
        self.text, self.findings = done.stdout, json.loads(done.stdout)["findings"]
        assert done.returncode == bool(self.having("failed"))
        assert all(bool(each["fix"]) == (each["status"] != "ok") for each in self.findings)

    def having(self, status):
        return {each["check"] for each in self.findings if each["status"] == status}

    def cause(self, check, status):
        found = [f["cause"] for f in self.findings if (f["check"], f["status"]) == (check, status)]
        assert found, self.findings
        return "\n".join(found)


@pytest.fixture
def report():
    return Report
