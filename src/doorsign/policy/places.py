"""The line on which each key stands, which tomllib doesn't tell."""

import re

_TOKENS = re.compile(
    r"""
      ^[ \t]*\[\[?[ \t]*["']?(?P<table>[\w-]+)["']?[\w. -]*\]\]?(?=[ \t]*(?:\#|\r?$))
    | ^[ \t]*(?P<quote>["']?)(?P<key>[\w-][\w -]*?)(?P=quote)[ \t]*[=.]
    | "{3}(?:\\.|[^\\])*?"{3,5} | '{3}.*?'{3,5} | "(?:\\.|[^"\\])*" | '[^']*' | \#[^\n]*
    """,
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)


def lines(source: str) -> dict[tuple[int, str], int]:
    """Lines by (rule, key), in valid TOML. Rule 0 is the top level; key "" is a rule's header."""
    found: dict[tuple[int, str], int] = {}
    rules = rule = position = 0
    line = 1
    for token in _TOKENS.finditer(source):
        line += source.count("\n", position, token.start())
        position = token.start()
        if token["table"]:
            found.setdefault((0, token["table"]), line)
            rules += token["table"] == "rule"
            rule = rules if token["table"] == "rule" else -1
            found[rule, ""] = line
        elif token["key"]:
            found.setdefault((rule, token["key"]), line)
    return found
