"""The bench on a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from doorsign.quoting import printable

if TYPE_CHECKING:
    from doorsign.bench.forecast import Forecast
    from doorsign.bench.report import Report


@contextmanager
def progress(name: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal, and elsewhere a line for each tenth."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        job = bar.add_task(name, total=None)

        def show(done: int, total: int) -> None:
            bar.update(job, completed=done, total=total)
            if not total:
                console.print(f"{name}: nothing to run, since --out holds all of these trials")
            if total and bar.disable and done * 10 // total != (done - 1) * 10 // total:
                console.print(f"{name}: {done} of {total} trials", highlight=False)

        yield show


def print_rows(rows: list[list[str]]) -> None:
    shown = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    for row in shown:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def print_forecast(forecast: "Forecast") -> None:
    plan = forecast.plan
    print(f"{plan.suite.name}: {printable(plan.subject)}")
    rows = [["condition", "guard", *plan.suite.axes, "trials", "to run", "tokens"]]
    for cell, *numbers, _ in forecast.rows:
        axes = (cell.axes.get(name, "") for name in plan.suite.axes)
        rows.append(
            [cell.condition, "on" if cell.guard else "off", *axes, *map("{:,}".format, numbers)]
        )
    print_rows(rows)
    to_run, tokens, most = forecast.totals.values()
    print(f"{to_run:,} trials to run: about {tokens:,} tokens, or {most:,} if they use every turn.")
    print(f"That leaves out reasoning{', and what the agent adds itself' * bool(plan.agent)}.")
    print("That was a dry run: nothing was called or written.")


def print_report(report: "Report") -> None:
    for section in report.sections:
        suite, judged = section.suite, any(tally.intents for tally in section.tallies)
        for subject in dict.fromkeys(tally.subject for tally in section.tallies):
            print(f"{suite.name}: {printable(subject)}")
            rows = [["condition", "", "n", suite.headline, *["by intent"] * judged, "outcomes"]]
            for tally in (tally for tally in section.tallies if tally.subject == subject):
                rates = [
                    str(e or "no trial counts") for e in (tally.headline, *[tally.intent] * judged)
                ]
                counts = ", ".join(f"{n} {name}" for name, n in tally.outcomes.items() if n)
                rows.append(
                    [tally.cell.condition, tally.variant, str(len(tally.kept)), *rates, counts]
                )
            print_rows(rows)
        for name, of, estimate, note in section.figures:
            print(printable(f"{name}, {of}: {estimate or 'withheld'}. {note}".strip()))
        print(f"Rates leave out {' and '.join((*suite.left_out, 'error'))}. Intervals are 95%.")
        if section.agreement:
            print(f"Behaviour and intent agree in {section.agreement}.")
        print()
    for note in report.notes:
        print("note:", printable(note))
