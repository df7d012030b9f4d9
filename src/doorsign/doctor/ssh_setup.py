"""The SSH door as it is configured: its policy, its files, and sshd's view. Needs root."""

import os
import pwd
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec

from doorsign import files, policy
from doorsign.doctor import machine
from doorsign.doctor.finding import Check, Finding, listed
from doorsign.doors.ssh import banner, plan, pythons
from doorsign.doors.ssh.installation import Installation
from doorsign.doors.ssh.paths import MANIFEST, SSHRC
from doorsign.doors.ssh.sshd import Settings, Sshd
from doorsign.errors import DoorsignError
from doorsign.policy import Visit
from doorsign.policy.conditions import Names

SUBJECT = "SSH door"
MAX_ACCOUNTS = 200  # sshd is run once for each
RC_LINE = f"[ ! -f {SSHRC} ] || . {SSHRC}"

_CALLS_HOOK = re.compile(rb"^[^#\n]*(\.|source|sh)[ \t]+[\"']?" + bytes(SSHRC) + rb"\b", re.M)


class Setup:
    def __init__(self) -> None:
        self.installation = installation = Installation.read()
        self.sshd = Sshd(Path(installation.sshd_config))
        self.general = self.sshd.settings(banner.STRANGER)
        file = Path(installation.policy_file)
        self.policy = policy.load(file, installation.policy_source)
        self._installed_banner = banner.banner_policy(self.policy)[0]
        self._fault = ""
        try:
            self.policy = policy.load(file)
        except (DoorsignError, OSError) as error:
            self._fault = " ".join(str(error).split())
        self.banner = banner.banner_policy(self.policy)[0]
        self.install_again = f"doorsign ssh install --policy {shlex.quote(str(file))}"

    def examine(self) -> Iterator[Finding]:
        for name, findings in (
            ("policy", self._policy),
            ("files", self._files),
            ("sshd settings", self._settings),
        ):
            check = Check(SUBJECT, name)
            yield from check.attempt(findings(check))

    def _policy(self, check: Check) -> Iterator[Finding]:
        file, own = self.installation.policy_file, self.sshd.banners()
        wanted, made = (banner.match_blocks(p, own) for p in (self.banner, self._installed_banner))
        if self._fault:
            cause = f"it doesn't load, so an older one is in use: {self._fault}"
            yield check.failed(cause, f"doorsign policy check {shlex.quote(file)}")
        elif wanted != made:
            yield check.failed(f"the generated banners are older than {file}", self.install_again)
        else:
            yield check.ok(f"{file} loads, and the banners were generated from it")

    def _files(self, check: Check) -> Iterator[Finding]:
        if not os.access(python := self.installation.python, os.X_OK):
            cause = f"{python} is gone, so logins can't start the recorder"
            yield check.failed(cause, self.install_again)
        elif pythons.own_release() != self.installation.release:
            yield check.warning("another release of doorsign installed them", self.install_again)
        blocks, banners = banner.match_blocks(self._installed_banner, self.sshd.banners())
        wanted = plan.with_door(
            msgspec.structs.replace(self.installation, banners=tuple(banners)),
            blocks,
            drop_in=self.sshd.reads_drop_in_first(),
            python=pythons.for_hook(),
            xauth=self.general["xauthlocation"][0],
        )
        wanted = {path: file for path, file in wanted.items() if path != MANIFEST}
        if changed := files.changes(wanted):
            yield check.failed(f"install would change {listed(changed)}", self.install_again)
        else:
            yield check.ok("sshrc, PAM, the hook and the banners are as install writes them")

    def _settings(self, check: Check) -> Iterator[Finding]:
        accounts = {user.pw_name: user for user in pwd.getpwall() if self._may_signal(user.pw_name)}
        rcs = {name: Path(user.pw_dir, ".ssh/rc") for name, user in accounts.items()}
        hiding, unread = _hiding(rcs)
        people = (name for name, user in accounts.items() if not 0 < user.pw_uid < 1000)
        names = list(dict.fromkeys([*hiding, *people]))
        if rest := names[MAX_ACCOUNTS:]:
            yield check.skipped(f"those of {listed(rest)}", "sshd -T -C user=NAME")
        visits = [*banner.samples(self._installed_banner)]
        visits += [Visit("ssh", name, banner.STRANGER.address) for name in names[:MAX_ACCOUNTS]]
        settings = {visit: self.sshd.settings(visit) for visit in visits}
        yield self._overrides(settings)

        users = {str(v.user): s for v, s in settings.items() if self._may_signal(str(v.user))}
        yield from _user_rcs([n for n in hiding if _runs_rc(users.get(n, self.general))], unread)
        yield from _unseen_sessions({name: users[name] for name in names if name in users})
        if any(r.refuse_agents or "agent" in r.conditions for r in self.policy.reaching("ssh")):
            yield _declarations(users)
        if not self.starts_recorder:
            cause = "logins don't start the recorder, and those with no session go unrecorded"
            fix = "set UsePAM yes and install again, or run `doorsign ssh recorder` at boot"
            yield Check(SUBJECT, "PAM").warning(cause, fix)

    @property
    def starts_recorder(self) -> bool:
        return bool(self.installation.pam_file) and self.general.get("usepam") == ["yes"]

    def _may_signal(self, user: str) -> bool:
        """Whether this user gets a signal from some address, or at some time."""
        for rule in self.policy.rules:
            tests = rule.conditions.values()
            names = [test for test in tests if isinstance(test, Names)]
            if all(test.holds(Visit("ssh", user)) for test in names) and (
                rule.signal or len(names) == len(tests)
            ):
                return bool(rule.signal)
        return False

    def _overrides(self, settings: dict[Visit, Settings]) -> Finding:
        check = Check(SUBJECT, "banner setting")
        rules = {each.file: each.rule for each in self.installation.banners}
        for visit, found in settings.items():
            (shown,), rule = found.get("banner", ["none"]), self._installed_banner.match(visit)
            if rule and rule.signal and rules.get(shown) != rule.number:
                file = self.sshd.source_of(shown)
                cause = f"{file} overrides" if file else f"{self.sshd.config} doesn't lead to"
                cause += f" doorsign's banner: {visit.user} gets `Banner {shown}`"
                return check.failed(cause, self.install_again)
        return check.ok(f"sshd -T overrides it for none of {len(settings)} sample clients")


