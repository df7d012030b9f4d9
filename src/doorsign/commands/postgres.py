"""libpq's clients: URLs, connection strings, service files and variables, in libpq's order."""

import re
from urllib.parse import unquote

from doorsign.commands.context import Context, port
from doorsign.commands.options import Options
from doorsign.commands.reach import UNKNOWN, Prints, UnclearError
from doorsign.target import Target

# SQLAlchemy adds its driver to the scheme, and Java puts "jdbc:" in front.
URL = re.compile(
    r"(?:jdbc:)?post(?:gres(?:ql)?|gis)(?:\+\w+)?://"
    r"(?:(?P<user>[^:@/]*)(?::[^/]*)?@)?(?P<hosts>[^/?]*)(?:/(?P<dbname>[^?]*))?(?:\?(?P<query>.*))?"
)
_HOST_PORT = re.compile(r"(?:\[(.*)\]|([^:]*))(?::(.*))?")
_PAIR = re.compile(r"\b(\w+)\s*=\s*(?:'((?:[^'\\]|\\.)*)'|(\S*))")
_VARIABLES = {
    "host": "PGHOST",
    "hostaddr": "PGHOSTADDR",
    "port": "PGPORT",
    "user": "PGUSER",
    "dbname": "PGDATABASE",
    "service": "PGSERVICE",
}
# The letters that take a value, besides -h, -p, -U and -d.
_SHORT = {
    "psql": "cfvLoFPRT",
    "pg_dump": "fFjZEnNStTe",
    "pg_dumpall": "fESl",
    "pg_restore": "fFIjLnNPStT",
    "pgbench": "bcDfFIjLMPRstT",
    "pg_basebackup": "DFrTXZlcSit",
    "createdb": "DElOTS",
    "vacuumdb": "tjnNP",
    "reindexdb": "tjiS",
}
_LONG = (
    "host port username user dbname command file set variable output format jobs schema table"
    " exclude-table exclude-schema role owner template encoding maintenance-db pset pgdata"
)
_TAKE_NO_DATABASE = ("pg_restore", "createdb", "dropdb", "createuser", "dropuser")


def read(name: str, arguments: list[str], context: Context) -> None:
    options = Options(arguments, "hpUd" + _SHORT.get(name, ""), _LONG)
    database = options.last("d", "dbname", "maintenance-db")
    if options.has("V", "?") or (name == "pg_restore" and not database):
        return
    if name not in _TAKE_NO_DATABASE:
        database = database or options.operand(0)
    named_by_flag = options.has("d", "dbname")
    second = options.operand(0 if named_by_flag else 1) if name in ("psql", "pgcli") else ""
    flags = {
        "host": options.last("h", "host"),
        "port": options.last("p", "port"),
        "user": options.last("U", "username", "user") or second,
    }
    scripts = "\n".join([*options.all("c", "command"), context.stdin or ""]) * (name == "psql")
    detours = re.findall(r"\\(?:c|connect|!)\s.*", scripts)  # which can lead anywhere, as anyone
    context.reach.unclear += detours
    if database.startswith(UNKNOWN) and not flags["host"]:
        raise UnclearError
    anyone = {"user": UNKNOWN} if any(len(line.split()) > 2 for line in detours) else {}
    connect(flags | settings(database) | anyone, "rows", context)


def settings(text: str) -> dict[str, str]:
    """What a database argument says: it is a URL, a connection string or a name."""
    if found := URL.fullmatch(text.strip()):
        ends = [_HOST_PORT.fullmatch(end) for end in found["hosts"].split(",")]
        named = {
            "host": ",".join(end[1] or end[2] or "" for end in ends if end),
            "port": ",".join(end[3] or "" for end in ends if end),
            "user": found["user"] or "",
            "dbname": found["dbname"] or "",
        }
        pairs = (pair.partition("=") for pair in (found["query"] or "").split("&"))
        named |= {key: value for key, _, value in pairs}
        return {key: unquote(value) for key, value in named.items() if value.strip(",")}
    if "=" in text:
        return {key: quoted or bare for key, quoted, bare in _PAIR.findall(text)}
    return {"dbname": text}


def services(context: Context) -> dict[str, dict[str, str]]:
    """Each service, from the first file that has it."""
    found: dict[str, dict[str, str]] = {}
    system = context.env.get("PGSYSCONFDIR", "/etc/postgresql-common") + "/pg_service.conf"
    for file in (context.env.get("PGSERVICEFILE") or "~/.pg_service.conf", system):
        section: dict[str, str] = {}
        for line in map(str.strip, (context.read(file) or "").splitlines()):
            if line.startswith("["):
                found.setdefault(line[1:].partition("]")[0], section := {})
            elif line and not line.startswith("#"):
                key, equals, value = map(str.strip, line.partition("="))
                if equals and key.isidentifier():
                    section.setdefault(key, value)
                else:  # a fault, or an LDAP look-up
                    section.setdefault("host", UNKNOWN)
    return found


def connect(given: dict[str, str], prints: Prints, context: Context) -> None:
    given = {key: value for key, value in given.items() if value}
    found = {key: value for key, name in _VARIABLES.items() if (value := context.env.get(name))}
    if service := (found | given).get("service"):
        if service not in (known := services(context)):
            raise UnclearError
        found |= known[service]
    found |= given
    ports = found.get("port", "").split(",")
    path = "/" + found.get("dbname", "").partition(UNKNOWN)[0]
    for key in [key for key in ("host", "hostaddr") if key in found] or ["host"]:
        for at, host in enumerate(found.get(key, "").split(",")):
            socket = host[:1] in ("", "/", "@")  # which leads to this machine's own server
            number = port(ports[min(at, len(ports) - 1)], 5432)
            target = Target("postgres", "localhost" if socket else host, number, found.get("user"))
            direct = not socket and (key == "hostaddr" or "hostaddr" not in found)
            context.contact(target._replace(path=path), prints, direct)
