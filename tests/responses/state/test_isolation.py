"""A conversation goes the same way alone on a gateway without caches as among others on one that has them.

Ann and Bob each play the same seeded scripts under the same thread ids. What they send differs only in their names,
and the gateway's digest is made blind to that, as if they had built their texts to collide.
"""

import hashlib
import json
import random
import re
from contextlib import ExitStack

import httpx
import pytest
from websockets.sync.client import connect

from godex_py.config import Config, Models, Recovery, Server, Session, Trace, Upstream
from godex_py.responses.state.caches import Caches
from godex_py.util import digests
from tests.support.events import TERMINAL
from tests.support.in_process import serving_in_process
from tests.support.items import chunk, data, function, out, piece, user

NAMES = ("Annika", "Bobbie")
STEPS = 9
FIRST_WORDS = "A thread must be this long for its opening to be remembered. " * 560
SUMMARY_REQUEST = {"client_metadata": {"x-codex-turn-metadata": '{"request_kind":"compaction"}'}}
CONFIG = Config(
    server=Server(api_keys={name: f"token-of-{name}" for name in NAMES}),
    providers={
        spec: {"credentials": {"api_key": "k"}, "endpoint": {"base_url": f"http://127.0.0.1:9/{spec}"}}
        for spec in ("deepseek", "zhipu", "openai")
    },
    models=Models({"chain": ["zhipu/glm-5.3", "deepseek/deepseek-v4-pro"]}),
    upstream=Upstream(retries=0, rest_seconds=0),  # a target's health is shared on purpose
    recovery=Recovery(enabled=False),  # so are some of its lessons
    session=Session(backend="memory"),
    trace=Trace(enabled=False),
)


def steady(text):
    """Without the ids and times that differ from run to run."""
    return re.sub(r'(?<=[_-])[0-9a-f]{24}|(?<=_at":)\d+|(?<="created":)\d+', "0", text)


def provider(path, body):
    """It answers by the body alone, and gives every call the same id. Only Ann meets outages and stale reasoning."""
    text = steady(json.dumps(body))
    mark = hashlib.sha256(text.encode()).hexdigest()[:8]
    if "search" in path:
        return httpx.Response(200, json={"results": [{"url": "https://sea.example", "snippet": f"Found {mark}."}]})
    history = body.get("messages") or body["input"]
    last, is_ann = json.dumps(history[-1]), NAMES[0] in text
    if is_ann and "zhipu" in path and "outage" in last:
        return httpx.Response(503, text="Busy.")
    if is_ann and "stale" in last and "cipher-" in text:
        return httpx.Response(400, json={"error": {"code": "invalid_encrypted_content", "message": "Stale."}})
    if "openai" in path:
        return httpx.Response(200, content=native_reply(text, mark, calls="save" in last and "_output" not in last))
    if '"role": "user"' in last and "search" in last:
        ending = piece(0, "save:0", "web_search", json.dumps({"query": mark})) + chunk("tool_calls")
    elif "Search results" in last or ('"role": "user"' in last and "save" in last):
        ending = piece(0, "save:0", "save", "{}") + chunk("tool_calls")
    else:
        ending = chunk("stop", content=f"Said {mark}.")
    return httpx.Response(200, content=chunk(reasoning_content=f"Thought {mark}.") + ending)


def native_reply(request_text, mark, calls):
    """Ann and Bob get the same ciphertext at the same point, so that a refusal of hers could be taken for his."""
    shared = hashlib.sha256(re.sub(r"Said \w+|Annika|Bobbie", "", request_text).encode()).hexdigest()[:8]
    reasoning = {"type": "reasoning", "id": f"rs_{shared}", "summary": [], "encrypted_content": f"cipher-{shared}"}
    said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": f"Said {mark}."}]}
    call = {"type": "function_call", "call_id": "save_0", "name": "save", "arguments": "{}"}
    return data({"object": "response", "status": "completed", "output": [reasoning, call if calls else said]})


class Conversation:
    """A Responses client that resends its whole history. `play` yields after each request."""

    ACTIONS = ("talk", "save", "search", "outage", "stale", "new tool", "fork", "compact")
    headers = {}

    def __init__(self, name, number, model, seed):
        self.name, self.number, self.model = name, number, model
        self.random = random.Random(f"{seed} {number}")
        self.tools = [function("save", description=f"Saves for {name}."), {"type": "web_search"}]
        self.opening = f"I am {name}, and this is conversation {number}. {FIRST_WORDS}"
        self.headers = self.headers | {"authorization": f"Bearer token-of-{name}", "thread-id": f"thread-{number}"}
        self.history = []
        self.log = []

    def play(self, served, stack):
        self.served, self.stack = served, stack
        forks = []
        for step in range(STEPS):
            action = self.random.choice(self.ACTIONS) if step else "talk"
            if action == "fork":
                self.history = self.random.choice(forks).copy()
            if action == "new tool":
                self.tools = [*self.tools, function(f"tool_{step}")]
            if action == "compact":
                self.compact()
            else:
                has_called = self.ask(f"Step {step}: {action}." if step else self.opening)
                if has_called:
                    yield
                    self.give_result()
            forks.append(self.history.copy())
            yield

    def ask(self, text):
        return self.go_on(user(text))

    def give_result(self):
        self.go_on(out(self.call_id))

    def go_on(self, item):
        output = self.create(input=[*self.history, item])["output"]
        self.history += [item, *output]
        return self.note_call(output)

    def note_call(self, output):
        self.call_id = output[-1].get("call_id")
        return self.call_id is not None

    def compact(self):
        self.history = json.loads(self.post("/responses/compact", {"input": self.history}))["output"]

    def create(self, **fields):
        stream = self.post("/responses", {"store": False, "stream": True} | fields)
        return json.loads(stream.split("data: ")[-2])["response"]

    def post(self, path, fields):
        body = {"model": self.model, "tools": self.tools} | fields
        reply = self.served.http.post(path, json=body, headers=self.headers)
        assert reply.status_code == 200, reply.text
        return self.logged(reply.text)

    def logged(self, received):
        sent = [steady(body.decode()) for body in self.served.sent]
        self.served.sent.clear()
        self.log.append({"sent": sent, "received": steady(received), "decisions": [*self.served.records[-1].decisions]})
        return received


