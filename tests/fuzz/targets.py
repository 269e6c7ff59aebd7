"""What must hold for any bytes. `run.py` feeds these from atheris, and the test beside them replays its finds."""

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
    deltas = []
    with suppress(GatewayError):
        for delta in ReplyReader(_target(model), Decisions()).deltas(batch):
            deltas += map(delta.kind, delta.pieces) if isinstance(delta, DeltaBatch) else [delta]
    return deltas, msgspec.json.encode(deltas)


def stream(data):
    """Events do not depend on where reads end, nor deltas on whether their moulds are known."""

    def read(reads):
        reader = sse.EventParser()
        return [event for each in reads for event in reader.feed(each)], reader.remainder(), reader.plain_body()

    whole = read([data])
    assert whole == read(_cut(data, 1 + len(data) % 7))
    for model in ("MiniMax-M3", "deepseek-flash"):
        assert _deltas(model, TemplateLearner().group(whole[0])) == _deltas(model, [EncodedEvents(whole[0])])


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
    assert all(name == "run" and isinstance(json.loads(arguments), dict) for name, arguments in calls)


def request(data):
    """A body is refused with a fault, or becomes valid JSON for the provider."""
    with suppress(GatewayError):
        decisions = Decisions()
        translation = new_translator().translate(
            decode_request(data, decisions), _target("deepseek-flash"), SDK, decisions, ""
        )
        assert json.loads(msgspec.json.encode(translation.body()).decode())["messages"]


TARGETS = {target.__name__: target for target in (stream, markup, request)}
