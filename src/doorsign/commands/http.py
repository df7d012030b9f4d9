"""curl, wget and HTTPie."""

import re
from collections.abc import Mapping
from itertools import product

from doorsign.commands import names
from doorsign.commands.context import Context, url
from doorsign.commands.options import Options
from doorsign.commands.reach import UNKNOWN, Prints, UnclearError
from doorsign.target import Target

_CURL = (
    "url header data data-raw data-binary data-ascii data-urlencode json form form-string request"
    " output output-dir user user-agent referer cookie cookie-jar proxy proxy-user proxy-header"
    " preproxy socks5 socks5-hostname noproxy cacert capath cert key cert-type key-type pass"
    " max-time connect-timeout retry retry-delay retry-max-time max-redirs max-filesize limit-rate"
    " write-out upload-file dump-header resolve connect-to unix-socket interface range config"
    " oauth2-bearer aws-sigv4 url-query variable trace trace-ascii stderr netrc-file proto ciphers"
    " tls-max continue-at time-cond speed-limit speed-time keepalive-time pinnedpubkey"
)
_WGET = (
    "output-document output-file directory-prefix header user password http-user http-password"
    " post-data post-file body-data method timeout tries wait user-agent referer input-file"
    " ca-certificate load-cookies save-cookies level accept reject limit-rate execute"
)
_HTTPIE = "auth auth-type output print session verify cert timeout proxy style pretty raw"
_DETOURS = ("x", "proxy", "socks5", "socks5-hostname", "resolve", "connect-to")
_SET = re.compile(r"\{([^{}]*,[^{}]*)\}")  # curl's own, which the shell left alone


def read(name: str, arguments: list[str], context: Context) -> None:
    scheme = "https" if name in ("https", "xhs") else "http"
    if name == "curl":
        options = Options(arguments, "AbcCdDeEFHKmoPQrtTuUwxXyYz", _CURL)
        places = [each for word in options.operands + options.all("url") for each in _sets(word)]
        headers = options.has("i", "I", "v", "D", "include", "show-headers", "head", "verbose")
        headers |= options.has("dump-header") or "%header" in options.last("w", "write-out")
        written, listed = options.all("o", "output", "D", "dump-header"), options.all("K", "config")
    elif name == "wget":
        options = Options(arguments, "OoaPtTwUeiBlARDXIQn", _WGET)
        places, headers = options.operands, options.has("S", "server-response", "d", "debug")
        written, listed = options.all("O", "output-document"), options.all("i", "input-file")
    else:
        options = Options(arguments, "aAops", _HTTPIE)
        place = options.operand(options.operand(0).isupper())  # after the method
        places = [re.sub(r"^:(?=/|$)|^(?=:\d)", "localhost", place)] if place else []
        headers = options.has("h", "v", "headers", "verbose") or "h" in options.last("p", "print")
        written, listed = options.all("o", "output"), []
    context.reach.changed.update({context.path(file): None for file in written})
    context.reach.astray |= options.has(*_DETOURS, "unix-socket") and name != "wget"
    context.reach.astray |= any(map(names.sets_host, arguments))
    if options.has("unix-socket"):
        raise UnclearError
    context.reach.unclear += options.all("resolve", "connect-to")
    context.reach.unclear += [context.read(file) or "" for file in listed]
    unclear = bool(listed)
    if any("://" in place for place in places):  # a bare word is then the value of some option
        places = [place for place in places if re.search(r"://|[a-z]\.[a-z]|\w:\d|\ufffc", place)]
    context.reach.header_objects += len(places) * (
        "%{header_json}" in options.last("w", "write-out")
    )
    for place in places:
        try:
            whole = place if "://" in place else f"{scheme}://{place}"
            contact(whole, "response" if headers else "page", context, not options.has(*_DETOURS))
        except UnclearError:
            unclear = True
    if unclear:
        context.reach.astray = True
        raise UnclearError


def _sets(word: str) -> list[str]:
    parts = _SET.split(word, maxsplit=2)
    choices = [part.split(",") if at % 2 else [part] for at, part in enumerate(parts)]
    return ["".join(choice) for choice in product(*choices)]


def contact(address: str, prints: Prints, context: Context, direct: bool = True) -> None:
    if address.startswith("file:"):
        context.reach.quotes = True
        return
    target = url(address)
    if UNKNOWN in target.section:
        context.reach.vague = True
    context.contact(target, prints, direct and not is_proxied(target, context.env))


def is_proxied(target: Target, env: Mapping[str, str]) -> bool:
    proxies = (f"{target.scheme}_proxy", "all_proxy")
    return not target.is_local and any(env.get(name) or env.get(name.upper()) for name in proxies)
