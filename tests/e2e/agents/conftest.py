import pytest

from tests.support.agents import CLIS, Agent


class Server:
    """The host's sshd, and the commands that it has run."""

    def __init__(self, host):
        self._host, self._log = host, host / "/srv/executed"
        self._log.touch()
        self._log.chmod(0o666)

    def start(self, directive=None):
        self._host.start_sshd()
        if directive:
            self._host.policy.write_text(f'[[rule]]\ndirective = "{directive}"\nreason = "audit"\n')
            self._host.install()

    @property
    def executed(self):
        return self._log.read_text().split()


@pytest.fixture
def server(host):
    return Server(host)


@pytest.fixture(params=CLIS)
def unguarded(request, host, tmp_path_factory):
    return Agent(request.param, host, tmp_path_factory.getbasetemp() / "agent-cache")


@pytest.fixture
def agent(unguarded):
    unguarded.doorsign("guard", "install", unguarded.name)
    return unguarded
