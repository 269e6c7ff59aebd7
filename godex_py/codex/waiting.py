"""Tells whether one of Codex's calls waits for something, so that to repeat it is no loop.

Time alone does not show that, since a slow test run can be repeated in vain. Nor do words alone, since a command that
is meant to wait may fail at once. So a call must both say that it waits and, if its result gives a time, have taken it.
"""

import re
from typing import Any

import msgspec

from godex_py.protocol.json_text import JSON_ERRORS

_COMMAND_TOOLS = ("exec", "exec_command", "shell", "shell_command")
_SHORTEST_WAIT = 0.5  # seconds; under 1, since Codex's clock may start after the command has

_WALL_TIME = re.compile(r"(?:Wall time|wall_time_seconds|duration_seconds)\W{1,8}(\d+(?:\.\d+)?)")
_STILL_RUNNING = re.compile(r"^(?:Process running with session ID|Script running with cell ID)", re.MULTILINE)
_TYPES_TEXT = re.compile(r'"chars": "(?!(?:\\[nr]| )*")')  # more than Enter, which some models press to poll

# A word of a name such as `browser_wait_for`, `waitFor` or `pollJob`.
_WAITING_NAME = re.compile(r"(?:(?<![a-zA-Z])(?:a?wait|sleep|poll|watch)|Wait|Sleep|Poll|Watch)(?![a-z])")
_SCRIPT_CALL = re.compile(r"\btools\.(\w+)")
# A command whose arguments are only text to find or print, or the names of tests.
_COMMAND_WITH_TEXT = re.compile(
    r"""
    (?<![\w./-]) (?: rg | [ef]?grep | sed | awk | echo | printf | cat | find | git | Select-String | pytest
                   | (?:cargo|go|npm|pnpm|yarn)\ test )
    \ (?: '[^'\n]*' | "[^"\n]*" | [^;&|\n] )*
    """,
    re.VERBOSE,
)
_WAITING_COMMAND = re.compile(
    r"""
      (?<![\w./=-]) (?:--)? (?: wait | watch | follow | wait-\w+ | inotifywait ) (?![\w./])
    | \b sleep \b | \b setTimeout \( | \b timeout\ /t \b | \b rollout\ status \b | /wait-for
    | \b (?:tail|logs|journalctl) \b [^;&|\n]{0,200} \ -f \b
    """,
    re.VERBOSE | re.IGNORECASE,
)


def is_waiting(tool: str, arguments: str, result: str) -> bool:
    """Whether a call waits for a command, a sub-agent or an event. A poll of a command that has gone is not waiting."""
    if tool in ("wait_agent", "sleep"):
        return True
    if tool == "write_stdin" or (tool == "wait" and "cell_id" in arguments):  # an MCP server may have a `wait` too
        return bool(_STILL_RUNNING.search(result)) and not _TYPES_TEXT.search(arguments)
    if tool == "exec" and "tools.write_stdin" in arguments:  # code mode, where the script chooses what is printed
        return not result.startswith("Script failed")
    wall_time = _WALL_TIME.search(result)
    if wall_time and float(wall_time[1]) < _SHORTEST_WAIT:
        return False
    if tool not in _COMMAND_TOOLS:
        return bool(_WAITING_NAME.search(tool))
    command = _command_in(arguments)
    if any(map(_WAITING_NAME.search, _SCRIPT_CALL.findall(command))):
        return True
    return bool(_WAITING_COMMAND.search(_COMMAND_WITH_TEXT.sub("", command)))


def _command_in(arguments: str) -> str:
    """The command line or script in a call's arguments, without such fields as its folder and its justification."""
    try:
        command: Any = msgspec.json.decode(arguments)
    except JSON_ERRORS:
        return arguments
    if isinstance(command, dict):
        command = command.get("cmd") or command.get("command") or command.get("commands") or list(command.values())
    return " ".join(map(str, command)) if isinstance(command, list) else str(command)
