"""Each snippet on its real server. test_contract.py tries the conditions."""

import json
import random
import re
from itertools import product
from urllib.parse import quote

import pytest

from doorsign import parse, policy
from doorsign.doors.http import caching
from tests.support import POLICY, doorsign, free_port, web
from tests.support.web import AGENT, signal_of

pytestmark = pytest.mark.parametrize("server", list(web.PROGRAMS))

DENY = '[[rule]]\ndirective = "deny"\n'
ANSWERS = ['"none"', '"warn"', '"deny"\nrefuse_agents = true']
OWN_ERRORS_AND_REWRITES = {
    "nginx": "location /old { rewrite ^ /admin last; } location /admin { try_files /no /x; }",
    "caddy": "rewrite /old /admin\nrewrite /admin /x\nheader /x Cache-Control public",
    "haproxy": "http-request set-path /x if { path /old /admin }",
}


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    with web.application("asgi", tmp_path_factory.mktemp("app"), None) as started:
        yield started


def test_the_plainest_policy_changes_nothing_but_one_header(server, app, tmp_path):
    with web.front(server, tmp_path, app.port, DENY) as site:
        for path, status in [("/cached", 200), ("/boom", 500)]:
            response = site.get(path)
            assert response.status_code == status
            assert signal_of(response) == "RECUSE/0.3 deny; scope=all-automation"
            assert response.headers.get("Cache-Control") == app.get(path).headers.get(
                "Cache-Control"
            )
        assert signal_of(site.get(headers=AGENT))


def test_the_servers_own_errors_have_it(server, tmp_path):
    more = 'header Cache-Control "public, max-age=60"' * (server == "caddy")
    with web.front(server, tmp_path, free_port(), POLICY, more) as site:
        response = site.get()
        assert response.status_code in (502, 503)
        assert parse(signal_of(response)).directive == "deny"
        assert "private" in response.headers["Cache-Control"] or response.headers["Vary"] == "*"


def test_a_shared_cache_gives_nobody_anothers_signal(server, app, tmp_path):
    caching = "proxy_cache shared; proxy_cache_valid 1m;"
    with (
        web.front(server, tmp_path / "door", app.port) as site,
        web.front("nginx", tmp_path / "cache", site.port, None, caching) as cache,
    ):
        for path in ("/", "/cached"):
            seen = [signal_of(cache.get(path, user)) for user in ("backup", "alice", "backup")]
            assert list(map(bool, seen)) == [False, True, False]


def test_the_path_is_the_one_that_was_asked_for(server, app, tmp_path):
    rules = DENY + 'paths = "/admin"\nrefuse_agents = true\n'
    with web.front(server, tmp_path, app.port, rules, OWN_ERRORS_AND_REWRITES[server]) as site:
        assert signal_of(site.get("/old")) is None
        assert signal_of(asked := site.get("/%61dmin?x=1"))
        assert "private" in asked.headers["Cache-Control"]
        assert "*" not in asked.headers.get("Vary", "")
        assert signal_of(site.get(site.url + "//admin"))
        assert site.get("/admin", headers=AGENT).status_code == 403


def test_as_many_rules_as_it_takes(server, app, tmp_path):
    rule = DENY + 'refuse_agents = true\npaths = "/{0}/*"\nusers = "u{0}"\nreason = "{1}"\n'
    text = "".join(rule.format(n, "pii" if n < 499 else "other") for n in range(500))
    with web.front(server, tmp_path, app.port, text) as site:
        assert "reason=other" in site.get("/499/a", "u499", headers=AGENT).text
        assert "reason=pii" in signal_of(site.get("/250/a", "u250"))
        assert signal_of(site.get("/499/a", "u1")) is None
    site.policy.write_text(text + DENY)
    done = doorsign("http", "snippet", server, "--policy", site.policy, "--output", site.stderr)
    assert "at most 500 rules" in done.stderr


def test_text_stays_text(server, app, tmp_path):
    odd = r"""" ' ` \ \" \n $HOME ${HOME} {$HOME} {env.HOME} {path} \{x\} %[src] %% # ; } <<END"""
    text = f"{DENY}refuse_agents = true\ncontact = {json.dumps(odd)}\n"
    text += f"notice = {json.dumps(odd + chr(10) + chr(9) + odd + chr(92))}\n"
    with web.front(server, tmp_path, app.port, text) as site:
        (rule,) = policy.load(site.policy).rules
        refusal = site.get("/page.html", headers={"User-Agent": "x, AI-Agent/1"})
        assert signal_of(site.get()) == signal_of(refusal) == rule.sentinel()
        assert refusal.status_code == 403
        assert refusal.headers["Content-Type"].startswith("text/plain")
        assert refusal.text == rule.text() + policy.rules.REFUSAL + "\n"


