"""Masks keys that a plain search misses: those that a model streams in several pieces, or spells with JSON escapes."""

import json
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from os.path import commonprefix
from typing import Any

from msgspec import Struct

from godex_py.trace.query.reader import parse_json
from godex_py.util.secrets import MASK

# Members that each event repeats. They are never streamed, and leaving them out saves most of the work.
_ENVELOPE = frozenset(("type", "id", "item_id", "object", "model", "role", "system_fingerprint"))
_INDEXES = ("index", "output_index")  # these keep apart the pieces of parallel calls

_ESCAPE = re.compile(r"\\u(00[2-7][0-9a-fA-F])")  # of a printable ASCII character, as keys have no others

_Path = tuple[str, ...]


class _Piece(Struct, gc=False):
    """A string in an event."""

    event: int
    position: int  # among the strings of that event
    text: str
    is_changed: bool = False

    def change(self, text: str) -> None:
        self.text, self.is_changed = text, True


class KeyMasker:
    """A filter that replaces the given keys in a text, or across the events of a stream."""

    def __init__(self, keys: Iterable[str]) -> None:
        self._keys = sorted(keys, key=len, reverse=True)  # longest first, in case one holds another

    def text(self, text: str) -> str:
        for pattern in self._patterns_for(text):
            text = pattern.sub(MASK, text)
        return text

    def stream(self, events: list[str]) -> list[str]:
        """The events of one stream, with every key masked that their pieces would give when joined.

        The mask stands in the piece where the key begins, so the pieces still add up to the masked whole text.
        Events that hold no part of a key stay as they are, byte for byte.
        """
        masked = events.copy()
        # A text goes on at the same path, or under the same name in another block.
        texts: dict[_Path | str, list[_Piece]] = defaultdict(list)
        for number, event in enumerate(events):
            document = parse_json(event)
            if isinstance(document, str):
                masked[number] = self.text(event)
            for position, (path, holder, place) in enumerate(_strings(document, ())):
                piece = _Piece(number, position, holder[place])
                texts[path].append(piece)
                texts["".join(path[-1:])].append(piece)

        changes: dict[int, dict[int, str]] = defaultdict(dict)
        for pieces in texts.values():
            for pattern in self._patterns_for("".join(piece.text for piece in pieces)):
                self._mask_joined(pieces, pattern)
            self._mask_repeated(pieces)
            for piece in pieces:
                if piece.is_changed:
                    changes[piece.event][piece.position] = piece.text
        for number, new_texts in changes.items():
            masked[number] = _rewritten(events[number], new_texts)
        return masked

    def _patterns_for(self, text: str) -> list[re.Pattern[str]]:
        """One for each key that the text holds. A plain search comes first, as patterns keep the event loop waiting."""
        unescaped = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text).replace("\\", "")
        keys = [key for key in self._keys if key in text or key.replace("\\", "") in unescaped]
        return [re.compile("".join(map(_in_any_spelling, key))) for key in keys]

    def _mask_joined(self, pieces: list[_Piece], pattern: re.Pattern[str]) -> None:
        texts = [piece.text for piece in pieces]
        starts = [0, *accumulate(map(len, texts))]
        # From the last key to the first, so that a change does not move what is still to be changed.
        for found in reversed([*pattern.finditer("".join(texts))]):
            first, last = bisect_right(starts, found.start()) - 1, bisect_right(starts, found.end() - 1) - 1
            for index in range(first, last + 1):
                piece = pieces[index]
                before = piece.text[: found.start() - starts[index]] + MASK if index == first else ""
                after = piece.text[found.end() - starts[index] :] if index == last else ""
                piece.change(before + after)

    def _mask_repeated(self, pieces: list[_Piece]) -> None:
        """Some hosts send the whole text so far in each event. Those before the mask end in a part of the key."""
        for later, earlier in pairwise(reversed(pieces)):
            if MASK not in later.text:
                continue
            shared = len(commonprefix([earlier.text, later.text]))  # noqa: RUF071  (characters are what is compared)
            rest = earlier.text[shared:]
            if rest and later.text.startswith(MASK, shared) and any(key.startswith(rest) for key in self._keys):
                earlier.change(earlier.text[:shared] + MASK)


def _in_any_spelling(character: str) -> str:
    """A pattern for the character itself or a JSON escape of it, also in JSON that is nested in JSON strings."""
    plain = rf"\\{{0,7}}{re.escape(character)}" if character in '/"\\' else re.escape(character)
    return rf"(?:{plain}|\\{{1,8}}u(?i:{ord(character):04x}))"


def _strings(node: Any, path: _Path) -> Iterator[tuple[_Path, Any, Any]]:
    """For each string: the names that lead to it, the object or list that holds it, and its place in that."""
    if isinstance(node, dict):
        for name in _INDEXES:
            if name in node:
                path = (*path, str(node[name]))
        for name, value in node.items():
            if isinstance(value, dict | list):
                yield from _strings(value, (*path, name))
            elif value and isinstance(value, str) and name not in _ENVELOPE:
                yield (*path, name), node, name
    elif isinstance(node, list):
        for index, value in enumerate(node):
            if isinstance(value, str):
                yield path, node, index
            else:
                yield from _strings(value, path)


def _rewritten(event: str, new_texts: dict[int, str]) -> str:
    document = json.loads(event)
    for position, (_, holder, place) in enumerate([*_strings(document, ())]):
        holder[place] = new_texts.get(position, holder[place])
    text = json.dumps(document, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace").decode()  # half a surrogate pair becomes an escape again
