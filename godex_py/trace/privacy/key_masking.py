"""Masks API keys that a plain search misses: those that a model streams in pieces, or writes with JSON escapes."""

import json
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from os.path import commonprefix
from typing import Any

from msgspec import Struct

from godex_py.trace.query.reader import parse_json_or_text
from godex_py.util.secrets import MASK

# Fields that each event repeats. They are never streamed, and leaving them out saves most of the work.
_REPEATED_FIELDS = frozenset(("type", "id", "item_id", "object", "model", "role", "system_fingerprint"))
_INDEX_FIELDS = ("index", "output_index")  # these keep apart the fragments of parallel calls

_ASCII_ESCAPE = re.compile(r"\\u(00[2-7][0-9a-fA-F])")  # of a printable character, as keys have no others

_Path = tuple[str, ...]  # the field names and index values that lead to a string


class _Fragment(Struct, gc=False):
    """A string in an event, which may be one piece of a streamed text."""

    event_index: int
    position: int  # among the strings of that event
    text: str
    is_changed: bool = False

    def change(self, text: str) -> None:
        self.text = text
        self.is_changed = True


class KeyMasker:
    """A filter that masks the given API keys in a text, or across the events of a stream."""

    def __init__(self, keys: Iterable[str]) -> None:
        self._keys = sorted(keys, key=len, reverse=True)  # longest first, in case one holds another

    def mask_text(self, text: str) -> str:
        """The text with every key masked, whether it is written plainly or with JSON escapes."""
        for pattern in self._patterns_for(text):
            text = pattern.sub(MASK, text)
        return text

    def mask_stream(self, events: list[str]) -> list[str]:
        """The events of one stream, with every key masked that their fragments would give when joined.

        The mask stands in the fragment where the key begins, so the fragments still add up to the masked whole text.
        Events that hold no part of a key stay as they are, byte for byte.
        """
        masked = events.copy()
        # A text goes on at the same path, or under the same field name in another block, so a fragment is in two lists.
        streamed_texts: dict[_Path | str, list[_Fragment]] = defaultdict(list)
        for event_index, event in enumerate(events):
            document = parse_json_or_text(event)
            if isinstance(document, str):
                masked[event_index] = self.mask_text(event)
            for position, (path, parent, key) in enumerate(_find_strings(document, ())):
                fragment = _Fragment(event_index, position, parent[key])
                field_name = path[-1] if path else ""
                streamed_texts[path].append(fragment)
                streamed_texts[field_name].append(fragment)

        for event_index, new_strings in self._mask_streamed_texts(streamed_texts.values()).items():
            masked[event_index] = _replace_strings(events[event_index], new_strings)
        return masked

    def _mask_streamed_texts(self, streamed_texts: Iterable[list[_Fragment]]) -> dict[int, dict[int, str]]:
        """Mask the keys in each text. Returns the changed strings, by event index and then by position."""
        changes: dict[int, dict[int, str]] = defaultdict(dict)
        for fragments in streamed_texts:
            for pattern in self._patterns_for("".join(fragment.text for fragment in fragments)):
                _mask_across_fragments(fragments, pattern)
            self._mask_partial_keys(fragments)
            for fragment in fragments:
                if fragment.is_changed:
                    changes[fragment.event_index][fragment.position] = fragment.text
        return changes

    def _patterns_for(self, text: str) -> list[re.Pattern[str]]:
        """A pattern for each key that the text holds.

        A plain search picks the keys first, since running a pattern keeps the event loop waiting.
        """
        unescaped = _ASCII_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text).replace("\\", "")
        keys = [key for key in self._keys if key in text or key.replace("\\", "") in unescaped]
        return [re.compile("".join(map(_character_pattern, key))) for key in keys]

    def _mask_partial_keys(self, fragments: list[_Fragment]) -> None:
        """Mask the beginning of a key at the end of a fragment, if the next fragment has the mask in that place.

        Some hosts send the whole text so far in each event, so the events before a whole key end in a part of it.
        """
        for later, earlier in pairwise(reversed(fragments)):
            if MASK not in later.text:
                continue
            shared_length = len(commonprefix([earlier.text, later.text]))  # noqa: RUF071  (it compares characters)
            remainder = earlier.text[shared_length:]
            if not (remainder and later.text.startswith(MASK, shared_length)):
                continue
            if any(key.startswith(remainder) for key in self._keys):
                earlier.change(earlier.text[:shared_length] + MASK)


def _mask_across_fragments(fragments: list[_Fragment], pattern: re.Pattern[str]) -> None:
    """Mask each match in the joined text. Its first fragment gets the mask, and the others lose their part of it."""
    texts = [fragment.text for fragment in fragments]
    offsets = [0, *accumulate(map(len, texts))]
    matches = list(pattern.finditer("".join(texts)))
    for match in reversed(matches):  # so that a change does not move what is still to be changed
        first = bisect_right(offsets, match.start()) - 1
        last = bisect_right(offsets, match.end() - 1) - 1
        for index in range(first, last + 1):
            fragment = fragments[index]
            new_text = ""
            if index == first:
                new_text += fragment.text[: match.start() - offsets[index]] + MASK
            if index == last:
                new_text += fragment.text[match.end() - offsets[index] :]
            fragment.change(new_text)


def _character_pattern(character: str) -> str:
    """A pattern for the character itself or a JSON escape of it, also in JSON that is nested in JSON strings."""
    plain = re.escape(character)
    if character in '/"\\':
        plain = rf"\\{{0,7}}{plain}"
    return rf"(?:{plain}|\\{{1,8}}u(?i:{ord(character):04x}))"


def _find_strings(node: Any, path: _Path) -> Iterator[tuple[_Path, Any, Any]]:
    """For each string that could be streamed: its path, the object or list that holds it, and its key there."""
    if isinstance(node, dict):
        for name in _INDEX_FIELDS:
            if name in node:
                path = (*path, str(node[name]))
        for name, value in node.items():
            if isinstance(value, dict | list):
                yield from _find_strings(value, (*path, name))
            elif value and isinstance(value, str) and name not in _REPEATED_FIELDS:
                yield (*path, name), node, name
    elif isinstance(node, list):
        for index, value in enumerate(node):
            if isinstance(value, str):
                yield path, node, index
            else:
                yield from _find_strings(value, path)


def _replace_strings(event: str, new_strings: dict[int, str]) -> str:
    """Encode the event again, with the strings at the given positions replaced."""
    document = json.loads(event)
    strings = list(_find_strings(document, ()))
    for position, new_string in new_strings.items():
        _, parent, key = strings[position]
        parent[key] = new_string
    text = json.dumps(document, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace").decode()  # half a surrogate pair becomes an escape again
