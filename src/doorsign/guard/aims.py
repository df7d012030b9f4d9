"""Which of a call's targets are under a security test."""

import re
from collections.abc import Callable, Mapping

from doorsign.commands.reach import Aim, Contact, Reach
from doorsign.guard import subjects, tools
from doorsign.target import Target


def of_declared_test(
    tool: str, arguments: Mapping[str, object], reach: Reach, is_direct: Callable[[Contact], bool]
) -> list[Aim]:
    """In a session that is declared one, every HTTP contact is, and each URL given to a program."""
    if tools.name_words(tool)[-1:] == ["classify"] and [*arguments] == ["url"]:
        return []  # our own MCP tool, which only looks
    aims = [_aim(tool, each.target, is_direct(each)) for each in reach.contacts]
    for text in reach.unclear if reach.programs or reach.tests else ():
        if not text.startswith("doorsign "):
            sites = map(subjects.target, re.findall(subjects.URLS, text))
            aims += [_aim(tool, site, is_direct(Contact(site))) for site in sites if site]
    web = [aim for aim in aims if aim.scheme in ("http", "https")]
    return web + [Aim(tool)] * reach.astray


def _aim(tool: str, site: Target, direct: bool) -> Aim:
    host = site.host.removesuffix(".")
    return Aim(tool, host, site.port, site.scheme, direct, path=f"/{site.section}")
