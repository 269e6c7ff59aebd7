"""What an upstream API must provide. Each is a package here that has a `CODEC`; a model's `api` field picks it."""

import importlib
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, ClassVar, TypeVar

import httpx
import msgspec
from msgspec import Raw, Struct

from godex_py.bridge.messages import Message, UserMessage
from godex_py.bridge.planning.plan import Plan
from godex_py.protocol.decisions import Decisions
from godex_py.protocol.deltas import Delta, DeltaBatch, ReasoningDelta, Stop, TextDelta
from godex_py.protocol.errors import ErrorKind
from godex_py.protocol.json_text import JSON_ERRORS, without_lone_surrogates
from godex_py.protocol.templates import EncodedEvents, Template
from godex_py.providers.errors import classify, provider_error, reported_error
from godex_py.providers.registry.descriptor import PROGRAMS, Api, Finish, Model
from godex_py.providers.registry.target import Provider, Target

T = TypeVar("T")
Token = tuple[type[TextDelta | ReasoningDelta] | None, str]
NO_TOKEN: Token = None, ""

encode = msgspec.json.Encoder().encode
decode_object = msgspec.json.Decoder(dict[str, Any], float_hook=float).decode
_decode_strings = msgspec.json.Decoder(list[str]).decode
_HIGH_HALF_AT_END = re.compile(rb'\\u[dD][89abAB][0-9a-fA-F]{2}(?=")')
_LOW_HALF_AT_START = re.compile(rb'(?<=")(?=\\u[dD][c-fC-F])')


class BaseReplyReader:
    """Reads the events of one reply as neutral deltas. A whole body counts as one event."""

    FINISHES: ClassVar[Mapping[str, Finish]] = {}

    def __init__(self, target: Target, decisions: Decisions) -> None:
        self.done = False  # the host said that nothing more will come
        self.finish_reason: str | None = None
        self._target = target
        self._model = target.model
        self._decisions = decisions
        self._high_half = b""
        self._token_mould: Template | None = None
        self._token_kind: type[TextDelta | ReasoningDelta] | None = None  # of a string in that mould

    def deltas(self, batch: Iterable[EncodedEvents]) -> Iterator[Delta]:
        for events in batch:
            if run := self._as_run(events):
                yield run
            else:
                self._token_mould = None  # these may change what it means
                yield from self._one_by_one(events.documents())
            if self.done:
                return

    def token(self, event: bytes) -> Token:
        """A quick first look, with a typed decoder. Whatever this passes over, or cannot decode, goes to `read`."""
        return NO_TOKEN

    def read(self, event: dict[str, Any]) -> Iterable[Delta]:
        raise NotImplementedError

    def _as_run(self, events: EncodedEvents) -> DeltaBatch | None:
        """Nearly every event is a token in the same mould as the last, and then only the token is decoded."""
        template, values = events.template, events.values
        try:
            if template is not self._token_mould:
                kind, piece = (
                    self.token(template.prefix + b'"\\u0000"' + template.suffix) if template.prefix else NO_TOKEN
                )
                self._token_mould, self._token_kind = template, kind if piece == "\0" else None
            if self._token_kind is None:
                return None
            # A string cannot span the line break, so as many strings as middles means one in each.
            pieces = _decode_strings(b"[%b]" % b",\n".join(values))
        except JSON_ERRORS:
            return None
        return DeltaBatch(self._token_kind, pieces) if len(pieces) == len(values) and all(pieces) else None

    def _one_by_one(self, events: list[bytes]) -> Iterator[Delta]:
        run: DeltaBatch | None = None
        for event in events:
            try:
                kind, piece = self.token(event)
            except JSON_ERRORS:
                kind, piece = NO_TOKEN
            if run and run.kind is not kind:
                yield run
                run = None
            if kind and run:
                run.pieces.append(piece)
            elif kind:
                run = DeltaBatch(kind, [piece])
            elif event != b"[DONE]":
                yield from self._any_event(event)
            else:
                self.done = True
            if self.done:
                return
        if run:
            yield run

    def _any_event(self, event: bytes) -> Iterable[Delta]:
        return self.read(self._decoded(event, decode_object)[1])

    def _decoded(self, event: bytes, decode: Callable[[bytes], T]) -> tuple[bytes, T]:
        try:
            return event, decode(event)
        except JSON_ERRORS:
            return self._second_reading(event, decode)

    def _second_reading(self, event: bytes, decode: Callable[[bytes], T]) -> tuple[bytes, T]:
        """Hosts that count in UTF-16 cut an emoji between two chunks: keep the first half for the second."""
        mended = _LOW_HALF_AT_START.sub(lambda _: self._high_half, event)
        self._high_half = b"".join(_HIGH_HALF_AT_END.findall(mended)[:1])
        mended = without_lone_surrogates(_HIGH_HALF_AT_END.sub(b"", mended))
        try:
            return mended, decode(mended)
        except JSON_ERRORS as error:
            words = event.decode(errors="replace")
            raise provider_error(
                self._target, ErrorKind.UNAVAILABLE, "stream", f"unreadable chunk, {error}", words
            ) from None

    def _raise_if_error(self, document: Any) -> None:
        if error := reported_error(self._target, document):
            raise classify(self._target, "upstream", 200, *error, "inside HTTP 200")

    def _stop(self, reason: str, *, for_calls: bool = False) -> Stop:
        self.finish_reason = reason
        finish = self._model.finish_reasons.get(reason) or self.FINISHES.get(reason, "unavailable")
        if finish == "overflow" or finish == "unavailable":
            raise provider_error(self._target, ErrorKind(finish), "stream", f"finish reason {reason[:80]}")
        return Stop(finish, for_calls)


