"""Opens the listening socket, and explains why if that fails."""

import errno
import socket
import sys
from contextlib import suppress

from godex_py.config import local_url
from godex_py.util.validation import ConfigError

BACKLOG = 4096  # connections that may wait to be accepted
_REASONS_BY_ERRNO = {
    errno.EADDRINUSE: "is busy, perhaps with another gateway",
    errno.EACCES: "is reserved by the system (on Windows, often for Hyper-V)",
}


def raise_open_file_limit() -> None:
    """Raise the limit on open files. A stream needs two, and the usual soft limit is 1,024, or 256 on macOS."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = max(soft, 10_240) if hard == resource.RLIM_INFINITY else hard
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def bind(host: str, port: int) -> socket.socket:
    """Open a listening socket on IPv4 or IPv6. A failure raises the system's own error."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host.strip("[]"), port), family=family, backlog=BACKLOG)


def listen(host: str, port: int) -> socket.socket:
    """Open a server's listening socket. A failure raises a `ConfigError` that says what to do."""
    try:
        listener = bind(host, port)
    except (OSError, OverflowError) as error:
        reason = f"cannot be opened ({error})"
        if isinstance(error, OSError) and error.errno in _REASONS_BY_ERRNO:
            reason = _REASONS_BY_ERRNO[error.errno]
        raise ConfigError("server.port", f"{host}:{port} {reason}; choose another with --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def base_url(listener: socket.socket) -> str:
    """The base URL at which this machine reaches the socket, with the port that it really got."""
    return local_url(*listener.getsockname()[:2])
