"""What kind of program each name is. This is on the hook's quick path, so it imports only data."""

from doorsign.commands.scanners import SCANNERS

MAX_SCRIPT = 1 << 20


def _set(names: str) -> frozenset[str]:
    return frozenset(names.split())


# Each client, under the module that reads its arguments.
CLIENTS = {
    "ssh": _set("ssh autossh mosh scp sftp rsync sshfs ssh-copy-id"),
    "git": _set("git"),
    "postgres": _set(
        "psql pgcli pgbench pg_dump pg_dumpall pg_restore pg_isready pg_basebackup pg_receivewal"
        " pg_recvlogical pg_amcheck createdb dropdb createuser dropuser vacuumdb reindexdb"
        " clusterdb"
    ),
    "migrations": _set(
        "prisma drizzle-kit alembic knex sequelize sequelize-cli typeorm dbmate sqlx diesel goose"
        " migrate flyway liquibase atlas node-pg-migrate rails rake manage.py django-admin flask"
        " mix"
    ),
    "kubernetes": _set("kubectl oc helm helmfile flux stern k9s istioctl velero kubectx"),
    "http": _set("curl wget http https xh xhs"),
}
GIT_ONLINE = _set("clone fetch pull push ls-remote submodule remote archive lfs")

# These print files or their input, so a signal in their output is a quotation.
COPIERS = _set("cat head tee bat batcat less more")
SEARCHERS = _set("grep egrep fgrep zgrep rg ag ack sed awk gawk jq yq")  # a pattern comes first
FILTERS = SEARCHERS | _set(
    "tail tac nl sort uniq cut tr column fold fmt strings diff comm paste xxd od base64 iconv"
    " html2text pandoc lynx w3m"
)
BROWSERS = _set(
    "json.tool find fd man gh glab zcat bzcat xzcat unzip tar pdftotext journalctl dmesg hg svn"
)
READERS = COPIERS | FILTERS | BROWSERS
# These contact nothing, and print nothing of a server's.
MOVERS = _set("rm rmdir mv cp ln touch mkdir chmod chown truncate shred unlink install")
INERT = MOVERS | _set(
    "ls tree pwd cd pushd popd echo printf true false test [ : sleep wait exit return break"
    " hash continue shift date wc stat file du df which type whoami id hostname uname basename"
    " dirname realpath readlink mktemp seq ps clear md5sum sha256sum printenv ssh-keygen ssh-add"
    " ssh-agent"
)

SHELLS = _set("sh bash zsh dash ksh ash")
INTERPRETERS = _set("python node ruby perl php deno bun tsx ts-node expect")
TEST_RUNNERS = _set(
    "pytest py.test unittest tox nox jest vitest mocha ava rspec phpunit ctest bats playwright"
    " cypress nextest coverage pest pre-commit behave karma"
)
PACKAGE_MANAGERS = _set("npm pnpm yarn bun")
TASK_RUNNERS = PACKAGE_MANAGERS | _set(
    "make just task go cargo mvn mvnw gradle gradlew dotnet turbo nx hatch bazel terraform tofu"
    " pulumi docker docker-compose podman"
)

_BREAKS = {code: " " for code in range(128) if not chr(code).isalnum()} | dict.fromkeys(b"'\"\\")


def words(text: str) -> list[str]:
    """The runs of letters and digits in lower case, once quotes are dropped."""
    return text.lower().translate(_BREAKS).split()


def sets_host(argument: str) -> bool:
    """Whether it is a Host header, which picks another site at the same address."""
    return argument.lower().removeprefix("-h").rpartition("=")[2].startswith("host:")


ALL_CLIENTS = frozenset[str]().union(*CLIENTS.values())
# Any command that names a server holds one of these words. The last are for package.json's scripts.
# A cluster is never knocked on, so its clients matter only once there is a signal to heed.
HINTS = (
    {words(name)[0] for name in ALL_CLIENTS - CLIENTS["kubernetes"]} - {"git", "node"}
    | GIT_ONLINE
    | {name.partition("-")[0] for name in SCANNERS}
    | _set("postgres postgresql db deploy migration migrations seed")
)
_LOCAL = READERS | INERT
PLAIN = (
    _LOCAL
    | TEST_RUNNERS
    | _set("git make cargo ruff mypy tsc eslint prettier")
    | {"npm test", "go test", "go build", "go vet"}
)
ADDRESS_WORDS = ("URL", "URI", "DSN", "HOST", "SERVER", "ENDPOINT")  # in a variable's name
_HIDING = ("$", "(", "`", "{", "-exec", "-ok", *ADDRESS_WORDS)


def is_among(argv: list[str], programs: frozenset[str]) -> bool:
    return argv[0] in programs or " ".join(argv[:2]) in programs


def is_plain(command: str, programs: frozenset[str] = PLAIN) -> bool:
    """Whether all that the guard could learn of a command is spelled in its words.

    It isn't where there is an expansion, or a program that may run a script or its input.
    """
    if any(mark in command for mark in _HIDING):
        return False
    command = command.replace(">&", ">").replace("&", "\n").replace(";", "\n")
    return all(
        is_among(line.split(None, 2), _LOCAL if "<" in line or (pipes and not at) else programs)
        for pipes, part in enumerate(command.split("|"))
        for at, line in enumerate(filter(str.strip, part.split("\n")))
    )


def without_documents(command: str) -> str:
    """Without the text of its quoted here-documents, if it only writes or prints them."""
    kept, rest = "", command
    while "<<" in rest:
        before, _, rest = rest.partition("<<")
        line, _, rest = rest.partition("\n")
        word, _, after = line.lstrip().partition(" ")
        end = word[1:-1]
        _, ended, rest = f"\n{rest}\n".partition(f"\n{end}\n")
        is_quoted = end.isidentifier() and word in (f"'{end}'", f'"{end}"')
        may_be_text = {*before, *after} & {*"'\"\\#<"}  # in a string or a comment
        if may_be_text or not (is_quoted and ended) or len(kept) > 1024:
            return command
        kept += f"{before} {after}\n"
    return kept + rest if kept and is_plain(kept + rest, _LOCAL) else command
