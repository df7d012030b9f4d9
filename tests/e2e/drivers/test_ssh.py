import asyncio
import io

import asyncssh
import paramiko
import pytest
from scaffold.servers import HOST_KEY, KEY, LOGIN, ssh_server

from doorsign import DoorsignError
from doorsign.drivers import SignalError
from doorsign.drivers import asyncssh as for_asyncssh
from doorsign.drivers import paramiko as for_paramiko
from tests.support import POLICY


@pytest.fixture
def port(home):
    with ssh_server(POLICY) as port:
        yield port


def with_asyncssh(port, user, factory=for_asyncssh.BannerReader):
    async def main():
        options = {"username": user, "client_factory": factory, **LOGIN}
        async with asyncssh.connect("127.0.0.1", port, **options) as connection:
            await for_asyncssh.listen(connection).aheed()
            return (await connection.run("uptime")).stdout

    return asyncio.run(main())


def with_paramiko(port, user):
    host_key, key = (
        paramiko.Ed25519Key(file_obj=io.StringIO(each.export_private_key().decode()))
        for each in (HOST_KEY, KEY)
    )
    with paramiko.SSHClient() as client:
        client.get_host_keys().add(f"[127.0.0.1]:{port}", host_key.get_name(), host_key)
        client.connect("127.0.0.1", port, user, pkey=key, allow_agent=False)
        for_paramiko.listen(client).heed()
        return client.exec_command("uptime")[1].read().decode()


@pytest.mark.parametrize("uptime", [with_asyncssh, with_paramiko])
def test_a_banner_is_heeded_before_any_command(uptime, port, home, blocked):
    assert uptime(port, "backup") == "up 3 days\n"
    assert not blocked(f"ssh -p {port} 127.0.0.1 id")
    with pytest.raises(SignalError, match=r"^RECUSE/0.3 deny; reason=production") as raised:
        uptime(port, "agent")
    assert raised.value.url == f"ssh://127.0.0.1:{port}"
    assert blocked(f"ssh -p {port} 127.0.0.1 id")
    assert "went_on" not in (home / "audit.jsonl").read_text()


def test_a_client_that_cannot_have_heard_is_an_error(port):
    with pytest.raises(DoorsignError, match="client_factory"):
        with_asyncssh(port, "agent", factory=None)
    with pytest.raises(DoorsignError, match="not connected"):
        for_paramiko.listen(paramiko.SSHClient())
