"""Finds the thread that a command line resumes or forks, so that it can go on with its own model.

Codex does not see to that. `fork` and `exec resume` always take the model from the settings, and `resume` does so
whenever a provider is chosen on the command line, as ours is. With a gateway, another model can be another vendor.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from godex_py.codex.app_server import app_server
from godex_py.codex.choices import Choices
from godex_py.codex.installation import CodexError
from godex_py.codex.threads import INTERACTIVE_SOURCES, USER_SOURCES, Thread, last_thread, named_thread, read_thread

_OPTION_WITH_VALUE = re.compile(
    r"-[aCcimops]|--(add-dir|ask-for-approval|cd|color|config|cyber-access-program|disable|enable|image|local-provider"
    r"|model|output-last-message|output-schema|profile|remote-auth-token-env|sandbox|thread-source)"
)
_THREAD_ID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
_LAST = "--last"
_ALL_FOLDERS = "--all"
_ALL_SOURCES = "--include-non-interactive"


class Resumption(Struct):
    """A command line with `resume` or `fork`, taken apart."""

    before: list[str]
    command: str
    target: str | None  # a thread's id or name
    selectors: list[str]  # the options that say where to look for the thread
    after: list[str]
    is_interactive: bool

    def arguments_for(self, thread: Thread | None) -> list[str]:
        """The command line with the thread named by its id, so that Codex cannot open another than we found."""
        if thread:
            return [*self.before, self.command, thread.id, *self.after]
        if self.is_interactive:
            return [*self.before, *self.after]  # a new thread
        return [*self.before, self.command, *self.selectors, *self.after]  # which `exec` starts by itself


def parse_resumption(arguments: Sequence[str]) -> Resumption | None:
    """None if the command line continues no thread of this machine."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    if any(word.partition("=")[0] == "--remote" for word in arguments[:end]):
        return None
    positions = _positionals(arguments[:end])
    is_interactive = not positions or arguments[positions[0]] not in ("exec", "e")
    if not is_interactive:
        positions.pop(0)
    if not positions or arguments[positions[0]] not in ("resume", "fork"):
        return None
    at, *operands = [*positions, *range(end + 1, len(arguments))]
    taken = [index for index in range(at, end) if arguments[index] in (_LAST, _ALL_FOLDERS, _ALL_SOURCES)]
    selectors = [arguments[index] for index in taken]
    target = None
    if operands and _LAST not in selectors:  # after --last, the first operand is the prompt
        target = arguments[operands[0]]
        taken.append(operands[0])
    after = [word for index, word in enumerate(arguments) if index > at and index not in taken]
    return Resumption(list(arguments[:at]), arguments[at], target, selectors, after, is_interactive)


def _positionals(words: Sequence[str]) -> list[int]:
    """The indexes of the words that are neither options nor their values."""
    positions = []
    for index, word in enumerate(words):
        is_value = index > 0 and _OPTION_WITH_VALUE.fullmatch(words[index - 1])
        if not (is_value or word.startswith("-")):
            positions.append(index)
    return positions


def find_thread(
    resumption: Resumption, chosen: Choices, codex: Path, options: Sequence[str], environ: Mapping[str, str]
) -> Thread | None:
    """The thread to continue, or None if a new one is to start. `options` are ours, which select the provider."""
    options = [*options, *(word for override in chosen.overrides for word in ("-c", override))]
    selectors, target = resumption.selectors, resumption.target
    folder = None if _ALL_FOLDERS in selectors else chosen.folder
    if target is None and _LAST not in selectors:
        if resumption.is_interactive:
            from godex_py.codex.picker import pick_thread  # only here, as its WebSocket server is slow to import

            words = [resumption.command, *selectors, "--cd", str(chosen.folder)]
            target = pick_thread(codex, options, words, environ)
        if target is None:
            return None

    with app_server(codex, options, environ) as server:
        server.initialize()
        if target is None:
            only_interactive = resumption.is_interactive and _ALL_SOURCES not in selectors
            return last_thread(server, folder, INTERACTIVE_SOURCES if only_interactive else USER_SOURCES)
        if _THREAD_ID.fullmatch(target):
            return read_thread(server, target)
        if resumption.is_interactive or resumption.command == "fork":  # these find a name in any folder
            folder = None
        if thread := named_thread(server, folder, target):
            return thread
    where = f" in this folder; {_ALL_FOLDERS} looks in every folder" if folder else ""
    raise CodexError(f"Codex has no thread named {target}{where}")
