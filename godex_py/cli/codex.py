"""`godex codex`."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from godex_py.cli.main import CommandError
from godex_py.cli.settings import settings
from godex_py.cli.terminal import printable
from godex_py.codex.installation import NOT_INSTALLED, CodexError, find_codex
from godex_py.codex.launcher import become, launch
from godex_py.codex.private_gateway import PrivateGateway
from godex_py.codex.running import client_token, gateway_url, gateway_version, served_catalog
from godex_py.config import Config, find_config, home
from godex_py.providers.registry import main_key_variables
from godex_py.responses.gateway import Gateway

_NEED_NO_GATEWAY = {"-h", "--help", "-V", "--version"}


def codex(arguments: Namespace) -> None:
    if (program := find_codex()) is None:
        raise CommandError(NOT_INSTALLED)
    words = arguments.codex_arguments
    with one_line_errors():
        if words and words[-1] in _NEED_NO_GATEWAY and "--" not in words:
            become(program, words)
        with settings(arguments) as config:
            url, token = gateway_url(config.server), client_token(config.server)
            if gateway_version(url):
                entries = served_catalog(url, token)
            else:
                _check(config)
                private = PrivateGateway(find_config(arguments.config), home())
                url, entries = private.url, private.catalog(token)
        launch(program, words, url, token, entries, home(), _tell)


def _tell(note: str) -> None:
    print(printable(f"godex: {note}"), file=sys.stderr, flush=True)


def _check(config: Config) -> None:
    """Here a mistake reaches the screen; the gateway would only log it."""
    gateway = Gateway(config, home())
    gateway.proxies()
    if not gateway.providers:
        raise no_provider()


def no_provider() -> CommandError:
    return CommandError(f"no provider is configured; set one of {main_key_variables()}, or run `godex init`")


@contextmanager
def one_line_errors() -> Iterator[None]:
    try:
        yield
    except CodexError as error:
        raise CommandError(str(error)) from None
    except OSError as error:
        if error.filename is None:
            raise
        raise CommandError(f"{error.filename2 or error.filename}: {error.strerror}") from None
