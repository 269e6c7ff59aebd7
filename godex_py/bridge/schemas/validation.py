"""Checks JSON text against a client's JSON Schema, and says in a few words what is wrong.

A small schema can take any amount of time and memory, and the validator cannot be interrupted. So the gateway never
runs this in its own process; see `responses/schema_checker.py`.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import jsonschema_rs
import msgspec

from godex_py.bridge.schemas.dialect import pointed_at

MOST_SUBSCHEMAS = 50_000  # that apply to one value
_FAULTS_NAMED = 5
_DIAGNOSIS_STEPS = 200_000
_DIAGNOSIS_BYTES = 20_000_000
_MISMATCH = "do not match the schema"
_FORMS = {"date-time": "2030-01-31T09:30:00Z", "time": "09:30:00Z", "date": "2030-01-31", "duration": "P1DT2H"}


class UnusableSchema(Exception):
    """The schema is invalid, or past a limit. The message ends the sentence "The schema cannot be used:"."""


class Schema:
    """A compiled JSON Schema."""

    def __init__(self, source: bytes) -> None:
        schema = msgspec.json.decode(source)
        objects = [node for node, _ in _nodes(schema) if isinstance(node, dict)]
        self._widest = _most_subschemas(schema, objects)
        try:
            self._validator = jsonschema_rs.validator_for(schema, offline=True, validate_formats=True, mask="the value")
        except ValueError as error:
            raise UnusableSchema(_why_invalid(error)) from None
        self._size = len(source)
        self._branches = 1
        if b'"$ref"' in source:  # only through references can the same union be met again at every level
            unions = (node.get(keyword) for node in objects for keyword in ("anyOf", "oneOf"))
            self._branches = max([1, *(len(union) for union in unions if isinstance(union, list))])

    def errors(self, text: str) -> Iterator[str]:
        """Ever more exact accounts of what is wrong, as each costs more than the last. None at all if nothing is.

        Each is the end of a sentence that names the place and the rule. It never quotes a value.
        """
        try:
            value = msgspec.json.decode(text)
            if self._validator.is_valid(value):
                return
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            yield f"are not valid JSON ({error})"
            return
        yield _MISMATCH
        depths = [depth for _, depth in _nodes(value)]
        # A diagnosis tries every branch at every level, which takes minutes on a small tree of unions.
        if sum(self._branches ** min(depth, 64) for depth in depths) > _DIAGNOSIS_STEPS:
            return
        try:
            self._validator.validate(value)
        except jsonschema_rs.ValidationError as first:
            yield _account([first])
        # The validator makes all its errors at once, and each can hold a copy of much of the schema.
        if len(depths) * (self._size + 1000 * self._widest) <= _DIAGNOSIS_BYTES:
            yield _account([*islice(self._validator.iter_errors(value), _FAULTS_NAMED)])


def _most_subschemas(root: Any, objects: list[dict[str, Any]]) -> int:
    """The most subschemas that apply to one value, with references written out. Each level can double that."""
    counts: dict[int, int] = {}

    def count(node: Any) -> int:
        if not isinstance(node, dict):
            return 0
        if id(node) not in counts:
            counts[id(node)] = 0  # for a reference that leads back here
            counts[id(node)] = 1 + sum(map(count, _applied_in_place(node, root)))
        return counts[id(node)]

    try:
        most = max(map(count, objects), default=1)
    except RecursionError:
        raise UnusableSchema("its references form too long a chain") from None
    if most > MOST_SUBSCHEMAS:
        raise UnusableSchema(
            f"with its references written out, more than {MOST_SUBSCHEMAS:,} subschemas apply to one value."
            " Nest fewer of anyOf, oneOf and allOf"
        )
    return most


def _applied_in_place(node: dict[str, Any], root: Any) -> Iterator[Any]:
    """The subschemas that judge the same value as this one, and not one of its members."""
    for keyword, value in node.items():
        if keyword in ("allOf", "anyOf", "oneOf") and isinstance(value, list):
            yield from value
        elif keyword in ("not", "if", "then", "else"):
            yield value
        elif keyword == "$ref" and isinstance(value, str) and value.startswith("#/"):
            yield pointed_at(root, value)


def _why_invalid(error: ValueError) -> str:
    why = _words(error) if hasattr(error, "instance_path") else str(error)
    if "Retrieval is disabled" in why:
        return "it refers to another document, and the gateway fetches none. Put the definition in $defs"
    return why[:1000]


def _account(errors: list[Any]) -> str:
    closest = [each for error in errors for each in _closest(error)]
    return f"{_MISMATCH}: {'; '.join(map(_words, closest[:_FAULTS_NAMED]))}"


def _closest(error: Any) -> list[Any]:
    """For a union, the errors of the branch that was meant: of the right type, and with the fewest errors."""
    branches = [branch for branch in getattr(error.kind, "context", None) or () if branch]
    if not branches:
        return [error]

    def distance(branch: list[Any]) -> tuple[bool, bool, int]:
        wrong_type = any(e.instance_path == error.instance_path and hasattr(e.kind, "types") for e in branch)
        return wrong_type, any(hasattr(e.kind, "expected_value") for e in branch), len(branch)

    return [each for inner in min(branches, key=distance)[:_FAULTS_NAMED] for each in _closest(inner)]


def _words(error: Any) -> str:
    form = _FORMS.get(getattr(error.kind, "format", ""))
    place = f" at /{'/'.join(map(str, error.instance_path))[:200]}" if error.instance_path else ""
    return f"{error.message[:300]}{place}{f' (it must look like {form})' if form else ''}"


def _nodes(root: Any) -> Iterator[tuple[Any, int]]:
    waiting = [(root, 0)]
    while waiting:
        node, depth = waiting.pop()
        yield node, depth
        if isinstance(node, dict | list):
            waiting += [(inner, depth + 1) for inner in (node.values() if isinstance(node, dict) else node)]
