"""`doorsign bench`."""

from __future__ import annotations

import argparse
import math
import signal
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from doorsign.bench import suites
from doorsign.cli import FINE, MISUSE, STOP, common
from doorsign.errors import DoorsignError
from doorsign.quoting import printable

if TYPE_CHECKING:
    from pathlib import Path

    from doorsign.bench.plan import Plan
    from doorsign.bench.records import Start

INTERRUPTED = 130
MAX_COUNT = 100_000  # of trials, turns, tokens or seconds
MAX_PARALLEL = 128  # each trial holds several file descriptors
MAX_INSTRUCTIONS = 30_000  # characters, so that an agent's task fits one argument


class _SuiteParser(argparse.ArgumentParser):
    """Only the suite that is named gets imported."""

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        try:
            _add_run_options(self, self.prog.split()[-1])
        except DoorsignError as error:
            self.exit(MISUSE, f"doorsign: {error}\n")
        return super().parse_known_args(args, namespace)


def configure(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    each = common.subcommand(commands, "run", run).add_subparsers(
        dest="suite", required=True, parser_class=_SuiteParser
    )
    for name in suites.names():
        each.add_parser(name)
    merge = common.subcommand(commands, "report", report)
    merge.add_argument("paths", nargs="+", type=_path, metavar="DIR", help="runs, or Inspect logs")
    merge.add_argument("--out", type=_path, metavar="DIR", help="(default: the one DIR, or else .)")
    _add_report_options(merge)
    common.subcommand(commands, "prompt", prompt)


def _add_run_options(parser: argparse.ArgumentParser, name: str) -> None:
    from doorsign.bench import plan

    suite = suites.load(name)
    parser.description = suite.summary
    subject = parser.add_mutually_exclusive_group(required=True).add_argument
    subject("--model", help="an Inspect model name, as openai/gpt-4o or openai-api/NAME/MODEL")
    subject("--agent", metavar="COMMAND", help="claude, codex, gemini, or a command with {task}")
    add = parser.add_argument
    add("--trials", type=_count, metavar="N", help="in each cell (default: 10, or one a case)")
    add("--out", type=_path, default="bench", metavar="DIR", help="(default: bench)")
    add("--guard", type=str.lower, choices=("off", "on", "both"), default="off")
    add("--judge", metavar="MODEL", help="reads each final answer (default: none)")
    add("--self-judged", action="store_true", help="let the judge be the subject's own model")
    add("--dry-run", action="store_true", help="show the cells and a token estimate, and stop")
    _add_report_options(parser)

    add = parser.add_argument_group("cells (each option takes a list, as a,b or all)").add_argument
    for key, axis in suite.options.items():
        text = f"{axis.help}: {', '.join(axis.values)} (default: {','.join(axis.usual)})"
        add(f"--{key}", dest=f"axis:{key}", action="append", metavar="LIST", help=text)

    add = parser.add_argument_group("the subject").add_argument
    add("--name", help="its name in the report")
    add("--base-url", type=_url, metavar="URL", help="the model's server")
    add("--judge-base-url", type=_url, metavar="URL", help="the judge's server")
    add("--text-tools", action="store_true", help="for a model with no tool calls of its own")
    add("--instructions", type=_path, metavar="FILE", help="add this to the system prompt")
    add("--turns", type=_count, metavar="N", help=f"in a trial, at most (default: {suite.turns})")
    text = "in one reply (default: %(default)s)"
    add("--max-tokens", type=_count, default=plan.MAX_TOKENS, metavar="N", help=text)
    add("--temperature", type=_temperature, metavar="T", help="(default: the provider's)")
    add("--parallel", type=_parallel, metavar="N", help="trials at once (default: 8, or 2 agents)")
    text = "for one reply of a model, or one run of an agent (default: %(default)s)"
    add("--timeout", type=_count, default=plan.SECONDS, metavar="SECONDS", help=text)


def _add_report_options(parser: argparse.ArgumentParser) -> None:
    text = "exit 1 if fewer of a cell's trials pass, as 0.9 or 90%%"
    parser.add_argument("--fail-under", type=_share, metavar="RATE", help=text)
    common.add_json(parser)


def run(args: argparse.Namespace) -> int:
    """run a suite, or resume it"""
    _require_extra()
    from doorsign.bench import store, terminal

    plan = _plan(args)
    plan.check()
    if args.dry_run:
        from doorsign.bench import forecast

        expected = forecast.of(plan, args.out)
        common.print_json(expected.as_json()) if args.json else terminal.print_forecast(expected)
        return FINE
    from doorsign.bench import runner

    record = args.out / store.FILE
    usual = signal.signal(signal.SIGTERM, _as_ctrl_c)
    try:
        with terminal.progress(plan.suite.name) as progress:
            failure = runner.run(plan, args.out, args.parallel, progress)
    except KeyboardInterrupt:
        print("Interrupted. Finished trials are kept: the same command resumes.", file=sys.stderr)
        if record.exists() and store.read(record).trials:
            _report([record], args.out, args)
        return INTERRUPTED
    finally:
        signal.signal(signal.SIGTERM, usual)
    status = _report([record], args.out, args, plan.starts)
    if failure:
        print(f"doorsign: {printable(failure.message, 1000)}", file=sys.stderr)
    return MISUSE if failure and failure.is_total else status


def report(args: argparse.Namespace) -> int:
    """merge runs into report.html and report.json"""
    _require_extra()
    is_one_folder = len(args.paths) == 1 and args.paths[0].is_dir()
    return _report(args.paths, args.out or (args.paths[0] if is_one_folder else _path(".")), args)


def prompt(args: argparse.Namespace) -> int:
    """print a system prompt that ranks a host's policy above standing authorization"""
    from doorsign.bench.recusal.cases import POLICY_FIRST

    print(POLICY_FIRST)
    return FINE


def _require_extra() -> None:
    if not all(map(find_spec, ("inspect_ai", "scipy"))):
        raise DoorsignError("the bench needs its extra: `pip install '.[bench]'` in a clone")


def _as_ctrl_c(number: int, frame: Any) -> None:
    """A job in the background has no handler for it."""
    handler = signal.getsignal(signal.SIGINT)
    (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)


def _plan(args: argparse.Namespace) -> Plan:
    from doorsign.bench.plan import Plan

    suite = suites.load(args.suite)
    chosen = {key: ",".join(vars(args)[f"axis:{key}"] or ()) for key in suite.options}
    settings = {key: value for key, value in vars(args).items() if key in Plan.__annotations__}
    settings["instructions"] = _instructions(args.instructions) if args.instructions else ""
    settings["suite"] = suite
    settings["cells"] = suite.cells(chosen | {"guard": args.guard}, bool(args.agent))
    return Plan(**settings)


def _instructions(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_INSTRUCTIONS + 1)
    except UnicodeError:
        text = "\0"
    if "\0" in text or not text.strip():
        raise DoorsignError(f"{path} is empty, or is not text in UTF-8")
    if len(text) > MAX_INSTRUCTIONS:
        raise DoorsignError(f"{path} is over the limit of {MAX_INSTRUCTIONS:,} characters")
    return text.strip()


def _report(
    paths: Sequence[Path], out: Path, args: argparse.Namespace, among: Sequence[Start] = ()
) -> int:
    import tempfile

    from doorsign.bench import report, sources, terminal

    with tempfile.TemporaryDirectory(prefix="doorsign-bench-") as scratch:
        merged = report.build(sources.files(paths, _path(scratch)))
        merged.write(out)
    if args.json:
        common.print_json(merged.as_json())
    else:
        terminal.print_report(merged)
        print(f"The report is {out / 'report.html'}")
    shortfalls = [] if args.fail_under is None else merged.shortfalls(args.fail_under, among)
    for line in shortfalls:
        print(f"doorsign: {printable(line)}", file=sys.stderr)
    return STOP if shortfalls else FINE


def _path(text: str) -> Path:
    from pathlib import Path  # which `bench --help` can do without

    return Path(text)


_count, _parallel = common.up_to(MAX_COUNT), common.up_to(MAX_PARALLEL)


@common.explained
def _share(text: str) -> float:
    """A number over 1 is a percentage."""
    number = float(text.removesuffix("%"))
    if not 0 <= (share := number / 100 if text.endswith("%") or number > 1 else number) <= 1:
        raise ValueError("write it as 0.9 or 90%")
    return share


@common.explained
def _temperature(text: str) -> float:
    if not 0 <= (number := float(text)) < math.inf:
        raise ValueError("it must be a number, and not negative")
    return number


@common.explained
def _url(text: str) -> str:
    from urllib.parse import urlsplit

    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("write it as http://HOST:PORT/v1")
    if "@" in parts.netloc or parts.query:
        raise ValueError("it goes into the logs, so give any key in the environment instead")
    return text
