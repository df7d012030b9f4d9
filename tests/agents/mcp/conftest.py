import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.agents.mcp.wire import Process


@pytest.fixture
def start(home):
    started = []

    def start(*words):
        started.append(Process(*words))
        return started[-1]

    yield start
    for process in started:
        with suppress(BrokenPipeError), process:
            process.kill()


@pytest.fixture(scope="session")
def sdk_command():
    return [sys.executable, str(Path(__file__).with_name("sdk_server.py"))]


@pytest.fixture(scope="session")
def sdk_process(sdk_command, tmp_path_factory):
    log = tmp_path_factory.mktemp("sdk") / "ran"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [*sdk_command, log, str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            yield SimpleNamespace(url=f"http://127.0.0.1:{listener.getsockname()[1]}", log=log)
            process.kill()


@pytest.fixture
def sdk_http(sdk_process):
    sdk_process.log.write_text("")
    return sdk_process
