"""Takes the content out of messages, for a trace with `capture_payload: false`.

Errors and decisions quote what clients, models and providers have said, in many places and in any spelling. Rather
than look for the quotations, this keeps only what is known to be none: the string literals of this package's own
source and descriptors. A new message is therefore safe without anyone having to mark it.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import yaml

WITHHELD = "[...]"
_MOST_PARTS = 20  # at each end of a message


class OwnText:
    """The gateway's own string literals, by which its wording is told from the content that it quotes."""

    def __init__(self, literals: Iterable[str]) -> None:
        self._literals = frozenset(literals)
        self._name_parts = {part for text in self._literals if " " not in text for part in text.split(".")}
        # A single word could be anybody's, so only texts with a space count as parts of a message.
        phrases = [text for text in self._literals if " " in text]
        self._forwards = _by_first_character(phrases)
        self._backwards = _by_first_character(phrase[::-1] for phrase in phrases)

    def message(self, text: str, values: list[str]) -> str:
        """The message without all that lies between its first and its last foreign character.

        `values` may stay too: they are those that the trace keeps anyway, such as the provider's name.
        """
        if text in self._literals:
            return text
        start = _own_length(text, self._forwards, values)
        if start == len(text):
            return text
        end = len(text) - _own_length(text[start:][::-1], self._backwards, [value[::-1] for value in values])
        return text[:start] + WITHHELD + text[end:]

    def name(self, text: str) -> str:
        """A name such as a decision's subject. After the first dot may come that of a tool or a field."""
        if text in self._literals:
            return text
        first, dot, _ = text.partition(".")
        return f"{first}.{WITHHELD}" if dot and first in self._name_parts else WITHHELD

    def event_type(self, text: str) -> str:
        """Our own types are put together from parts, and a provider's may pass through."""
        return text if self._name_parts.issuperset(text.split(".")) else self.name(text)


def _by_first_character(phrases: Iterable[str]) -> dict[str, list[str]]:
    index = defaultdict(list)
    for phrase in phrases:
        index[phrase[0]].append(phrase)
    return index


def _own_length(text: str, phrases: dict[str, list[str]], values: list[str]) -> int:
    """The length of the longest beginning of the text that can be put together from phrases and values."""
    reached, newest = {0}, {0}
    for _ in range(_MOST_PARTS):
        ends = set()
        for start in newest:
            parts = phrases.get(text[start : start + 1], []) + values
            ends |= {start + len(part) for part in parts if text.startswith(part, start)}
        newest = ends - reached
        reached |= newest
    return max(reached)


@cache
def own_text() -> OwnText:
    """It reads the whole package once, so it belongs off the event loop."""
    return OwnText(_literals_in(Path(__file__).parents[2]))


def _literals_in(package: Path) -> Iterator[str]:
    for path in package.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value
    for path in package.rglob("*.yaml"):
        for token in yaml.scan(path.read_bytes()):
            if isinstance(token, yaml.ScalarToken):
                yield token.value
