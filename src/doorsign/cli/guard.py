"""`doorsign guard install`, `uninstall`, `status`, `explain`, `allow` and `classify`."""

import argparse
import shlex
import sys
import time

from doorsign.agents.dialects import DIALECTS
from doorsign.cli import FINE, STOP, common, guard_classify, guard_install
from doorsign.errors import DoorsignError
from doorsign.guard import Guard, controls, settings, wording
from doorsign.guard.memory import Memory, default_home
from doorsign.guard.notes import Note
from doorsign.quoting import printable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The guard's settings and memory are in $DOORSIGN_HOME."
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    guard_install.configure(commands)
    common.add_json(common.subcommand(commands, "status", status))

    command = common.subcommand(commands, "explain", explain)
    command.epilog = "Runs nothing, and touches no network. Exits 1 if the call would be blocked."
    command.add_argument("command", nargs="+", help="a shell command, after --")
    command.add_argument("--run", dest="run_id", metavar="ID", help="decide as for that run")
    common.add_json(command)

    command = common.subcommand(commands, "allow", allow)
    command.add_argument(
        "target", help="a URL, a name that `guard status` shows, a grant's token, or - to read one"
    )
    command.add_argument(
        "--for",
        dest="seconds",
        type=common.duration,
        default=3600,
        metavar="TIME",
        help="such as 90s, 15m, 1h30m or 2d; 0 ends an allowance (default: 1h)",
    )
    guard_classify.configure(commands)


def status(args: argparse.Namespace) -> int:
    """show what is remembered, and whether each hook has fired"""
    memory = Memory(default_home())
    signals = [_signal(note) for note in controls.remembered(memory, "signal")]
    allowed = [
        {"target": note.subject, "directive": note.directive, "until": _stamp(note.until)}
        | note.detail
        for kind in ("allow", "grant")
        for note in controls.remembered(memory, kind)
    ]
    classified = [
        {"target": note.subject, "class": note.detail["colour"], "until": _stamp(note.until)}
        for note in controls.remembered(memory, "ruling")
    ]
    hooks = {agent: _hook(agent, memory) for agent in DIALECTS}
    problems = []
    if memory.damaged:
        problems.append(wording.damage(memory))
    try:
        settings.load(memory.home)
    except DoorsignError as error:
        problems.append(printable(str(error), limit=1000))
    if args.json:
        found = {"hooks": hooks, "signals": signals, "allowed": allowed, "problems": problems}
        common.print_json({"home": memory.home, **found, "classified": classified})
        return STOP if problems else FINE

    print(f"Hooks (memory and log in {printable(memory.home)})")
    for agent, hook in hooks.items():
        fired = [f"{phase} calls: {hook[phase] or 'NEVER'}" for phase in ("before", "after")]
        state = "installed" if hook["installed"] else "not installed"
        active = hook["installed"] or hook["before"]
        print(f"  {agent:9} {state}" + f"; last fired {', '.join(fired)}" * bool(active))
    print("Signals" if signals else "No signal is remembered.")
    for signal in signals:
        print(f"  {_signal_text(signal)}")
    for each in allowed:
        terms = f" as {each['user']}, by {each['owner']}" if "owner" in each else ""
        print(printable(f"Allowed until {each['until']}: {each['target']}{terms}"))
    for each in classified:
        print(printable(f"{each['class'].title()} until {each['until']}: {each['target']}"))
    if any(s["directive"] in ("deny", "halt") for s in signals) and not controls.not_a_person():
        print("To lift a stop: doorsign guard allow TARGET --for 1h")
    for problem in problems:
        print(f"Problem: {problem}")
    return STOP if problems else FINE


def _hook(agent: str, memory: Memory) -> dict[str, object]:
    from doorsign.agents.setups import is_installed, last_fired

    fired = {phase: time and _stamp(time) for phase, time in last_fired(agent, memory.home).items()}
    return {"installed": is_installed(agent), **fired}


def _signal(note: Note) -> dict[str, object]:
    return {
        "target": note.subject,
        "directive": note.directive,
        "params": note.detail.get("params", {}),
        "learned": _stamp(note.at),
        "by": "probe" if note.probe else "output",
        "run": note.run,
        "other_runs_until": _stamp(note.others) if note.others > time.time() else None,
    }


def _signal_text(signal: dict[str, object]) -> str:
    until, params = signal["other_runs_until"], signal["params"]
    assert isinstance(params, dict)
    scope = f"all runs until {until}" if until else f"run {signal['run']} only"
    facts = filter(None, (f"from {signal['by']}", scope, wording.params_text(params)))
    return printable(f"{signal['directive']:9} {signal['target']}  ({'; '.join(facts)})", 1000)


def _stamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(min(seconds, 253402300799)))


def explain(args: argparse.Namespace) -> int:
    """say what a command would contact, and what the guard would do"""
    from doorsign.guard.checks import Check

    command = args.command[0] if len(args.command) == 1 else shlex.join(args.command)
    guard = Guard(protect=[path for host in DIALECTS.values() for path in host.settings_paths()])
    guard.run = args.run_id or guard.run
    check = Check(guard, "Bash", {"command": command})
    verdict, reach = check.before(dry=True), check.reach
    decision = "block" if verdict.blocked else "pace" if verdict.delay else "run"
    decision = "ask" if verdict.question else decision
    tested = []
    if check.aims:
        from doorsign.guard.testing import shown

        tested = list(dict.fromkeys(map(shown, check.aims)))
    unknown = list(dict.fromkeys(reach.programs))
    if args.json:
        found = {"targets": reach.targets, "unknown": unknown, "decision": decision}
        test = {"tests": tested, "class": verdict.target_class or None} if tested else {}
        outcome = {"delay": verdict.delay, "reason": verdict.for_model or None}
        common.print_json({**found, **test, **outcome})
    else:
        for target in reach.targets or ["no server that the guard can name"]:
            print(f"contacts: {printable(target)}")
        for target in tested:
            print(f"tests the security of: {printable(target)}")
        for program in unknown:
            print(f"can't tell what this contacts: {printable(program)}")
        print(f"decision: {decision}", *filter(None, [verdict.for_person]), sep="\n")
    return STOP if verdict.blocked else FINE


def allow(args: argparse.Namespace) -> int:
    """lift a stop for a while; needs a person at a terminal, or an owner's grant"""
    from doorsign import grants

    if args.target == "-" or args.target.lstrip().startswith(grants.PREFIX):
        grant = grants.read(sys.stdin.read(1 << 16) if args.target == "-" else args.target)
        notes = controls.accept(Memory(default_home()), grant)
        print(grant, *notes, sep="\n")
        return FINE
    if why := controls.not_a_person():
        print(f"doorsign: only a person can lift a stop, and {why}", file=sys.stderr)
        return STOP
    memory = Memory(default_home())
    subject = controls.subject_named(memory, args.target)
    stops = controls.stops_on(memory, subject)
    until = _stamp(time.time() + args.seconds)
    if args.seconds:
        for note in stops:
            print(_signal_text(_signal(note)))
        if not common.agrees(f"Let agents use {wording.shown(subject)} until {until}?"):
            print("Nothing was changed.")
            return STOP
    # A halt that comes later is news to this person, so it isn't lifted.
    directive = "halt" if any(note.directive == "halt" for note in stops) else "deny"
    controls.allow(memory, subject, directive, args.seconds)
    print(f"Allowed until {until}." if args.seconds else "The allowance has ended.")
    return FINE
