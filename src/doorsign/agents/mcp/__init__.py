"""A relay between an MCP client and its server, with the guard in the middle.

`relay`, `binding`, `messages`, `session` and `sse` hold no pipe or socket. `client` is the side
that faces the client. `stdio` and `http`, with its `endpoint`, are the two ways to a server.
"""
