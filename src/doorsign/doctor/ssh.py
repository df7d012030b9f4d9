"""The SSH door as the real client meets it."""

import os
import pwd
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from doorsign.doctor import machine, state
from doorsign.doctor.finding import Check, Finding
from doorsign.doctor.ssh_setup import RC_LINE, SUBJECT, Setup
from doorsign.doors.postgres.settings import Endpoint
from doorsign.doors.ssh import banner, hook
from doorsign.doors.ssh.paths import DROP_IN, HOME, SOCKET, SSH_DIR
from doorsign.policy import Visit, client_address
from doorsign.signal import Signal, scan
from doorsign.target import Target

MAX_KNOCKS = 2  # each counts as a failed login, for fail2ban and PerSourcePenalties

_ALWAYS = (
    *("BatchMode=yes", f"ConnectTimeout={machine.TIMEOUT}", "LogLevel=INFO", "ControlPath=none"),
    *("UpdateHostKeys=no", "CheckHostIP=no", "AddKeysToAgent=no", "PermitLocalCommand=no"),
    *("ClearAllForwardings=yes", "ForwardAgent=no", "ForwardX11=no", "RemoteCommand=none"),
)
_NO_LOGIN = (
    *("PreferredAuthentications=none", "StrictHostKeyChecking=no"),
    *("UserKnownHostsFile=/dev/null", "GlobalKnownHostsFile=/dev/null"),
)
_HOW = "give a login that needs no prompt: doorsign doctor ssh://USER@localhost"


def is_installed() -> bool:
    return os.path.exists(HOME) or os.path.exists(DROP_IN)


def examine(urls: Sequence[str]) -> Iterator[Finding]:
    setup = None
    if is_installed() and os.geteuid():
        cause = "without root: the policy, the files, sshd's settings, users' rc files and the log"
        yield Check(SUBJECT, "set-up").skipped(cause, "run doctor with sudo")
    elif is_installed():
        setup = Setup()
        yield from setup.examine()
    if shutil.which("ssh"):
        yield from _with_client(setup, urls)
    elif urls or is_installed():
        yield Check(SUBJECT, "banner and session").skipped("there is no ssh here", "install it")
    if is_installed():
        yield _recorder(setup)  # last, as a login starts it


def _with_client(setup: Setup | None, urls: Sequence[str]) -> Iterator[Finding]:
    places = list(map(Endpoint.parse, setup.general["listenaddress"] if setup else ["0.0.0.0:22"]))
    places.sort(key=lambda place: ":" in place.host)  # IPv6 may be switched off
    door = Endpoint(machine.way_in(places[0].host), places[0].port)
    if setup:
        yield from _banners(setup, door)
    logins = []
    for url in urls:
        target = Target.parse(url)
        words = ["-l", target.user] if target.user else []
        words += ["-p", str(target.port)] if urlsplit(url).port else []
        words += ["--", target.host]
        found = dict(line.partition(" ")[::2] for line in _ssh(["-G", *words]).stdout.splitlines())
        direct = found and not {"proxyjump", "proxycommand"} & found.keys()
        ours = direct and is_installed() and int(found["port"]) in {p.port for p in places}
        if ours and machine.is_here(found["hostname"]):
            logins.append((found["user"], target.host))
        else:
            done = _ssh([*words, "true"], "StrictHostKeyChecking=yes")
            yield _any_banner(Check(target.with_user, "banner"), done)
            yield from _session(target.with_user, found.get("user", "you"), done, None)
    for user, alias in logins or [(_person().pw_name, "localhost")] * is_installed():
        yield from _own_login(setup, door, user, alias)


def _banners(setup: Setup, door: Endpoint) -> Iterator[Finding]:
    """From the running sshd, which may have read other files than those that are there now."""
    check, address = Check(SUBJECT, "banner"), client_address(door.host)
    expected: dict[int, tuple[str, Signal]] = {}
    for user in (_person().pw_name, *(str(each.user) for each in banner.samples(setup.banner))):
        if (rule := setup.banner.match(Visit("ssh", user, address))) and rule.signal:
            expected.setdefault(rule.number, (user, rule.signal))
    if not expected:
        fix = "from a machine that a rule matches: doorsign doctor ssh://HOST"
        yield check.skipped(f"the policy gives no banner to clients at {address}", fix)
    for number, (user, signal) in list(expected.items())[:MAX_KNOCKS]:
        words = ["-F", "/dev/null", "-b", door.host, "-p", str(door.port), "-l", user]
        done = _ssh([*words, door.host, "true"], *_NO_LOGIN)
        wanted = f"rule {number}'s {signal.directive}"
        if signal in scan(done.stderr):
            yield check.ok(f"ssh got {wanted} from {door}, as {user}")
        elif _reached(done):
            fix = f"reload sshd, or if that doesn't help: {setup.install_again}"
            yield check.failed(f"the running sshd doesn't show {user} {wanted}", fix)
        else:
            yield check.failed(f"sshd doesn't answer at {door}: {done.complaint}", "start sshd")


