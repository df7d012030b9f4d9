"""Requests a second with the middleware or a snippet, beside the same server without. Needs wrk.

The floor adds the same two headers, fixed, and decides nothing.
"""

import argparse
import re
import shutil
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import compare, interleaved, ratio, table, timed
from tests.support import DOORSIGN, POLICY, run, web
from tests.support.apps import FIXED

APPS = {
    "fastapi": "FastAPI, uvicorn",
    "django_asgi": "Django, uvicorn",
    "flask": "Flask, gunicorn",
    "django_wsgi": "Django, gunicorn",
    "asgi": "An empty ASGI function, uvicorn",
}
ADD_HEADER = {
    "nginx": 'add_header {} "{}" always;',
    "haproxy": 'http-after-response add-header {} "{}"',
    "caddy": 'header +{} "{}"',
}
CROWDED = "50 path rules, 1,000 clients"
# Each request has another address than the last, and a new path. Half of them meet a path rule.
CROWD = """
local n = 0
request = function()
    n = (n + 1) % 1000
    local address = string.format("198.18.%d.%d", n / 250, n % 250)
    local path = "/items/" .. (100 + n % 98) .. math.random(1e6)
    return wrk.format("GET", path, {["X-Forwarded-For"] = address})
end
"""


def path_rules(count):
    directives = ("warn", "none", "throttle")
    rule = '[[rule]]\npaths = "/items/{}*"\ndirective = "{}"\n'
    rules = (rule.format(100 + n, directives[n % 3]) for n in range(count - 1))
    return "".join(rules) + '[[rule]]\ndirective = "deny"\nrefuse_agents = true\n'


POLICIES = {
    "One rule": '[[rule]]\ndirective = "deny"\n',
    "An exemption": POLICY,
    CROWDED: path_rules(50),
}


def rate(site, seconds, *script):
    load = ("wrk", "-t1", "-c16", "-d60s", "-H", "User-Agent: curl/8.5.0", *script)
    report = run("timeout", "-sINT", seconds, *load, f"{site.url}/items/7", check=False).stdout
    assert "Non-2xx" not in report, report
    return float(re.search(r"Requests/sec: +([\d.]+)", report)[1])


def sites(name, folder, stack):
    """Bare, the floor, and one for each policy."""
    if name in APPS:
        start = partial(web.application, name, PROXIES="127.0.0.1")
        floor = {"FLOOR": "yes"}
    else:
        upstream = stack.enter_context(web.application("asgi", folder / "app", None)).port
        start = partial(web.front, name, upstream=upstream)
        floor = {"more": "\n".join(ADD_HEADER[name].format(*each) for each in FIXED.items())}
    ways = {"bare": {"policy": None}, "floor": {"policy": None, **floor}}
    ways |= {label: {"policy": policy} for label, policy in POLICIES.items()}
    return {
        label: stack.enter_context(start(folder / str(number), **options))
        for number, (label, options) in enumerate(ways.items())
    }


def throughput(name, folder, args):
    (crowd := folder / "crowd.lua").write_text(CROWD)
    with ExitStack() as stack:
        started = sites(name, folder, stack)
        for site in started.values():
            site.get()  # gunicorn listens before it has a worker
        loads = {label: partial(rate, site, args.seconds) for label, site in started.items()}
        loads["crowd"] = partial(loads["bare"], "-s", crowd)
        loads[CROWDED] = partial(loads[CROWDED], "-s", crowd)
        warm = min(load() for load in loads.values())
        rate(started[CROWDED], min(0.5 + 2500 / (warm + 1), 4), "-s", crowd)  # its records
        rates = interleaved(loads, args.rounds)
    shares = (
        ratio(rates[label], rates["crowd" if label == CROWDED else "bare"])
        for label in ("floor", *POLICIES)
    )
    return [APPS.get(name, name), f"{median(rates['bare']):,.0f}", *(f"{s:.2f}" for s in shares)]


def printing(folder):
    commands = {"`python -c pass`": [sys.executable, "-c", "pass"]}
    for count in (1, 500):
        (file := folder / f"{count}.toml").write_text(path_rules(count))
        for server in web.PROGRAMS:
            words = ["http", "snippet", server, "--policy", file]
            commands[f"`http snippet {server}`, rules: {count}"] = [*DOORSIGN, *words]
    timers = {label: timed(run, *words) for label, words in commands.items()}
    compare("Command", interleaved(timers, 3))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=f"of {', '.join([*APPS, *web.PROGRAMS])}")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=0.38)
    args = parser.parse_args()
    if not shutil.which("wrk"):
        raise SystemExit("this needs wrk: apt-get install wrk")
    with tempfile.TemporaryDirectory() as top:
        names = args.only or [*APPS, *web.PROGRAMS]
        rows = [throughput(name, Path(tempfile.mkdtemp(dir=top)), args) for name in names]
        table(["", "Bare, a second", "The floor", *POLICIES], rows)
        printing(Path(top))


if __name__ == "__main__":
    main()
