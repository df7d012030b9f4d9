"""The HTTP door: middleware for Python applications, and configuration for the servers in front."""

from doorsign.doors.http.asgi import ASGIMiddleware
from doorsign.doors.http.marking import HEADER
from doorsign.doors.http.wsgi import WSGIMiddleware

__all__ = ["HEADER", "ASGIMiddleware", "WSGIMiddleware"]
