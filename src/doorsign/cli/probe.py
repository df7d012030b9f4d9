"""`doorsign probe`."""

import argparse

from doorsign.cli import common
from doorsign.quoting import printable
from doorsign.signal import strictest


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The answer is a signal, none, or unknown. Exits 1 on a deny or a halt."
    parser.add_argument("url", help="ssh://[USER@]HOST, postgres://[USER@]HOST[/DB], http(s)://...")
    parser.add_argument(
        "--timeout", type=common.seconds, default=5, metavar="SECONDS", help="(default: 5)"
    )
    parser.add_argument(
        "--as-agent", action="store_true", help="declare an AI agent, to PostgreSQL or a site"
    )
    common.add_json(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from doorsign.probe import probe
    from doorsign.target import Target

    target = Target.parse(args.url)
    answer = probe(target, args.timeout, args.as_agent)
    deciding = strictest(answer.signals)
    if args.json:
        common.print_json(
            {
                "target": str(target),
                "answer": answer.kind,
                "directive": deciding and deciding.directive,
                "signals": [common.signal_json(signal) for signal in answer.signals],
                "detail": printable(answer.detail),
            }
        )
    else:
        verdict = common.signal_text(deciding) if deciding else answer.kind
        print(f"{target}: {verdict}  ({printable(answer.detail)})")
    return common.status(deciding)
