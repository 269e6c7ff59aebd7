"""Finds programs on PATH, and never in the working directory.

A cloned repository can hold a file named like any program, and whatever we start gets the user's keys. `shutil.which`
would find that file: on Windows always, and elsewhere if PATH has a relative or an empty entry.
"""

import os
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

BATCH_SUFFIXES = (".bat", ".cmd")
# What Windows can start without a shell. PATHEXT has more, such as .js, which a script host opens.
_WINDOWS_SUFFIXES = (".com", ".exe", *BATCH_SUFFIXES)
_SPECIAL_TO_CMD = re.compile(r"[&|<>^%!\r\n]")


def find_executable(program: str, environ: Mapping[str, str] = os.environ) -> Path | None:
    """The absolute path of a program, given as a bare name on PATH or as a path. None if there is no such program."""
    if Path(program).name == program:
        paths = [Path(folder, program) for folder in search_path(environ)]
    else:
        paths = [Path(os.path.expanduser(program)).absolute()]  # noqa: PTH111, since Path raises for an unknown user
    for path in paths:
        for candidate in _candidate_files(path):
            if os.access(candidate, os.X_OK) and candidate.is_file():
                return candidate
    return None


def search_path(environ: Mapping[str, str] = os.environ) -> list[str]:
    """The folders on PATH that do not depend on the working directory."""
    entries = os.get_exec_path(environ)
    if sys.platform == "win32":
        entries = [entry.strip('"') for entry in entries]
    return [entry for entry in entries if Path(entry).is_absolute()]


def find_batch_metacharacter(arguments: Iterable[str]) -> str | None:
    """The first character in these arguments that Windows' shell would interpret if it ran a batch file with them."""
    found = _SPECIAL_TO_CMD.search("".join(arguments))
    return found[0] if found else None


def _candidate_files(path: Path) -> list[Path]:
    """The files that a program's path may mean. On Windows, its suffix can be left out."""
    if sys.platform == "win32" and path.suffix.lower() not in _WINDOWS_SUFFIXES:
        return [Path(f"{path}{suffix}") for suffix in _WINDOWS_SUFFIXES]
    return [path]
