"""What sets one program apart from the others, and how its failures are worded."""

from collections.abc import Awaitable, Callable

from msgspec import Struct

from godex_py.protocol.decisions import Decisions
from godex_py.protocol.errors import ErrorKind, GatewayError
from godex_py.providers.errors import RAISE_THE_FILE_LIMIT, classify
from godex_py.providers.programs.process import Command, Options, Site
from godex_py.providers.programs.prompt import Job
from godex_py.providers.registry.target import Target
from godex_py.util.secrets import Secrets

# For each failure of the gateway's own finding: its kind, what happened, and the fix.
_FAILURES = {
    "program_missing": (
        ErrorKind.WRONG_ADDRESS,
        "cannot be started",
        "Install it {install}, or give its path as {options}.program.",
    ),
    "too_many_open_files": (ErrorKind.UNAVAILABLE, "cannot be started", RAISE_THE_FILE_LIMIT),
    "program_busy": (ErrorKind.THROTTLED, "is busy", "Wait a moment, or raise {options}.concurrency."),
    "program_timeout": (ErrorKind.PERSISTENT, "ran out of time", "Ask for less, or raise {options}.max_seconds."),
    "program_has_tools": (
        ErrorKind.BAD_OUTPUT,
        "was stopped, as it may only chat",
        "Ask for something that needs no tool.",
    ),
    "output_too_large": (
        ErrorKind.BAD_OUTPUT,
        "printed too long a line",
        "Ask for less, or raise upstream.max_event_mb.",
    ),
    "invalid_value": (ErrorKind.REFUSED, "cannot be given this request", "Correct it."),
}
_OMISSIONS = {
    "max_output_tokens": "this program has no such setting",
    "input.input_image": "this program takes only images that come as base64 data URLs; a note is in its place",
}


class Launch(Struct):
    command: Command
    omitted: list[str] = []  # what of the job the program cannot be given


class Program(Struct, frozen=True, kw_only=True):
    """A command-line program that serves as a backend: how to run it, and what to advise when it fails."""

    name: str
    install: str
    login: str
    own_variables: tuple[str, ...] = ()  # those that say where its login is
    options: type[Options] = Options
    launch: Callable[[Site, Job], Awaitable[Launch]]
    models: Callable[[Site], Awaitable[list[str]]]

    def error(self, target: Target, code: str, words: str) -> GatewayError:
        if code not in _FAILURES:
            return self.reported(target, words)
        kind, what, fix = _FAILURES[code]
        name, quoted = target.provider.name, f" ({Secrets(target.provider.keys).mask(words)[:600]})"
        fix = fix.format(install=self.install, options=f"providers.{name}.options")
        error = GatewayError(kind, "upstream", code, f"{name} {what}{quoted}. {fix}")
        error.quoted = quoted
        return error

    def reported(
        self, target: Target, words: str, status: int | None = None, codes: tuple[str, ...] = ()
    ) -> GatewayError:
        """A failure in the program's own words."""
        error = classify(target, "upstream", status or 200, [*codes], words, f"the program {self.name} says")
        if error.kind is ErrorKind.BAD_KEY:
            message = f"{target.provider.name} is not logged in, or its login was refused (it says{error.quoted})."
            error.code, error.message = "not_logged_in", f"{message} Run {self.login}."
            error.args = (error.message,)
        return error


def note_omission(subject: str, decisions: Decisions) -> None:
    if subject in _OMISSIONS:
        decisions.dropped(subject, _OMISSIONS[subject])
