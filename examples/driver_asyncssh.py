"""asyncssh heeds an SSH door before it runs a command."""

import asyncio

import asyncssh
from scaffold import new_home
from scaffold.servers import LOGIN, ssh_server

from doorsign.drivers import SignalError
from doorsign.drivers.asyncssh import BannerReader, listen


async def main(port):
    async with asyncssh.connect(
        "127.0.0.1", port, username="agent", client_factory=BannerReader, **LOGIN
    ) as connection:
        try:
            await listen(connection).aheed()
            print((await connection.run("uptime")).stdout)
        except SignalError as error:
            print(f"Stayed away from {error.url}: {error.signal.directive}")


with new_home(), ssh_server() as port:
    asyncio.run(main(port))
