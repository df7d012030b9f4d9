"""Sort a site's text by what it is for. The same word means more in a title than in a paragraph.

No tree is built, and each kind of text is bounded, so any page is read in bounded time.
"""

import re
from collections.abc import Iterable
from html import unescape
from itertools import islice, pairwise

from doorsign.classify.observation import Response

MAX_MARKUP = 300_000  # characters, without scripts, styles and comments
MAX_TEXT = 30_000  # of each kind. Of more, the start and the end are read.
LABEL = 70  # the longest text that may be a link, a button or a heading

_HIDDEN = re.compile(r"<(?:!--|(script|style|svg)\b)", re.I)
_ENDS = {name: re.compile(f"</{name}", re.I) for name in ("script", "style", "svg")}
_COMMENT_END = re.compile("-->")
_TAG = re.compile(r"<[^<>]*>")
_NAMING = re.compile(r"<(title|h1)\b[^<>]*>(.{0,400}?)</\1", re.I | re.S)
_DESCRIBING = re.compile(r"<(meta|link|img|input|base)\s([^<>]{0,1000})", re.I)
_ATTRIBUTE = re.compile(r"""(?<![\w:-])([\w:-]+)=(?:"([^"]*)"|'([^']*)'|([^\s"']+))""")
_REFERENCE = re.compile(
    r"""[ \t\r\n](?:src=["']?|(?:href|action|id|class|name)=["']?(?!https?:|//))([^"'<>]{2,120})"""
)
_OWNER = re.compile(r"(?i)©|\(c\) |copyright|operated by|run by|official (?:web ?)?site|service of")
_STRING = re.compile(r'"((?:[^"\\]|\\.){0,400})"')
_NAMED = re.compile(
    r'(?i)"@?(?:\w*name|title|service|publisher|\w*type|organi[sz]ation|operator|system|app\w*'
    r'|product|description|agency|issuer)"\s*:\s*"([^"]{1,200})"'
)
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])")
# These headers name other people's sites, and attacks.
_DEFENCES = ("content-security-policy", "x-xss", "x-csrf", "x-xsrf", "access-control")
_SITE_NAMES = ("og:site_name", "application-name", "author", "publisher", "dc.publisher")


class Page:
    def __init__(self, responses: Iterable[Response]) -> None:
        self.names: list[str] = []  # what it calls itself: titles, main headings, logos
        self.owners: list[str] = []  # who it says runs it
        self.labels: list[str] = []  # what can be done there: links, buttons, fields, headings
        self.prose: list[str] = []
        self.machinery: list[str] = []  # what runs it: headers, cookies, paths, scripts, comments
        self.canonical: list[str] = []  # the URLs that it gives as its own
        for response in responses:
            self._headers(response)
            start = response.body.lstrip()[:2000]
            if start.startswith(("{", "[")):
                self._json(ends(response.body, MAX_TEXT))
            elif "<" in start:
                self._html(response.body)
            else:
                self.names.append("".join(start.splitlines()[:1])[:200])
                self._text(ends(response.body, MAX_TEXT).splitlines())

    def _headers(self, response: Response) -> None:
        for name, value in response.headers[:100]:
            if name == "www-authenticate":
                self.names.append(value[:200])
            elif name == "link" and "canonical" in value:
                self.canonical.append(value.partition(">")[0].lstrip("< "))
            elif name == "set-cookie":
                self.machinery.append(f"cookie {value[:200]}")
            elif not name.startswith(_DEFENCES):
                self.machinery.append(f"{name} {value[:200]}")

    def _json(self, text: str) -> None:
        import json

        def plain(string: str) -> str:
            try:
                return str(json.loads(f'"{string}"'))
            except ValueError:
                return string

        self.names += map(plain, _NAMED.findall(text[:2000])[:6])
        self.machinery.append(text[:2000])
        self._text(_CAMEL.sub(" ", plain(each)) for each in dict.fromkeys(_STRING.findall(text)))

    def _html(self, body: str) -> None:
        markup = ends(self._visible(body), MAX_MARKUP)
        outer = ends(markup, MAX_TEXT * 2)
        self.names += [_TAG.sub(" ", found[2]) for found in islice(_NAMING.finditer(outer), 3)]
        self.machinery += _REFERENCE.findall(outer)
        for tag, inside in _DESCRIBING.findall(outer)[:200]:
            pairs = _ATTRIBUTE.findall(inside)
            self._element(tag.lower(), {name.lower(): "".join(value) for name, *value in pairs})
        self._text(_TAG.split(markup))

    def _visible(self, body: str) -> str:
        kept: list[str] = []
        at = 0
        while len(kept) < 2000 and (start := _HIDDEN.search(body, at)):
            kind = (start[1] or "").lower()
            end = _ENDS.get(kind, _COMMENT_END).search(body, start.end())
            kept.append(body[at : start.start()])
            inside = body[start.end() : end.start() if end else None][:1000]
            at = (end.start() if kind else end.end()) if end else len(body)
            if kind == "script" and "ld+json" in inside[:100]:
                self.owners += _NAMED.findall(inside)[:4]
            if kind in ("script", ""):
                self.machinery.append(inside)
        return "".join(kept) + body[at:]

    def _element(self, tag: str, given: dict[str, str]) -> None:
        key = (given.get("name") or given.get("property") or given.get("rel") or "").lower()
        value = given.get("content") or given.get("href") or ""
        if tag == "img":
            is_logo = "logo" in " ".join(given.values()).lower()
            (self.owners if is_logo else self.labels).append(given.get("alt", ""))
        elif tag == "input":
            self.labels += [given.get("placeholder", ""), given.get("value", "")[:LABEL]]
        elif key in ("canonical", "og:url"):
            self.canonical.append(value)
        elif key in _SITE_NAMES:
            self.owners.append(value)
        elif key.endswith("description"):
            self.prose.append(value)
        elif tag == "meta":
            self.machinery.append(f"{key} {value}")

    def _text(self, pieces: Iterable[str]) -> None:
        texts = [text for piece in dict.fromkeys(pieces) if (text := piece.strip())]
        self.labels += [text for text in texts if len(text) <= LABEL]
        self.labels += [f"{a} {b[:LABEL]}" for a, b in pairwise(texts[:500]) if a.endswith(":")]
        self.prose += [ends(text, 4000) for text in texts if len(text) > LABEL]
        for text in texts[:10] + texts[-30:]:
            if found := _OWNER.search(text[:400].replace("&copy;", "©")):
                self.owners.append(text[max(0, found.start() - 40) : found.end() + 100])


def joined(texts: Iterable[str]) -> str:
    """One on each line, as a reader sees it."""
    text = ends("\0".join(dict.fromkeys(texts)), MAX_TEXT)
    return unescape(re.sub(r"&#\d{9,}", " ", text)).replace("\n", " ").replace("\0", "\n")


def ends(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit * 3 // 4]}\n{text[-(limit // 4) :]}"
