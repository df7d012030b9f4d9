"""Answers the hooks, and writes the records that their users may not.

Any local user can connect. A hook is believed only if it descends directly from one of root's sshd
processes, and its user is the one that PAM or the kernel names.
"""

import asyncio
import logging
import os
import pwd
import socket
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import dropwhile, islice, takewhile
from pathlib import Path

from doorsign import files, policy
from doorsign.doors import daemon
from doorsign.doors.door import Door
from doorsign.doors.reloading import Reloading
from doorsign.doors.session import Session
from doorsign.doors.ssh import family, hook, processes
from doorsign.doors.ssh.banner import banner_policy
from doorsign.doors.ssh.connection import Connection
from doorsign.doors.ssh.installation import Banner, Installation
from doorsign.doors.ssh.paths import MANIFEST
from doorsign.doors.ssh.processes import Process
from doorsign.errors import DoorsignError
from doorsign.policy import Visit, client_address

NO_SESSION = 1  # seconds in which a connection may open a session, and get its signal there
MAX_LEADERS = 64

logger = logging.getLogger(__name__)


class _Installed:
    """All that follows from one install."""

    def __init__(self) -> None:
        installation = Installation.read()
        file = Path(installation.policy_file)
        at_install = policy.load(file, installation.policy_source)
        copies = ["syslog"] * installation.syslog
        self.door = Door(file, Path(installation.state_dir), at_install, copies)
        self.metrics = installation.metrics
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

    def refresh(self) -> None:
        if self.door.refresh() and banner_policy(self.door.policy.value)[0] != self.banner:
            logger.warning(
                "sessions follow the new policy; for the banner, run doorsign ssh install"
            )
        for copy in self._copies:
            copy.refresh()


def _recopy(banner: Banner) -> bool:
    """Keep the server's own banner current inside ours. One with another text is an install's."""
    found, wanted = files.read(Path(banner.file)), files.File(banner.content(), 0o600)
    if changed := bool(
        found and found != wanted and found.content.startswith(banner.text.encode())
    ):
        files.write(Path(banner.file), wanted)
    return changed


