import itertools
from contextlib import ExitStack

import pytest

from tests.support import postgres


@pytest.fixture(scope="session")
def server18():
    with postgres.server(postgres.BINARIES["18"]) as started:
        yield started


@pytest.fixture
def start(server, tmp_path):
    """Starts proxies, with any flags."""
    numbers = itertools.count()

    def start(*flags, upstream=server, **options):
        folder = tmp_path / str(next(numbers))
        folder.mkdir()
        return stack.enter_context(postgres.proxy(folder, upstream, *flags, **options))

    with ExitStack() as stack:
        yield start


@pytest.fixture
def proxy(start):
    return start()


@pytest.fixture(params=["plain", "tls", "tls to 18"])
def any_proxy(request, start, server):
    """With TLS on neither hop, or on both."""
    if request.param == "plain":
        return start("--upstream-tls", "off")
    upstream = request.getfixturevalue("server18") if "18" in request.param else server
    return start(*upstream.tls_flags, upstream=upstream)
