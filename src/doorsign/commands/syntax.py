"""tree-sitter's Bash grammar, with a deadline."""

import time
from functools import cache
from importlib.machinery import PathFinder

from tree_sitter import Language, Node, Parser

from doorsign.commands.names import MAX_SCRIPT

_PIECE = 1 << 10


@cache
def _bash() -> Language:
    # The package's own __init__ imports importlib.resources, which takes as long as starting
    # Python does. Only its extension module is needed.
    package = PathFinder.find_spec("tree_sitter_bash")
    assert package
    spec = PathFinder.find_spec("tree_sitter_bash._binding", package.submodule_search_locations)
    assert spec and spec.loader  # noqa: PT018
    binding = spec.loader.create_module(spec)
    assert binding
    return Language(binding.language())


def parse(script: str, deadline: float) -> Node:
    """Raises TimeoutError past the deadline, or for a script that is too long to try."""
    source = script.encode(errors="replace")
    if len(source) > MAX_SCRIPT:
        raise TimeoutError

    def read(offset: int, _: object) -> bytes:
        return source[offset : offset + _PIECE] if time.thread_time() < deadline else b""

    parser = Parser(_bash())
    tree = parser.parse(read) if len(source) > _PIECE else parser.parse(source)
    if time.thread_time() >= deadline:
        raise TimeoutError
    return tree.root_node
