"""Finds the places where two JSON values differ."""

import json
from collections.abc import Iterator
from itertools import zip_longest
from os.path import commonprefix
from typing import Any

from msgspec import Struct

_ABSENT = object()
# How much of a value is shown around its first character that differs.
_CHARACTERS_BEFORE = 30
_CHARACTERS_AFTER = 90


class Difference(Struct):
    """One place where two values differ, with an excerpt of each side as JSON."""

    path: str
    old: str
    new: str


def differences(old: Any, new: Any, path: str) -> Iterator[Difference]:
    """Yield each innermost difference, and each change in the order of keys. `path` names the two values themselves."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from differences(old.get(key, _ABSENT), new.get(key, _ABSENT), f"{path}.{key}")
        if old.keys() == new.keys() and list(old) != list(new):  # a provider's cache sees the order
            yield _describe_difference(f"{path} (order of keys)", list(old), list(new))
    elif isinstance(old, list) and isinstance(new, list):
        for index, (old_element, new_element) in enumerate(zip_longest(old, new, fillvalue=_ABSENT)):
            yield from differences(old_element, new_element, f"{path}[{index}]")
    elif old != new:
        yield _describe_difference(path, old, new)


def _describe_difference(path: str, old: Any, new: Any) -> Difference:
    old_text, new_text = _format_value(old), _format_value(new)
    shared_length = len(commonprefix([old_text, new_text]))  # noqa: RUF071  (it compares characters)
    start = max(shared_length - _CHARACTERS_BEFORE, 0)
    end = shared_length + _CHARACTERS_AFTER
    return Difference(path, _excerpt(old_text, start, end), _excerpt(new_text, start, end))


def _format_value(value: Any) -> str:
    return "(nothing)" if value is _ABSENT else json.dumps(value, ensure_ascii=False)


def _excerpt(text: str, start: int, end: int) -> str:
    excerpt = text[start:end]
    if start > 0:
        excerpt = "..." + excerpt
    if len(text) > end:
        excerpt += "..."
    return excerpt
