"""What the examples share. None of it is needed in a real program."""

import os
import tempfile
from contextlib import contextmanager


@contextmanager
def new_home():
    """An empty environment and a new home: no key is found, and no real guard's memory changes."""
    before = dict(os.environ)
    with tempfile.TemporaryDirectory(prefix="doorsign-example-") as home:
        os.environ.clear()
        os.environ.update(PATH=before["PATH"], HOME=home, OPENAI_AGENTS_DISABLE_TRACING="1")
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(before)