class Recorder:
    def __init__(self) -> None:
        self._installed = Reloading(_Installed, MANIFEST)
        self._connections: dict[int, Connection] = {}  # by the pid of sshd's privileged process
        self._sessions: dict[int, tuple[Connection, Session]] = {}  # by the command's pid
        self._leaders: dict[Connection, deque[family.Member]] = {}  # of its latest sessions
        self._answering = daemon.Tasks()
        self._census: family.Census | None = None

    @property
    def installed(self) -> _Installed:
        return self._installed.value

    def tick(self) -> None:
        for pid in [pid for pid in self._sessions if not processes.exists(pid)]:
            connection, session = self._sessions.pop(pid)
            connection.closed(session)
        for pid in [pid for pid in self._connections if not processes.exists(pid)]:
            self._leaders.pop(connection := self._connections.pop(pid))
            connection.close()
        self._follow_edits()
        door = self.installed.door
        for pid in self._connections:
            self._stand_in(pid, after=NO_SESSION)
        self._census = None
        door.tick()

    def close(self) -> None:
        for connection, session in self._sessions.values():
            connection.closed(session, "shutdown")
        for connection in self._connections.values():
            connection.close("shutdown")
        self.installed.door.close()

    def accept(self, caller: socket.socket) -> None:
        self._answering.start(self._answer(caller))

    def _follow_edits(self) -> None:
        self._census, before = None, self.installed.door
        if self._installed.refresh():
            self.installed.door.succeed(before)
        self.installed.refresh()

    def _stand_in(self, pid: int, after: float) -> None:
        connection, door = self._connections[pid], self.installed.door
        if session := connection.stand_in(door, after):
            self._attend(session, pid, None, self._leaders[connection])
            door.roster.join(session)
            door.bring_halts([session])

    def _attend(
        self,
        session: Session,
        pid: int,
        stderr: tuple[int, int] | None,
        past: Iterable[family.Member] = (),
    ) -> None:
        """`past` is the leaders of sessions that have ended, and may have left jobs running."""
        leader = family.member(pid)

        def deliver() -> str | None:
            census = self._census = self._census or family.Census()
            members = census.family(leader) if leader else []
            members += [member for each in past for member in census.orphans(each)]
            via = family.tell(members, stderr, session.text)
            if session.ruling.halt and session.ruling.halt.terminate:
                census.end(members)
            return via

        session.pid, session.deliver = pid, deliver

    async def _answer(self, caller: socket.socket) -> None:
        with caller, suppress(OSError, ValueError, KeyError):  # it left, or isn't a hook
            pid, uid = daemon.peer_process(caller)
            above = dropwhile(lambda process: not process.is_sshd, processes.lineage(pid))
            sshds = list(islice(takewhile(lambda process: process.is_sshd, above), 3))
            if not any(process.uid == 0 for process in sshds):
                return
            async with asyncio.timeout(hook.TIMEOUT):
                request = await asyncio.get_running_loop().sock_recv(caller, hook.MAX_MESSAGE)
            kind, user, ends, agent = request.decode(errors="replace").split("\0")
            address = ends.partition(" ")[0]
            self._follow_edits()
            if kind == "login" and uid == 0:
                self._connect(sshds[0].pid, user, address, saw_banner=True)
                if self.installed.door.halts.items and _has_own_rc(user):
                    self._stand_in(sshds[0].pid, after=0)  # no session of theirs will be seen
            elif kind == "session" and sshds[0].pid == os.getsid(pid):
                # sshd's child leads the session, and is still sshd only until it runs the command.
                connection = self._connection_of(sshds[1:], uid, address)
                self._open(caller, sshds[0].pid, connection, bool(agent), _server(ends))

    def _connect(self, pid: int, user: str, address: str, saw_banner: bool) -> Connection:
        if pid not in self._connections:
            visit = Visit("ssh", user)
            with suppress(ValueError):  # sshd says UNKNOWN when it isn't on a network socket
                visit = Visit("ssh", user, client_address(address))
            installed = self.installed
            banner = installed.banner.match(visit) if saw_banner else None
            self._connections[pid] = Connection(installed.door, visit, banner)
            self._leaders[self._connections[pid]] = deque(maxlen=MAX_LEADERS)
        return self._connections[pid]

    def _connection_of(self, parents: list[Process], uid: int, address: str) -> Connection:
        for parent in parents:
            if parent.pid in self._connections:
                return self._connections[parent.pid]
        # PAM didn't tell of it: PAM is off, or the connection is older than this recorder.
        privileged, *_ = (parent for parent in parents if parent.uid == 0)
        return self._connect(privileged.pid, pwd.getpwuid(uid).pw_name, address, saw_banner=False)

    def _open(
        self,
        caller: socket.socket,
        pid: int,
        connection: Connection,
        agent: bool,
        server: tuple[str, int] | None,
    ) -> None:
        if pid in self._sessions:
            return
        door = self.installed.door
        session = connection.open(door, agent, server)
        self._attend(session, pid, family.stderr_of(pid))
        verdict = hook.REFUSE if session.refuses else hook.ADMIT
        caller.send(verdict + bytes([round(10 * door.delay(session))]) + session.text.encode())
        connection.opened(session)
        self._sessions[pid] = connection, session
        self._leaders[connection].extend(filter(None, [family.member(pid)]))
        if not session.refuses:
            door.roster.join(session)


def _has_own_rc(user: str) -> bool:
    return os.path.exists(os.path.expanduser(f"~{user}/.ssh/rc"))


def _server(ends: str) -> tuple[str, int] | None:
    """From SSH_CONNECTION, which has the client's address and port, and then the server's."""
    with suppress(ValueError):
        _, _, address, port = ends.split()
        return str(client_address(address)), int(port)
    return None
