import json
from pathlib import Path

import pytest

from doorsign.commands import names
from doorsign.commands.shell import reach_of

CASES = [json.loads(line) for line in Path(__file__).with_name("cases.jsonl").open()]
SSH_CONFIG = """\
Include conf.d/*
Host prod  # live
    HostName prod.example
    Port=2200
Host *.corp !open.corp
    ProxyJump ops@prod
Host old
    HostName "old.example"
    ProxyCommand ssh -W %h:%p prod
Host web?
    HostName %h.example
Match host web9.example
    Port 2209
Match exec "touch ran"
    Port 1
"""
KUBE = """\
current-context: dev
clusters:
- {name: dev, cluster: {server: "https://dev.example:6443"}}
- {name: live, cluster: {server: "https://live.example/k8s"}}
contexts:
- {name: dev, context: {cluster: dev}}
- {name: live, context: {cluster: live}}
"""
FILES = {
    "~/.ssh/config": SSH_CONFIG,
    "~/.ssh/conf.d/a": "Host extra\n HostName extra.example\n",
    "~/.kube/config": KUBE,
    "~/.pg_service.conf": "# ours\n[live]\nhost=db.example\nport=6432\n",
    "~/.gitconfig": '[url "git@code.example:"]\n\tinsteadOf = team:\n',
    ".git/HEAD": "ref: refs/heads/main\n",
    ".git/config": '[remote "origin"]\n\turl = git@code.example:a.git\n'
    '[remote "web"]\n\turl = https://git.example/a.git\n\tpushurl = prod:a.git\n',
    ".env": "# local\nDB=db.example\nexport DATABASE_URL=postgres://app:pw@${DB}/app # live\n",
    ".env.test": "DATABASE_URL='postgresql+psycopg://test.example:5433/app'\n",
    "other/.env": "DATABASE_URL=postgres://other.example/app\n",
    "other/kube": "current-context: live\n",
    "package.json": '{"scripts": {"migrate": "prisma migrate deploy", "test": "prisma db push",'
    ' "db:latest": "tsc && npm run migrate", "ci": "vitest run"}}',
    "hosts.txt": "a.example\nb.example\n",
}
A, B, PROD, DB = (
    "ssh a.example 22",
    "ssh b.example 22",
    "ssh prod.example 2200",
    "postgres db.example 5432",
)
DEV, LIVE = "kubernetes dev.example 6443", "kubernetes live.example 443"
KINDS = {
    # The shell
    "for h in a b; do ssh $h.example id; done": [A, B],
    'for h in {a,b}.example; do ssh "$h" id; done': [A, B],
    "for h in web{1..2}; do ssh $h id; done": ["ssh web1.example 22", "ssh web2.example 22"],
    'hosts=(a.example b.example); for h in "${hosts[@]}"; do ssh "$h" id; done': [A, B],
    "for h in $(cat hosts.txt); do ssh $h id; done": [A, B],
    "for h in $(< hosts.txt); do ssh $h id; done": [A, B],
    "while read -r h; do ssh -n $h id; done < hosts.txt": [A, B],
    "cat hosts.txt | while read h; do ssh $h id; done": [A, B],
    "cat hosts.txt | xargs -P2 -I{} ssh {} id": [A, B],
    "printf '%s\\n' a.example b.example | xargs -n1 ssh": [A, B],
    'H=a; ssh "root@${H}.example" id': [A],
    'ssh "${UNSET:-a.example}" id': [A],
    'S="ssh -p 22 a.example"; $S id': [A],
    "(H=b.example); H=a.example; (H=c); ssh $H": [A],
    'on() { ssh "$1" "$2"; }; on a.example id && on b.example id': [A, B],
    "never() { ssh a.example; }": [],
    "if ssh a.example true; then :; else ssh b.example id; fi": [A, B],
    "case $1 in x) ssh a.example;; *) ssh b.example;; esac": [A, B],
    "diff <(ssh a.example cat f) <(ssh b.example cat f)": [A, B],
    "x=`ssh a.example id`": [A],
    "[[ -n $(ssh a.example id) ]]": [A],
    "! ssh a.example id &": [A],
    "s\\sh 'a'.ex\"am\"ple id": [A],
    "$'\\x73sh' a.example": [A],
    "ssh \\\n  a.example id": [A],
    "ssh >out 2>&1 a.example id": [A],
    "eval 'ssh a.example id'": [A],
    "echo 'ssh a.example id' | sh": [A],
    "sh <<< 'ssh a.example id'": [A],
    "cat <<EOF | bash\nssh a.example id\nEOF": [A],
    "cd /tmp && bash -s <<EOF\nssh a.example id\nEOF": [A],
    "cat > f <<EOF && ssh b.example id\n$(ssh a.example id)\nEOF": [A, B],
    "cat > f <<'EOF'\n$(ssh a.example id)\nEOF": [],
    "sh -c 'ssh \"$1\"' sh a.example": [A],
    "trap 'ssh a.example id' EXIT": [A],
    "echo ssh a.example # ssh b.example": [],
    "command -v ssh; which psql; man curl; psql --version; ssh -V": [],
    # Wrappers
    "env -u X A=1 nohup stdbuf -oL setsid ssh a.example": [A],
    "sudo -E PGHOST=db.example psql": [DB],
    "time timeout -s KILL 5s sshpass -p pw ssh a.example": [A],
    "watch -n 5 'ssh a.example id'": [A],
    "su deploy -c 'ssh a.example id'": [A],
    "flock /tmp/l ssh a.example": [A],
    "find . -name '*.sql' -exec psql -h db.example -f {} \\;": [DB],
    "docker run --rm -e PGHOST=db.example postgres:18 psql": [DB],
    "docker compose exec db psql -U app": [],
    # SSH
    "ssh a.example -p2222 ls -p 1": ["ssh a.example 2222"],
    "ssh -vvi key -oPort=2222 -o 'HostName b.example' a": ["ssh b.example 2222"],
    "ssh ssh://me@a.example:2222": ["ssh a.example 2222"],
    "ssh me@2001:db8::1": ["ssh [2001:db8::1] 22"],
    "ssh -J a.example,me@b.example:22 prod": [A, B, PROD],
    "ssh db.corp": [PROD, "ssh db.corp 22"],
    "ssh open.corp": ["ssh open.corp 22"],
    "ssh old": [PROD, "ssh old.example 22"],
    "ssh extra": ["ssh extra.example 22"],
    "ssh web9": ["ssh web9.example 2209"],
    "ssh -F /dev/null prod": ["ssh prod 22"],
    "ssh -G prod": [],
    "ssh a.example 'psql -h db.example; psql; curl localhost'": [A, DB],
    "ssh a.example <<EOF\nssh prod\nEOF": [A, "ssh prod 22"],
    "scp -P 2222 a.example:f ./x:y": ["ssh a.example 2222"],
    "scp -r prod:/srv 'me@[::1]:/srv'": [PROD, "ssh [::1] 22"],
    "sftp -b cmds me@a.example": [A],
    "rsync -e 'ssh -p 2222' --exclude x:y . a.example:": ["ssh a.example 2222"],
    "rsync -a src/ dst/": [],
    "ssh-copy-id -i k.pub a.example; mosh b.example": [A, B],
    # git
    "git push": ["ssh code.example 22"],
    "cd other && git -C .. pull --rebase origin main": ["ssh code.example 22"],
    "git fetch web": ["https git.example 443"],
    "git push -u web main": [PROD],
    "git clone --depth 1 team:app": ["ssh code.example 22"],
    "GIT_SSH_COMMAND='ssh -p 2222' git ls-remote a.example:r": ["ssh a.example 2222"],
    "git remote add x git@a.example:r; git status; git clone ../r": [],
    "git remote add z a.example:r && git push z; git archive --remote=b.example:r HEAD": [A, B],
    "git remote show web; git lfs push origin main": [
        "https git.example 443",
        "ssh code.example 22",
    ],
    # PostgreSQL
    "psql postgis://app:p@ss@db.example/app": [DB],
    "psql -hdb.example -p6432 -Uapp app": ["postgres db.example 6432"],
    "psql --host=x.example -d 'host = db.example'": [DB],
    "psql postgres://db.example,x.example:5433/app": [DB, "postgres x.example 5433"],
    'psql "postgres://app:$PASSWORD@db.example/app"': [DB],
    "psql 'postgres://[::1]:5433'": ["postgres [::1] 5433"],
    "PGHOST=x.example PGSERVICE=live pg_dump -t a": ["postgres db.example 6432"],
    "PGHOST=db.example; psql": ["postgres localhost 5432"],
    "export PGHOST=db.example; unset PGHOST; psql -h /tmp": ["postgres localhost 5432"],
    "pg_restore -l dump; pg_restore -h db.example -d app dump": [DB],
    "source .env && psql $DATABASE_URL": [DB],
    "export $(grep -v '^#' other/.env | xargs) && psql \"$DATABASE_URL\"": [
        "postgres other.example 5432"
    ],
    # Migrations
    "pnpm drizzle-kit push": [DB],
    "npx -y prisma@latest migrate reset": [DB],
    "npm run migrate": [DB],
    "npm run db:latest": [DB],
    "pnpm --filter api exec prisma migrate deploy": [DB],
    "alembic revision -m x; alembic upgrade head --sql; knex migrate:make x": [],
    "prisma migrate --help; sqlx migrate add x": [],
    "cd backend && alembic revision --autogenerate": [DB],
    "npm test; npx prisma generate; rails routes": [],
    "cd other; uv run alembic upgrade head": ["postgres other.example 5432"],
    "python3 -m alembic upgrade head": [DB],
    "python manage.py migrate": [DB],
    "bundle exec rails db:drop": [DB],
    "DATABASE_URL=postgres://x.example/a dbmate up": ["postgres x.example 5432"],
    "dotenv -e .env.test -- prisma db push": ["postgres test.example 5433"],
    "flyway -url=jdbc:postgresql://x.example/a migrate": ["postgres x.example 5432"],
    "echo DATABASE_URL=postgres://x.example/a > .env; prisma db push": ["postgres x.example 5432"],
    # Kubernetes
    "kubectl get po -n x --context=live": [LIVE],
    "kubectl config use-context live && kubectl apply -f x": [LIVE],
    "KUBECONFIG=other/kube:~/.kube/config kubectl get po": [LIVE],
    "kubectl -s https://x.example:8443 get po": ["kubernetes x.example 8443"],
    "helm --kube-context live list": [LIVE],
    "kubectl exec pod -- psql -h db.example": [DEV, DB],
    "kubectl config view; helm template .; kubectl version --client": [],
    # HTTP
    "curl -XPOST -d a=b.example -e http://r.example -o out api.example:8080/x": [
        "http api.example 8080"
    ],
    "curl --url 'https://{a,b}.example/'": ["https a.example 443", "https b.example 443"],
    'curl "https://me:$TOKEN@API.example./v1/$ID"': ["https api.example 443"],
    "wget -qO- --header 'A: b' https://a.example": ["https a.example 443"],
    "wget --progress dot --waitretry 3 https://a.example": ["https a.example 443"],
    "http POST :8000/x a=b; https a.example": ["http localhost 8000", "https a.example 443"],
}


