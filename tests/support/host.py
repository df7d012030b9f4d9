"""A throwaway host: private mount, network and pid namespaces, with Debian's sshd in them.

Its /etc, /usr and /var are overlays, so nothing done inside reaches this machine, and every
process in it ends with it.
"""

import os
import subprocess
import sys
import sysconfig
from contextlib import ExitStack, contextmanager
from pathlib import Path

import doorsign
from tests.support import POLICY, TOOLS, eventually, require, run
from tests.support.manual import typed

OPENSSH = TOOLS / "openssh"
USERS = {"alice": 61001, "backup": 61002, "ci-7": 61003, "bob": 61004, "admin": 0}

SETUP = f"""
mount -t tmpfs none layers
for top in etc usr var; do
    mkdir layers/$top layers/$top.work
    lower=/$top; [ $top = usr ] && lower={OPENSSH}/usr:/usr
    mount -t overlay none /$top \\
        -o lowerdir=$lower,upperdir=$PWD/layers/$top,workdir=$PWD/layers/$top.work
done
for top in run srv etc/ssh; do mount -t tmpfs -o mode=755 none /$top; done
rm -rf /var/lib/doorsign
ip link set lo up
mkdir /etc/ssh/sshd_config.d
cp {OPENSSH}/usr/share/openssh/sshd_config /etc/ssh/
cp {OPENSSH}/etc/pam.d/sshd /etc/pam.d/
ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
ssh-keygen -q -t ed25519 -N '' -f /srv/key
cat > /etc/ssh/ssh_config <<END
SendEnv LC_*
IdentityFile /srv/key
IdentitiesOnly yes
BatchMode yes
UserKnownHostsFile /dev/null
GlobalKnownHostsFile /srv/known_hosts
HostKeyAlias host.test
KexAlgorithms curve25519-sha256
Hostname 127.0.0.1
END
echo "host.test $(cat /etc/ssh/ssh_host_ed25519_key.pub)" > /srv/known_hosts
grep -q ^sshd: /etc/passwd || echo sshd:*:61000:65534::/run/sshd:/usr/sbin/nologin >> /etc/passwd
for pair in {" ".join(f"{name}:{uid}" for name, uid in USERS.items())}; do
    name=${{pair%:*}} uid=${{pair#*:}}
    sed -i "/^$name:/d" /etc/passwd /etc/shadow
    echo "$name:*:$uid:$uid::/srv/$name:/bin/sh" >> /etc/passwd
    mkdir -p /srv/$name/.ssh
    cp /srv/key.pub /srv/$name/.ssh/authorized_keys
    chown -R $uid:$uid /srv/$name
done
echo ready
while :; do sleep 1000 & wait; done
"""


def long_policy(rules):
    """POLICY, behind so many rules for other users."""
    others = (f'[[rule]]\nusers = ["user-{n}"]\ndirective = "warn"\n' for n in range(rules))
    return POLICY.replace("[[rule]]", "".join(others) + "[[rule]]", 1)


def private_install(folder):
    """doorsign in a virtual environment that only root can read, as if in root's home."""
    require(sys.platform == "linux" and os.geteuid() == 0, "root, on Linux")
    folder.chmod(0o700)
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    (site,) = folder.glob("lib/*/site-packages")
    libraries = Path(sysconfig.get_path("purelib"))
    names = "doorsign-* msgspec uvloop cryptography _cffi_backend* prometheus_client"
    names += " tomlkit typing_extensions.py"
    wanted = [path for name in names.split() for path in libraries.glob(name)]
    run("cp", "-r", *wanted, Path(doorsign.__file__).parent, site)
    run(sys.executable, "-m", "compileall", "-q", site / "doorsign")
    run("chmod", "-R", "go-w", folder)
    return folder


