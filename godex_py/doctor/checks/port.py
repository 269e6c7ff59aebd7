"""Checks whether the gateway's port is free, held by a gateway, or held by something else."""

import errno

from godex_py import __version__
from godex_py.codex.running_gateway import gateway_url, gateway_version
from godex_py.config import Server
from godex_py.doctor.findings import Finding, ok, problem, warning
from godex_py.server.process.listener import bind


def check_port(server: Server) -> Finding:
    """Try to bind the configured address. If it is busy, ask the program that holds it for a gateway's version."""
    address = f"{server.host}:{server.port}"
    try:
        bind(server.host, server.port).close()
    except PermissionError:
        fix = "Set server.port to another port below 49152."
        return problem("port", f"{address} is reserved by the system", fix)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            return _check_busy_port(address, gateway_version(gateway_url(server)))
        fix = "Set server.host to an address of this machine, such as 127.0.0.1."
        return problem("port", f"{address} cannot be opened: {error.strerror}", fix)
    return ok("port", f"{address} is free")


def _check_busy_port(address: str, version: str | None) -> Finding:
    """Judge a busy port by the version of the gateway on it, which is None if another program holds the port."""
    if version is None:
        return problem("port", f"another program is using {address}", "Stop it, or set server.port to another port.")
    if version != __version__:
        return warning("port", f"the gateway on {address} is version {version}, not {__version__}", "Restart it.")
    return ok("port", f"a gateway is running on {address}")
