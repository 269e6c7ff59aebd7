"""A provider or proxy on loopback that does with each request exactly what a test says, down to the socket."""

import socket
import threading
import time
from collections import deque
from contextlib import contextmanager, suppress
from itertools import count

from tests.support.items import chunk
from tests.support.process import NO_RECOVERY, Gateway
from tests.support.served import Served


def send_reply(link, status=200, body=None):
    body = chunk("stop", content="ok") if body is None else body
    link.sendall(b"HTTP/1.1 %d Status\r\ncontent-length: %d\r\n\r\n%b" % (status, len(body), body))


def stay_silent(link):
    """Take the request, and never answer."""


def steps(*parts):
    """A step made of others. Bytes are sent as they are, a number is a pause, and an event is waited for."""

    def step(link):
        for part in parts:
            if isinstance(part, bytes):
                link.sendall(part)
            elif isinstance(part, int | float):
                time.sleep(part)
            elif isinstance(part, threading.Event):
                part.wait(30)
            else:
                part(link)

    return step


def hang_up(link):
    link.shutdown(socket.SHUT_RDWR)


class RawHost:
    """Each request gets the next step, a function of its socket. When the steps run out, it gets a whole reply.

    `connections` has the number of the connection that each request came on, and `heads` its first line.
    """

    def __init__(self, *script, pause_between_reads=0):
        self.connections, self.heads, self.closed = [], [], []
        self._steps = deque(script)
        self._pause = pause_between_reads
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._accepting = threading.Thread(target=self._accept, daemon=True)
        self._is_stopping = False
        self.port = self._listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        self._accepting.start()
        return self

    def __exit__(self, *exception):
        self._is_stopping = True
        socket.create_connection(("127.0.0.1", self.port)).close()  # wakes the accepting thread
        self._accepting.join()
        self._listener.close()

    def _accept(self):
        for number in count(1):
            link, _ = self._listener.accept()
            threading.Thread(target=self._serve, args=[link, number], daemon=True).start()
            if self._is_stopping:
                return

    def _serve(self, link, number):
        with suppress(OSError), link, link.makefile("rb") as incoming:
            while head := incoming.readline():
                self.connections.append(number)
                self.heads.append(head.decode().strip())
                self._read_rest(incoming)
                step = self._steps.popleft() if self._steps else send_reply
                step(link)
        self.closed.append(number)

    def _read_rest(self, incoming):
        headers = dict(line.lower().split(b": ", 1) for line in iter(lambda: incoming.readline().strip(), b""))
        left = int(headers.get(b"content-length", 0))
        while left and (read := incoming.read(min(left, 200_000))):
            left -= len(read)
            time.sleep(self._pause)


@contextmanager
def gateway_on(host, home, provider=None, env=None, **config):
    """A real gateway whose only provider, `deepseek`, is at this host."""
    entry = {"endpoint": {"base_url": host.url}} | (provider or {})
    with host, Gateway({"providers": {"deepseek": entry}, **NO_RECOVERY, **config}, home, env) as gateway:
        served = Served(gateway, {"deepseek": host})
        with served.http:
            yield served