def _any_banner(check: Check, done: machine.Ran) -> Finding:
    """Where the policy isn't known."""
    if shown := [signal for signal in scan(done.stderr) if "id" not in signal.params]:
        return check.ok(f"ssh got a {shown[0].directive}, which wasn't compared with the policy")
    if _reached(done):
        fix = "unless this user is exempt, run doctor with sudo on the door's machine"
        return check.warning("ssh got no signal before login", fix)
    if check.subject == SUBJECT or "Host key verification failed" in done.stderr:
        return check.skipped(done.complaint, "see that plain ssh reaches it without a prompt")
    return check.failed(done.complaint, "check the URL, and that sshd is running")


def _own_login(setup: Setup | None, door: Endpoint, user: str, alias: str) -> Iterator[Finding]:
    agent = hook.declares_agent(dict(os.environb))
    rule = setup and setup.policy.match(Visit("ssh", user, client_address(door.host), agent=agent))
    if setup and not (rule and rule.signal):
        yield Check(SUBJECT, "session").skipped(f"the policy gives {user} no signal here", _HOW)
        return
    keys = setup.general["hostkey"] if setup else SSH_DIR.glob("ssh_host_*_key")
    with tempfile.NamedTemporaryFile("w") as known:  # so that the user needn't have met this host
        for key in keys:
            with suppress(OSError):
                print("doorsign", Path(f"{key}.pub").read_text(), file=known, flush=True)
        os.chmod(known.name, 0o644)
        done = _ssh(
            ["-b", door.host, "-p", str(door.port), "-l", user, "--", alias, "true"],
            *(f"Hostname={door.host}", "ProxyCommand=none", "HostKeyAlias=doorsign"),
            *(f'UserKnownHostsFile="{known.name}"', "StrictHostKeyChecking=yes"),
        )
    if not setup:
        yield _any_banner(Check(SUBJECT, "banner"), done)
    yield from _session(SUBJECT, user, done, setup)


def _session(subject: str, user: str, done: machine.Ran, setup: Setup | None) -> Iterator[Finding]:
    check, signals = Check(subject, "session"), scan(done.stderr)
    if signal := next((each for each in signals if "id" in each.params), None):
        yield check.ok(f"a login as {user} got a {signal.directive} on stderr")
        folder = Path(setup.installation.state_dir) if setup else None
        yield state.record(Check(subject, "record"), signal.params["id"], folder)
    elif done.status in (None, 255):
        cause = f"its signal and record need a login, and {user}'s failed: {done.complaint}"
        yield check.skipped(cause, _HOW if subject == SUBJECT else "see that plain ssh logs in")
    elif setup or signals:
        fix = f"mend sshrc and the recorder; a ~/.ssh/rc needs the line: {RC_LINE}"
        yield check.failed(f"a login as {user} ran its command with no signal", fix)
    else:
        fix = "log in as a user who isn't exempt, or install the door there"
        yield check.warning(f"a login as {user} got no signal at all", fix)


def _recorder(setup: Setup | None) -> Finding:
    check = Check(SUBJECT, "recorder")
    try:
        with suppress(ConnectionResetError, BrokenPipeError):  # it hangs up on all but hooks
            hook.ask(str(SOCKET), "doctor")
    except (FileNotFoundError, ConnectionRefusedError):
        fix = "sudo doorsign ssh recorder --detach"
        if setup and not setup.starts_recorder:
            return check.failed("it isn't running, and no login will start it", fix)
        return check.warning("it isn't running, so open connections get no signal or halt", fix)
    except OSError as error:
        fix = "end the `doorsign ssh recorder` process: the next login starts another"
        return check.failed(f"it doesn't answer on {SOCKET}: {error}", fix)
    return check.ok(f"it answers on {SOCKET}")


def _reached(done: machine.Ran) -> bool:
    return done.status not in (None, 255) or "Permission denied (" in done.stderr


def _person() -> pwd.struct_passwd:
    """Whose keys are tried. Under sudo, they are the caller's."""
    return pwd.getpwuid(os.geteuid() or int(os.environ.get("SUDO_UID", 0)))


def _ssh(words: Sequence[str], *options: str) -> machine.Ran:
    command = ["ssh", "-T", *(f"-o{option}" for option in (*options, *_ALWAYS)), *words]
    env, person = os.environ | {"SSH_ASKPASS_REQUIRE": "never"}, _person()
    if person.pw_uid == os.geteuid():
        return machine.run(command, env=env)
    groups = os.getgrouplist(person.pw_name, person.pw_gid)
    return machine.run(
        command, env=env, user=person.pw_uid, group=person.pw_gid, extra_groups=groups
    )
