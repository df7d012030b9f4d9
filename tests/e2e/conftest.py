import pytest

from tests.support import host as hosts
from tests.support import postgres


@pytest.fixture(scope="session")
def venv(tmp_path_factory):
    return hosts.private_install(tmp_path_factory.mktemp("venv"))


@pytest.fixture(scope="session")
def server():
    with postgres.server(postgres.BINARIES["debian"]) as started:
        yield started


@pytest.fixture
def host(tmp_path, venv):
    with hosts.host(tmp_path, venv) as started:
        yield started
