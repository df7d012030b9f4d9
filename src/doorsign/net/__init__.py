"""Asking a server that owes us nothing: every step is bounded in size and in time.

`dial` makes the connection, `http` makes one GET on it, and `reply` reads the answer's signals.
"""
