"""Fits a JSON Schema to a provider's dialect, which is the part of the standard that the provider accepts.

Fitting leaves out what the dialect cannot express. `OutputConstraints` still checks the reply against the original.
"""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from godex_py.bridge.schemas.keywords import list_value, properties_of, required_names

# The keywords that hold subschemas, by the shape of their value.
_SCHEMA_MAP_KEYWORDS = ("properties", "$defs", "definitions", "patternProperties", "dependentSchemas")
_SCHEMA_LIST_KEYWORDS = ("anyOf", "oneOf", "allOf", "prefixItems")
_SINGLE_SCHEMA_KEYWORDS = ("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames")

_COMBINATORS = ("anyOf", "oneOf", "allOf")
# How many times larger a schema may get when its root is flattened. Branches that refer to the inside of one another
# would otherwise copy the same text many times.
_MAX_GROWTH = 3


class SchemaDialect(Struct, frozen=True):
    """The part of JSON Schema that a model accepts. The default is all of it. The field names are descriptor keys."""

    keywords: tuple[str, ...] | None = None  # the accepted keywords; all others are left out
    omit_keywords: tuple[str, ...] = ()  # keywords that are left out, whatever `keywords` says
    string_formats: tuple[str, ...] | None = None  # the accepted values of `format`
    largest_min_items: int | None = None  # a larger `minItems` is left out
    const: bool = True  # if not, `const` becomes an `enum` of one value
    ref_siblings: bool = True  # if not, only keywords that start with `$` stay beside a `$ref`
    root_combinators: bool = True  # if not, `anyOf`, `oneOf` and `allOf` at the root are merged into one object
    needs_required: bool = False  # every object must have `required`, even if it is empty
    open_objects: bool = True  # if not, every object must have `additionalProperties: false`
    most_optional: int | None = None  # without open objects: how many properties may be optional or have several types


class SchemaDoesNotFit(Exception):
    """The dialect cannot express the schema, not even in a looser form."""


def fit_schema(schema: dict[str, Any], dialect: SchemaDialect) -> dict[str, Any]:
    """Return the schema as the dialect can express it, or raise `SchemaDoesNotFit`. The argument is not changed."""
    if dialect == SchemaDialect():
        return schema
    if not dialect.root_combinators:
        schema = _flatten_root(schema)
    optional_properties: list[str] = []
    result: dict[str, Any] = _fit_subschema(schema, dialect, optional_properties)
    if dialect.most_optional is not None and len(optional_properties) > dialect.most_optional:
        raise SchemaDoesNotFit
    return result


def resolve_reference(root: Any, reference: str) -> Any:
    """The value that a reference such as `#/$defs/name` points at, or None if there is none."""
    target = root
    for step in reference.split("/")[1:]:
        target = target.get(step) if isinstance(target, dict) else None
    return target


def subschemas(schema: Any) -> Iterator[dict[str, Any]]:
    """The schema and all schemas within it, each before those that it holds."""
    if not isinstance(schema, dict):
        return
    yield schema
    for keyword, value in schema.items():
        if keyword in _SCHEMA_MAP_KEYWORDS and isinstance(value, dict):
            held = list(value.values())
        elif keyword in _SCHEMA_LIST_KEYWORDS + _SINGLE_SCHEMA_KEYWORDS:
            held = value if isinstance(value, list) else [value]
        else:
            continue
        for inner in held:
            yield from subschemas(inner)


def _fit_subschema(original: Any, dialect: SchemaDialect, optional_properties: list[str]) -> Any:
    """Fit a subschema and all within it, and add the properties that count towards `most_optional` to the list."""
    if not isinstance(original, dict):
        return original
    schema = _fit_keywords(original, dialect)
    for keyword, value in schema.items():
        if keyword in _SCHEMA_MAP_KEYWORDS and isinstance(value, dict):
            schema[keyword] = {
                name: _fit_subschema(inner, dialect, optional_properties) for name, inner in value.items()
            }
        elif keyword in _SCHEMA_LIST_KEYWORDS and isinstance(value, list):
            schema[keyword] = [_fit_subschema(inner, dialect, optional_properties) for inner in value]
        elif keyword in _SINGLE_SCHEMA_KEYWORDS:
            schema[keyword] = _fit_subschema(value, dialect, optional_properties)
    if dialect.needs_required and _describes_object(schema):
        schema.setdefault("required", [])
    if not dialect.open_objects and _describes_object(schema):
        _close_object(schema, original)
        optional_properties += _optional_or_union_properties(schema)
    return schema


