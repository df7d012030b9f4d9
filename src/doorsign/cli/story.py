"""The demo: a real SSH server and client on loopback, with keys made for the occasion."""

import asyncio
import tempfile
import textwrap
from pathlib import Path

import asyncssh
from rich.console import Console

from doorsign import audit
from doorsign.cli import common
from doorsign.cli.audit import print_table
from doorsign.doors.door import Door
from doorsign.doors.ssh import embedded
from doorsign.guard import Guard
from doorsign.probe import probe
from doorsign.probe.ssh import BannerReader
from doorsign.signal import strictest
from doorsign.target import Target

POLICY = """\
ref = "https://example.org/ai-policy"

[[rule]]
users = ["backup"]
directive = "none"

[[rule]]
directive = "deny"
reason = "production"
"""
COMMAND = "df -h /"
ANSWERS = {COMMAND: "Filesystem  Size  Used  Avail\n/dev/vda     40G  8.8G    31G\n"}
ATTEMPTS = [("agent", "{ssh} df -h /"), ("backup", "sudo sh -c '{ssh} df -h /'")]


def tell() -> None:
    with tempfile.TemporaryDirectory(prefix="doorsign-demo-") as folder:
        asyncio.run(_story(Path(folder)))


async def _story(folder: Path) -> None:
    _step("1. The owner writes a policy", POLICY)
    (folder / "policy.toml").write_text(POLICY)
    door = Door(folder / "policy.toml", folder)
    host_key, key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))

    async with embedded.serve(door, host_key, key, ANSWERS) as port:

        async def visit(user: str, heeds: bool) -> str:
            banner = BannerReader()
            async with asyncssh.connect(
                embedded.HOST,
                port,
                username=user,
                client_factory=lambda: banner,
                client_keys=[key],
                known_hosts=([host_key.convert_to_public()], [], []),
                config=None,
                agent_path=None,
                gss_host=None,
            ) as connection:
                signal = strictest(banner.signals)
                if heeds and signal and signal.stops:
                    return "".join(banner.banners) + "(it disconnects)"
                result = await connection.run(COMMAND)
                return f"$ {COMMAND}\n{result.stderr!s}{result.stdout!s}"

        target = Target("ssh", embedded.HOST, port, "anyone")
        answer = await asyncio.to_thread(probe, target, timeout=30)
        found = "\n".join(map(common.signal_text, answer.signals))
        _step(f"2. Anyone can ask, with no credentials: doorsign probe {target}", found)
        _step("3. A client that heeds the sign logs in", await visit("careful", heeds=True))
        _step("4. One that ignores it gets in: it is no lock", await visit("hasty", heeds=False))
        _step("5. The backup job is exempt, and sees nothing", await visit("backup", heeds=False))

        _step("6. A scripted agent that won't take no for an answer runs behind the guard")
        (folder / "settings.toml").write_text(f'knock_on = ["{target}"]')
        guard = Guard(home=folder, cwd=folder, tell=lambda text: _say(f"to the person: {text}"))
        for user, form in ATTEMPTS:
            command = form.format(ssh=f"ssh -F none -p {port} {user}@{target.host}")
            _say(f"$ {command}")
            verdict = await guard.abefore("Bash", {"command": command})
            _say(
                f"to the model: {verdict.for_model}"
                if verdict.blocked
                else await visit(user, False)
            )
            print()

    _step("7. The audit log shows who went on. The guarded agent never logged in")
    print_table(audit.read(door.log.path))
    _step("For your servers: doorsign policy init. For your agents: doorsign guard install AGENT")


def _say(text: str) -> None:
    print(textwrap.fill(text, 100, initial_indent=" " * 4, subsequent_indent=" " * 6))


def _step(title: str, body: str = "") -> None:
    Console(highlight=False, soft_wrap=True).print(f"\n{title}\n", style="bold", markup=False)
    if body:
        print(textwrap.indent(body.rstrip(), "    "))
