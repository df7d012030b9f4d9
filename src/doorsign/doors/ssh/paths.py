"""Where the SSH door lives."""

from pathlib import Path

SSH_DIR = Path("/etc/ssh")
SSHD_CONFIG = SSH_DIR / "sshd_config"
SSHRC = SSH_DIR / "sshrc"
DROP_IN = SSH_DIR / "sshd_config.d/00-doorsign.conf"
PAM_DIR = Path("/etc/pam.d")

HOME = SSH_DIR / "doorsign"
MANIFEST = HOME / "installation.json"
HOOK = HOME / "hook.py"
PAM_HOOK = HOME / "login.sh"
INCLUDED = HOME / "sshd.conf"  # stands in for DROP_IN where sshd_config reads no drop-ins

RUN_DIR = Path("/run/doorsign")
SOCKET = RUN_DIR / "ssh.sock"
RUNNING = RUN_DIR / "ssh.lock"  # held while a recorder starts, which leaves its release there
