"""Faults and loads too slow for CI. `scripts/faults` runs them, on loopback."""

import resource

from tests.support import run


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
