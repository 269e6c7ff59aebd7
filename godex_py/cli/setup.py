"""`godex setup`."""

import difflib
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from godex_py.cli.codex import mismatch_error, no_provider, one_line_errors, serve_command
from godex_py.cli.main import CommandError
from godex_py.cli.settings import settings
from godex_py.cli.terminal import printable
from godex_py.codex.catalog import catalog
from godex_py.codex.installation import codex_home, codex_version, find_codex, is_logged_in
from godex_py.codex.running import find_running_gateway, gateway_url, proxy_in_the_way
from godex_py.codex.setup import BACKUP, CATALOG, CONFIG, Change, plan_setup, plan_undo
from godex_py.config import Server, home
from godex_py.responses.gateway import build_gateway

_LOGIN = "`echo godex | codex login --with-api-key`"


def setup(arguments: Namespace) -> None:
    with one_line_errors():
        if arguments.undo:
            _undo(arguments)
        else:
            _set_up(arguments)


def _set_up(arguments: Namespace) -> None:
    with settings(arguments) as config:
        server = config.server
        if server.port == 0:
            raise CommandError("server.port is 0, and Codex needs an address that stays the same; choose a port")
        running = find_running_gateway(config)
        if running and running.comparison.is_same:
            entries = running.entries
        else:
            gateway = build_gateway(config, home())
            if running:  # Codex would send its prompts there, and not where this config says
                raise mismatch_error(running, arguments)
            if not gateway.providers:
                raise no_provider()
            entries = catalog(gateway.router)
    url, codex = gateway_url(server), find_codex()
    change = plan_setup(codex_home(), url, entries, codex_version(codex) if codex else None)
    if _carry_out(change, arguments, if_empty="Codex is already set up."):
        print("Done. Restart Codex, its app or the IDE. `godex setup --undo` takes this back.")
    if not running:
        print(printable(f"Codex needs the gateway running: start {serve_command(arguments)}."))
    for line in _advice(server, url, codex):
        print(printable(line))


def _undo(arguments: Namespace) -> None:
    change = plan_undo(codex_home())
    if _carry_out(change, arguments, if_empty=f"There is no set-up to undo in {change.home}."):
        print("Undone. Restart Codex, its app or the IDE.")
        print(f"If you signed in with {_LOGIN}, run `codex logout`.")


def _carry_out(change: Change, arguments: Namespace, if_empty: str) -> bool:
    pending = change.pending()
    for line in [*(_description(change) if pending else [if_empty]), *change.notes]:
        print(printable(line))
    if not pending:
        return False
    if arguments.dry_run:
        print("Nothing was written.")
        return False
    if not arguments.yes and sys.stdin.isatty():
        print("Apply? [y/N] ", end="", flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise CommandError("nothing was written")
    change.apply()
    return True


def _description(change: Change) -> Iterator[str]:
    if change.before != change.after:
        yield f"{change.home / CONFIG}:"
        before, after = (text.removeprefix("\ufeff").splitlines() for text in (change.before, change.after))
        # Without context, as the lines around may hold keys.
        differences = [*difflib.unified_diff(before, after, n=0)][2:]
        yield from (f"  {line[0]} {line[1:]}" for line in differences if not line.startswith("@"))
    pending = change.pending()
    for name, what in ((CATALOG, "Model catalog"), (BACKUP, "Backup")):
        if name in pending:
            yield f"{what} to {'remove' if pending[name] is None else 'write'}: {change.home / name}"


def _advice(server: Server, url: str, codex: Path | None) -> Iterator[str]:
    if server.api_keys:
        yield "Codex must sign in with one of server.api_keys: pipe it to `codex login --with-api-key`."
        yield "That replaces its present login. `godex codex` needs none."
    elif codex is None or not is_logged_in(codex):
        yield f"Without a login Codex shows its sign-in screen. Any API key will do: {_LOGIN}."
    if proxy_in_the_way(url):
        host = urlsplit(url).hostname
        yield f"Codex would send its requests to your proxy. Add {host} to NO_PROXY where Codex starts."
