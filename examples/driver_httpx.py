"""httpx heeds a header, and sends no second request. Needs httpx."""

import httpx
from scaffold import new_home
from scaffold.servers import http_server

from doorsign.drivers import SignalError
from doorsign.drivers.httpx import guarded


def answer(path, _):
    print(f"The server got a request for {path}")
    return {"Recuse-Signal": "RECUSE/0.3 deny; reason=production"}, "the orders"


with new_home(), http_server(answer) as site, guarded(httpx.Client()) as client:
    for path in ("/admin/orders", "/admin/users"):
        try:
            print(client.get(site + path).text)
        except SignalError as error:
            print(f"Stayed away from {error.url}: {error.signal.directive}")
