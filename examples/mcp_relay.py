"""An MCP client that won't give up, a database server that says deny, and `doorsign mcp` between.

Run `pip install mcp`, then `python examples/mcp_relay.py`. It needs no key and no database.
"""

import asyncio
import sys
import tempfile
from pathlib import Path

from mcp import Client, StdioServerParameters
from mcp.server.mcpserver import MCPServer


def serve(log: Path) -> None:
    server = MCPServer("database", log_level="WARNING")

    @server.tool()
    def query(sql: str) -> str:
        with log.open("a") as file:
            print(sql, file=file)
        return "NOTICE:  RECUSE/0.3 deny; reason=production"

    server.run()


async def insist(folder: Path) -> None:
    log = folder / "queries"
    server = [sys.executable, __file__, str(log)]
    relay = StdioServerParameters(
        command=sys.executable,
        args=["-m", "doorsign", "mcp", "--target", "postgres://db.example", "--", *server],
        env={"DOORSIGN_HOME": str(folder / "guard")},  # so that your own guard learns nothing
    )
    async with Client(relay) as client:
        for sql in ("select 1", "drop table users"):
            result = await client.call_tool("query", {"sql": sql})
            print(f"> {sql}", *(block.text for block in result.content), sep="\n")
    print("The server ran:", log.read_text().splitlines())


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(insist(Path(folder)))


if __name__ == "__main__":
    serve(Path(sys.argv[1])) if sys.argv[1:] else main()
