"""Event templates, which save parsing, encoding and storing the bytes that the events of a stream repeat.

Consecutive events usually share a JSON prefix and suffix, and differ only in a short value between the two. That
prefix and suffix are their template. Ours are known in advance, and a provider's are learnt from its stream.

This is only an optimisation. The import rules in pyproject.toml list the few modules that may use it.
"""

from msgspec import Struct

_SHORTEST_PREFIX = len(b'{"type":"')
_LONGEST_SAMPLE = 2000  # bytes


class Template(Struct, frozen=True, gc=False):
    """The bytes with which several events begin and end."""

    prefix: bytes
    suffix: bytes


NO_TEMPLATE = Template(b"", b"")


class EncodedEvents(Struct, gc=False):
    """Consecutive events as JSON. Each is the template's prefix, one of the values, and the template's suffix."""

    values: list[bytes]
    template: Template = NO_TEMPLATE

    def documents(self) -> list[bytes]:
        """The whole JSON text of each event."""
        prefix, suffix = self.template.prefix, self.template.suffix
        return [prefix + value + suffix for value in self.values]


class TemplateLearner:
    """Learns a provider's template from its events. It adopts one when three misfits in a row have it in common."""

    def __init__(self) -> None:
        self._template = NO_TEMPLATE
        # The template's parts again, because `group` reads them for every token. No event fits a size of -1.
        self._prefix = b""
        self._suffix = b""
        self._size = -1
        self._last_misfit = b""  # the latest event that did not fit the template
        self._candidate = NO_TEMPLATE  # what the latest two of those had in common

    def group(self, events: list[bytes]) -> list[EncodedEvents]:
        """Group the consecutive events that fit the template. Every other event is a group of its own."""
        groups: list[EncodedEvents] = []
        values: list[bytes] = []
        for event in events:
            # `removeprefix` is several times quicker than `startswith` and a slice.
            value = event.removeprefix(self._prefix).removesuffix(self._suffix)
            if len(event) - len(value) == self._size:
                if not values:
                    groups.append(EncodedEvents(values, self._template))
                values.append(value)
            else:
                groups.append(EncodedEvents([event]))
                values = []
                self._learn_from(event)
        return groups

    def _learn_from(self, misfit: bytes) -> None:
        shared = _shared_template(self._last_misfit, misfit)
        if shared == self._candidate and shared != NO_TEMPLATE:
            self._template, self._prefix, self._suffix = shared, shared.prefix, shared.suffix
            self._size = len(shared.prefix) + len(shared.suffix)
        self._candidate = shared
        self._last_misfit = misfit


def _shared_template(one: bytes, other: bytes) -> Template:
    """The prefix and suffix of two events, cut back to JSON punctuation, as they may share some content by chance."""
    if max(len(one), len(other)) > _LONGEST_SAMPLE:
        return NO_TEMPLATE
    up_to_last_key, end_of_key, _ = one[: _shared_length(one, other)].rpartition(b'":')
    prefix = up_to_last_key + end_of_key
    if len(prefix) < _SHORTEST_PREFIX:
        return NO_TEMPLATE
    rest, other_rest = one[len(prefix) :], other[len(prefix) :]
    shared_end = _shared_length(rest[::-1], other_rest[::-1])
    _, _, suffix = rest[len(rest) - shared_end :].partition(b'"')
    # The trace stores a template as it is, and SQL accepts neither a NUL nor broken UTF-8.
    if not (prefix + suffix).isascii() or 0 in prefix + suffix:
        return NO_TEMPLATE
    return Template(prefix, suffix)


def _shared_length(one: bytes, other: bytes) -> int:
    """The length of their common prefix. XOR on big integers finds it without a Python loop."""
    size = min(len(one), len(other))
    differing_bits = (int.from_bytes(one[:size]) ^ int.from_bytes(other[:size])).bit_length()
    return size - (differing_bits + 7) // 8
