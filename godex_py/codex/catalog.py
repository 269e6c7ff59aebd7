"""Codex's model catalog, from the descriptors. It fills the picker and tells Codex what each model can do.

Codex describes a model by the longest slug that its name starts with, and failing that tries again without `vendor/`.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib import resources
from typing import Any, get_args

from godex_py.bridge.capabilities import Effort
from godex_py.codex.installation import CodexError
from godex_py.protocol.decisions import Decisions
from godex_py.protocol.errors import GatewayError
from godex_py.providers.registry.target import Target
from godex_py.responses.routing import CLIENT_DEFAULTS, Router, is_codex_name

Entry = dict[str, Any]

# Without a window Codex never compacts, not even after an overflow.
ASSUMED_WINDOW = 128_000
_ANY_OTHER_NAME = "*"
_KNOWS_MAX_EFFORT = (0, 173)  # the oldest Codex seen to start with it
_EFFORTS: dict[Effort, str] = {
    "none": "No thinking",
    "minimal": "Barely any thinking",
    "low": "Brief thinking",
    "medium": "Moderate thinking",
    "high": "Thorough thinking",
    "xhigh": "Longer thinking, for hard problems",
    "max": "As much thinking as the model allows",
}


def catalog(router: Router) -> list[Entry]:
    """The default model comes first. Hidden entries describe names that would get a wrong entry, or none."""
    listing, providers = router.listing(), router.providers
    offered = [name if name in router.aliases else _slug(target, router) for name, target in listing.items()]
    if default := _chain(None, router):
        # Naming the first target of a `*` chain would lose its fallbacks.
        offered.insert(0, _slug(default[0], router) if len(default) == 1 else _ANY_OTHER_NAME)
    mistaken = [name for name in listing if name.startswith((*offered, *CLIENT_DEFAULTS))]
    unlisted = [f"{provider}/{_ANY_OTHER_NAME}" for provider in providers]
    slugs = dict.fromkeys([*offered, *mistaken, *CLIENT_DEFAULTS, *unlisted, _ANY_OTHER_NAME])
    return [
        _entry(slug, chain, priority, is_offered=slug in offered)
        for priority, slug in enumerate(slugs)
        if (chain := _chain(slug, router))
    ]


def serves(entries: Sequence[Entry], name: str) -> bool:
    """Whether the name is surely meant for the gateway: one of the picker, or any with a provider of ours."""
    is_offered = any(entry["visibility"] == "list" and entry["slug"] == name for entry in entries)
    return is_offered or _of_provider(entries, name) is not None


def providers_for(entries: Sequence[Entry], name: str) -> list[str]:
    """The providers to which a request for this name may go: the first choice, and then its fallbacks."""
    entry = _routing_entry(entries, name)
    targets = [entry["routes_to"], *entry.get("falls_back_to", [])] if entry else []
    return [target.partition("/")[0] for target in targets]


def passes_on(entries: Sequence[Entry], name: str) -> bool:
    """Whether an unlisted name goes upstream as it is, and no other model takes its place."""
    entry = _routing_entry(entries, name)
    return entry is not None and entry["routes_to"].partition("/")[2] == entry["slug"]


def _routing_entry(entries: Sequence[Entry], name: str) -> Entry | None:
    """The entry that is routed as this name is."""
    catch_all = CLIENT_DEFAULTS[0] if is_codex_name(name) else _ANY_OTHER_NAME
    return _by_slug(entries, name) or _of_provider(entries, name) or _by_slug(entries, catch_all)


def model_in_place_of(configured: str | None, entries: Sequence[Entry]) -> str | None:
    """The default model, if Codex's settings name one from elsewhere."""
    if configured and is_codex_name(configured) and passes_on(entries, configured):  # to OpenAI
        return None
    if entries[0]["visibility"] == "list":
        return entries[0]["slug"] if configured and not serves(entries, configured) else None
    if configured and (serves(entries, configured) or not is_codex_name(configured)):
        return None
    raise CodexError("the gateway knows no model; name one in its config, as providers.NAME.default_model")


def replacement_note(configured: str | None, model: str) -> str:
    note = f"Codex's settings name {configured}, which the gateway does not list, so {model} takes its place."
    is_codexs_own = is_codex_name(configured or "")
    return note if is_codexs_own else f"{note} To keep it, write it as PROVIDER/{configured}."


