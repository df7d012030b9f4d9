"""Fuzz our own parsers with atheris: `python -m faults.fuzz [--seconds N] [NAME...]`.

The targets are in `parsers.py`. An input that breaks one is saved in the current folder.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import atheris

NAMES = "sentinel handshake framing hook command grant snp nitro policy".split()  # noqa: SIM905
_OUTWARD = ("socket.connect", "socket.getaddrinfo", "socket.sendto", "subprocess.Popen")


def _stay_inside(event, _):
    """A mutated event may name any host."""
    if event in _OUTWARD:
        raise OSError("the fuzzer has no network")


def fuzz(name, seconds):
    # libFuzzer ends the process itself, so the parent makes this folder and removes it.
    folder = Path(os.environ["HOME"])
    with atheris.instrument_imports(include=["doorsign"]):
        from faults import parsers

        seeds, check = getattr(parsers, name)(folder)
    (corpus := folder / "corpus").mkdir()
    for number, seed in enumerate(seeds):
        check(seed)
        (corpus / str(number)).write_bytes(seed)
    sys.addaudithook(_stay_inside)
    flags = [f"-max_total_time={seconds}", "-timeout=10", "-rss_limit_mb=1024", "-seed=1"]
    flags += [f"-artifact_prefix={name}-", "-verbosity=0", "-print_final_stats=1"]
    mutator = {"custom_mutator": parsers.mutate_event} if name == "hook" else {}
    atheris.Setup([name, str(corpus), *flags], check, **mutator)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    parser.add_argument("--seconds", type=int, default=300, help="for each (default: %(default)s)")
    args, failed = parser.parse_args(), False
    for name in args.names or NAMES:
        with tempfile.TemporaryDirectory() as home:
            code = f"from faults.fuzz import fuzz; fuzz({name!r}, {args.seconds})"
            env = {
                "HOME": home,
                "DOORSIGN_HOME": home,
                "PYTHONPATH": str(Path(__file__).parents[1]),
            }
            done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True)
        said = (done.stdout[-2000:] + done.stderr[-400:]).decode(errors="replace")
        runs = said.partition("number_of_executed_units:")[2].split()[:1]
        print(f"{name}: {said if done.returncode else f'{int(runs[0]):,} inputs'}", flush=True)
        failed |= bool(done.returncode)
    return failed


if __name__ == "__main__":
    sys.exit(main())
