"""The result of a check, and a constructor for each level of result."""

from typing import Literal

from msgspec import Struct

Level = Literal["ok", "skipped", "warning", "problem"]


class Finding(Struct, frozen=True):
    """One result in the doctor's report. The field names are those of `godex doctor --json`."""

    level: Level  # only a problem fails the command
    subject: str  # what was checked, such as "keys" or "port"
    message: str
    fix: str | None = None  # what the user should do; every warning and problem has one


def ok(subject: str, message: str) -> Finding:
    return Finding("ok", subject, message)


def skipped(subject: str, message: str) -> Finding:
    return Finding("skipped", subject, message)


def warning(subject: str, message: str, fix: str) -> Finding:
    return Finding("warning", subject, message, fix)


def problem(subject: str, message: str, fix: str) -> Finding:
    return Finding("problem", subject, message, fix)