def _fit_keywords(original: dict[str, Any], dialect: SchemaDialect) -> dict[str, Any]:
    """A copy of one level of a schema, in which each keyword that the dialect lacks is replaced or left out."""
    schema = dict(original)
    if "const" in schema and not dialect.const:
        schema["enum"] = [schema.pop("const")]
    if "oneOf" in schema and dialect.keywords and "oneOf" not in dialect.keywords:
        schema.setdefault("anyOf", schema["oneOf"])
    if "$ref" in schema and not dialect.ref_siblings:
        schema = {keyword: value for keyword, value in schema.items() if keyword.startswith("$")}
    return {keyword: value for keyword, value in schema.items() if _accepts_keyword(dialect, keyword, value)}


def _accepts_keyword(dialect: SchemaDialect, keyword: str, value: Any) -> bool:
    if keyword in dialect.omit_keywords or (dialect.keywords is not None and keyword not in dialect.keywords):
        return False
    if keyword == "format" and dialect.string_formats is not None:
        return value in dialect.string_formats
    if keyword == "minItems" and dialect.largest_min_items is not None:
        return isinstance(value, int) and value <= dialect.largest_min_items
    return True


def _describes_object(schema: dict[str, Any]) -> bool:
    return "properties" in schema or "object" in str(schema.get("type"))


def _close_object(schema: dict[str, Any], original: dict[str, Any]) -> None:
    """Forbid additional properties. Raise for a map or an object without properties: the model could not fill it."""
    if "additionalProperties" in original:
        needs_other_properties = original["additionalProperties"] is not False
    else:
        needs_other_properties = not properties_of(schema)
    if needs_other_properties or "patternProperties" in original:
        raise SchemaDoesNotFit
    schema["additionalProperties"] = False


def _optional_or_union_properties(schema: dict[str, Any]) -> list[str]:
    required = set(required_names(schema))
    return [name for name, inner in properties_of(schema).items() if name not in required or _is_union(inner)]


def _is_union(schema: Any) -> bool:
    return isinstance(schema, dict) and ("anyOf" in schema or isinstance(schema.get("type"), list))


class _MergedProperties:
    """The properties of several object schemas together, up to a total size."""

    def __init__(self, max_bytes: int) -> None:
        self._bytes_left = max_bytes
        self._variants: dict[str, dict[bytes, Any]] = {}  # for each property, its different schemas by their JSON text

    @property
    def names(self) -> list[str]:
        return list(self._variants)

    def add(self, schema: dict[str, Any]) -> None:
        for name, inner in properties_of(schema).items():
            text = msgspec.json.encode(inner, order="sorted")
            self._bytes_left -= len(text)
            if self._bytes_left < 0:
                raise SchemaDoesNotFit
            self._variants.setdefault(name, {}).setdefault(text, inner)

    def build(self) -> dict[str, Any]:
        """The value for `properties`. A property with several different schemas accepts any of them."""
        properties = {}
        for name, variants in self._variants.items():
            schemas = list(variants.values())
            properties[name] = schemas[0] if len(schemas) == 1 else {"anyOf": schemas}
        return properties


def _flatten_root(schema: dict[str, Any]) -> dict[str, Any]:
    """Replace the combinators at the root by one object that has the properties of all their branches."""
    if not any(keyword in schema for keyword in _COMBINATORS):
        return schema
    flat = {keyword: value for keyword, value in schema.items() if keyword not in _COMBINATORS}
    required = [str(name) for name in list_value(flat, "required")]
    properties = _MergedProperties(max_bytes=_MAX_GROWTH * len(msgspec.json.encode(schema)))
    properties.add(flat)
    for combinator in _COMBINATORS:
        branches = _distinct_branches(schema, combinator)
        for branch in branches:
            properties.add(branch)
        always_required = _always_required(branches, combinator)
        required += [name for name in properties.names if name in always_required]
    flat["properties"] = properties.build()
    if required:
        flat["required"] = list(dict.fromkeys(required))
    return flat


def _distinct_branches(root: dict[str, Any], combinator: str) -> list[dict[str, Any]]:
    """The branches of a combinator with references resolved. A definition that several refer to is listed once."""
    branches = {}
    for branch in list_value(root, combinator):
        if isinstance(branch, dict) and isinstance(branch.get("$ref"), str):
            branch = resolve_reference(root, branch["$ref"])
        if not isinstance(branch, dict):
            branch = {}
        branches[id(branch)] = branch
    return list(branches.values())


def _always_required(branches: list[dict[str, Any]], combinator: str) -> set[str]:
    """The properties that a value must have, whichever branches it matches."""
    if not branches:
        return set()
    required_by_branch = [set(required_names(branch)) for branch in branches]
    if combinator == "allOf":
        return set.union(*required_by_branch)
    return set.intersection(*required_by_branch)
