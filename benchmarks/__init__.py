"""Each figure is a ratio to a peer or a floor, measured in the same run."""

import random
import time
from statistics import median

from rich.console import Console
from rich.markdown import Markdown


def timed(function, *arguments):
    def measure():
        start = time.perf_counter()
        function(*arguments)
        return time.perf_counter() - start

    return measure


def interleaved(contenders, rounds):
    """Each contender's measurements. Every round runs them all, in a new order."""
    results = {name: [] for name in contenders}
    order = random.Random(0)
    for _ in range(rounds):
        for name in order.sample(list(contenders), len(contenders)):
            results[name].append(contenders[name]())
    return results


def ratio(ours, theirs):
    """The median of the rounds' ratios, which a slow spell on the machine doesn't move."""
    return median(a / b for a, b in zip(ours, theirs, strict=True))


def table(heading, rows):
    lines = [heading, ["---"] * len(heading), *rows]
    text = "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
    console = Console()
    console.print(Markdown(text)) if console.is_terminal else print(text + "\n", flush=True)


def compare(title, times):
    """A table of times, each beside the first."""
    first = next(iter(times.values()))
    rows = [[k, f"{1000 * median(v):.1f} ms", f"{ratio(v, first):.2f}"] for k, v in times.items()]
    table([title, "Time", "Ratio"], rows)
