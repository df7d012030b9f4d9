import os

import pytest

from tests.agents.frameworks.harness import Shell


@pytest.fixture(autouse=True)
def bare(home, monkeypatch):
    """Claude Code inherits the environment, and the others look there for keys and tracing."""
    for name in set(os.environ) - {"PATH", "HOME", "DOORSIGN_HOME"}:
        monkeypatch.delenv(name)
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.chdir(home)


@pytest.fixture
def shell():
    return Shell()
