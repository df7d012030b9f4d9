"""The same small site in each framework. `door()` wraps it as the docs say, if there is a POLICY.

/ says ok, /boom raises, /cached may be shared for a minute, and /stream counts until GATE exists.
"""

import asyncio
import os
import time

CACHED = {"Cache-Control": "public, max-age=60, s-maxage=600", "CDN-Cache-Control": "max-age=600"}
FIXED = {"Recuse-Signal": "RECUSE/0.3 deny; scope=all-automation", "Cache-Control": "private"}


def floor(app, kind):
    """The least that any middleware must do to add such headers."""
    encoded = [(name.lower().encode(), value.encode()) for name, value in FIXED.items()]

    async def asgi(scope, receive, send):
        def add(message):
            if message["type"] == "http.response.start":
                message = {**message, "headers": [*message["headers"], *encoded]}
            return send(message)

        await app(scope, receive, add)

    def wsgi(environ, start):
        return app(environ, lambda status, headers: start(status, [*headers, *FIXED.items()]))

    return asgi if kind == "ASGI" else wsgi


def door(app, kind):
    if "FLOOR" in os.environ:
        return floor(app, kind)
    if "POLICY" not in os.environ:
        return app
    import doorsign

    proxies = os.environ.get("PROXIES", "").split()
    wrap = getattr(doorsign, f"{kind}Middleware")
    return wrap(app, os.environ["POLICY"], os.environ["STATE"], trusted_proxies=proxies)


def counting():
    while not os.path.exists(os.environ["GATE"]):
        yield b"tick\n"
        time.sleep(0.02)
    yield b"done\n"


async def counting_async():
    parts = counting()
    while part := await asyncio.to_thread(next, parts, None):
        yield part


def asgi():
    async def app(scope, receive, send):
        if scope["type"] == "http":
            if scope["path"] == "/boom":
                raise RuntimeError("boom")
            headers = CACHED.items() if scope["path"] == "/cached" else ()
            encoded = [(name.encode(), value.encode()) for name, value in headers]
            await send({"type": "http.response.start", "status": 200, "headers": encoded})
            if scope["path"] == "/stream":
                async for part in counting_async():
                    await send({"type": "http.response.body", "body": part, "more_body": True})
            await send(
                {"type": "http.response.body", "body": b"" if scope["path"] == "/stream" else b"ok"}
            )

    return door(app, "ASGI")


def wsgi():
    def app(environ, start_response):  # a generator, so nothing happens until it is read
        path = environ["PATH_INFO"]
        if path == "/boom":
            raise RuntimeError("boom")
        start_response("200 OK", list(CACHED.items()) if path == "/cached" else [])
        yield from counting() if path == "/stream" else [b"ok"]

    return door(app, "WSGI")


def fastapi():
    from fastapi import FastAPI, WebSocket
    from fastapi.responses import PlainTextResponse, StreamingResponse

    app, shared = FastAPI(), PlainTextResponse("ok", headers=CACHED)

    @app.get("/")
    async def home():
        return PlainTextResponse("ok")

    @app.get("/items/{number}")
    async def item(number: int):
        return {"number": number, "name": "bolt", "sizes": [4, 6, 8]}

    @app.websocket("/socket")
    async def echo(socket: WebSocket):
        await socket.accept()
        async for text in socket.iter_text():
            await socket.send_text(text)

    app.get("/boom")(lambda: 1 / 0)
    app.get("/cached")(lambda: shared)
    app.get("/stream")(lambda: StreamingResponse(counting_async()))
    return door(app, "ASGI")


def flask():
    from flask import Flask

    app = Flask(__name__)
    app.add_url_rule("/", "home", lambda: "ok")
    app.add_url_rule("/items/<int:n>", "item", lambda n: {"number": n, "sizes": [4, 6, 8]})
    app.add_url_rule("/boom", "boom", lambda: 1 / 0)
    app.add_url_rule("/cached", "cached", lambda: ("ok", CACHED))
    app.add_url_rule("/stream", "stream", counting)
    app.wsgi_app = door(app.wsgi_app, "WSGI")
    return app


def _django(parts):
    from django.conf import settings
    from django.http import HttpResponse, JsonResponse, StreamingHttpResponse
    from django.urls import path

    urls = (
        path("", lambda request: HttpResponse("ok")),
        path("items/<int:n>", lambda request, n: JsonResponse({"number": n, "sizes": [4, 6, 8]})),
        path("boom", lambda request: 1 / 0),
        path("cached", lambda request: HttpResponse("ok", headers=CACHED)),
        path("stream", lambda request: StreamingHttpResponse(parts())),
    )
    root = type("urls", (), {"urlpatterns": urls})
    common = ["django.middleware.common.CommonMiddleware"]
    settings.configure(ROOT_URLCONF=root, ALLOWED_HOSTS=["*"], SECRET_KEY="t", MIDDLEWARE=common)


def django_wsgi():
    from django.core.wsgi import get_wsgi_application

    _django(counting)
    return door(get_wsgi_application(), "WSGI")


def django_asgi():
    from django.core.asgi import get_asgi_application

    _django(counting_async)
    return door(get_asgi_application(), "ASGI")
