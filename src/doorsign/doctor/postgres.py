"""A PostgreSQL proxy, as a probe, a client with no password and the real psql meet it.

At a URL where no proxy answers, a login trigger is looked for.
"""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from doorsign import pgwire
from doorsign.doctor import hba, machine, psql, startup, state, trigger
from doorsign.doctor.finding import Check, Finding, listed
from doorsign.doctor.psql import Login
from doorsign.doors.postgres.settings import Endpoint, is_public
from doorsign.doors.roster import Presence
from doorsign.signal import parse
from doorsign.target import Target


def examine(proxies: Sequence[tuple[Path, Presence]], urls: Sequence[str]) -> Iterator[Finding]:
    others = dict.fromkeys(urls)
    for folder, proxy in proxies:
        places = list(map(Endpoint.parse, proxy.listens))
        subject = f"PostgreSQL proxy {places[0]}"
        if proxy.host != os.uname().nodename or not all(machine.is_here(p.host) for p in places):
            yield Check(subject, "probe").skipped(f"it runs on {proxy.host}", "run doctor there")
            continue
        check = Check(subject, "policy")
        if proxy.policy_is_current:
            yield check.ok("it follows its policy file as it is now")
        else:
            cause = "the last edit doesn't load, so the proxy ignores it"
            yield check.failed(cause, "run `doorsign policy check` on the proxy's policy")
        mine = [url for url in urls if any(_leads_to(url, place) for place in places)]
        others = {url: None for url in others if url not in mine}
        untried = [place for place in places if not any(_leads_to(url, place) for url in mine)]
        logins = [psql.login_from(url) for url in mine]
        logins += [psql.login_at(Endpoint(machine.way_in(p.host), p.port)) for p in untried]
        for login in logins:
            yield from _visit(
                f"PostgreSQL proxy {psql.place(login)}" if logins[1:] else subject, login, folder
            )
        yield _way_round(Check(subject, "way round"), Endpoint.parse(str(proxy.upstream)), places)
    for url in others:
        yield from _visit(Target.parse(url).with_user, psql.login_from(url), None)


def _leads_to(url: str, place: Endpoint) -> bool:
    target = Target.parse(url)
    if place.path or target.port != place.port:
        return False
    if place.host in ("0.0.0.0", "::"):
        return machine.is_here(target.host)
    return target.host == place.host or (
        target.host == "localhost" and place.host in ("127.0.0.1", "::1")
    )


def _visit(subject: str, login: Login, folder: Path | None) -> Iterator[Finding]:
    """`folder` is the proxy's state folder, if it is one of this machine's."""

    def ask(user: str, probing: bool = False) -> startup.Reply:
        parameters = {"user": user, "database": login.get("PGDATABASE", "")}
        parameters |= {"application_name": login["PGAPPNAME"]}
        return startup.ask(
            psql.place(login), parameters | ({pgwire.PROBE_OPTION: "1"} if probing else {})
        )

    users = list(dict.fromkeys([login["PGUSER"], *["postgres"] * bool(folder)]))
    check, first = Check(subject, "probe"), ask(users[0], probing=True)
    if first.kind == "turned away":
        fix = "run `doorsign doctor URL` from a network that --allow names"
        yield check.skipped(f"nothing can be tried from here: {first.text}", fix)
        return
    if first.kind != "probed":
        may_have_one = not folder and first.kind in ("challenged", "trusted")
        if may_have_one and (found := list(trigger.examine(subject, login))):
            yield from found
            return
        cause = f"no doorsign proxy answers there: {first.text or 'a server does, with no signal'}"
        fix = "check the address and the proxy's own log, or run `doorsign postgres install`"
        yield check.failed(cause, fix)
        return
    if signal := parse(first.text) or parse(ask(users[-1], probing=True).text):
        yield check.ok(f"it answers with a {signal.directive}")
    else:
        fix = "give a postgres:// URL with a user and a database that a rule matches"
        yield check.skipped(f"it answers, but has no signal for {listed(users)} from here", fix)

    check, replies = Check(subject, "server"), {user: ask(user) for user in users}
    if down := [reply.text for reply in replies.values() if reply.kind == "down"]:
        yield check.failed(down[0], "start the server, or correct the proxy's --upstream options")
        return
    yield check.ok("it answers through the proxy")
    check = Check(subject, "password")
    if trusted := [user for user, reply in replies.items() if reply.kind == "trusted"]:
        yield check.warning(f"trust or peer lets in {listed(trusted)} with no password", hba.FIX)
    elif asked := [user for user, reply in replies.items() if reply.kind == "challenged"]:
        yield check.ok(f"the server asks {listed(asked)} for one")
    else:
        fix = "give a postgres:// URL with a user and a database that pg_hba.conf lets in"
        yield check.skipped(f"the server never got as far as asking: {replies[users[0]].text}", fix)
    yield from _psql(subject, login, folder, exempt=not first.text)


def _psql(subject: str, login: Login, folder: Path | None, exempt: bool) -> Iterator[Finding]:
    check, user = Check(subject, "psql"), login["PGUSER"]
    how = f"set PGPASSWORD or ~/.pgpass, and: doorsign doctor postgres://USER@HOST:{login['PGPORT']}/DB"
    if not shutil.which("psql"):
        yield check.skipped("psql isn't installed, so no NOTICE or record was seen", "install it")
        yield hba.judge(Check(subject, "trust lines"), "")
        return
    done = psql.run(hba.QUERY, login)
    if signal := psql.signal(done):
        channel = "a NOTICE" if done.status == 0 else "an error"
        yield check.ok(f"a login as {user} showed a {signal.directive} in {channel}")
        yield state.record(Check(subject, "record"), signal.params["id"], folder)
    elif done.status != 0:
        cause = f"the NOTICE and its record need a login, and {user}'s failed: {done.complaint}"
        yield check.skipped(cause, how)
    elif exempt:
        yield check.skipped(f"the policy gives {user} no signal here", how)
    else:
        fix = f"look for an application_name set on {user} or the database, which a rule exempts"
        yield check.failed(f"a login as {user} showed no signal, though a probe did", fix)
    yield hba.judge(Check(subject, "trust lines"), done.stdout)


def _way_round(check: Check, server: Endpoint, places: Sequence[Endpoint]) -> Finding:
    fix = "keep the server's listen_addresses, or its firewall, to what the proxy needs"
    bound = [Endpoint(str(address), server.port) for address in machine.listeners(server.port)]
    if not (machine.is_here(server.host) and (bound or server.path)):
        return check.skipped(f"who else can reach {server} can't be seen from here", fix)
    if public := [each for each in bound if each not in places and is_public(each.host)]:
        return check.warning(f"clients can skip the proxy: the server is on {listed(public)}", fix)
    return check.ok("the server listens on no public address")
