"""The `trust` lines of pg_hba.conf that apply to the proxy's connections."""

from contextlib import suppress
from ipaddress import ip_address

import msgspec

from doorsign.doctor.finding import Check, Finding, listed

QUERY = """\
set search_path = pg_catalog;
select json_build_object(
    'client', host(inet_client_addr()),
    'tls', (select ssl from pg_stat_ssl where pid = pg_backend_pid()),
    'lines', (select json_agg(r) from pg_hba_file_rules r where error is null));
"""
FIX = "make pg_hba.conf ask the proxy's connections for a password, and reload the server"


class _Line(msgspec.Struct):
    line_number: int
    type: str
    database: list[str]
    user_name: list[str]
    address: str | None
    netmask: str | None
    auth_method: str
    file_name: str = "pg_hba.conf"  # from PostgreSQL 16


class _View(msgspec.Struct):
    """The server's rules, and how it sees a connection that came through the proxy."""

    client: str | None
    tls: bool
    lines: list[_Line]

    def applies(self, line: _Line) -> bool:
        if not self.client:
            return line.type == "local"
        if line.type not in ("host", "hostnogssenc", "hostssl" if self.tls else "hostnossl"):
            return False
        if not (line.address and line.netmask):
            return True  # all, samehost, samenet, or a name that only the server can resolve
        client, network, mask = map(ip_address, (self.client, line.address, line.netmask))
        return client.version == network.version and not (int(client) ^ int(network)) & int(mask)

    def trusting(self) -> list[_Line]:
        """A line for all users hides the later ones for its databases. `all` omits replication."""
        found, settled = [], set[str]()
        for line in filter(self.applies, self.lines):
            hidden = all(
                name in settled or (name != "replication" and "all" in settled)
                for name in line.database
            )
            found += [line] * (line.auth_method == "trust" and not hidden)
            if "all" in line.user_name and (line.netmask or line.address in (None, "all")):
                settled.update(line.database)
        return found


def judge(check: Check, answer: str) -> Finding:
    """From what psql printed for QUERY."""
    with suppress(ValueError):
        if lines := msgspec.json.decode(answer, type=_View).trusting():
            where = (f"{e.file_name}:{e.line_number} ({','.join(e.user_name)})" for e in lines)
            return check.warning(f"trust applies to the proxy's connections: {listed(where)}", FIX)
        return check.ok("no trust line applies to the proxy's connections")
    fix = "give a postgres:// URL, or PG* variables, for a superuser"
    return check.skipped("no login could read pg_hba_file_rules", fix)
