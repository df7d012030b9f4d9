"""Install and uninstall. sshd is asked before and after, and only its banner may differ."""

import fcntl
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from doorsign import files, policy
from doorsign.audit import AuditLog, default_state_dir
from doorsign.doors import daemon, halts
from doorsign.doors.ssh import banner, plan, pythons
from doorsign.doors.ssh.installation import Installation
from doorsign.doors.ssh.paths import (
    DROP_IN,
    HOME,
    INCLUDED,
    PAM_DIR,
    RUN_DIR,
    RUNNING,
    SOCKET,
    SSHD_CONFIG,
)
from doorsign.doors.ssh.sshd import Settings, Sshd
from doorsign.errors import DoorsignError
from doorsign.policy import Policy, Visit

_LOCK = "/run/doorsign-install.lock"  # only root can open it, so only root can hold it


@dataclass
class Report:
    changes: list[files.Change]
    notes: list[str] = field(default_factory=list)
    reloaded: bool = False

    @classmethod
    def of(cls, todo: files.Plan) -> "Report":
        return cls([files.Change.of(*item) for item in todo.items()])


def install(
    policy_file: Path,
    state_dir: Path | None,
    sshd_config: Path | None,
    *,
    dry_run: bool,
    reload: bool,
    syslog: bool | None = None,
    metrics: str | None = None,
) -> Report:
    """What is None stays as the last install had it. An empty `metrics` turns them off."""
    source = policy.read(policy_file)
    if not policy_file.is_file() or policy_file.absolute().is_relative_to("/dev"):
        raise DoorsignError(f"the door goes on reading its policy, so {policy_file} must be a file")
    at_door, notes = banner.banner_policy(policy.load(policy_file, source))
    with _alone():
        pythons.check_own()
        previous = Installation.find()
        sshd = Sshd(sshd_config or (Path(previous.sshd_config) if previous else SSHD_CONFIG))
        state_dir = _state_dir(state_dir, previous)
        if policy_file.stat().st_uid or policy_file.stat().st_mode & 0o002:
            notes.append(f"Users other than root can change the signal, by editing {policy_file}.")
        served = previous.metrics if previous else None
        if metrics and metrics != served:
            daemon.listen(metrics, "metrics").close()
        before = {visit: sshd.settings(visit) for visit in dict.fromkeys(banner.samples(at_door))}
        general = before[banner.STRANGER]
        blocks, banners = banner.match_blocks(at_door, sshd.banners())
        installation = Installation(
            v=1,
            python=sys.executable,
            release=pythons.own_release(),
            policy_file=str(policy_file.absolute()),
            policy_source=source,
            state_dir=str(state_dir),
            sshd_config=str(sshd.config.absolute()),
            pam_file=_pam_file(general, notes),
            banners=tuple(banners),
            syslog=bool(previous and previous.syslog) if syslog is None else syslog,
            metrics=served if metrics is None else metrics or None,
        )
        wanted = plan.with_door(
            installation,
            blocks,
            drop_in=sshd.reads_drop_in_first(),
            python=pythons.for_hook(),
            xauth=general["xauthlocation"][0],
        )
        todo = files.changes(wanted)
        report = Report.of(todo)
        report.notes += notes
        if dry_run:
            return report

        fresh = not (DROP_IN.exists() or INCLUDED.exists())
        with files.applied(todo):
            sshd.test()
            for visit, settings in before.items():
                _verify(visit, settings, sshd.settings(visit), at_door, installation, fresh)
            AuditLog(state_dir).prepare()
            _start_recorder(installation)
        _reload(sshd, general, report, reload)
        return report


def uninstall(sshd_config: Path | None, *, dry_run: bool, reload: bool) -> Report:
    with _alone():
        previous = Installation.find()
        sshd_config = Path(previous.sshd_config) if previous else sshd_config or SSHD_CONFIG
        todo = files.changes(plan.without_door(sshd_config))
        report = Report.of(todo)
        if dry_run:
            return report
        with files.applied(todo):
            _stop_recorder()
        with suppress(FileNotFoundError):
            HOME.rmdir()
        if previous:
            report.notes.append(f"The audit log stays in {previous.state_dir}.")
        # The way out stays open even if sshd is broken or gone, but then it mustn't be reloaded.
        try:
            sshd = Sshd(sshd_config)
            sshd.test()
            _reload(sshd, sshd.settings(banner.STRANGER), report, reload)
        except DoorsignError as error:
            report.notes.append(f"sshd was not reloaded: {error}")
        return report


