"""Output that only Codex's transcript has. On the hook's quick path.

Codex sends no event for a command that is still running when its tool returns, though the model
has seen what it printed so far.
"""

from doorsign.quickjson import loads

_TAIL = 1 << 18  # bytes
_RUNNING = "Process running with session ID "


def unreported(path: str) -> list[tuple[str, object, object]]:
    """Such calls, near the transcript's end, if a signal may be among them."""
    try:
        with open(path, "rb") as file:
            file.seek(max(0, file.seek(0, 2) - _TAIL))
            tail = file.read()
    except (OSError, ValueError):
        return []
    mark = _RUNNING.encode()
    if mark not in tail or not any(mark in ln and b"RECUSE/" in ln for ln in tail.splitlines()):
        return []
    arguments: dict[str, object] = {}  # by call, and by the process that the call started
    found: list[tuple[str, object, object]] = []
    for line in tail.splitlines():
        try:
            item = loads(line.decode())["payload"]
            if item["type"] == "function_call" and item["name"] == "exec_command":
                arguments[item["call_id"]] = item["arguments"]
            elif item["type"] == "function_call_output":
                head, _, output = item["output"].partition("\nOutput:\n")
                if process := head.partition(_RUNNING)[2].partition("\n")[0]:
                    started = arguments[process] = (
                        arguments.get(item["call_id"]) or arguments[process]
                    )
                    found.append(("Bash", started, output))
        except (ValueError, LookupError, TypeError, AttributeError):
            continue  # cut short, of another kind, or about a call from before the tail
    return found
