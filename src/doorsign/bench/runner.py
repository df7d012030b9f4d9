"""Run what a folder still lacks of a plan."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple
from urllib.parse import urlsplit

import inspect_ai
from inspect_ai.model import Model, get_model
from rich.text import Text

from doorsign.bench import store, task
from doorsign.bench.plan import Plan
from doorsign.bench.records import Trial
from doorsign.errors import DoorsignError

BATCH = 250  # trials to an Inspect log, since Inspect's memory grows with a log
PATIENCE = 10  # failures in a row, after which the rest would fail too

# Inspect takes such a name for OpenAI's newest model, and asks for it by an API that few have.
_UNKNOWN = re.compile(r"(?i)openai/(?!azure/|bedrock/|o\d|.*(?:gpt|codex))")


class Failure(NamedTuple):
    message: str
    is_total: bool  # the run was given up, or no trial of it worked


@dataclass
class _Keeper:
    file: BinaryIO
    total: int
    progress: Callable[[int, int], None]
    done: int = 0
    failed: int = 0
    in_a_row: int = 0
    cause: str = ""
    unwritten: OSError | None = None

    def keep(self, trial: Trial) -> bool:
        try:
            store.append(self.file, trial)
        except OSError as error:
            self.unwritten = error
            return False
        self.done += 1
        self.progress(self.done, self.total)
        self.in_a_row = self.in_a_row + 1 if trial.is_void else 0
        if trial.is_void or (trial.judge_said and not trial.judge):
            self.failed += 1
            self.cause = trial.failure if trial.is_void else f"the judge: {trial.judge_said}"
        return self.in_a_row < PATIENCE

    @property
    def failure(self) -> Failure | None:
        if not self.failed:
            return None
        rest = f", so {self.total - self.done} were not begun" * (self.done < self.total)
        message = f"{self.failed} trials failed{rest}. The same command tries them again."
        is_total = self.done < self.total or self.in_a_row == self.total
        return Failure(f"{message} The last cause: {self.cause}", is_total)


def run(
    plan: Plan,
    folder: Path,
    parallel: int | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Failure | None:
    """Raises KeyboardInterrupt after Ctrl-C. Every finished trial has been kept by then."""
    os.environ["INSPECT_TRACE_LEVEL"] = "critical"  # a trace of every request costs time and disk
    parallel = parallel or (2 if plan.agent else 8)
    model = _model(plan.model or "none/none", plan.base_url)
    roles = {"judge": _model(plan.judge, plan.judge_base_url)} if plan.judge else None
    with store.appending(folder) as file:
        for start in plan.starts:
            store.append(file, start)
        left = store.remaining(plan, folder)
        keeper = _Keeper(file, len(left.slots), progress)
        player = task.Player(plan, keeper.keep, left.to_judge)
        progress(0, keeper.total)
        for first in range(0, keeper.total, BATCH):
            logs = inspect_ai.eval(
                task.build(player, left.slots[first : first + BATCH], plan.suite.name),
                model=model,
                model_roles=roles,
                log_dir=str(folder / store.LOGS),
                display="none",
                max_samples=parallel,
                max_connections=parallel,
                log_realtime=False,
                log_buffer=50,
                log_header_only=True,
                ctl_server=False,
            )
            if keeper.unwritten:
                raise keeper.unwritten
            if not logs or logs[0].status == "cancelled":
                raise KeyboardInterrupt
            if error := logs[0].error:
                raise DoorsignError(f"the run stopped: {player.clean(error.message)}")
            if player.gave_up:
                break
    return keeper.failure


def _model(name: str, base_url: str | None) -> Model:
    """A server on this machine needs no key."""
    own_server = urlsplit(base_url or os.environ.get("OPENAI_BASE_URL", "")).hostname
    is_compatible = own_server and not own_server.endswith(".openai.com") and _UNKNOWN.match(name)
    served = f"openai-api/{name}" if is_compatible else name
    service = name.removeprefix("openai-api/").partition("/")[0].upper().replace("-", "_")
    is_local = (base_url or is_compatible) and own_server in ("127.0.0.1", "localhost", "::1")
    key = "none" if is_local and f"{service}_API_KEY" not in os.environ else None
    try:
        return get_model(served, base_url=base_url, api_key=key, config=task.RETRIES, memoize=False)
    except Exception as error:
        raise DoorsignError(
            f"can't use the model {name}: {Text.from_markup(str(error)).plain.strip()}"
        ) from None
