"""Faults and loads too slow for CI. `scripts/faults` runs them, on loopback."""

import resource
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support import DOORSIGN, require, run


def capped(*command, megabytes=512, seconds=5, **options):
    """Run a command that is killed, or fails to allocate, past so much memory or processor time.

    It must end by itself, and without a traceback.
    """

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (megabytes << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (seconds,) * 2)

    options = {"timeout": 60 + 10 * seconds} | options
    done = run(*command, check=False, preexec_fn=cap, **options)
    complaint = str(done.stderr)[-2000:]
    assert done.returncode >= 0, f"killed by signal {-done.returncode}\n{complaint}"
    assert "Traceback" not in complaint, complaint
    assert "MemoryError" not in complaint, complaint
    return done


@contextmanager
def small_disk(folder, size):
    """A tmpfs in a private namespace: what runs a command there, and the way in from outside."""
    folder.mkdir(exist_ok=True)
    script = f"mount -t tmpfs -o size={size},mode=700 none {folder} && echo mounted && exec cat"
    with subprocess.Popen(["unshare", "--mount", "sh", "-c", script], stdin=-1, stdout=-1) as shell:
        require(shell.stdout.readline() == b"mounted\n", "a private mount")
        entering = "nsenter", "--mount", "--target", shell.pid, *DOORSIGN
        yield entering, Path(f"/proc/{shell.pid}/root{folder}")
