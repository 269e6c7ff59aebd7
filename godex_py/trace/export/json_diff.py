"""Where two JSON values differ."""

import json
from collections.abc import Iterator
from itertools import zip_longest
from os.path import commonprefix
from typing import Any

from msgspec import Struct

_ABSENT = object()
_BEFORE, _AFTER = 30, 90  # characters shown around the first that differs


class Difference(Struct):
    path: str
    old: str
    new: str


def differences(old: Any, new: Any, path: str) -> Iterator[Difference]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from differences(old.get(key, _ABSENT), new.get(key, _ABSENT), f"{path}.{key}")
        if old.keys() == new.keys() and list(old) != list(new):  # a provider's cache sees the order
            yield _excerpts(f"{path} (order of keys)", list(old), list(new))
    elif isinstance(old, list) and isinstance(new, list):
        for index, (one, other) in enumerate(zip_longest(old, new, fillvalue=_ABSENT)):
            yield from differences(one, other, f"{path}[{index}]")
    elif old != new:
        yield _excerpts(path, old, new)


def _excerpts(path: str, old: Any, new: Any) -> Difference:
    texts = ["(nothing)" if value is _ABSENT else json.dumps(value, ensure_ascii=False) for value in (old, new)]
    shared = len(commonprefix(texts))  # noqa: RUF071  (characters are what is compared)
    start, end = max(shared - _BEFORE, 0), shared + _AFTER
    return Difference(path, *("..." * bool(start) + text[start:end] + "..." * (len(text) > end) for text in texts))
