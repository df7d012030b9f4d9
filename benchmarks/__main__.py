"""Every benchmark, each in a process of its own: `python -m benchmarks [NAME...]`."""

import argparse
import subprocess
import sys
import time
from pathlib import Path

FOLDER = Path(__file__).parent
NAMES = [
    file.stem for file in sorted(FOLDER.glob("[a-z]*.py")) if "\ndef main(" in file.read_text()
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    names = parser.parse_args().names or NAMES
    if unknown := set(names) - set(NAMES):
        parser.error(f"{', '.join(unknown)}: use {', '.join(NAMES)}")
    subprocess.run([sys.executable, "-m", "compileall", "-q", FOLDER.parent / "src"], check=True)
    failed = []
    for name in names:
        print(f"## {name}\n", flush=True)
        start, command = time.monotonic(), [sys.executable, "-m", f"benchmarks.{name}"]
        failed += [name] * bool(subprocess.run(command, cwd=FOLDER.parent).returncode)
        print(f"({name} took {time.monotonic() - start:.0f} s)\n", flush=True)
    return f"These failed: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
