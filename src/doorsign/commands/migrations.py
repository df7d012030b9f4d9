"""Tools that take their database from DATABASE_URL, which is often in a .env file."""

import re

from doorsign.commands import postgres
from doorsign.commands.context import Context
from doorsign.commands.options import Options
from doorsign.commands.reach import UnclearError

# For tools that also do other things: the words of the tasks that connect.
_DJANGO = "migrate dbshell flush loaddata dumpdata inspectdb showmigrations shell createsuperuser"
_ONLINE = {
    "prisma": "db migrate studio introspect",
    "drizzle-kit": "push migrate pull introspect studio",
    "rails": "db dbconsole console runner",
    "rake": "db",
    "manage.py": _DJANGO,
    "django-admin": _DJANGO,
    "flask": "db",
    "mix": "ecto",
}
_OFFLINE = {
    *("init", "new", "help", "history", "heads", "show", "merge", "hash"),
    *("make", "generate", "create", "add", "revision"),  # which write a migration's file
}
_VARIABLES = {"prisma": ("DIRECT_URL",), "goose": ("GOOSE_DBSTRING",), "flyway": ("FLYWAY_URL",)}


def read(name: str, arguments: list[str], context: Context) -> None:
    options = Options(arguments, long="env-file")
    tasks = {word for operand in options.operands[:2] for word in re.split(r"[:.]", operand)}
    online = tasks & {*_ONLINE[name].split()} if name in _ONLINE else tasks
    offline = tasks & _OFFLINE and name not in _ONLINE and not options.has("autogenerate")
    if not online or offline or options.has("sql"):
        raise UnclearError  # a program like any other
    urls = [found[0] for word in arguments if (found := postgres.URL.search(word))]
    if not urls:
        env = context.env
        nearest = next((f for f in (".env", "../.env", "../../.env") if context.read(f)), ".env")
        for file in options.all("env-file") or [nearest, *["prisma/.env"] * (name == "prisma")]:
            env = context.dotenv(file) | env
        values = (env.get(variable, "") for variable in ("DATABASE_URL", *_VARIABLES.get(name, ())))
        urls = [value for value in values if postgres.URL.match(value)]
    if not urls:
        raise UnclearError
    for each in urls:
        postgres.connect(postgres.settings(each), "messages", context)
