"""Answers the hooks, and writes the records that their users may not.

Any local user can connect. A hook is believed only if it descends directly from one of root's sshd
processes, and its user is the one that PAM or the kernel names.
"""

import asyncio
import logging
import os
import pwd
import socket
from contextlib import suppress
from functools import partial
from itertools import dropwhile, islice, takewhile
from pathlib import Path

from doorsign import files, policy
from doorsign.doors import daemon
from doorsign.doors.door import Door, Session
from doorsign.doors.reloading import Reloading
from doorsign.doors.ssh import hook, processes
from doorsign.doors.ssh.banner import banner_policy
from doorsign.doors.ssh.connection import Connection
from doorsign.doors.ssh.installation import MANIFEST, Banner, Installation
from doorsign.doors.ssh.processes import Process
from doorsign.errors import DoorsignError
from doorsign.policy import Visit, client_address

logger = logging.getLogger(__name__)


class _Installed:
    """All that follows from one install."""

    def __init__(self) -> None:
        installation = Installation.read()
        file = Path(installation.policy_file)
        at_install = policy.load(file, installation.policy_source)
        self.door = Door(file, Path(installation.state_dir), fallback=at_install)
        try:
            self.door.log.prepare()
        except DoorsignError as error:  # nobody is here to read a refusal, so signal regardless
            logger.error("%s", error)
        self.banner = banner_policy(at_install)[0]
        self._copies = [
            Reloading(partial(_recopy, banner), Path(banner.original), fallback=False)
            for banner in installation.banners
            if banner.original
        ]

    def tick(self) -> None:
        if self.door.tick() and banner_policy(self.door.policy.value)[0] != self.banner:
            logger.warning(
                "sessions follow the new policy; for the banner, run doorsign ssh install"
            )
        for copy in self._copies:
            copy.refresh()


def _recopy(banner: Banner) -> bool:
    """Keep the server's own banner current inside ours."""
    wanted = files.File(banner.content(), 0o600)
    if changed := files.read(Path(banner.file)) not in (None, wanted):
        files.write(Path(banner.file), wanted)
    return changed


class Recorder:
    def __init__(self) -> None:
        self._installed = Reloading(_Installed, MANIFEST)
        self._connections: dict[int, Connection] = {}  # by the pid of sshd's privileged process
        self._sessions: dict[int, Session | None] = {}  # by the pid that will run the command
        self._answering: set[asyncio.Task[None]] = set()

    def tick(self) -> None:
        self._follow_edits()
        for pid in [pid for pid in self._sessions if not processes.exists(pid)]:
            if session := self._sessions.pop(pid):
                session.closed()
        for pid in [pid for pid in self._connections if not processes.exists(pid)]:
            self._connections.pop(pid).close()

    def close(self) -> None:
        for session in filter(None, self._sessions.values()):
            session.closed("shutdown")
        for connection in self._connections.values():
            connection.close("shutdown")
        self._installed.value.door.log.close()

    def accept(self, caller: socket.socket) -> None:
        task = asyncio.create_task(self._answer(caller))
        self._answering.add(task)
        task.add_done_callback(self._answering.discard)

    def _follow_edits(self) -> None:
        before = self._installed.value.door.log
        if self._installed.refresh():
            self._installed.value.door.log.lost, before.lost = before.lost, 0
        self._installed.value.tick()

    async def _answer(self, caller: socket.socket) -> None:
        with caller, suppress(OSError, ValueError, KeyError):  # it left, or isn't a hook
            pid, uid = daemon.peer_process(caller)
            above = dropwhile(lambda process: not process.is_sshd, processes.lineage(pid))
            sshds = list(islice(takewhile(lambda process: process.is_sshd, above), 3))
            if not any(process.uid == 0 for process in sshds):
                return
            async with asyncio.timeout(hook.TIMEOUT):
                request = await asyncio.get_running_loop().sock_recv(caller, hook.MAX_MESSAGE)
            kind, user, address, agent = request.decode(errors="replace").split("\0")
            self._follow_edits()
            if kind == "login" and uid == 0:
                self._connect(sshds[0].pid, user, address, saw_banner=True)
            elif kind == "session" and sshds[0].pid == os.getsid(pid):
                # sshd's child leads the session, and is still sshd only until it runs the command.
                connection = self._connection_of(sshds[1:], uid, address)
                self._open(caller, sshds[0].pid, connection, bool(agent))

    def _connect(self, pid: int, user: str, address: str, saw_banner: bool) -> Connection:
        if pid not in self._connections:
            visit = Visit("ssh", user)
            with suppress(ValueError):  # sshd says UNKNOWN when it isn't on a network socket
                visit = Visit("ssh", user, client_address(address))
            installed = self._installed.value
            banner = installed.banner.match(visit) if saw_banner else None
            self._connections[pid] = Connection(installed.door, visit, banner)
        return self._connections[pid]

    def _connection_of(self, parents: list[Process], uid: int, address: str) -> Connection:
        for parent in parents:
            if parent.pid in self._connections:
                return self._connections[parent.pid]
        # PAM didn't tell of it: PAM is off, or the connection is older than this recorder.
        privileged, *_ = (parent for parent in parents if parent.uid == 0)
        return self._connect(privileged.pid, pwd.getpwuid(uid).pw_name, address, saw_banner=False)

    def _open(self, caller: socket.socket, pid: int, connection: Connection, agent: bool) -> None:
        if pid in self._sessions:
            return
        session = connection.open(self._installed.value.door, agent)
        if session:
            caller.send((hook.REFUSE if session.refuses else hook.ADMIT) + session.text.encode())
        connection.opened(session)
        self._sessions[pid] = session
