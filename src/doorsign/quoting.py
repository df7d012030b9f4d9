"""Outside text stays text."""


def printable(text: str, limit: int = 300) -> str:
    """Made safe for one line of a terminal."""
    if not (shown := text[:limit]).isprintable():
        shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in shown)
    return shown + "..." * (len(text) > limit)