def including(entries: Sequence[Entry], name: str | None) -> list[Entry]:
    """With an entry for a model that no descriptor lists, which would otherwise have no `apply_patch`."""
    if not name or any(_describes(entry, name) for entry in entries):
        return [*entries]
    assumed = _of_provider(entries, name)
    if assumed is None and not is_codex_name(name):
        assumed = _by_slug(entries, _ANY_OTHER_NAME)
    added = [assumed | {"slug": name, "display_name": name, "visibility": "hide"}] if assumed else []
    return [*entries, *added]


def catalog_file(entries: Sequence[Entry], codex_version: tuple[int, ...] | None) -> bytes:
    """For `model_catalog_json`, where one value that Codex does not know stops it at start-up."""
    if codex_version and codex_version < _KNOWS_MAX_EFFORT:
        levels = "supported_reasoning_levels"
        entries = [entry | {levels: [each for each in entry[levels] if each["effort"] != "max"]} for entry in entries]
    return json.dumps({"models": entries}, indent=2).encode()


def _describes(entry: Entry, name: str) -> bool:
    is_its_short_form = entry["routes_to"] == name and entry["slug"] == name.partition("/")[2]
    return bool(entry["slug"] == name or is_its_short_form)


def _of_provider(entries: Sequence[Entry], name: str) -> Entry | None:
    """What the provider in `provider/model` assumes of its unlisted models."""
    provider, _, model_id = name.partition("/")
    return _by_slug(entries, f"{provider}/{_ANY_OTHER_NAME}") if model_id else None


def _by_slug(entries: Sequence[Entry], slug: str) -> Entry | None:
    return next((entry for entry in entries if entry["slug"] == slug), None)


def _chain(name: str | None, router: Router) -> list[Target]:
    with suppress(GatewayError):
        return router.route(name, Decisions())
    return []


def _slug(target: Target, router: Router) -> str:
    """The model's own id, unless that leads elsewhere."""
    is_direct = [each.name for each in _chain(target.model_id, router)] == [target.name]
    return target.model_id if is_direct else target.name


def _entry(slug: str, chain: Sequence[Target], priority: int, *, is_offered: bool) -> Entry:
    model = chain[0].model
    window = min(target.model.context_window or ASSUMED_WINDOW for target in chain)
    is_assumed = window not in (target.model.context_window for target in chain)
    caveats = (" (assumed)" if is_assumed else "") + ("" if model.takes_tools else "; chat only, no tools")
    efforts = [effort for effort in get_args(Effort) if effort in model.efforts]
    fallbacks = {"falls_back_to": [target.name for target in chain[1:]]} if len(chain) > 1 else {}
    return {
        "slug": slug,
        "display_name": "default" if slug == _ANY_OTHER_NAME else slug,
        "routes_to": chain[0].name,  # ours; Codex ignores it
        **fallbacks,  # likewise
        "description": f"{', then '.join(t.name for t in chain)}; {window:,} tokens{caveats}",
        "priority": priority,
        "visibility": "list" if is_offered else "hide",
        "supported_in_api": True,
        "context_window": window,
        "input_modalities": ["text", "image"] if "image" in model.inputs else ["text"],
        "supported_reasoning_levels": [{"effort": effort, "description": _EFFORTS[effort]} for effort in efforts],
        # Left out, the gateway applies the same default; `max` here would stop an older Codex.
        "default_reasoning_level": None if model.default_effort == "max" else model.default_effort,
        "supports_reasoning_summaries": True,
        "default_reasoning_summary": "auto",
        "support_verbosity": False,
        "shell_type": "unified_exec",
        "apply_patch_tool_type": "freeform",
        "supports_parallel_tool_calls": True,
        "supports_search_tool": False,  # each tool found would change the tool list, and so miss the prompt cache
        "experimental_supported_tools": [],
        "truncation_policy": {"mode": "tokens", "limit": 10_000},
        "include_skills_usage_instructions": True,
        "base_instructions": agent_prompt(),
    }


@cache
def agent_prompt() -> str:
    return resources.files(__package__).joinpath("agent_prompt.md").read_text(encoding="utf-8")
