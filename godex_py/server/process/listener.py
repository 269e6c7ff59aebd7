"""The listening socket, and what to say if it cannot be had."""

import errno
import socket
import sys
from contextlib import suppress

from godex_py.config import local_url
from godex_py.util.validation import ConfigError

BACKLOG = 4096
_WHY_NOT = {
    errno.EADDRINUSE: "is busy, perhaps with another gateway",
    errno.EACCES: "is reserved by the system (on Windows, often for Hyper-V)",
}


def allow_many_connections() -> None:
    """A stream takes two descriptors, and the usual soft limit is 1,024, or 256 on macOS."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = max(soft, 10_240) if hard == resource.RLIM_INFINITY else hard
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def bind(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host.strip("[]"), port), family=family, backlog=BACKLOG)


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = bind(host, port)
    except (OSError, OverflowError) as error:
        why = _WHY_NOT.get(getattr(error, "errno", None) or 0, f"cannot be opened ({error})")
        raise ConfigError("server.port", f"{host}:{port} {why}; choose another with --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def base_url(listener: socket.socket) -> str:
    return local_url(*listener.getsockname()[:2])
