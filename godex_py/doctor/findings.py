"""What a check says."""

from typing import Literal

from msgspec import Struct

Level = Literal["ok", "skipped", "warning", "problem"]


class Finding(Struct, frozen=True):
    level: Level  # only a problem fails the command
    subject: str
    message: str
    fix: str | None = None


def ok(subject: str, message: str) -> Finding:
    return Finding("ok", subject, message)


def skipped(subject: str, message: str) -> Finding:
    return Finding("skipped", subject, message)


def warning(subject: str, message: str, fix: str) -> Finding:
    return Finding("warning", subject, message, fix)


def problem(subject: str, message: str, fix: str) -> Finding:
    return Finding("problem", subject, message, fix)
