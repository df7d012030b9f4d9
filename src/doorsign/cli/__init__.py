"""The command line. Each command is a module, imported only when that command runs.

A module has `configure(parser)`, which sets `run` to a function from the arguments to an exit code.
"""

import io
import sys

FINE, STOP, MISUSE = 0, 1, 2


def main() -> int:
    words = sys.argv[1:]
    if len(words) == 2 and words[0] == "hook":  # on every tool call: argparse would double its time
        from doorsign.cli import hook

        if words[1] in hook.DIALECTS:
            hook.answer(words[1])
    import atexit
    import gc

    # Searching the modules for garbage, as they load and again at exit, is a fifth of a short run.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as stderr does
    from doorsign.cli.dispatch import dispatch

    return dispatch(words)
