"""A simulated provider for each API, and a gateway in the test's own process that calls it without a socket."""

from dataclasses import dataclass

import httpx

from godex_py.codex.profile import CODEX
from godex_py.config import Recovery
from tests.support.offline import make_gateway, play, streamed
from tests.support.simulator import Failure, Simulator
from tests.support.simulator.server import BASE_PATH


@dataclass(frozen=True)
class Target:
    """A model that takes images, and the API through which it is reached."""

    label: str
    api: str
    vendor: str
    model: str
    is_usual_api: bool = True

    @property
    def name(self):
        return f"{self.vendor}/{self.model}"

    def provider_entry(self, simulator, url):
        entry = {"credentials": {"api_key": simulator.key}, "endpoint": {"base_url": url}}
        return entry if self.is_usual_api else entry | {"api": self.api}


DEEPSEEK = Target("deepseek-chat", "chat", "deepseek", "deepseek-flash")
GLM = Target("glm-chat", "chat", "zhipu", "glm-5.4")  # unlike DeepSeek, it takes a temperature while it thinks
CLAUDE = Target("claude", "anthropic", "anthropic", "claude-opus-5-6")
GEMINI = Target("gemini", "gemini", "google", "gemini-3.8-flash")
GPT = Target("gpt", "responses", "openai", "gpt-5.5")
DEEPSEEK_ON_RESPONSES = Target("deepseek-responses", "responses", "deepseek", "deepseek-flash", is_usual_api=False)
TARGETS = [DEEPSEEK, GLM, CLAUDE, GEMINI, GPT, DEEPSEEK_ON_RESPONSES]


def name_of(value):
    """A target's or a rule's part of a test's id."""
    return getattr(value, "label", None) or getattr(value, "name", value)


@dataclass(frozen=True)
class Sent:
    bodies: list
    error: Exception | None

    @property
    def accepted(self):
        assert self.error is None
        return self.bodies[-1]


def refusing(*texts, status=400, words="invalid parameter"):
    """An objection to each body that holds all of these texts."""
    return lambda body: (status, words) if all(text in body for text in texts) else None


class Connected:
    """A new gateway, which has learnt nothing, and the simulator that is its provider."""

    def __init__(self, target, home, *, recovers=True, **settings):
        self.target = target
        self.simulator = Simulator(target.vendor)
        entry = target.provider_entry(self.simulator, f"http://127.0.0.1:9{BASE_PATH[target.vendor]}")
        self.objection = lambda text: None  # from a body's text to the status and words with which it is refused
        self._home = home
        self._settings = {"providers": {target.vendor: entry}, "recovery": Recovery(enabled=recovers)} | settings
        self.restart()

    def configure(self, **model_fields):
        self._settings["providers"][self.target.vendor] |= model_fields
        self.restart()

    def restart(self):
        self._gateway = make_gateway(self._home, **self._settings)

    def play(self, **fields):
        """Run one turn for Codex."""
        fields = {"model": self.target.name, "client": CODEX} | fields
        return play(answers=self._answer, gateway=self._gateway, **fields)

    def send(self, *items, thread="one", **fields):
        """Run one turn of a thread. Returns the texts of the bodies that went upstream, and the client's error."""
        played = self.play(input=list(items), prompt_cache_key=thread, **fields)
        self.decisions = list(played.record.decisions)
        return Sent([request.content.decode() for request in played.sent], next(iter(played.record.errors), None))

    def _answer(self, request):
        if objection := self.objection(request.content.decode()):
            status, words = objection
            return httpx.Response(status, json={"error": {"message": words}})
        answer = self.simulator.answer(request.url.raw_path.decode(), dict(request.headers), request.content)
        if isinstance(answer, Failure):
            return httpx.Response(answer.status, json=answer.body)
        return streamed(*answer.chunks, headers={"content-type": answer.content_type})