def test_random_patterns_match_as_the_policy_does(server, app, tmp_path):
    chance, letters = random.Random(5), [*"ab\"'\\${}[(.+ #;%é漢", "{path}", "{$X}"]

    def word(extra=""):
        return "".join(chance.choices([*letters, *extra], k=chance.randint(1, 3)))

    paths = [f"/p{word('*?' * 4)}z{word('*?' * 4)}z" for _ in range(20)]
    users = [f"u{word()}z{chance.choice(['', '*'])}" for _ in range(12)]
    rules = [f"paths = {json.dumps(p, ensure_ascii=False)}" for p in paths]
    rules += [f"users = {json.dumps(u, ensure_ascii=False)}" for u in users]
    text = "".join(f'{DENY}{rule}\npolicy = "{n}"\n' for n, rule in enumerate(rules))

    def near(pattern):
        filled = "".join({"*": word(), "?": chance.choice(letters)[0]}.get(c, c) for c in pattern)
        return chance.choice([filled, filled, filled + "a", filled[:-1]])

    with web.front(server, tmp_path, app.port, text) as site, site.client() as client:
        found, matched = policy.load(site.policy), 0
        cases = [(near(p), None) for p in paths * 4] + [("/", near(u)) for u in users * 4]
        for path, user in cases:
            rule = found.match(policy.Visit("http", user, path=path))
            response = client.get(quote(path), auth=user and (user, word()))
            assert signal_of(response) == (rule and rule.sentinel()), (path, user)
            matched += bool(rule)
        assert 40 < matched < len(cases)


def test_rules_that_are_merged_keep_their_order(server, app, tmp_path):
    chance = random.Random(2)
    paths = [f"/{a}/{b}" for a in ("a", "ab", "b", "c", "d", "e") for b in ("", "x", "xy", "z")]
    rules = (
        f'[[rule]]\npaths = "{chance.choice(paths)}{chance.choice(["", "", "*", "?"])}"\n'
        + chance.choice(["", "", "", 'users = "bob"\n'])
        + f"directive = {chance.choice(ANSWERS)}\n"
        for _ in range(40)
    )
    with web.front(server, tmp_path, app.port, "".join(rules)) as site, site.client() as client:
        assert re.search(r"# rule \d+, ", (tmp_path / "config").read_text())
        found = policy.load(site.policy)
        for path, user in product(paths, ("alice", "bob")):
            rule = found.match(visit := policy.Visit("http", user, path=path, agent=True))
            response = client.get(path, auth=(user, "secret"), headers=AGENT)
            assert signal_of(response) == (rule.sentinel() if rule and rule.signal else None)
            assert (response.status_code == 403) == bool(rule and rule.refuses(visit))
            is_personal = caching.is_personal(found.rules, visit)
            assert ("Cache-Control" in response.headers) == is_personal


def test_a_policy_that_gives_no_signal_says_so_and_loads(server, app, tmp_path):
    with web.front(server, tmp_path, app.port, DENY + 'protocols = "ssh"') as site:
        assert signal_of(site.get()) is None
    done = doorsign("http", "snippet", server, "--policy", site.policy)
    assert (done.returncode, "no rule gives http clients a signal" in done.stderr) == (0, True)


def test_what_it_cannot_express_is_an_error_that_names_each_rule(server, tmp_path):
    window = f'{DENY}hours = "09:00-17:00"\ntimezone = "UTC"\n'
    slowing = '[[rule]]\npaths = "/a"\ndirective = "throttle"\nrefuse_agents = true\n'
    elsewhere = window + 'protocols = "ssh"\n'
    (file := tmp_path / "policy.toml").write_text(window + elsewhere + slowing + DENY + window)
    done = doorsign("http", "snippet", server, "--policy", file)
    assert (done.returncode, done.stdout) == (2, "")
    assert [line[:6] for line in done.stderr.splitlines()[1:-1]] == ["rule 1", "rule 3"]
    file.write_text(POLICY.replace("ci-*", "*-ci"))
    assert doorsign("http", "snippet", server, "--policy", file).returncode == 2 * (
        server == "caddy"
    )
