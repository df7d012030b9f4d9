"""The docs' own examples, for tests to run as they are printed."""

import os
import re
import sys
from pathlib import Path
from textwrap import dedent

from tests.support import run

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)


def blocks(page):
    """Each fenced block of a page such as "docs/ssh.md", as its language and its text."""
    return [(kind, dedent(text)) for kind, text in _FENCED.findall((ROOT / page).read_text())]


def example(page, holding, swaps=()):
    """The one block that holds some text. `swaps` puts this test's hosts and paths in it."""
    (text,) = (text for _, text in blocks(page) if holding in text)
    for old, new in dict(swaps).items():
        assert old in text, f"{page} no longer says {old}"
        text = text.replace(old, str(new))
    return text


def typed(text):
    """The commands of a block: all of it, or in a transcript only the lines after `$ `."""
    return "\n".join(re.findall(r"^\$ ((?:.*\\\n)*.*)", text, re.MULTILINE)) or text


def follow(text, *, env=None, **options):
    """Run a block's commands in bash, with `doorsign` and `python` on the path, until one fails."""
    env = dict(os.environ if env is None else env)
    env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), env.get("PATH", os.defpath)])
    return run("bash", "-eo", "pipefail", "-c", typed(text), env=env, **options)