@pytest.fixture
def reach(tmp_path):
    def reach(command, files=FILES, env=None):
        for name, text in files.items():
            path = (
                tmp_path / name.replace("~", "home", 1)
                if name[0] == "~"
                else tmp_path / "work" / name
            )
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
        return reach_of(command, {"HOME": f"{tmp_path}/home"} | (env or {}), f"{tmp_path}/work")

    return reach


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["command"])
def test_cases(reach, case):
    assert reach(case["command"], case.get("files", {}), case.get("env")).targets == case["targets"]


@pytest.mark.parametrize("command", KINDS)
def test_kinds(reach, command):
    found = reach(command)
    assert {*found.targets} == {"{}://{}:{}".format(*each.split()) for each in KINDS[command]}
    assert not found.vague


@pytest.mark.parametrize("command", [c for c in KINDS if KINDS[c] and "$'" not in c])
def test_the_quick_path_passes_over_no_client(command):
    is_cluster = all(target.startswith("kubernetes") for target in KINDS[command])
    assert not names.HINTS.isdisjoint(names.words(command)) or (
        is_cluster and not names.is_plain(command)
    )


@pytest.mark.parametrize(
    "command", ["ssh old", "psql service=live", "prisma db push", "git push", "kubectl get po"]
)
def test_files_saved_on_windows(reach, command):
    saved = {name: "\ufeff" + text.replace("\n", "\r\n") for name, text in FILES.items()}
    assert reach(command, saved).targets == reach(command).targets != []


