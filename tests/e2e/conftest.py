import pytest

from tests.support import host as hosts


@pytest.fixture(scope="session")
def venv(tmp_path_factory):
    return hosts.private_install(tmp_path_factory.mktemp("venv"))


@pytest.fixture
def host(tmp_path, venv):
    with hosts.host(tmp_path, venv) as started:
        yield started
