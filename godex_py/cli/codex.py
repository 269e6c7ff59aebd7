"""`godex codex`."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from godex_py.cli.main import CommandError
from godex_py.cli.settings import settings
from godex_py.cli.terminal import printable
from godex_py.codex.gateway_settings import chooses_nothing
from godex_py.codex.installation import NOT_INSTALLED, CodexError, codex_environment, find_codex
from godex_py.codex.launcher import become, launch
from godex_py.codex.private_gateway import PrivateGateway
from godex_py.codex.running import RunningGateway, client_token, find_running_gateway
from godex_py.config import Config, find_config, home
from godex_py.providers.registry.loader import main_key_variables
from godex_py.responses.gateway import build_gateway

_NEED_NO_GATEWAY = {"-h", "--help", "-V", "--version"}


def codex(arguments: Namespace) -> None:
    if (program := find_codex()) is None:
        raise CommandError(NOT_INSTALLED)
    words = arguments.codex_arguments
    with one_line_errors():
        if words and words[-1] in _NEED_NO_GATEWAY and "--" not in words:
            become(program, words, codex_environment(program))
        with settings(arguments) as config:
            token, running = client_token(config.server), find_running_gateway(config)
            if running and _can_share(running, config, arguments):
                url, entries = running.url, running.entries
            else:
                _check(config)
                private = PrivateGateway(find_config(arguments.config), home())
                url, entries = private.url, private.catalog(token)
        launch(program, words, url, token, entries, home(), _tell)


def _can_share(running: RunningGateway, config: Config, arguments: Namespace) -> bool:
    """Whether to use the running gateway. If not, the config gets a private one, which needs the keys to be here."""
    comparison = running.comparison
    is_named = bool(arguments.config or os.environ.get("GODEX_CONFIG"))
    can_run_alone = not (comparison.borrowed_keys or chooses_nothing(config, os.environ))
    if comparison.is_same:
        # Keys are never compared, and a named config may differ from another in nothing but its account.
        return not (is_named and can_run_alone)
    if can_run_alone:
        _tell(f"{running.mismatch()}, so this run gets its own")
        return False
    if comparison.is_same_vendor and not is_named:
        _tell(f"the gateway at {running.url} has other aliases than the config; restart it to use yours")
        return True
    raise mismatch_error(running, arguments, comparison.borrowed_keys)


def mismatch_error(running: RunningGateway, arguments: Namespace, unset_variables: Sequence[str] = ()) -> CommandError:
    fix = f"restart it with {serve_command(arguments)}"
    if unset_variables:
        fix += f", or set {' and '.join(unset_variables)} here"
    if running.problem:
        return CommandError(f"{running.mismatch()}; {fix}")
    config = find_config(arguments.config) or "your key variables give"
    return CommandError(f"{running.mismatch()} than {config}; {fix}")


def serve_command(arguments: Namespace) -> str:
    return f"`godex --config {arguments.config} serve`" if arguments.config else "`godex serve`"


def _tell(note: str) -> None:
    print(printable(f"godex: {note}"), file=sys.stderr, flush=True)


def _check(config: Config) -> None:
    """Here a mistake reaches the screen; the gateway would only log it."""
    gateway = build_gateway(config, home())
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
