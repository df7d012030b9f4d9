"""`doorsign hook AGENT`."""

from __future__ import annotations

import gc
import os
import sys

from doorsign.agents.dialects import DIALECTS as DIALECTS
from doorsign.agents.hook import MAX_EVENT, respond

TYPE_CHECKING = False
if TYPE_CHECKING:
    import argparse
    from typing import NoReturn


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "`doorsign guard install AGENT` makes the host run this. It always exits 0."
    parser.add_argument("agent", choices=DIALECTS)
    parser.set_defaults(run=lambda args: answer(args.agent))


def answer(agent: str) -> NoReturn:
    """Exits 0 whatever happens, as some hosts block the call on any other status."""
    gc.disable()  # the process is over too soon to need it
    try:
        event = sys.stdin.buffer.read(MAX_EVENT + 1)
        while sys.stdin.buffer.read(1 << 20):  # a host may take a closed pipe for a failure
            pass
        said = respond(agent, event.decode(errors="replace").removeprefix("\ufeff"))
        if said == {}:
            print("{}", flush=True)
        elif said:
            import json

            print(json.dumps(said), flush=True)
    except Exception as error:
        print(f"doorsign: the guard failed, so the call runs: {error!r}", file=sys.stderr)
    os._exit(0)  # sooner than Python's own shutdown, which would also wait for a name lookup
