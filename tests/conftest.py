import os
import signal

import pytest
from hypothesis import settings

from doorsign.guard.controls import AGENT_MARKS

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A new user, with the guard's files in ~/guard and no variable that names a server."""
    folder = tmp_path / "home"
    folder.mkdir()
    for name in list(os.environ):
        settles_paths = name.startswith(("PG", "KUBE", "XDG_", "CLAUDE", "CODEX", "COPILOT"))
        if settles_paths or name.lower().endswith(("_proxy", "_url")) or name in AGENT_MARKS:
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("DOORSIGN_HOME", str(folder / "guard"))
    return folder