class Codec(Struct, frozen=True, kw_only=True):
    """It spells the plan, and decides nothing."""

    encode_messages: Callable[[Model, Sequence[Message]], Raw]
    body: Callable[[Target, Plan], dict[str, Any]]
    url: Callable[[Target], httpx.URL]
    headers: Callable[[Target], dict[str, str]]
    reader: type[BaseReplyReader]
    options: type[Struct]  # the shape of a model's `options`
    # For a program on this machine, which stands in for the network. Others must not be able to run it.
    program: Callable[[Provider], httpx.AsyncBaseTransport] | None = None
    # The ids that the backend offers, less those it hides. Raises on failure.
    list_models: Callable[[Provider, httpx.AsyncBaseTransport], Awaitable[list[str]]] | None = None


@cache
def codec_of(api: Api) -> Codec:
    codec: Codec = importlib.import_module(f"..programs.{api}" if api in PROGRAMS else f".{api}", __package__).CODEC
    return codec


@lru_cache(maxsize=256)
def joined(base_url: str, path: str) -> httpx.URL:
    """The base as given, plus the API's own path, less whatever start of that the base already ends in."""
    url, steps = httpx.URL(base_url), path.split("/")
    starts = ("/".join(steps[:length]) for length in range(len(steps), 0, -1))
    base = url.path.rstrip("/")
    return url.copy_with(path=base.removesuffix(next(filter(base.endswith, starts))) + path)


def bearer(target: Target) -> dict[str, str]:
    return {"authorization": f"Bearer {target.provider.api_key}"} if target.provider.api_key else {}


def with_instructions(target: Target, plan: Plan) -> list[Raw]:
    """The history, and after it the instructions for this one request."""
    if not plan.instructions:
        return plan.messages
    return [
        *plan.messages,
        codec_of(target.model.api).encode_messages(target.model, [UserMessage([*plan.instructions])]),
    ]


def completed(fields: dict[str, Any], model: Model, plan: Plan) -> dict[str, Any]:
    """With all that the descriptor adds to a body, and without what has no value."""
    has_tools = plan.functions or plan.untouched_tools
    effort = model.efforts.get(plan.effort) if plan.effort else None
    extras = (plan.untouched_fields, model.extra_body_with_tools if has_tools else None, effort, model.extra_body)
    for extra in filter(None, extras):
        fields = _merged(fields, extra)
    return given(fields)


def given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _merged(base: Any, extra: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(extra, dict)):
        return extra
    return base | {name: _merged(base.get(name), value) for name, value in extra.items()}


def inline_media(url: str) -> tuple[str, str] | None:
    """The media type and the base64 text of a data URL."""
    if not url.startswith("data:"):
        return None
    head, _, data = url.partition(",")
    return head[5:].partition(";")[0].lower(), data


def count(value: Any) -> int | None:
    """A number of tokens, if that is what the value is."""
    try:
        number = msgspec.convert(value, int | None, strict=False)
    except msgspec.ValidationError:
        return None
    return number if number is not None and 0 <= number < 2**53 else None