@contextmanager
def _alone() -> Iterator[None]:
    if os.geteuid() != 0:
        raise DoorsignError("sshd's files are root's: run this with sudo")
    os.umask(0o022)  # a folder must be right from the moment it is made: this may be killed
    lock = os.open(_LOCK, os.O_RDONLY | os.O_CREAT, 0o600)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise DoorsignError("another install or uninstall is running") from None
        yield
    finally:
        os.close(lock)


def _state_dir(named: Path | None, previous: Installation | None) -> Path:
    usual = Path(previous.state_dir) if previous else default_state_dir()
    folder = (named or usual).absolute()
    if folder.exists():
        AuditLog.check_folder(folder)
    if previous and folder != usual:
        (standing := halts.shelf(usual)).refresh()
        if standing.items:
            raise DoorsignError("moving the state folder would lift the halts in it: resume first")
    return folder


def _pam_file(settings: Settings, notes: list[str]) -> str | None:
    file = PAM_DIR / settings.get("pamservicename", ["sshd"])[0]
    if settings.get("usepam") == ["yes"] and file.exists():
        return str(file)
    # A new PAM file would replace the stack that sshd falls back on.
    cause = f"{file} is missing" if settings.get("usepam") == ["yes"] else "sshd doesn't use PAM"
    notes.append(
        f"{cause}, so logins can't start the recorder: have `doorsign ssh recorder` run at boot. "
        "Connections that open no session go unrecorded."
    )
    return None


def _verify(
    visit: Visit,
    before: Settings,
    after: Settings,
    at_door: Policy,
    installation: Installation,
    fresh: bool,
) -> None:
    """Unless the install is `fresh`, an earlier one hid the server's own banner from `before`."""
    (was,), (shown,) = before.pop("banner", ["none"]), after.pop("banner", ["none"])
    if moved := sorted(key for key in before | after if before.get(key) != after.get(key)):
        raise DoorsignError(f"nothing was installed: it would change sshd's {', '.join(moved)}")
    rule = at_door.match(visit)
    ours = next((banner for banner in installation.banners if banner.file == shown), None)
    right_signal = (ours and ours.rule) == (rule.number if rule and rule.signal else None)
    original = (ours.original or "none") if ours else shown
    kept = not fresh or Path("/", was) == Path("/", original)
    if not (right_signal and kept):
        raise DoorsignError(
            f"nothing was installed: sshd would show {visit.user} at {visit.address} the wrong "
            f"banner ({shown}). Look for an unusual Banner, Match or Include in its configuration."
        )


def _start_recorder(installation: Installation) -> None:
    """One that is running stays, with its sessions, unless it is another release's."""
    if not (running := files.read(RUNNING)) or running.content != pythons.own_identity():
        _stop_recorder()
    started = subprocess.run(installation.start_recorder, env={}, capture_output=True, text=True)
    if started.returncode:
        cause = started.stderr.strip()
        raise DoorsignError(f"nothing was installed: the recorder doesn't start: {cause}")


def _stop_recorder() -> None:
    SOCKET.unlink(missing_ok=True)
    RUNNING.unlink(missing_ok=True)
    with suppress(OSError):
        RUN_DIR.rmdir()


def _reload(sshd: Sshd, settings: Settings, report: Report, wanted: bool) -> None:
    """Also when no file changed: an earlier run may have ended before this step."""
    report.reloaded = wanted and sshd.reload(settings["pidfile"][0])
    if not report.reloaded:
        cause = "No running sshd was found by its PidFile. " if wanted else ""
        report.notes.append(f"{cause}Reload sshd: until then its banners are not the right ones.")
