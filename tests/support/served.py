"""One real gateway process in front of the four simulated vendors."""

import json
import time
from contextlib import ExitStack, contextmanager

import httpx
import openai
from websockets.sync.client import connect

from tests.support.events import TERMINAL, assert_well_formed, read_stream
from tests.support.process import NO_RECOVERY, Gateway
from tests.support.simulator import VENDORS, Simulator

CODEX = {"originator": "codex_exec"}


def eventually(probe):
    """The first true value of `probe`, for what happens in the background."""
    deadline = time.monotonic() + 20
    while not (value := probe()) and time.monotonic() < deadline:
        time.sleep(0.03)
    return value


class Served:
    def __init__(self, gateway, vendors):
        self.gateway = gateway
        self.vendors = vendors
        self.deepseek = vendors["deepseek"]
        self.http = httpx.Client(base_url=gateway.url, trust_env=False, timeout=30)
        self.sdk = openai.OpenAI(base_url=gateway.url, api_key="unused", max_retries=0, http_client=self.http)

    def reset(self):
        for simulator in self.vendors.values():
            simulator.reset()
        return self

    def post(self, headers=None, **fields):
        return self.http.post("/responses", json={"model": "deepseek-v4-pro", "input": "hi"} | fields, headers=headers)

    def events(self, headers=None, **fields):
        reply = self.post(headers, **fields | {"stream": True})
        assert reply.status_code == 200, reply.text
        return read_stream(reply.content)

    def traced(self, reply, sql):
        """Rows for a reply's request, once its end is in the trace."""
        request_id = reply.headers["x-request-id"]
        ended = "SELECT 1 FROM requests WHERE id = ? AND status != 'in_progress'"
        assert eventually(lambda: self.gateway.query(ended, request_id))
        return self.gateway.query(sql, request_id)

    def settled(self, count):
        """The ids of the traced requests, once so many have ended."""
        ended = "SELECT id FROM requests WHERE status != 'in_progress' ORDER BY started_at, rowid"
        assert eventually(lambda: len(self.gateway.query(ended)) >= count)
        return [request_id for (request_id,) in self.gateway.query(ended)]


class Socket:
    def __init__(self, served, **headers):
        address = served.gateway.url.replace("http", "ws") + "/responses"
        self.link = connect(address, proxy=None, additional_headers=headers).__enter__()

    def send(self, **fields):
        self.link.send(json.dumps({"type": "response.create", "store": False, "input": "hi"} | fields))

    def outcome(self):
        """The last response object, or the error frame."""
        events = [json.loads(self.link.recv(20))]
        while events[-1]["type"] not in {*TERMINAL, "error"}:
            events.append(json.loads(self.link.recv(20)))
        return events[0] if events[0]["type"] == "error" else assert_well_formed(events)[-1]["response"]

    def ask(self, **fields):
        self.send(**fields)
        return self.outcome()


@contextmanager
def serving(home, **config):
    with ExitStack() as stack:
        vendors = {name: stack.enter_context(Simulator(name)) for name in VENDORS}
        providers = {
            name: {"credentials": {"api_key": simulator.key}, "endpoint": {"base_url": simulator.url}}
            for name, simulator in vendors.items()
        }
        config["upstream"] = {"retries": 0} | config.get("upstream", {})  # so that one scripted failure is the outcome
        gateway = stack.enter_context(Gateway({"providers": providers, **NO_RECOVERY, **config}, home))
        served = Served(gateway, vendors)
        with served.http:
            yield served
