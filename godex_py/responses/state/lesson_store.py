"""Keeps the lessons of recovery in a file, so that they outlast a restart and reach every worker.

The file is small, and is replaced whole. If two processes write at once one lesson may be lost, and is learnt again.
"""

import logging
import os
import threading
import time
from pathlib import Path
from typing import Literal

import anyio.to_thread
import msgspec
from msgspec import Struct

from godex_py.bridge.recovery.lessons import Lesson
from godex_py.util.files import write_atomically

LESSONS_FILE = "lessons.json"
_MAX_THREAD_LESSONS = 1000  # the oldest go first
_UNKNOWN_VERSION = (0, 0)
_log = logging.getLogger("godex")


class _File(Struct):
    format: Literal[1]
    lessons: list[Lesson]  # in the order of learning


class LessonStore:
    """The lessons that have not expired. Without a path, they are kept only in memory."""

    def __init__(self, path: Path | None, lesson_days: float) -> None:
        self._path = path
        self._lifetime_seconds = lesson_days * 86_400
        self._lessons: list[Lesson] = []
        self._by_target: dict[tuple[str, str], list[Lesson]] = {}  # by owner and target
        self._version_read: tuple[int, int] | None = None  # of the file; None while there is none
        self._writing = threading.Lock()

    def all(self) -> list[Lesson]:
        self._read_if_changed()
        return self._unexpired(self._lessons)

    def for_target(self, owner: str, target_name: str) -> list[Lesson]:
        """One owner's lessons for one target, whichever thread they hold for. This runs on every turn."""
        self._read_if_changed()
        lessons = self._by_target.get((owner, target_name))
        return self._unexpired(lessons) if lessons else []

    async def add(self, lessons: list[Lesson], superseded: list[Lesson]) -> None:
        """Keep these lessons. If the file cannot be written, they still hold until the gateway stops."""
        self._replace(_updated(self.all(), lessons, superseded))
        if self._path is None:
            return
        try:
            await anyio.to_thread.run_sync(self._update_file, self._path, lessons, superseded)
        except OSError as error:
            _log.warning("%s cannot be written, so its lessons will not outlast a restart: %s", self._path, error)
        else:
            self._version_read = _UNKNOWN_VERSION  # so that it is noticed if the file is deleted at once

    def _update_file(self, path: Path, lessons: list[Lesson], superseded: list[Lesson]) -> None:
        with self._writing:
            kept = _updated(self._unexpired(_read(path)), lessons, superseded)
            write_atomically(path, msgspec.json.encode(_File(1, kept)))

    def _read_if_changed(self) -> None:
        if self._path is None:
            return
        try:
            status = os.stat(self._path)  # noqa: PTH116 - it is several times faster than the method of `Path`
            version = status.st_ino, status.st_mtime_ns
        except OSError:
            version = None
        if version != self._version_read:
            self._version_read = version
            self._replace(_read(self._path))

    def _replace(self, lessons: list[Lesson]) -> None:
        self._lessons, self._by_target = lessons, {}
        for lesson in lessons:
            self._by_target.setdefault((lesson.owner, lesson.target), []).append(lesson)

    def _unexpired(self, lessons: list[Lesson]) -> list[Lesson]:
        oldest = time.time() - self._lifetime_seconds
        return [lesson for lesson in lessons if lesson.learnt_at > oldest]


def _read(path: Path) -> list[Lesson]:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_File).lessons
    except FileNotFoundError:
        return []
    except (OSError, ValueError, msgspec.DecodeError) as error:
        _log.warning("%s cannot be read, so its lessons will be learnt again: %s", path, error)
        return []


def _updated(earlier: list[Lesson], added: list[Lesson], superseded: list[Lesson]) -> list[Lesson]:
    lessons = [lesson for lesson in earlier if lesson not in superseded] + added
    of_threads = [lesson for lesson in lessons if lesson.conversation]
    too_old = set(of_threads[:-_MAX_THREAD_LESSONS])
    return [lesson for lesson in lessons if lesson not in too_old]
