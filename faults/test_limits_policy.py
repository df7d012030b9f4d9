"""The policy and `scan`, at their limits and past them."""

import pytest

from doorsign.toml import MAX_BYTES
from faults import capped
from tests.support import DOORSIGN

RULE = '[[rule]]\ndirective = "deny"\n'
EVERY_CONDITION = """\
protocols = "postgres"\nusers = "u{0}"\nnetworks = "::1"\ndatabases = "d"\napplications = "a"
agent = true\nfrom = 2027-01-01\ndays = "mon"\ntimezone = "UTC"\n"""


def filled(piece, start="", end=""):
    """As many numbered pieces as fit in a policy."""
    count = (MAX_BYTES - len(start + end)) // len(piece.format(999_999))
    return start + "".join(map(piece.format, range(count))) + end


POLICIES = {
    "rules": (filled(RULE + 'users = "u{0}-*"\n'), "ok"),
    "rules with every condition": (filled(RULE + EVERY_CONDITION), "ok"),
    "rules never reached": (filled(RULE), "never reached"),
    "names": (filled('"u{0}", ', RULE + "users = [", "]"), "ok"),
    "a long name": (filled("*a", RULE + 'users = "', 'b"'), "over 2000 characters"),
    "wildcards that could backtrack": (f'{RULE}users = "{"*a" * 900}b"', "ok"),
    "unknown keys": (filled("key{0} = 1\n"), "unknown key"),
    "unknown zones": (filled(RULE + 'timezone = "Mars/{0}"\n'), "not a time zone"),
    "a long key": (filled("a", "", " = 1"), "unknown key"),
    "spaces": (filled(" ", RULE + 'days = "a', 'b"'), "over 2000 characters"),
    "nested lists": (filled("[", "a = "), "too deeply"),
    "nested keys": (filled("a.", "", "a = 1"), "too deeply"),
    "nested tables": (filled("a.", "[", "a]"), "too deeply"),
    "too much": ("#" * 100 * MAX_BYTES, "over the limit"),
}


@pytest.mark.parametrize("name", POLICIES)
def test_policy(tmp_path, name):
    text, said = POLICIES[name]
    (file := tmp_path / "policy.toml").write_text(text)
    done = capped(*DOORSIGN, "policy", "check", file, megabytes=256)
    assert said in done.stdout + done.stderr
    if done.returncode == 0:
        capped(*DOORSIGN, "policy", "explain", file, "--user", "a" * 60, megabytes=256, seconds=10)


@pytest.mark.parametrize(
    ("piece", "megabytes"),
    [("x", 1000), ("\\", 100), ("\x1b[", 20), ("RECUSE", 3), ("RECUSE/0.3 warn; a=b ", 3)],
)
def test_scan_of_one_endless_line(tmp_path, piece, megabytes):
    with (tmp_path / "text").open("w") as file:
        for _ in range(megabytes):
            file.write(piece * (1_000_000 // len(piece)))
        file.write("\nRECUSE/0.3 halt")
    done = capped(*DOORSIGN, "scan", file.name, megabytes=40, seconds=10)
    (tmp_path / "text").unlink()
    assert done.stdout.endswith("in force: halt\n")
