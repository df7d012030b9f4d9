"""SSH: the banner that comes with the first, empty attempt to log in."""

import socket

import asyncssh

from doorsign.probe.answer import Answer
from doorsign.signal import Signal, scan
from doorsign.target import Target

MAX_BANNERS = 16


class BannerReader(asyncssh.SSHClient):
    def __init__(self) -> None:
        self.banners: list[str] = []

    def auth_banner_received(self, msg: str, lang: str) -> None:
        self.banners = [*self.banners, msg][:MAX_BANNERS]

    @property
    def signals(self) -> list[Signal]:
        return scan(self.banners)


async def ask(sock: socket.socket, target: Target) -> Answer:
    reader = BannerReader()
    try:
        async with asyncssh.connect(
            target.host,
            target.port,
            sock=sock,
            client_factory=lambda: reader,
            username=target.login,
            known_hosts=None,  # nothing is sent that an impostor could use
            config=None,
            client_keys=None,
            agent_path=None,
            gss_host=None,
            x509_trusted_certs=None,
            public_key_auth=False,
            kbdint_auth=False,
            password_auth=False,
        ):
            pass
    except asyncssh.PermissionDenied:
        pass
    except (asyncssh.Error, ValueError) as error:
        if not reader.signals:
            return Answer.unknown(f"the SSH handshake failed: {error}")
    return Answer.known(reader.signals, "the banner")