@pytest.mark.parametrize(
    "command",
    [
        "ssh $UNSET id",
        "ssh $(hostname) id",
        'psql "$UNSET"',
        "curl $URL/x",
        "ssh -p $P a.example",
        "$CMD a.example",
    ],
)
def test_a_target_that_cannot_be_told_is_not_guessed(reach, command):
    found = reach(command)
    assert (found.targets, command in found.unclear, len(found.programs)) == ([], True, 1)


def test_a_cd_that_has_already_happened(reach, tmp_path):
    command = "cd other/ && prisma db push"
    before = reach(command).targets
    assert reach_of(command, {}, f"{tmp_path}/work/other").targets == before != []


def test_only_the_first_hop_is_direct(reach):
    assert [contact.direct for contact in reach("ssh db.corp").contacts] == [True, False]
    assert not reach("https_proxy=http://p.example curl https://a.example").contacts[0].direct


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("./go.sh", "bash -x go.sh --now"),
        ("python3 -u go.py", "uv run go.py 2"),
        ("make -j2 ship", "make ship"),
    ],
)
def test_a_program_keeps_its_name_however_it_is_started(reach, one, other):
    assert reach(one).programs == reach(other).programs != []


@pytest.mark.parametrize(
    "command",
    [
        *("pytest -k x", "python -m pytest", "uv run pytest", "npm test", "npm run test:e2e"),
        *(
            "go test ./...",
            "cargo test",
            "make check",
            "./run_tests.sh",
            "scripts/test",
            "npx vitest",
        ),
        *("npm t", "make -C sub -j 4 test", "turbo run test", "nx run app:test", "npm run ci"),
        *("python runtests.py", "mvn clean install", "./gradlew build", "pre-commit run -a"),
        *("node --test", "python tests/x.py", "python manage.py test", "bun test", "tox -e py"),
    ],
)
def test_test_runs(reach, command):
    found = reach(command)
    assert (found.tests, found.programs) == (True, [])


@pytest.mark.parametrize(
    ("command", "text"),
    [
        *(("kubectl get po", text) for text in ("a: [", "- a", "hello", "contexts: 3")),
        ("kubectl get po", KUBE.replace('"https://dev.example:6443"', "null")),
        ("psql service=live", "[live]\nhost db.example\n"),
        ("psql service=live", "[live]\nldap://ldap.example/dc=example?description?one\n"),
    ],
)
def test_a_file_that_cannot_be_followed_leaves_the_target_unknown(reach, command, text):
    found = reach(command, {"~/.kube/config": text, "~/.pg_service.conf": text})
    assert (found.targets, len(found.programs)) == ([], 1)
