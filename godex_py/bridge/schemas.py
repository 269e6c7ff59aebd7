"""Checks JSON text against a client's JSON Schema, and says in a few words what is wrong."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

import msgspec

from godex_py.protocol.decisions import rejection

_LARGEST_CACHED = 32_000
_FAULTS_NAMED = 5
_DIAGNOSIS_STEPS = 200_000
_FORMS = {"date-time": "2030-01-31T09:30:00Z", "time": "09:30:00Z", "date": "2030-01-31", "duration": "P1DT2H"}


class Schema:
    def __init__(self, source: bytes) -> None:
        import jsonschema_rs

        schema = msgspec.json.decode(source)
        self._validator = jsonschema_rs.validator_for(schema, offline=True, validate_formats=True, mask="the value")
        unions = (node.get(word) for node, _ in _nodes(schema) if isinstance(node, dict) for word in ("anyOf", "oneOf"))
        # Only through references can the same union be met again at every level.
        self._branches = max([1, *(len(u) for u in unions if isinstance(u, list))]) if b'"$ref"' in source else 1

    def fault(self, text: str) -> str | None:
        """The end of a sentence that names the place and the rule. It never quotes a value."""
        try:
            value = msgspec.json.decode(text)
            if self._validator.is_valid(value):
                return None
            # A diagnosis tries every branch at every level, which takes minutes on a small tree of unions.
            if sum(self._branches ** min(depth, 64) for _, depth in _nodes(value)) > _DIAGNOSIS_STEPS:
                return "do not match the schema"
            errors = [
                each for error in islice(self._validator.iter_errors(value), _FAULTS_NAMED) for each in _closest(error)
            ]
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            return f"are not valid JSON ({error})"
        return f"do not match the schema: {'; '.join(map(_words, errors[:_FAULTS_NAMED]))}"


_cached = lru_cache(maxsize=256)(Schema)


def compile_schema(source: bytes, subject: str) -> Schema:
    try:
        return _cached(source) if len(source) <= _LARGEST_CACHED else Schema(source)
    except ValueError as error:
        why = _words(error) if hasattr(error, "instance_path") else str(error)
        if "Retrieval is disabled" in why:
            why = "it refers to another document, and the gateway fetches none. Put the definition in $defs"
        raise rejection(subject, "invalid_json_schema", f"The schema of {subject} cannot be used: {why}.") from None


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
