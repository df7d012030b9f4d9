"""The proxy's floor: a uvloop relay that reads nothing.

It takes its own port and the server's and, for uvloop's TLS on both hops, a certificate and a key.
"""

import asyncio
import socket
import ssl
import sys

import uvloop

from doorsign import pgwire
from doorsign.tls import unverified_context


class Side(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.other, self.early = transport, None, []

    def data_received(self, data):
        self.early.append(data)

    def join(self, other):
        self.other, self.data_received = other.transport, other.transport.write
        self.transport.set_protocol(self)  # uvloop now calls `write` with no Python between
        self.other.writelines(self.early)

    def pause_writing(self):
        self.other.pause_reading()

    def resume_writing(self):
        self.other.resume_reading()

    def connection_lost(self, error):
        if self.other:
            self.other.close()


async def serve(port, upstream, *identity):
    loop, tasks, inward, outward = asyncio.get_running_loop(), set(), {}, {}
    if identity:
        inward = {"ssl": (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))}
        outward = {"ssl": unverified_context(), "server_hostname": ""}
        context.load_cert_chain(*identity)
        context.num_tickets = 0

    async def relay(near):
        if identity:
            await loop.sock_recv(near, 8)
            near.send(b"S")
        client = Side()  # with TLS, uvloop would return a protocol of its own
        await loop.connect_accepted_socket(lambda: client, near, **inward)
        far = socket.create_connection(("127.0.0.1", int(upstream)))
        far.setblocking(False)
        if identity:
            far.send(pgwire.packet(pgwire.SSL_REQUEST))
            await loop.sock_recv(far, 1)
        _, server = await loop.create_connection(Side, sock=far, **outward)
        client.join(server)
        server.join(client)

    loop.set_exception_handler(lambda *_: None)  # a client may leave at any point
    listener = socket.create_server(("127.0.0.1", int(port)))
    listener.setblocking(False)
    while True:
        tasks.add(task := loop.create_task(relay((await loop.sock_accept(listener))[0])))
        task.add_done_callback(tasks.discard)


if __name__ == "__main__":
    uvloop.run(serve(*sys.argv[1:]))
