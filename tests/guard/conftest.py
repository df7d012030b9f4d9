import time

import pytest

from doorsign import Guard


class Agent:
    """A run, whose every call goes to a new Guard, as a hook's would."""

    def __init__(self, run, folder):
        self.run, self.folder = run, folder
        self.guard()

    def guard(self):
        return Guard(self.run, cwd=self.folder, tell=None)

    def before(self, command, tool="Bash"):
        return self.guard().before(tool, _arguments(command), wait=False)

    def after(self, command, output, tool="Bash", **files):
        return self.guard().after(tool, _arguments(command), output, **files)

    def blocked(self, command, tool="Bash"):
        return self.before(command, tool).blocked


def _arguments(command):
    return {"command": command} if isinstance(command, str) else command


@pytest.fixture
def project(tmp_path, home):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def start(project):
    def start(run):
        time.sleep(0.02)  # files' times are coarse
        agent = Agent(run, project)
        time.sleep(0.02)
        return agent

    return start


@pytest.fixture
def agent(start):
    return start("one")


@pytest.fixture
def later(monkeypatch):
    def later(seconds):
        clock = time.time
        monkeypatch.setattr(time, "time", lambda: clock() + seconds)

    return later
