"""doorsign's SSH hook: tell the recorder of a login or a session, and print its answer.

    hook.py SOCKET session
    hook.py SOCKET login COMMAND...     COMMAND starts the recorder

`doorsign ssh install` copies this file to where every user can read it. It runs on any Python 3
with -I -S, and on each session's path, so it imports only what is built into the interpreter.
"""

import _socket
import posix
import sys
import time

TIMEOUT = 2.0
MAX_MESSAGE = 8192
# An answer is one of these, a byte with the tenths of a second to wait, and the text to print.
REFUSE = b"!"
ADMIT = b"."


def declares_agent(environment: "dict[bytes, bytes]") -> bool:
    values = {environment.get(name, b"").lower() for name in (b"LC_AI_AGENT", b"AI_AGENT")}
    return bool(values - {b"", b"0", b"false"})


def ask(path: str, kind: str) -> bytes:
    get = posix.environ.get
    address = get(b"SSH_CONNECTION") or get(b"PAM_RHOST", b"")
    agent = b"agent" if declares_agent(posix.environ) else b""
    recorder = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    recorder.settimeout(TIMEOUT)
    recorder.connect(path)
    recorder.send(b"\0".join((kind.encode(), get(b"PAM_USER", b""), address, agent)))
    return recorder.recv(MAX_MESSAGE)


def session(path: str) -> None:
    answer = ask(path, "session")
    try:
        posix.write(1, answer[2:])
        time.sleep(sum(answer[1:2]) / 10)
    finally:
        if answer.startswith(REFUSE):
            # sshd ignores sshrc's exit code, and its child that is about to run the command
            # outlives SIGTERM.
            posix.kill(posix.getsid(0), 9)


def login(path: str, start: "list[str]") -> None:
    try:
        try:
            ask(path, "login")
        except (FileNotFoundError, ConnectionRefusedError):
            import subprocess

            subprocess.run(start, env={}, timeout=2 * TIMEOUT, check=True)
            ask(path, "login")
    except Exception as error:
        import syslog

        syslog.openlog("doorsign", 0, syslog.LOG_AUTH)
        syslog.syslog(syslog.LOG_ERR, f"a login went unrecorded: {error}")


if __name__ == "__main__":
    if sys.argv[2] == "login":
        login(sys.argv[1], sys.argv[3:])
    else:
        session(sys.argv[1])