class Host:
    def __init__(self, pid, venv):
        self.venv = venv
        self.root = Path(f"/proc/{pid}/root")
        self.enter = ["nsenter", f"--target={pid}", "--mount", "--net", "--pid", "--wdns=/srv"]
        self.enter += ["env", "-i", f"PATH={os.environ['PATH']}:/usr/sbin", "HOME=/srv/admin"]
        self.log = self / "/var/lib/doorsign/audit.jsonl"
        self.policy = self / "/srv/policy.toml"
        self.policy.write_text(POLICY)

    def __truediv__(self, path):
        return self.root / path.lstrip("/")

    def run(self, *command, **options):
        return run(*self.enter, *command, **options)

    def sh(self, script, **options):
        return self.run("sh", "-ec", script, **options)

    def follow(self, text, **options):
        """Run a block of the docs, as root."""
        own = f'sudo() {{ "$@"; }}; doorsign() {{ {self.venv}/bin/python -m doorsign "$@"; }}\n'
        return self.run("bash", "-eo", "pipefail", "-c", own + typed(text), **options)

    def ssh(self, *words, **options):
        return self.run("ssh", "-F", "/etc/ssh/ssh_config", *words, **options)

    @contextmanager
    def sessions(self, count, user="alice", before="true"):
        """ssh processes whose commands are waiting, ten to a connection."""
        ssh = [*self.enter, "ssh", "-q", "-F", "/etc/ssh/ssh_config", f"{user}@h"]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with ExitStack() as stack:
            opened = []
            for number in range(count):
                master = [*ssh, "-S", f"/srv/master-{user}-{number // 10}"]
                if not number % 10:
                    run(*master, "-MNf", capture_output=False)
                    stack.callback(run, *master, "-O", "exit", check=False)
                command = [*master, f"{before}; echo started; exec cat"]
                opened.append(stack.enter_context(subprocess.Popen(command, **pipes)))
                assert opened[-1].stdout.readline() == b"started\n"
            yield opened

    def fill(self, folder):
        """Leave no room on a small tmpfs of this host's."""
        assert self.run("stat", "-fc", "%T", folder).stdout == "tmpfs\n"
        assert "No space" in self.sh(f"head -c 9M /dev/zero >> {folder}/filler", check=False).stderr

    def doorsign(self, *words, **options):
        return self.run(self.venv / "bin/python", "-m", "doorsign", *words, **options)

    def install(self, *flags, **options):
        return self._and_wait("install", "--policy", "/srv/policy.toml", *flags, **options)

    def uninstall(self, *flags):
        return self._and_wait("uninstall", *flags)

    def start_sshd(self):
        starts = self._starts()
        self.sh("mkdir -p /run/sshd; /usr/sbin/sshd -E /srv/sshd.log")
        eventually(lambda: self._starts() > starts and (self / "/run/sshd.pid").exists())

    def reload_sshd(self):
        starts = self._starts()
        self.sh("kill -HUP $(cat /run/sshd.pid)")
        eventually(lambda: self._starts() > starts)

    def restart_sshd(self):
        self.sh("kill $(cat /run/sshd.pid)")
        eventually(lambda: not (self / "/run/sshd.pid").exists())
        self.start_sshd()

    def _and_wait(self, *words, **options):
        starts = self._starts()
        done = self.doorsign("ssh", *words, **options)
        if "sshd was reloaded" in done.stdout:
            eventually(lambda: self._starts() > starts)
        return done

    def _starts(self):
        log = self / "/srv/sshd.log"
        return log.read_text().count("listening on 0.0.0.0") if log.exists() else 0

    def configure(self, lines):
        with (self / "/etc/ssh/sshd_config").open("a") as config:
            config.write(lines)

    def recorders(self):
        return self.run("pgrep", "-f", "doorsign ssh recorder", check=False).stdout.split()

    def snapshot(self):
        """Every file that the door may touch, with its mode, owner and bytes."""
        paths = [*(self / "/etc/ssh").rglob("*"), *(self / "/etc/pam.d").iterdir()]
        return {
            path: (stat.st_mode, stat.st_uid, stat.st_gid, path.is_file() and path.read_bytes())
            for path in paths
            for stat in [path.lstat()]
        }


@contextmanager
def host(folder, venv):
    require(OPENSSH.exists(), "Debian's openssh-server")
    (folder / "layers").mkdir()
    command = ["unshare", "--mount", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
    with subprocess.Popen(
        [*command, "sh", "-ec", SETUP], cwd=folder, stdout=subprocess.PIPE, text=True
    ) as holder:
        try:
            assert holder.stdout.readline() == "ready\n"
            yield Host(int(run("pgrep", "-P", holder.pid).stdout), venv)
        finally:
            holder.kill()
