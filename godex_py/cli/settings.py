"""Loads the settings for a command. A mistake in them becomes one line that names the file."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from godex_py.cli.main import CommandError
from godex_py.config import Config, find_config, home, load_config
from godex_py.responses.gateway import Gateway, build_gateway
from godex_py.util.validation import ConfigError


@contextmanager
def settings(arguments: Namespace) -> Iterator[Config]:
    path = find_config(arguments.config)
    try:
        yield load_config(path)
    except ConfigError as error:
        raise CommandError(f"{path}: {error}" if path else str(error)) from None


def load_gateway(arguments: Namespace) -> Gateway:
    with settings(arguments) as config:
        return build_gateway(config, home())
