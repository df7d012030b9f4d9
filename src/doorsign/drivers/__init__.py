"""Hear the signal through client libraries that would drop it.

Each module's `listen` gives a `Sign`. None of them imports another's library.
"""

from doorsign.drivers.sign import Sign, SignalError

__all__ = ["Sign", "SignalError"]
