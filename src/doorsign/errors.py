"""The one exception that doorsign raises on purpose."""


class DoorsignError(ValueError):
    """Bad input or an unusable set-up. The message names the cause and what to try."""
