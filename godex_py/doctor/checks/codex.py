"""Checks the user's Codex: that it is there, recent enough, and set up for this gateway."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from godex_py.codex.catalog import catalog, model_in_place_of
from godex_py.codex.config_conflicts import lost_catalog, obstacles
from godex_py.codex.installation import CodexError, codex_home, codex_version, find_codex
from godex_py.codex.running import find_running_gateway, gateway_url
from godex_py.codex.settings_file import SettingsFile
from godex_py.codex.setup import CONFIG, setup_state
from godex_py.doctor.findings import Finding, ok, problem, skipped, warning
from godex_py.responses.gateway import Gateway

_OLDEST_KNOWN = (0, 135, 0)
_INSTALL = "`npm install -g @openai/codex`"


def check_codex(gateway: Gateway | None, environ: Mapping[str, str]) -> Iterator[Finding]:
    codex = find_codex(environ)
    version = codex_version(codex) if codex else None
    yield _installation(codex, version)
    home = codex_home(environ)
    try:
        values = SettingsFile.read(home / CONFIG).values()
    except CodexError as error:
        yield problem("set-up", str(error), "Codex does not start until that is mended.")
        return
    found = [
        (problem if each.is_fatal else warning)("set-up", each.message, each.fix)
        for each in filter(None, [lost_catalog(home, values), *obstacles(values, version)])
    ]
    if gateway:
        found += [*_default_model(gateway, values), *_unknown_windows(gateway)]
    yield from found
    if all(each.level != "problem" for each in found):
        yield _set_up(gateway, home, version, environ)


def _installation(codex: Path | None, version: tuple[int, ...] | None) -> Finding:
    # Only warnings: the desktop app and other clients need no `codex` command.
    if codex is None:
        return warning("codex", "it is not on PATH, so `godex codex` cannot start it", f"Install it with {_INSTALL}.")
    if version is None:
        return warning("codex", f"{codex} does not tell its version", f"Install it again with {_INSTALL}.")
    found = f"{codex} is version {'.'.join(map(str, version))}"
    if version < _OLDEST_KNOWN:
        return warning("codex", f"{found}, older than any that the gateway knows", f"Upgrade with {_INSTALL}.")
    return ok("codex", found)


def _default_model(gateway: Gateway, values: dict[str, Any]) -> Iterator[Finding]:
    provider = gateway.router.default
    if provider is None or provider.default_model or "*" in gateway.router.aliases:
        return
    message, fix = f"{provider.name} has no default model", f"Set providers.{provider.name}.default_model."
    try:
        model_in_place_of(str(values.get("model", "")), catalog(gateway.router))
    except CodexError:
        yield problem("models", f"{message}, so Codex has none to start with", fix)
    else:
        yield warning("models", f"{message}, so a request for no model, or for one of OpenAI's, is refused", fix)


def _unknown_windows(gateway: Gateway) -> Iterator[Finding]:
    """Elsewhere a wrong guess ends in an overflow, which Codex survives."""
    for target in {target.name: target for target in gateway.router.listing().values()}.values():
        if target.model.overflows_silently and not target.model.context_window:
            message = f"{target.name} has no context_window, and its host may cut a long prompt without a word"
            setting = f"providers.{target.provider.name}.context_window"
            yield warning("models", message, f"Set {setting} to the server's own, so that Codex compacts in time.")


def _set_up(
    gateway: Gateway | None, home: Path, version: tuple[int, ...] | None, environ: Mapping[str, str]
) -> Finding:
    if gateway is None or not gateway.providers:
        return skipped("set-up", "it can be compared only with a config that has providers")
    try:
        state = setup_state(home, gateway_url(gateway.config.server), catalog(gateway.router), version)
    except CodexError as error:
        return problem("set-up", str(error), "Mend that, then run `godex setup` again.")
    except OSError as error:
        return problem("set-up", f"{error.filename}: {error.strerror}", "Check CODEX_HOME and who may read it.")
    if state == "absent":
        return ok("set-up", "none; `godex codex` needs none, and `godex setup` covers the app and the IDE")
    running = find_running_gateway(gateway.config, environ)
    if running and not running.comparison.is_same:
        return problem("set-up", f"Codex uses this address, but {running.mismatch()}", "Restart it with this config.")
    if state == "stale":
        message = f"the address or the models in {home} are not those of this config"
        return warning("set-up", message, "Run `godex setup` again, or `godex setup --undo`.")
    return ok("set-up", f"{home} points at this gateway, which must be running: `godex serve`")
