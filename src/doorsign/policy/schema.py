"""The keys of a policy file, each with the function that reads its value."""

from collections.abc import Callable, Mapping

from doorsign.policy import values
from doorsign.policy.conditions import PROTOCOLS
from doorsign.signal import DIRECTIVES, grammar

Readers = Mapping[str, Callable[[object], object]]

# These may stand at the top, as defaults, and in a rule.
_SHARED: Readers = {
    "reason": lambda value: values.parameter(value).lower(),
    "scope": values.one_of(*grammar.SCOPES),
    "ref": values.url,
    "policy": values.parameter,
    "contact": values.parameter,
    "version": values.one_of(*grammar.VERSIONS),
    "timezone": values.zone,
    "owners": values.several(values.owner, commas=True),
}
TOP: Readers = {
    **_SHARED,
    "format": values.one_of("1"),
    "hosts": values.several(values.host),
    "user_agents": values.several(values.user_agent),
    "rule": lambda tables: tables,
}
RULE: Readers = {
    "directive": values.one_of(*DIRECTIVES, "none"),
    "refuse_agents": values.flag,
    "notice": values.notice,
    "expires": values.moment,
    "protocols": values.several(values.one_of(*PROTOCOLS)),
    "users": values.several(values.pattern),
    "networks": values.several(values.network),
    "databases": values.several(values.pattern),
    "applications": values.several(values.pattern),
    "paths": values.several(values.path),
    "namespaces": values.several(values.pattern),
    "groups": values.several(values.pattern),
    "agent": values.flag,
    "from": values.moment,
    "until": values.moment,
    "days": values.several(values.days),
    "hours": values.several(values.hours),
    **_SHARED,
}
NAMES = {  # each key that matches names, and the visit's attribute
    "protocols": "protocol",
    "users": "user",
    "databases": "database",
    "applications": "application",
    "paths": "path",
    "namespaces": "namespace",
    "groups": "groups",
}
PARAMETERS = ("reason", "scope", "ref", "policy", "contact")  # what goes into the signal
