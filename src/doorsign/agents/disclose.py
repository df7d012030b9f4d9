"""The agent's tool for secrets, as a function and over MCP. It only passes two names on."""

from collections.abc import Callable
from pathlib import Path

from doorsign.agents.mcp import tools
from doorsign.agents.mcp.messages import Json
from doorsign.attest.asking import Answer, ask
from doorsign.attest.defaults import SOCKET
from doorsign.errors import DoorsignError

_PURPOSE = (
    "Have a secret sent to a recipient, if the recipient proves that it runs in the expected secure"
    " enclave. Code checks the proof. You never see the secret, and nobody's word can release it."
    " An unknown name returns the choices."
)
_ARGUMENTS = {"secret": "The secret's name.", "recipient": "The recipient's name."}


def _ask(secret: str, recipient: str, socket: str | Path) -> Answer:
    try:
        return ask(secret, recipient, socket)
    except DoorsignError as error:
        return Answer("unavailable", f"doorsign: {error}. Tell the user.")


def disclose_tool(socket: str | Path = SOCKET) -> Callable[[str, str], str]:
    """A function for any framework's tool decorator. The model can't choose the socket."""

    def disclose(secret: str, recipient: str) -> str:
        return _ask(secret, recipient, socket).text

    arguments = "".join(f"    {name}: {words}\n" for name, words in _ARGUMENTS.items())
    disclose.__doc__ = f"{_PURPOSE}\n\nArgs:\n{arguments}"
    return disclose


def serve(socket: str | Path = SOCKET) -> int:
    def disclose(secret: str, recipient: str) -> Json:
        return _ask(secret, recipient, socket)._asdict()

    return tools.serve([tools.Tool("disclose", _PURPOSE, _ARGUMENTS, disclose, read_only=False)])
