"""The real server in a thread of the test's process, for tests that choose its caches or read its records."""

import json
import threading
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx

from godex_py.responses.gateway import build_gateway
from godex_py.server.process.listener import base_url, listen
from godex_py.server.process.uvicorn_server import GatewayServer
from tests.support.served import eventually


@contextmanager
def serving_in_process(config, provider, **options):
    """`provider` takes an upstream request's path and JSON body, and returns the httpx response."""
    gateway = build_gateway(config, Path("unused"), environ={}, **options)
    records, sent, begin = [], [], gateway.recorder.begin

    def begin_and_note(*arguments):
        records.append(begin(*arguments))
        return records[-1]

    def answer(request):
        sent.append(request.content)
        return provider(request.url.path, json.loads(request.content))

    gateway.recorder.begin = begin_and_note
    server, listener = GatewayServer(gateway), listen("127.0.0.1", 0)
    url = base_url(listener)
    thread = threading.Thread(target=server.run, args=[[listener]])
    thread.start()
    try:
        assert eventually(lambda: server.started)
        real, gateway.transports = gateway.transports, dict.fromkeys(gateway.transports, httpx.MockTransport(answer))
        with httpx.Client(base_url=url, trust_env=False, timeout=30, verify=False) as http:
            yield SimpleNamespace(http=http, url=url, records=records, sent=sent)
        gateway.transports = real
    finally:
        server.should_exit = True
        thread.join()
