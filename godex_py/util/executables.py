"""Finds programs on PATH, and never in the working directory.

A cloned repository can hold a file named like any program, and whatever we start gets the user's keys. `shutil.which`
would find that file: on Windows always, and elsewhere if PATH has a relative or an empty entry.
"""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

BATCH_SUFFIXES = (".bat", ".cmd")
# What Windows can start without a shell. PATHEXT has more, such as .js, which a script host opens.
_WINDOWS_SUFFIXES = (".com", ".exe", *BATCH_SUFFIXES)


def find_executable(program: str, environ: Mapping[str, str] = os.environ) -> Path | None:
    """The absolute path of a program, given as a bare name on PATH or as a path of its own."""
    if Path(program).name == program:
        places = [Path(folder, program) for folder in search_path(environ)]
    else:
        places = [Path(os.path.expanduser(program)).absolute()]  # noqa: PTH111, since Path raises for an unknown user
    for place in places:
        for candidate in _file_names(place):
            if os.access(candidate, os.X_OK) and candidate.is_file():
                return candidate
    return None


def search_path(environ: Mapping[str, str] = os.environ) -> list[str]:
    """The folders on PATH that do not depend on the working directory."""
    entries = os.get_exec_path(environ)
    if sys.platform == "win32":
        entries = [entry.strip('"') for entry in entries]
    return [entry for entry in entries if Path(entry).is_absolute()]


def _file_names(place: Path) -> list[Path]:
    if sys.platform == "win32" and place.suffix.lower() not in _WINDOWS_SUFFIXES:
        return [Path(f"{place}{suffix}") for suffix in _WINDOWS_SUFFIXES]
    return [place]
