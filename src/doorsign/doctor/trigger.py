"""A login trigger, as psql meets it, and the databases that lack one."""

import shutil
from collections.abc import Iterator

import msgspec

from doorsign.audit.serverlog import SETTING
from doorsign.doctor import psql
from doorsign.doctor.finding import Check, Finding, listed

QUERY = f"""\
set search_path = pg_catalog;
select json_build_object(
    'installed', exists (select from pg_event_trigger where evtname = 'doorsign'),
    'enabled', exists (
        select from pg_event_trigger where evtname = 'doorsign' and evtenabled in ('A', 'O')),
    'fires', current_setting('event_triggers', true) = 'on',
    'setting', current_setting('{SETTING}', true),
    'bare', array(select datname from pg_database d
        where datallowconn and not datistemplate
        and to_jsonb(d) -> 'dathasloginevt' = 'false' order by 1));
"""
_INSTALL = "run `doorsign postgres install` with the policy"


class _View(msgspec.Struct):
    installed: bool
    enabled: bool
    fires: bool | None
    setting: str | None
    bare: list[str]


def examine(subject: str, login: psql.Login) -> Iterator[Finding]:
    """Nothing, if a login shows that there is no trigger."""
    check, user = Check(subject, "trigger"), login["PGUSER"]
    if not shutil.which("psql"):
        yield check.skipped("no proxy answers, and only psql could show a trigger", "install it")
        return
    done = psql.run(QUERY, login)
    signal = psql.signal(done)
    if signal and done.status != 0:
        yield check.ok(f"a login as {user} showed a {signal.directive} in an error")
        return
    if not done.stdout:
        cause = f"no proxy answers, and a trigger shows only after a login: {done.complaint}"
        yield check.skipped(cause, "set PGPASSWORD or ~/.pgpass, and name a user and a database")
        return
    view = msgspec.json.decode(done.stdout, type=_View)
    if not view.installed:
        return
    if not view.enabled:
        yield check.failed("it is disabled in this database", _INSTALL)
    elif not view.fires:
        fix = "reset it in postgresql.conf, or on the role or the database"
        yield check.failed(f"event_triggers is off for {user}", fix)
    elif signal and signal.params["id"] in (view.setting or ""):
        yield check.ok(f"a login as {user} showed a {signal.directive} in a NOTICE")
        fix = "run `doorsign audit list` on the server's log"
        cause = f"the log that should hold id={signal.params['id']} isn't at hand"
        yield Check(subject, "record").skipped(cause, fix)
    else:
        fix = "name a user that a rule matches; an error would be in the server's log"
        yield check.skipped(f"it is installed, but gave {user} no signal", fix)
    check = Check(subject, "databases")
    if view.bare:
        yield check.warning(f"there is no login trigger in {listed(view.bare)}", _INSTALL)
    else:
        yield check.ok("each has a login trigger")
