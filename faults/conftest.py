from tests.conftest import home
from tests.e2e.conftest import host, server, venv

__all__ = ["home", "host", "server", "venv"]
