"""Which process listens on a local port, and whether it carries the port off this machine.

Only a destination leaves this module. The rest of a command line may hold a secret.
"""

import os
import re
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from doorsign.net.dial import evident_addresses, is_loopback, unmapped

_MAX_HOPS = 4
_LISTEN = "0A"  # a socket's state, in /proc/net/tcp
_HOST = r"(\[[\da-fA-F:]+\]|[\w.-]+)"
_SSH = ("ssh", "autossh", "dbclient", "plink", "tsh")
_RELAYS = ("socat", "ncat", "nc", "netcat", "redir", "mitmproxy", "mitmdump", "mitmweb")
_CLUSTERS = ("kubectl", "oc", "k9s", "kubefwd", "istioctl", "telepresence")
_OTHERS = (
    *("sshd", "sshd-session", "dropbear", "cloudflared", "chisel", "gost", "frpc", "frps"),
    *("stunnel", "stunnel4", "rinetd", "simpleproxy", "session-manager-plugin", "boundary"),
    *("cloud-sql-proxy", "wstunnel", "ghostunnel", "sshuttle", "flyctl", "systemd-socket-proxyd"),
)
_CLOUD_VERBS = {"start-iap-tunnel", "bastion", "port-forward"}  # of CLIs that are scripts


def behind(addresses: Sequence[str], port: int, hops: int = _MAX_HOPS) -> tuple[str, str]:
    """A mark of the listening sockets, and where a tunnel on them leads. Each may be empty."""
    if not (own := [address for address in addresses if _is_own(address)]):
        return "", ""
    mark, commands = _from_proc(own, port) if sys.platform == "linux" else _from_lsof(port)
    for argv in commands:
        leads = destination(argv, port)
        host, _, number = leads.rpartition(":")
        is_within_machine = is_loopback(host.strip("[]")) and number.isdigit()
        if is_within_machine and hops:
            relayed_to = evident_addresses(host.strip("[]"))
            leads = behind(relayed_to, int(number), hops - 1)[1]
        if leads:
            return mark, leads
    return mark, ""


def destination(argv: Sequence[str], port: int) -> str:
    """Where this command carries that port. Empty if it is no tunnel."""
    names = [os.path.basename(word.partition(" ")[0]).rstrip(":") for word in argv[:2]] or [""]
    name = names[-1] if names[0].lower().startswith("python") else names[0]
    line = " ".join(argv[1:])
    if name in _SSH:
        if forward := re.search(rf"(?:L ?|:|Forward[= ]){port}[: ]{_HOST}:(\d+)", line):
            far = " on the SSH server" * is_loopback(forward[1].strip("[]"))
            return f"{forward[1]}:{forward[2]}{far}"
    elif name in _RELAYS:
        ends = rf"(?i)\b(?:tcp[46]?|openssl|ssl)(?:-connect)?:{_HOST}:(\d+)"
        ends += rf"|reverse:\w+://{_HOST}:?(\d*)|\b(?:ncat|nc) {_HOST} (\d+)"
        if end := re.search(ends, line):
            return ":".join(filter(None, end.groups()))
    elif name in _CLUSTERS:
        if resource := re.search(r"\b(?:svc|services?|pods?|deploy|deployments?)/[\w.-]+", line):
            return f"{resource[0]} in a cluster"
    elif name not in _OTHERS and _CLOUD_VERBS.isdisjoint(argv):
        return ""
    return f"wherever {name} leads"


def _is_own(address: str) -> bool:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with suppress(OSError), socket.socket(family) as sock:
        sock.bind((address, 0))
        return True
    return is_loopback(address)


def _from_proc(addresses: Sequence[str], port: int) -> tuple[str, list[list[str]]]:
    inodes = _listening(addresses, port)
    sockets, holders, hidden = {f"socket:[{inode}]" for inode in inodes}, [], []
    for pid in filter(str.isdigit, os.listdir("/proc")) if inodes else ():
        with suppress(OSError), open(f"/proc/{pid}/cmdline", "rb", buffering=0) as file:
            argv = os.fsdecode(file.read()).split("\0")
            if destination(argv, port):
                try:
                    if not sockets.isdisjoint(_open_files(pid)):
                        holders.append(argv)
                except PermissionError:  # another user's, which only its command line gives away
                    if re.search(rf"(?<!\d){port}[:,]", " ".join(argv)):
                        hidden.append(argv)
    return ",".join(inodes), holders + hidden


def _open_files(pid: str) -> Iterator[str]:
    for number in os.listdir(f"/proc/{pid}/fd"):
        with suppress(FileNotFoundError):
            yield os.readlink(f"/proc/{pid}/fd/{number}")


def _listening(addresses: Sequence[str], port: int) -> list[str]:
    """The inodes of the sockets that a connection to one of these addresses could reach."""
    asked, inodes = {unmapped(address) for address in addresses}, set[str]()
    for table in ("tcp", "tcp6"):
        with suppress(OSError), open(f"/proc/net/{table}") as file:
            for line in islice(file, 1, None):
                _, local, _, state, rest = line.split(maxsplit=4)
                if state != _LISTEN and inodes:
                    break  # Linux lists the listeners first, and then perhaps 100,000 connections
                if state == _LISTEN and local.endswith(f":{port:04X}"):
                    words = (int(word, 16) for word in re.findall(r"\w{8}", local))
                    bound = unmapped(b"".join(word.to_bytes(4, sys.byteorder) for word in words))
                    if bound in asked or any(each.is_unspecified for each in (bound, *asked)):
                        inodes.add(rest.split()[5])
    return sorted(inodes)


def _from_lsof(port: int) -> tuple[str, list[list[str]]]:
    import subprocess

    def words(*command: str) -> list[str]:
        with suppress(OSError, subprocess.TimeoutExpired):
            done = subprocess.run(command, capture_output=True, timeout=2, check=False)
            return os.fsdecode(done.stdout).split()
        return []

    pids = words("lsof", "-nP", "-t", f"-iTCP:{port}", "-sTCP:LISTEN")
    return ",".join(pids), [words("ps", "-ww", "-o", "args=", "-p", pid) for pid in pids[:8]]
