"""Did the user's own files name this server, port included, before the agent started?"""

from collections.abc import Iterator
from contextlib import suppress

from doorsign.commands.context import Context
from doorsign.commands.reach import Contact, UnclearError
from doorsign.guard import subjects
from doorsign.target import Target

KNOWN_HOSTS = ("~/.ssh/known_hosts", "/etc/ssh/ssh_known_hosts")
DOTENV = (".env", ".env.local")


def is_named(contact: Contact, context: Context) -> bool:
    """`context` reads only files that are older than the run, and has seen no command."""
    target = contact.target
    variables = context.parsed(DOTENV[0], lambda: context.env | context.dotenv(*DOTENV))
    if target.scheme == "ssh":
        _ssh_config(contact, context)
    elif target.scheme == "postgres":
        _libpq(variables, context)
    urls = (subjects.target(value) for value in variables.values() if target.host in value.lower())
    named = [*filter(None, urls), *(each.target for each in context.reach.contacts if each.direct)]
    if any((t.scheme, t.host, t.port) == (target.scheme, target.host, target.port) for t in named):
        return True
    return target.scheme == "ssh" and any(_known_hosts(target, context))


def _ssh_config(contact: Contact, context: Context) -> None:
    """A pattern names nothing: an agent could make up a name that fits it."""
    from doorsign.commands import ssh, sshconfig

    names = {contact.alias.lower(), contact.target.host}
    block: list[str] = []
    aliases: set[str] = set()
    for file in sshconfig.FILES:
        for keyword, words in sshconfig.lines(context, file):
            if keyword in ("host", "match"):
                block = [w for w in words if keyword == "host" and not {*w} & {*"*?!"}]
                aliases |= {alias for alias in block if alias.lower() in names}
            elif keyword in ("hostname", "proxyjump") and contact.target.host in words[0].lower():
                aliases.update(block[:1])
    for alias in aliases:
        with suppress(UnclearError):
            ssh.connect(alias, {}, context)


def _known_hosts(target: Target, context: Context) -> Iterator[bool]:
    wanted = target.host if target.port == 22 else f"[{target.host}]:{target.port}"

    def entries() -> list[str]:
        text = "\n".join(context.read(file) or "" for file in KNOWN_HOSTS)
        return [line.strip().partition(" ")[0] for line in text.splitlines()]

    for names in context.parsed(KNOWN_HOSTS[0], entries):
        if names.startswith("|1|"):
            import binascii
            import hmac

            context.spend(100)  # about a line's length, so that many hosts can't hash for long

            with suppress(ValueError):
                salt, digest = map(binascii.a2b_base64, names[3:].split("|"))
                yield hmac.digest(salt, wanted.encode(), "sha1") == digest
        else:
            yield wanted in names.lower().split(",")


def _libpq(variables: dict[str, str], context: Context) -> None:
    from doorsign.commands import postgres

    places = [postgres.settings(v) for v in variables.values() if postgres.URL.match(v)]
    places += postgres.services(context).values()
    places.append({"host": variables.get("PGHOST", ""), "port": variables.get("PGPORT", "")})
    for line in (context.read(context.env.get("PGPASSFILE", "~/.pgpass")) or "").splitlines():
        host, number, *_ = *line.strip().split(":"), ""
        places.append({"host": host, "port": number.strip("*")})
    for place in places:
        with suppress(UnclearError):
            postgres.connect(place, "messages", context)
