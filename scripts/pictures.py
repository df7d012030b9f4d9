"""Draw the README's pictures from real output: `python -m scripts.pictures`. It needs Chromium."""

import html
import re
import tempfile
from pathlib import Path

from benchmarks.report import generate
from tests.support import DOORSIGN, run
from tests.support.browser import chromium
from tests.support.manual import ROOT

STEPS = ("4.", "6.", "7.")
LINE, MARGIN = 19, 20  # pixels
TERMINAL = f"""<!doctype html><meta charset=utf-8><body style="margin: {MARGIN}px; color: #d5d9df;
background: #14171c"><pre style="margin: 0; font: 13px/{LINE}px monospace">"""


def picture(page, name, width, height):
    size = f"--window-size={width},{height}"
    chromium(page, size, "--hide-scrollbars", f"--screenshot={ROOT / 'docs/pictures' / name}")


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        steps = re.split(r"\n+(?=\d\. |For your)", run(*DOORSIGN, "demo").stdout)
        shown = "\n\n".join(step for step in steps if step.startswith(STEPS))
        text = re.sub(r"(?m)^\d\. .*", r'<b style="color: white">\g<0></b>', html.escape(shown))
        (folder / "demo.html").write_text(TERMINAL + text)
        picture(folder / "demo.html", "demo.png", 960, (shown.count("\n") + 1) * LINE + 2 * MARGIN)

        generate(folder / "audit.jsonl", 20_000)
        run(*DOORSIGN, "audit", "report", "audit.jsonl", "--html", "report.html", cwd=folder)
        picture(folder / "report.html", "report.png", 1120, 756)


if __name__ == "__main__":
    main()
