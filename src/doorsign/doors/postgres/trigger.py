"""A policy as a login event trigger, for PostgreSQL 17 and later. trigger.sql is its frame.

Invariants:
- The only error that can leave the function is a refusal that the policy asks for.
- It writes nothing, so it runs on a standby. Only SETTING outlasts it.
- Each login compiles it anew, and prepares only the expressions that it reaches: keep those few.
  A function such as textlike is quicker for a new backend to look up than its operator.
"""

from importlib import resources
from textwrap import indent

from doorsign.audit.serverlog import MARKER, SETTING
from doorsign.doors.door import PACE
from doorsign.doors.postgres.trigger_conditions import instant, literal, matches, wall_clock
from doorsign.doors.translation import translate
from doorsign.policy import Policy, Rule
from doorsign.policy.conditions import Window
from doorsign.policy.rules import REFUSAL
from doorsign.target import AGENT_PREFIX


def sql(policy: Policy) -> str:
    """One statement, which installs the trigger in the current database or replaces it."""
    branches = translate(policy, "postgres", "a login trigger", _branch)
    conditions = (each for rule in policy.reaching("postgres") for each in rule.conditions.values())
    clocks = sorted({wall_clock(each) for each in conditions if isinstance(each, Window)})
    rules = f"IF {'ELSIF '.join(branches)}ELSE\n  RETURN;\nEND IF;" if branches else "RETURN;"
    frame = resources.files(__package__).joinpath("trigger.sql").read_text("ascii")
    return frame.format(
        clocks=f"ARRAY[{', '.join(clocks)}]" if clocks else "NULL",
        rules=indent(rules, " " * 6),
        setting=literal(SETTING),
        agent=literal(f"{AGENT_PREFIX}%"),
        marker=literal(f"{MARKER} %"),
        pace=PACE,
        refusal=literal(f"\n{REFUSAL}"),
    )


def _branch(rule: Rule) -> str:
    head = f"{matches(rule)} THEN  -- rule {rule.number}\n"
    if not rule.signal:
        return f"{head}  RETURN;\n"
    values = {
        "rule": f"'{rule.number}'",
        "signal": literal(f"{rule.sentinel()}; id="),
        "notice": literal(rule.notice),
    }
    if rule.refuse_agents:
        end = rule.signal.expires
        fate = "slowed" if rule.slows_agents else "refused"
        values[fate] = f"agent AND now() < {instant(end)}" if end else "agent"
    return head + "".join(f"  {name} := {value};\n" for name, value in values.items())
