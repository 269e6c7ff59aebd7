"""Edits top-level keys of Codex's config.toml, and leaves every other byte as it is.

Nothing goes through a TOML writer, as one may regroup the tables. A key may be dotted.
"""

import re
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from godex_py.codex.installation import CodexError

# A byte order mark and an editor's schema line work only at the very top.
_HEAD = re.compile("\ufeff?(#:schema.*\n)?")
_MARK = "# added by godex setup"
_CLOSER = re.compile(r"""[]}]|"{3}|'{3}""")


def value_at(values: Any, path: Sequence[str]) -> Any:
    for name in path:
        values = values.get(name) if isinstance(values, dict) else None
    return values


def _parsed(text: str) -> dict[str, Any]:
    """Codex reads TOML 1.1. So does tomlkit, but tomllib is faster and enough for most files."""
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(text)
    import tomlkit.exceptions

    try:
        return tomlkit.parse(text).unwrap()
    except tomlkit.exceptions.TOMLKitError as error:
        raise ValueError(str(error)) from None


class SettingsFile:
    def __init__(self, text: str) -> None:
        self.text = text

    @classmethod
    def read(cls, path: Path) -> "SettingsFile":
        """A missing file is an empty one."""
        try:
            settings = cls(path.read_bytes().decode())
            settings.values()
        except FileNotFoundError:
            return cls("")
        except OSError as error:
            raise CodexError(f"{path}: cannot be read: {error.strerror}") from None
        except UnicodeDecodeError:
            raise CodexError(f"{path}: is not UTF-8 text; save it as UTF-8") from None
        except ValueError as error:
            raise CodexError(f"{path}: is not valid TOML, so mend it first: {error}") from None
        return settings

    def values(self) -> dict[str, Any]:
        return _parsed(self.text.removeprefix("\ufeff"))

    def value(self, key: str) -> Any:
        return value_at(self.values(), key.split("."))

    def spelling(self, key: str) -> str | None:
        """The value as it is written, with its quotes."""
        statement = self._statement(key)
        return statement and self.text[self._value(statement, key)]

    def put(self, key: str, spelling: str) -> None:
        if statement := self._statement(key):
            self._splice(self._value(statement, key), spelling)
        else:
            newline = "\r\n" if "\r\n" in self.text else "\n"
            self._splice(slice(self._top(), self._top()), f"{key} = {spelling}  {_MARK}{newline}")

    def remove(self, key: str) -> None:
        """A comment of the user's stays, on a line of its own."""
        if statement := self._statement(key):
            comment = self.text[self._value(statement, key).stop : statement.stop].lstrip()
            rest = comment.removeprefix(_MARK).lstrip()
            self._splice(statement, rest if not rest or rest.startswith("#") else comment)

    def _value(self, statement: slice, key: str) -> slice:
        import tomlkit

        spelling = value_at(tomlkit.parse(self.text[statement]), key.split(".")).as_string()
        start = self.text.index(spelling, self.text.index("=", statement.start))
        return slice(start, start + len(spelling))

    def _splice(self, span: slice, text: str) -> None:
        self.text = self.text[: span.start] + text + self.text[span.stop :]

    def _top(self) -> int:
        head = _HEAD.match(self.text)
        return head.end() if head else 0

    def _statement(self, key: str) -> slice | None:
        """A statement is the fewest whole lines that parse, which steps over long strings and arrays."""
        start = self._top()
        for line in re.compile(r".*\n|.+").finditer(self.text, start):
            statement = self.text[start : line.end()]
            if statement.lstrip().startswith("["):
                break
            if line.start() > start and not _CLOSER.search(line[0]):
                continue  # spares parsing a long string once for each of its lines
            with suppress(ValueError):
                if value_at(_parsed(statement), key.split(".")) is not None:
                    return slice(start, line.end())
                start = line.end()
        return None
