"""What to ask a site for: the page, the front page and security.txt."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from urllib.parse import urljoin, urlsplit

from doorsign.classify.observation import Observation, Place, Response
from doorsign.errors import DoorsignError
from doorsign.net.dial import cause
from doorsign.target import Target

MAX_PAGES = 4  # redirects included. security.txt is one more request.
SECURITY_TXT = "/.well-known/security.txt"

_REFRESH = re.compile(r"""(?i)<meta\s[^<>]{0,80}?content=["']?\d+\s*;\s*url=['"]?([^"'<>\s]+)""")


def site(url: str) -> Target:
    """Without the URL's user, password and query."""
    if not url.strip().lower().startswith(("http://", "https://")):
        raise DoorsignError("write the URL as http://HOST or https://HOST")
    target = Target.parse(url)
    if not (target.host.isprintable() and " " not in target.host):
        raise DoorsignError("the URL's host or port is not valid")
    return target._replace(host=target.host.removesuffix("."), user=None)


def observe(target: Target, place: Place, timeout: float) -> Observation:
    from doorsign.classify.transport import Transport

    return visit(target, place, Transport(place.addresses, timeout).get)


def visit(target: Target, place: Place, get: Callable[[Target], Response]) -> Observation:
    """`get` may raise OSError, and may be given a path with a query."""
    pages: dict[Target, Response] = {}
    redirects: dict[Target, Target] = {}
    leaves_for: list[str] = []
    wanted = [target._replace(path=path) for path in (target.path or "/", "/")]
    here, failure, contacts = target, "", ""
    try:
        while (wanted := [each for each in wanted if each not in pages]) and len(pages) < MAX_PAGES:
            here = wanted[0]
            page = pages[here] = get(here)
            failure = failure or page.failure
            if not (location := _location(page)):
                continue
            if onward := _on_site(here, location):
                wanted = [onward, *(onward._replace(path=each.path) for each in wanted[1:])]
                if page.is_redirect:  # a page that refreshes itself has still been seen
                    redirects[here] = onward
            else:
                leaves_for.append(location)
    except OSError as error:
        failure = cause(error)
    else:
        if wanted or _has_loop(redirects):
            failure = f"its redirects take more than {MAX_PAGES} requests"
        with suppress(OSError):
            answer = get(here._replace(path=SECURITY_TXT))
            if answer.status == 200 and re.search(r"(?im)^contact:", answer.body[:8192]):
                contacts = answer.body[:8192]
    return Observation(target, place, tuple(pages.values()), contacts, tuple(leaves_for), failure)


def _has_loop(redirects: Mapping[Target, Target]) -> bool:
    underway = set(redirects)
    for _ in redirects:  # a chain with an end has no more steps than this
        underway = {redirects[each] for each in underway} & redirects.keys()
    return bool(underway)


def _location(response: Response) -> str:
    if response.is_redirect:
        return response.header("location")
    refresh = _REFRESH.search(response.body[:4096])
    return refresh[1] if refresh else ""


def _on_site(here: Target, location: str) -> Target | None:
    """Another port may be another server, so only the usual step up to HTTPS counts as this one."""
    try:
        url = urljoin(f"{here}{here.path}", location)
        onward, query = site(url), urlsplit(url).query
    except ValueError:
        return None
    steps_up = (here.port, onward.scheme, onward.port) == (80, "https", 443)
    if onward.host != here.host or not (onward.port == here.port or steps_up):
        return None
    return onward._replace(path=(onward.path or "/") + (f"?{query}" if query else ""))
