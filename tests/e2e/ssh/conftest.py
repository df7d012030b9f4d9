import pytest


@pytest.fixture
def door(host):
    """A host whose running sshd has been given the door."""
    host.start_sshd()
    host.install()
    return host
