import pytest

from doorsign import Guard


@pytest.fixture(autouse=True)
def blocked(home):
    """Whether another agent's run is now kept from a shell command."""
    return lambda command: Guard(tell=None).before("Bash", {"command": command}).blocked
