"""A real gateway in front of one simulator for each API, and ways to read what each was sent."""

import json
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import pytest

from tests.support.items import function
from tests.support.process import NO_RECOVERY, Gateway
from tests.support.served import Served
from tests.support.simulator import Simulator


@dataclass(frozen=True)
class Model:
    """A model that one of the simulators serves."""

    vendor: str
    id: str

    @property
    def name(self):
        return f"{self.vendor}/{self.id}"

    @property
    def for_codex(self):
        """An alias that Codex treats as gpt-5.5, so that it offers the tools apply_patch and tool_search."""
        return f"gpt-5.5-{self.id}"


OPUS, HAIKU = Model("anthropic", "claude-opus-5-6"), Model("anthropic", "claude-haiku-4-5")
FLASH, OLD_FLASH = Model("google", "gemini-3.8-flash"), Model("google", "gemini-2.5-flash")
SOL, GPT = Model("openai", "gpt-6.2-sol"), Model("openai", "gpt-5.5")
DEEPSEEK = Model("deepseek", "deepseek-v4-pro")
DEEPSEEK_ON_RESPONSES, DEEPSEEK_ON_MESSAGES = (
    Model("deepseek", "deepseek-flash"),
    Model("deepseek", "deepseek-v4-flash"),
)
ONE_PER_API = [OPUS, FLASH, SOL]
SIGNING = [OPUS, HAIKU, FLASH, OLD_FLASH, SOL, GPT]  # the models that sign their reasoning
SWITCHED = [DEEPSEEK_ON_RESPONSES, DEEPSEEK_ON_MESSAGES]  # reached through another API than their usual one

SHELL = function("shell", parameters={"type": "object", "properties": {"cmd": {"type": "string"}}})
THINKING = {"reasoning": {"effort": "high", "summary": "auto"}, "include": ["reasoning.encrypted_content"]}


def on(models):
    """Run a test once for each of these models."""
    return pytest.mark.parametrize("model", models, ids=lambda model: model.id)


@contextmanager
def simulators():
    with ExitStack() as stack:
        yield {name: stack.enter_context(Simulator(name)) for name in ("deepseek", "anthropic", "google", "openai")}


@contextmanager
def gateway_in_front_of(vendors, home, **config):
    """Run a gateway process whose providers are these simulators."""
    providers = {
        name: {"credentials": {"api_key": simulator.key}, "endpoint": {"base_url": simulator.url}}
        for name, simulator in vendors.items()
    }
    providers["deepseek"]["models"] = {
        DEEPSEEK_ON_RESPONSES.id: {"api": "responses"},
        DEEPSEEK_ON_MESSAGES.id: {"api": "anthropic", "base_url": f"{vendors['deepseek'].url}/anthropic"},
    }
    aliases = {model.for_codex: model.name for model in [DEEPSEEK, *SIGNING, *SWITCHED]}
    config |= {"providers": providers, "models": {"aliases": aliases}, "upstream": {"retries": 0}}
    with Gateway(NO_RECOVERY | config, home) as gateway:
        served = Served(gateway, vendors)
        with served.http:
            yield served


class Thread:
    """A client that keeps the history itself, and sends all of it each time."""

    def __init__(self, served, **fields):
        self.served = served
        self.fields = {"store": False, "tools": [SHELL], **THINKING} | fields
        self.items = []

    def send(self, model, *items, **fields):
        """Add items to the history and send it. Returns the response, whose output joins the history."""
        self.items += items
        response = self.served.events(model=model.name, input=self.items, **self.fields | fields)[-1]["response"]
        self.items += response["output"]
        return response

    def results(self, output="ok"):
        """A result item for each call in the history that has none yet."""
        answered = {item["call_id"] for item in self.items if item["type"].endswith("_output")}
        calls = [item for item in self.items if "call_id" in item and item["call_id"] not in answered]
        return [{"type": f"{call['type']}_output", "call_id": call["call_id"], "output": output} for call in calls]


def history_of(body):
    """The list of messages in an upstream body of any API."""
    return body.get("messages") or body.get("contents") or body["input"]


def signatures_in(body, simulators):
    """The signatures from any of these simulators that the body holds, in its order and with any repeats."""
    text = json.dumps(body)
    found = []
    for simulator in simulators:
        for signature in simulator.issued:
            found += [signature.token] * text.count(signature.token)
    return sorted(found, key=text.index)


def issued_to(model, simulator):
    """The signatures that the simulator has issued in this model's replies."""
    return [signature.token for signature in simulator.issued if signature.model == model.id]


def without_cache_marks(value):
    if isinstance(value, dict):
        return {name: without_cache_marks(inner) for name, inner in value.items() if name != "cache_control"}
    return [without_cache_marks(inner) for inner in value] if isinstance(value, list) else value


def assert_extends(later, earlier):
    """Assert that the later body has the earlier one's tools, instructions and history as its prefix.

    They are compared as text, because a prompt cache also sees the order of keys.
    """

    def prefix(body):
        preamble = [body.get(name) for name in ("tools", "system", "systemInstruction", "instructions")]
        return json.dumps(without_cache_marks([*preamble, *history_of(body)[: len(history_of(earlier))]]), indent=1)

    assert len(history_of(later)) > len(history_of(earlier))
    assert prefix(later) == prefix(earlier)