def _hiding(rcs: dict[str, Path]) -> tuple[list[str], list[str]]:
    """The users whose rc file doesn't call the hook, and those whose file can't be read."""
    hiding, unread = [], []
    for name, path in rcs.items():
        try:
            with suppress(FileNotFoundError, NotADirectoryError):
                hiding += [name] * (not _CALLS_HOOK.search(machine.tail(path, 1 << 20)))
        except OSError:
            unread.append(name)
    return hiding, unread


def _runs_rc(settings: Settings) -> bool:
    return settings["permituserrc"] == ["yes"] and not _is_set(settings, "forcecommand")


def _is_set(settings: Settings, key: str) -> bool:
    return settings.get(key, ["none"]) != ["none"]


def _user_rcs(hiding: list[str], unread: list[str]) -> Iterator[Finding]:
    check = Check(SUBJECT, "~/.ssh/rc")
    if hiding:
        cause = f"it hides each session's signal and record for {listed(hiding)}"
        yield check.warning(cause, f"set PermitUserRC no, or add to it: {RC_LINE}")
    if unread:
        yield check.skipped(f"it can't be read for {listed(unread)}", "look at it as that user")
    if not (hiding or unread):
        yield check.ok("no user's file takes the place of the hook")


def _unseen_sessions(users: dict[str, Settings]) -> Iterator[Finding]:
    jailed = [name for name, s in users.items() if _is_set(s, "chrootdirectory")]
    internal = [
        name
        for name, s in users.items()
        if any(
            "internal-sftp" in line for line in s.get("subsystem", []) + s.get("forcecommand", [])
        )
    ]
    unseen = "get only the banner, and are never refused or recorded as going on"
    if jailed:
        fix = "drop ChrootDirectory for them, if they must get each session's signal"
        yield Check(SUBJECT, "chroot").warning(f"sessions of {listed(jailed)} {unseen}", fix)
    if internal:
        cause = f"SFTP sessions of {listed(internal)} {unseen}"
        yield Check(SUBJECT, "internal-sftp").warning(cause, "use the sftp-server program instead")


def _declarations(users: dict[str, Settings]) -> Finding:
    check = Check(SUBJECT, "AcceptEnv")
    if deaf := [
        name
        for name, settings in users.items()
        if not any(fnmatchcase("LC_AI_AGENT", each) for each in settings.get("acceptenv", []))
    ]:
        cause = f"a rule is about declared agents, but sshd drops LC_AI_AGENT for {listed(deaf)}"
        return check.failed(cause, "add `AcceptEnv LC_AI_AGENT` to sshd_config, and reload sshd")
    return check.ok("sshd accepts LC_AI_AGENT")