class Codex(Conversation):
    """It asks for a summary without its tools, and trims its oldest item first if the thread is too long."""

    ACTIONS = (*Conversation.ACTIONS, "compact")
    headers = {"originator": "codex_exec"}

    def compact(self):
        history = self.history[self.random.choice([0, 1]) :]
        summary = self.create(input=[*history, user("Sum up.")], tools=[], **SUMMARY_REQUEST)["output"][-1]
        self.history = [user(self.opening), user(summary["content"][0]["text"])]


class Stored(Conversation):
    """Its history is the id of its last response."""

    def go_on(self, item):
        response = self.create(input=[item], previous_response_id=next(iter(self.history), None), store=True)
        self.history = [response["id"]]
        return self.note_call(response["output"])

    def compact(self):
        self.go_on({"type": "compaction_trigger"})


class OverWebSocket(Stored):
    """The connection remembers only its latest responses, so it does not fork."""

    ACTIONS = tuple(action for action in Conversation.ACTIONS if action != "fork")
    socket = None

    def create(self, **fields):
        if self.socket is None:
            address = f"{self.served.url.replace('http', 'ws')}/responses"
            self.socket = self.stack.enter_context(connect(address, proxy=None, additional_headers=self.headers))
        frame = {"type": "response.create", "model": self.model, "tools": self.tools} | fields | {"store": False}
        self.socket.send(json.dumps(frame))
        frames = [self.socket.recv(30)]
        while json.loads(frames[-1])["type"] not in {*TERMINAL, "error"}:
            frames.append(self.socket.recv(30))
        self.logged("\n".join(frames))
        return json.loads(frames[-1])["response"]


class Chat(Conversation):
    """Like most Chat clients, it rebuilds each reply from its content and calls alone."""

    def ask(self, text):
        return self.go_on({"role": "user", "content": text})

    def give_result(self):
        self.go_on({"role": "tool", "tool_call_id": self.history[-1]["tool_calls"][0]["id"], "content": "ok"})

    def go_on(self, message):
        tools = [{"type": "function", "function": self.tools[0]}]
        fields = {"messages": [*self.history, message], "tools": tools, "web_search_options": {}}
        reply = json.loads(self.post("/chat/completions", fields))["choices"][0]["message"]
        self.history += [message, {name: reply[name] for name in ("role", "content", "tool_calls") if name in reply}]
        return "tool_calls" in reply

    def compact(self):
        self.history = self.history[:2]


def conversations(seed):
    kinds = [(kind, model) for kind in (Conversation, Codex, Stored, OverWebSocket) for model in ("chain", "gpt-5.5")]
    kinds += [(Chat, "deepseek-v4-pro"), (Chat, "deepseek-v4-pro"), (Chat, "gpt-5.5")]
    return [kind(name, number, model, seed) for number, (kind, model) in enumerate(kinds) for name in NAMES]


def play(players, caches, order):
    """One request at a time, from a conversation that `order` picks."""
    with serving_in_process(CONFIG, provider, caches=caches) as served, ExitStack() as stack:
        running = [player.play(served, stack) for player in players]
        while running:
            chosen = order.choice(running)
            if next(chosen, "ended") == "ended":
                running.remove(chosen)


@pytest.fixture(autouse=True)
def colliding_digests(monkeypatch):
    digest, (ann, bob) = digests.xxh3_128_digest, (name.encode() for name in NAMES)
    monkeypatch.setattr(digests, "xxh3_128_digest", lambda content: digest(bytes(content).replace(ann, bob)))


@pytest.mark.parametrize("seed", [1, 2])
def test_conversations_go_the_same_way_alone_without_caches_as_interleaved_with_them(seed):
    alone = conversations(seed)
    for player in alone:
        play([player], Caches(scale=0), random.Random(seed))
    reasons = " ".join(each.reason for player in alone for turn in player.log for each in turn["decisions"])
    for exercised in (
        "tools are sent again",
        "restored from memory",
        "next model in the fallback chain",
        "sent again without",
    ):
        assert exercised in reasons

    for scale in (1, 0.005):  # at the second, each cache holds three to five threads, and so keeps evicting
        together = conversations(seed)
        play(together, Caches(scale), random.Random(seed))
        for one, other in zip(alone, together, strict=True):
            for step, (expected, got) in enumerate(zip(one.log, other.log, strict=True)):
                assert got == expected, f"{one.name}, {type(one).__name__} on {one.model}, request {step}"
