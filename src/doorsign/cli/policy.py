"""`doorsign policy init`, `check` and `explain`."""

import argparse
import os
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from doorsign import policy
from doorsign.cli import FINE, MISUSE, common
from doorsign.doors.ssh.paths import MANIFEST
from doorsign.errors import DoorsignError
from doorsign.policy import PROTOCOLS, Policy, Rule, Visit, values
from doorsign.policy.conditions import AGENT_GROUP, declares_agent
from doorsign.quoting import printable

TEMPLATE = Path(policy.__file__).with_name("template.toml")


def configure(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    common.subcommand(commands, "init", init).add_argument(
        "file", nargs="?", default="policy.toml", help="- prints it (default: %(default)s)"
    )

    checking = common.subcommand(commands, "check", check)
    checking.add_argument("file", type=Path)
    common.add_json(checking)

    explaining = common.subcommand(commands, "explain", explain)
    explaining.add_argument("file", type=Path)
    common.add_json(explaining)
    add = explaining.add_argument_group("the client").add_argument
    add("--protocol", choices=PROTOCOLS, help="(default: the one the other options imply, or ssh)")
    add("--user")
    add("--address", "--client", type=common.explained(policy.client_address), metavar="IP")
    add("--database", help="PostgreSQL (default: the user's name)")
    add("--application", help="PostgreSQL's application_name")
    add("--path", help="HTTP")
    add("--user-agent", help="HTTP's User-Agent")
    add("--namespace", help="Kubernetes")
    add("--group", action="append", default=[], help="Kubernetes; may be repeated")
    add("--agent", action="store_true", help="it declares itself an agent")
    add("--at", type=common.explained(_time), metavar="TIME", help="as 2027-03-31T18:00Z")


def init(args: argparse.Namespace) -> int:
    """write a commented policy to start from"""
    if args.file == "-":
        print(TEMPLATE.read_text(), end="")
        return FINE
    file = Path(args.file)
    if file.exists():
        raise DoorsignError(f"{file} exists already, and was left as it is")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(TEMPLATE.read_text())
    print(f"Wrote {file}. Edit it, then run: doorsign policy check {file}")
    return FINE


def check(args: argparse.Namespace) -> int:
    """list every error, with its place and a fix"""
    found, problems = policy.check(policy.read(args.file))
    if found and os.path.exists(MANIFEST) and _banner_is_behind(args.file, found):
        stale = "sshd's banner still follows the policy as it was at install"
        problems.append(policy.Problem(None, "", stale, "run doorsign ssh install", "warning"))
    if args.json:
        common.print_json({"ok": bool(found), "problems": [p._asdict() for p in problems]})
    else:
        for problem in problems:
            print(problem.describe(args.file))
        if found:
            print(f"{args.file}: ok, {len(found.rules)} rule{'s' * (len(found.rules) != 1)}")
    return FINE if found else MISUSE


def explain(args: argparse.Namespace) -> int:
    """say which rule a client meets, and why"""
    from doorsign.doors.kubernetes import scope

    found = policy.load(args.file)
    visit = _visit(args, found)
    exempt = scope.exemption(visit) if visit.protocol == "kubernetes" else None
    rule = None if exempt else found.match(visit)
    tried = () if exempt else found.rules[: rule.number if rule else None]
    shown = rule if rule and rule.signal else None
    if args.json:
        common.print_json(
            {
                "protocol": visit.protocol,
                "rule": rule and rule.number,
                "directive": shown and shown.signal and shown.signal.directive,
                "signal": shown and shown.sentinel(),
                "notice": shown and shown.notice,
                "refused": bool(rule and rule.refuses(visit)),
                "slowed": bool(rule and rule.slows(visit)),
                "always_exempt": exempt,
                "tried": [{"rule": r.number, "conditions": _tests(r, visit)} for r in tried],
            }
        )
        return FINE
    print(f"For this {visit.protocol} client:")
    for each in tried:
        verdict = "matches" if each is rule else "doesn't match"
        print(f"rule {each.number} {verdict}{'' if each.conditions else ' everyone'}")
        for test in _tests(each, visit):
            print(f"  {'yes' if test['holds'] else 'no':3}  {test['key']}: {test['why']}")
    if shown:
        print("\n" + shown.text(), end="")
        if shown.refuses(visit) or shown.slows(visit):
            fate = "slowed" if shown.slows(visit) else "turned away"
            print(f"\nThe client is {fate}: it declares itself an agent.")
    elif exempt:
        print(f"\nNo signal: both Kubernetes doors always exempt {printable(exempt)}.")
    else:
        print("\nNo signal:", f"rule {rule.number} exempts it." if rule else "no rule matches.")
    return FINE


def _tests(rule: Rule, visit: Visit) -> list[dict[str, object]]:
    return [
        {"key": key, "holds": test.holds(visit), "why": printable(test.explain(visit))}
        for key, test in rule.conditions.items()
    ]


def _visit(args: argparse.Namespace, found: Policy) -> Visit:
    implied = {
        "postgres": args.database or args.application,
        "http": args.path or args.user_agent,
        "kubernetes": args.namespace or args.group,
    }
    named = {name for name, given in implied.items() if given} | ({args.protocol} - {None})
    if len(named) > 1:
        raise DoorsignError(f"these options mix {' and '.join(sorted(named))}: describe one client")
    protocol = named.pop() if named else "ssh"
    visit = Visit(
        protocol,
        user=args.user,
        address=args.address,
        database=args.database or (args.user if protocol == "postgres" else None),
        application=args.application,
        path=args.path or ("/" if protocol == "http" else None),
        namespace=args.namespace,
        groups=tuple(args.group),
        agent=args.agent
        or declares_agent(args.application or "")
        or found.lists_agent(args.user_agent or "")
        or AGENT_GROUP in args.group,
    )
    return replace(visit, time=args.at) if args.at else visit


def _time(text: str) -> datetime:
    with suppress(ValueError):
        if isinstance(time := values.moment(text), datetime) and time.tzinfo:
            return time
    raise ValueError("give a time and its offset, as 2027-03-31T18:00Z or 2027-03-31T20:00+02:00")


def _banner_is_behind(file: Path, current: Policy) -> bool:
    from doorsign.doors.ssh.banner import banner_policy
    from doorsign.doors.ssh.installation import Installation

    installed = Installation.find()
    if not installed or Path(installed.policy_file).resolve() != file.resolve():
        return False
    at_install = policy.load(file, installed.policy_source)
    return banner_policy(at_install)[0] != banner_policy(current)[0]
