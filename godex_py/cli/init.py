"""`godex init`."""

import os
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable, Collection

from godex_py import config_template
from godex_py.cli.main import CommandError
from godex_py.cli.terminal import printable
from godex_py.config import find_config, home
from godex_py.config_template import Choice
from godex_py.providers.registry.descriptor import SPECS, VENDORS, load_descriptor
from godex_py.providers.registry.loader import main_key_variables, vendors_with_keys
from godex_py.util.files import write_atomically
from godex_py.util.validation import ConfigError


def init(arguments: Namespace) -> None:
    path = find_config(arguments.config) or home() / "godex.yaml"
    try:
        if path.exists() and not arguments.force:
            raise CommandError(f"{path} exists; edit it, or replace it with --force")
        choices = [config_template.completed(choice, os.environ) for choice in _choices(arguments)]
        write_atomically(path, config_template.render(choices).encode())
        path.chmod(0o600)  # also one that was there before
    except ConfigError as error:
        raise CommandError(str(error)) from None
    except EOFError:
        raise CommandError("the input ended; nothing was written") from None
    except OSError as error:
        raise CommandError(f"{path}: cannot be written: {error.strerror}") from None

    print(printable(f"Wrote {path}. Next:"))
    for variable in dict.fromkeys(choice.key_variable for choice in choices):
        if variable and not os.environ.get(variable):
            print(f"  set the variable {variable} to your key")
    option = f" --config {shlex.quote(str(path))}" if arguments.config else ""
    model = shlex.quote(f"{choices[0].name}/{choices[0].model}")
    print(printable(f"  godex{option} doctor --probe {model}"))
    print(printable(f"  godex{option} {'serve' if choices[0].is_program else 'codex'}"))  # Codex needs tools


def _choices(arguments: Namespace) -> list[Choice]:
    names = list(dict.fromkeys(arguments.provider or ()))
    details = (arguments.endpoint, arguments.base_url, arguments.key_variable, arguments.model)
    has_details = any(detail is not None for detail in details)
    if not (names or has_details) and sys.stdin.isatty():
        return _interview()
    names = names or (["custom"] if arguments.base_url else vendors_with_keys(os.environ))
    if not names:
        variables = main_key_variables()
        raise CommandError(f"name a provider with --provider ({', '.join(SPECS)}) or --base-url, or set {variables}")
    if has_details and len(names) > 1:
        raise CommandError("--endpoint, --base-url, --key-variable and --model describe a single --provider")
    return [Choice(name, *details) for name in names]


def _interview() -> list[Choice]:
    with_keys = vendors_with_keys(os.environ)
    choices: list[Choice] = []
    taken: list[str] = []
    spec = _pick("Provider", SPECS, next(iter(with_keys), VENDORS[0]))
    while spec:
        choices.append(_ask_about(spec, taken))
        taken.append(choices[-1].name)
        spec = _pick("Another provider, or Enter to finish", [s for s in SPECS if s not in taken], "")
    return choices


def _ask_about(spec: str, taken: list[str]) -> Choice:
    def check_new_name(name: str) -> None:
        config_template.check_name(name)
        if name in (*taken, *SPECS):
            raise ConfigError("provider", "that name is taken")

    descriptor, choice = load_descriptor(spec), Choice(spec)
    if choice.is_program:
        return Choice(spec, model=_ask("Default model", descriptor.default_model, config_template.check_model))
    if not descriptor.endpoints:
        choice.name = _ask("A name for it", None if "custom" in taken else "custom", check_new_name)
        choice.base_url = _ask("Base URL, such as http://127.0.0.1:8000/v1", None, config_template.check_base_url)
    elif len(descriptor.endpoints) > 1:
        choice.endpoint = _pick("Endpoint", descriptor.endpoints, config_template.usual_endpoint(choice, os.environ))
    elif address := config_template.local_address(spec):
        given = _ask("Base URL", address, config_template.check_base_url)
        choice.base_url = None if given == address else given
    usual = config_template.usual_variable(choice, os.environ)
    question = "Name of the variable that holds the key" + ("" if usual else ", or Enter for none")
    choice.key_variable = (
        _ask(question, usual or "", lambda name: config_template.check_variable(name, os.environ)) or None
    )
    choice.model = _ask("Default model", descriptor.default_model, config_template.check_model)
    return choice


def _pick(question: str, options: Collection[str], default: str | None) -> str:
    def check(answer: str) -> None:
        if answer not in options:
            raise ConfigError("", f"choose from {', '.join(options)}")

    return _ask(f"{question} ({', '.join(options)})", default, check)


def _ask(question: str, default: str | None, check: Callable[[str], None]) -> str:
    while True:
        answer = input(f"{question} [{default}]: " if default else f"{question}: ").strip()
        if not answer and default is not None:
            return default
        try:
            check(answer)
            return answer
        except ConfigError as error:
            print(printable(f"  {error}"))
