"""Fuzz targets: what must hold for any bytes. `run.py` feeds them from atheris; `test_finds.py` replays its finds."""

import json
from contextlib import suppress

import msgspec
from msgspec import Raw

from godex_py.bridge.stream.markup import MarkupFinder
from godex_py.protocol import sse
from godex_py.protocol.client import SDK
from godex_py.protocol.decisions import Decisions
from godex_py.protocol.deltas import DeltaBatch
from godex_py.protocol.errors import GatewayError
from godex_py.protocol.request import decode_request
from godex_py.protocol.templates import EncodedEvents, TemplateLearner
from godex_py.providers.codecs.chat.reply import ReplyReader
from tests.support.offline import default_gateway, new_translator

SCHEMAS = {"run": Raw(b'{"properties":{"cmd":{"type":"string"},"ms":{"anyOf":1}}}')}


def _cut(whole, size):
    return [whole[start : start + size] for start in range(0, len(whole), size)]


def _target(model):
    return default_gateway().router.route(model, Decisions())[0]


def _deltas(model, batch):
    """The deltas that a batch of events gives before any error, one for each piece, and their JSON."""
    deltas = []
    with suppress(GatewayError):
        for delta in ReplyReader(_target(model), Decisions()).deltas(batch):
            if isinstance(delta, DeltaBatch):
                deltas += map(delta.kind, delta.pieces)
            else:
                deltas.append(delta)
    return deltas, msgspec.json.encode(deltas)


def stream(data):
    """Events do not depend on where reads end, nor deltas on whether their templates are known."""

    def read(reads):
        parser = sse.EventParser()
        return [event for chunk in reads for event in parser.feed(chunk)], parser.remainder(), parser.plain_body()

    whole = read([data])
    assert whole == read(_cut(data, 1 + len(data) % 7))
    events = whole[0]
    for model in ("MiniMax-M3", "deepseek-flash"):
        assert _deltas(model, TemplateLearner().group(events)) == _deltas(model, [EncodedEvents(events)])


def markup(data):
    """Calls do not depend on chunk borders, and text without a call comes through whole."""

    def read(chunks):
        finder = MarkupFinder(("dsml", "arg_key", "invoke", "function"), SCHEMAS.get)
        passed = "".join(map(finder.feed, chunks))
        leak = finder.finish()
        return passed + leak.text, leak.calls, leak.broken

    text = data.decode(errors="replace")
    shown, calls, broken = read([text])
    assert (shown, calls, broken) == read(_cut(text, 1 + len(text) % 5))
    assert calls or broken or shown == text
    for name, arguments in calls:
        assert name == "run"
        assert isinstance(json.loads(arguments), dict)


def request(data):
    """A body is refused with a `GatewayError`, or becomes valid JSON for the provider."""
    with suppress(GatewayError):
        decisions = Decisions()
        translation = new_translator().translate(
            decode_request(data, decisions), _target("deepseek-flash"), SDK, decisions, ""
        )
        assert json.loads(msgspec.json.encode(translation.body()).decode())["messages"]


TARGETS = {target.__name__: target for target in (stream, markup, request)}
