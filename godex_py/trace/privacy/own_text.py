"""Removes the content from errors and decisions, for a trace with `capture_payload: false`.

Messages quote what clients, models and providers have said, in many places and in any encoding. Rather than look for
the quotations, this keeps only the gateway's *own text*: the string literals in this package's source and descriptors.
A new message is therefore safe without anyone having to mark it.

An f-string is made of several literals, so a message is matched from both of its ends, literal by literal. Whatever
is left in the middle is withheld. For a message from `f"The tool {name} of {namespace} is unknown."`:

    The tool lookup of billing is unknown.   ->   The tool [...] is unknown.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import yaml

WITHHELD = "[...]"
_MAX_PARTS = 20  # how many phrases and safe values are matched at each end of a message


class OwnTextFilter:
    """Withholds every part of a text that is not made of the given literals."""

    def __init__(self, literals: Iterable[str]) -> None:
        self._literals = frozenset(literals)
        # A single word could be anybody's, so only the literals with a space, the phrases, count within a message.
        phrases = [literal for literal in self._literals if " " in literal]
        self._prefix_matcher = _PrefixMatcher(phrases)
        self._reversed_matcher = _PrefixMatcher(phrase[::-1] for phrase in phrases)
        # The other literals are names, such as `response.output_text.delta`. Their segments lie between the dots.
        names = [literal for literal in self._literals if " " not in literal]
        self._name_segments = {segment for name in names for segment in name.split(".")}

    def filter_message(self, message: str, safe_values: list[str]) -> str:
        """Keep the longest prefix and suffix that are own text, and withhold all that lies between them.

        `safe_values` count as own text too. They are what the trace stores anyway, such as the provider's name.
        """
        if message in self._literals:
            return message
        prefix_length = self._prefix_matcher.match_length(message, safe_values)
        if prefix_length == len(message):
            return message
        prefix, remainder = message[:prefix_length], message[prefix_length:]
        # A suffix is found as a prefix of the reversed text.
        reversed_values = [value[::-1] for value in safe_values]
        suffix_length = self._reversed_matcher.match_length(remainder[::-1], reversed_values)
        suffix = remainder[len(remainder) - suffix_length :]
        return prefix + WITHHELD + suffix

    def filter_name(self, name: str) -> str:
        """Filter a dotted name, such as a decision's subject or an error's code.

        A name that is no literal keeps at most its first segment, as the rest may name a client's tool or field.
        """
        if name in self._literals:
            return name
        first_segment, dot, _ = name.partition(".")
        if dot and first_segment in self._name_segments:
            return f"{first_segment}.{WITHHELD}"
        return WITHHELD

    def filter_event_type(self, event_type: str) -> str:
        """Filter the type of a converted event, which may be a provider's that was passed through.

        The gateway builds its own types from segments, so a type stays whole if all of its segments are known.
        """
        if self._name_segments.issuperset(event_type.split(".")):
            return event_type
        return self.filter_name(event_type)


class _PrefixMatcher:
    """Measures how far a text, from its beginning, is a concatenation of known phrases."""

    def __init__(self, phrases: Iterable[str]) -> None:
        self._phrases_by_initial: dict[str, list[str]] = defaultdict(list)
        for phrase in phrases:
            self._phrases_by_initial[phrase[0]].append(phrase)

    def match_length(self, text: str, extra_phrases: list[str]) -> int:
        """The length of the longest prefix of the text that can be put together from the phrases.

        Several phrases may fit at one offset, and the longest need not lead furthest. So this is a breadth-first
        search of the offsets, in which each round appends one more phrase.
        """
        reached = {0}
        frontier = {0}
        for _ in range(_MAX_PARTS):
            next_offsets = set()
            for offset in frontier:
                candidates = self._phrases_by_initial.get(text[offset : offset + 1], []) + extra_phrases
                next_offsets |= {offset + len(phrase) for phrase in candidates if text.startswith(phrase, offset)}
            frontier = next_offsets - reached
            reached |= frontier
        return max(reached)


@cache
def own_text_filter() -> OwnTextFilter:
    """The filter for this package's literals. The first call reads every file, so it belongs off the event loop."""
    package_folder = Path(__file__).parents[2]
    return OwnTextFilter(_read_literals(package_folder))


def _read_literals(folder: Path) -> Iterator[str]:
    """Every string constant of the Python files, and every scalar of the YAML files, under the folder."""
    for path in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value
    for path in folder.rglob("*.yaml"):
        for element in yaml.scan(path.read_bytes()):
            if isinstance(element, yaml.ScalarToken):
                yield element.value
