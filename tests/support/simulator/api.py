"""What the APIs that sign their reasoning have in common."""

import base64
import hashlib
import json
import re
import secrets
from dataclasses import dataclass

from .dialects import encode
from .steps import Wire

PAGE_SIZE = 1  # whatever the client asks for, so that every listing has to turn a page


@dataclass(frozen=True)
class Request:
    path: str  # below the vendor's base URL
    query: dict
    headers: dict
    size: int
    body: dict | None
    key: str  # the one the vendor expects


class Refused(Exception):
    def __init__(self, message, status=400, code=None):
        super().__init__(message)
        self.message, self.status, self.code = message, status, code


def require(condition, message, status=400, code=None):
    if not condition:
        raise Refused(message, status, code)


def only_fields(found, known, where):
    for name in found:
        require(name in known, f"{where}: unknown field {name}")


@dataclass(frozen=True)
class Signature:
    token: str
    model: str
    subject: object  # what was signed
    prefix: str | None = None  # a digest of all that came before it


class Notary:
    """Signatures are random, so one is good only at the simulator that issued it."""

    def __init__(self):
        self.issued = []
        self.dropped = []

    def sign(self, model, subject, prefix=None):
        token = base64.b64encode(b"\xfb\xef\xff" + secrets.token_bytes(31)).decode()  # holds "+", "/" and "="
        self.issued.append(Signature(token, model, subject, prefix))
        return token

    def find(self, token, model):
        return next((found for found in self.issued if (found.token, found.model) == (token, model)), None)


class Api:
    """A subclass gives `name`, `serves`, `check_headers`, `check`, `error`, `wire`, `models_path` and `page`."""

    def __init__(self, vendor, notary):
        self.notary = notary

    def refusal(self, request):
        try:
            self.check_headers(request)
            require(isinstance(request.body, dict), "the body is not a JSON object")
            require(not has_lone_surrogate(request.body), "the body is not valid JSON: no low surrogate in string")
            self.check(request)
        except Refused as refused:
            return self.error(refused)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            return self.error(Refused(f"a field is missing or has the wrong type: {error!r}"))
        return None


def has_lone_surrogate(body):
    return re.search("[\ud800-\udfff]", json.dumps(body, ensure_ascii=False))


def digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def prompt_tokens(*prompt):
    """Four characters a token, with base64 media free."""
    return len(re.sub(r"[A-Za-z0-9+/]{1000,}", "", json.dumps(prompt, ensure_ascii=False))) // 4


def arguments_text(call):
    return call.arguments if isinstance(call.arguments, str) else encode(call.arguments).decode()


def subschemas(schema):
    """A JSON schema and all those within it."""
    if not isinstance(schema, dict):
        return
    yield schema
    named = [inner for key in ("properties", "$defs", "definitions") for inner in schema.get(key, {}).values()]
    listed = [inner for key in ("anyOf", "oneOf", "allOf", "prefixItems") for inner in schema.get(key, [])]
    for inner in [*named, *listed, schema.get("items"), schema.get("additionalProperties")]:
        yield from subschemas(inner)


def page_after(names, cursor):
    """The names on the page after the one that ended with `cursor`, and whether more follow."""
    names = list(names)
    require(not cursor or cursor in names, f"unknown page cursor {cursor}")
    start = names.index(cursor) + 1 if cursor else 0
    return names[start : start + PAGE_SIZE], start + PAGE_SIZE < len(names)


def named_events(events):
    return Wire([b"event: %b\ndata: %b\n\n" % (event["type"].encode(), encode(event)) for event in events])


def json_body(document):
    return Wire([encode(document)], content_type="application/json")
