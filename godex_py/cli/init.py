"""`godex init`: writes a first config file, from the options, from the key variables or from the user's answers."""

import os
import shlex
import sys
from argparse import Namespace
from pathlib import Path

from godex_py import config_template
from godex_py.cli.init_prompts import ask_for_providers
from godex_py.cli.main import CommandError
from godex_py.cli.terminal import printable
from godex_py.config import find_config, home
from godex_py.config_template import ProviderChoice
from godex_py.providers.registry.descriptor import SPECS
from godex_py.providers.registry.loader import main_key_variables, vendors_with_keys
from godex_py.util.files import write_atomically
from godex_py.util.validation import ConfigError


def run_init(arguments: Namespace) -> None:
    """Write the config file, and print what the user should do next."""
    path = find_config(arguments.config) or home() / "godex.yaml"
    try:
        if path.exists() and not arguments.force:
            raise CommandError(f"{path} exists; edit it, or replace it with --force")
        choices = [config_template.complete_choice(choice, os.environ) for choice in _choose_providers(arguments)]
        write_atomically(path, config_template.render(choices).encode())
        path.chmod(0o600)  # a file that was replaced would otherwise keep its old mode
    except ConfigError as error:
        raise CommandError(str(error)) from None
    except EOFError:
        raise CommandError("the input ended; nothing was written") from None
    except OSError as error:
        raise CommandError(f"{path}: cannot be written: {error.strerror}") from None
    _print_next_steps(path, choices, arguments)


def _choose_providers(arguments: Namespace) -> list[ProviderChoice]:
    """Return the providers to write. At a terminal, the user is asked for them unless an option describes one."""
    names = list(dict.fromkeys(arguments.provider or ()))
    details = (arguments.endpoint, arguments.base_url, arguments.key_variable, arguments.model)
    has_details = any(detail is not None for detail in details)
    if not names:
        if not has_details and sys.stdin.isatty():
            return ask_for_providers()
        names = _default_provider_names(arguments)
    if has_details and len(names) > 1:
        raise CommandError("--endpoint, --base-url, --key-variable and --model describe a single --provider")
    return [ProviderChoice(name, *details) for name in names]


def _default_provider_names(arguments: Namespace) -> list[str]:
    """Return the providers that are meant without `--provider`: the host at `--base-url`, or each vendor with a key."""
    if arguments.base_url:
        return ["custom"]
    if vendors := vendors_with_keys(os.environ):
        return vendors
    variables = main_key_variables()
    raise CommandError(f"name a provider with --provider ({', '.join(SPECS)}) or --base-url, or set {variables}")


def _print_next_steps(path: Path, choices: list[ProviderChoice], arguments: Namespace) -> None:
    print(printable(f"Wrote {path}. Next:"))
    for variable in dict.fromkeys(choice.key_variable for choice in choices):
        if variable and not os.environ.get(variable):
            print(f"  set the variable {variable} to your key")
    config_option = f" --config {shlex.quote(str(path))}" if arguments.config else ""
    default = choices[0]
    model = shlex.quote(f"{default.name}/{default.model}")
    command = "serve" if default.is_program else "codex"  # Codex needs tool calls, which a program does not make
    print(printable(f"  godex{config_option} doctor --probe {model}"))
    print(printable(f"  godex{config_option} {command}"))
