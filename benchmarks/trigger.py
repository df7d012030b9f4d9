"""A database with the login trigger, as a share of one without it on the same server."""

import argparse
from functools import partial
from statistics import median

from benchmarks import interleaved, ratio, table, timed
from benchmarks.proxy import pgbench
from tests.support import POLICY
from tests.support import postgres as pg
from tests.support.trigger import Triggered

# What PostgreSQL charges for any login trigger.
EMPTY = """
create function nothing() returns event_trigger language plpgsql as 'begin end';
create event trigger nothing on login execute function nothing()
"""
OTHERS = '[[rule]]\nusers = ["team{0}-*"]\nnetworks = ["10.{0}.0.0/16"]\ndirective = "warn"\n'
POLICIES = {
    "doorsign": POLICY,
    "100 rules": "".join(map(OTHERS.format, range(98))) + POLICY.partition("\n")[2],
}
PLAIN = {"PGUSER": "trusted", "PGSSLMODE": "disable"}
WORKLOADS = {
    "point reads, 1 client": (PLAIN, "-c1"),
    "point reads, 16 clients": (PLAIN, "-c16", "-j2"),
    "new connections, trust and plaintext": (PLAIN, "-c2", "-C"),
    "new connections, SCRAM and TLS": ({"PGSSLMODE": "require"}, "-c2", "-C"),
}


def throughput(server, args):
    databases, rows = ("direct", "empty trigger", *POLICIES), []
    for name, (env, *flags) in WORKLOADS.items():
        if args.only in name:
            runs = {
                db: partial(pgbench, server, env | {"PGDATABASE": db}, args.seconds, *flags)
                for db in databases
            }
            results = interleaved(runs, args.rounds)
            shares = [f"{ratio(results['doorsign'], results[db]):.2f}" for db in databases[:2]]
            rows.append([name, *(f"{median(rates):,.0f}" for rates in results.values()), *shares])
    table(["A second", *databases, "doorsign, of direct", "of empty"], rows)


def installing(server, rounds):
    """It leaves each policy's trigger in the database of that name."""
    door, rows = Triggered(server), []
    for name, text in POLICIES.items():
        server.psql(f'create database "{name}" template direct')
        (policy := server.folder / "policy.toml").write_text(text)
        sql = door.command("sql", "--policy", policy).stdout
        runs = {
            "psql": timed(partial(server.psql, sql, PGDATABASE=name)),
            "install": timed(door.command, "install", "--policy", policy, "-d", name),
        }
        door.command("install", "--policy", policy, "-d", name).check_returncode()
        assert "RECUSE/" in server.psql("select", PGDATABASE=name, **PLAIN).stderr
        results = interleaved(runs, rounds)
        times = (f"{median(seconds) * 1000:.0f} ms" for seconds in results.values())
        share = ratio(results["install"], results["psql"])
        rows.append([text.count("[[rule]]"), *times, f"{share:.1f}"])
    table(["Rules", "psql runs the SQL", "`postgres install`", "ratio"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=1, help="for each pgbench run")
    parser.add_argument("--only", default="", help="the workloads whose names hold this")
    parser.add_argument("--preload", action="store_true", help="shared_preload_libraries=plpgsql")
    args = parser.parse_args()

    with pg.server(pg.BINARIES["18"]) as server:
        if args.preload:
            server.psql("alter system set shared_preload_libraries = plpgsql")
            server.control("restart")
        server.psql("create database direct")
        server.client("pgbench", "-iq", "direct")
        server.psql('create database "empty trigger" template direct')
        server.psql(EMPTY, PGDATABASE="empty trigger")
        installing(server, args.rounds)
        throughput(server, args)


if __name__ == "__main__":
    main()
