"""Logging in with the real psql, at a URL or an address."""

import os
from urllib.parse import parse_qsl, unquote, urlsplit

from doorsign.doctor import machine
from doorsign.doors.postgres.settings import Endpoint
from doorsign.signal import Signal, scan
from doorsign.target import Target

APPLICATION = "doorsign-doctor"

Login = dict[str, str]  # libpq's variables: a command line is for all to see

_VARIABLES = {
    "dbname": "PGDATABASE",
    "application_name": "PGAPPNAME",
    "channel_binding": "PGCHANNELBINDING",
    **{
        key: f"PG{key.upper()}"
        for key in ("user", "password", "passfile", "sslmode", "sslrootcert", "options")
    },
}


def login_at(at: Endpoint) -> Login:
    """The user's own variables, but for those that could lead elsewhere."""
    kept = {k: v for k, v in os.environ.items() if k not in ("PGHOSTADDR", "PGSERVICE")}
    usual = {"PGUSER": Target("postgres", *at).login, "PGAPPNAME": APPLICATION}
    fixed = {"PGCONNECT_TIMEOUT": str(machine.TIMEOUT), "LC_ALL": "C"}
    return usual | kept | fixed | {"PGHOST": at.host, "PGPORT": str(at.port)}


def login_from(url: str) -> Login:
    target, parts = Target.parse(url), urlsplit(url)
    given = {"user": target.user, "dbname": unquote(target.path[1:])}
    given |= {"password": unquote(parts.password or "")}
    given |= parse_qsl(parts.query.replace("+", "%2B"))  # to libpq, a plus is no space
    variables = {
        _VARIABLES[key]: value for key, value in given.items() if value and key in _VARIABLES
    }
    return login_at(Endpoint(target.host, target.port)) | variables


def place(login: Login) -> Endpoint:
    return Endpoint(login["PGHOST"], int(login["PGPORT"]))


def run(sql: str, login: Login) -> machine.Ran:
    done = machine.run(command := ["psql", "-XAtqw"], sql, env=login)
    if "no password supplied" in done.stderr and login["PGHOST"] in ("127.0.0.1", "::1"):
        named = {"PGHOST": "localhost", "PGHOSTADDR": login["PGHOST"]}  # as ~/.pgpass may have it
        return machine.run(command, sql, env=login | named)
    return done


def signal(done: machine.Ran) -> Signal | None:
    """The door's own, which has an id."""
    return next((each for each in scan(done.stderr) if "id" in each.params), None)
