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
_OFFLINE = ("init", "new", "help", "history", "heads")
_VARIABLES = {"prisma": ("DIRECT_URL",), "goose": ("GOOSE_DBSTRING",), "flyway": ("FLYWAY_URL",)}


def read(name: str, arguments: list[str], context: Context) -> None:
    options = Options(arguments, long="env-file")
    tasks = [re.split(r"[:.]", operand)[0] for operand in options.operands]
    online = {*tasks} & {*_ONLINE[name].split()} if name in _ONLINE else tasks
    if not online or tasks[0] in _OFFLINE:
        raise UnclearError  # a program like any other
    urls = [found[0] for word in arguments if (found := postgres.URL.search(word))]
    if not urls:
        env = context.env
        for file in options.all("env-file") or [".env", *["prisma/.env"] * (name == "prisma")]:
            env = context.dotenv(context.read(file)) | env
        values = (env.get(variable, "") for variable in ("DATABASE_URL", *_VARIABLES.get(name, ())))
        urls = [value for value in values if postgres.URL.match(value)]
    if not urls:
        raise UnclearError
    for each in urls:
        postgres.connect(postgres.settings(each), "messages", context)
