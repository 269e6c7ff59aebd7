import pytest

from godex_py.config import Config, Models
from godex_py.protocol.decisions import Decisions
from godex_py.protocol.faults import Fault
from godex_py.providers.registry import load_providers
from godex_py.responses.routing import Router

KEYS = {"DEEPSEEK_API_KEY": "k", "ZHIPU_API_KEY": "k"}


def route(name, keys=KEYS, **aliases):
    config, decisions = Config(models=Models(aliases)), Decisions()
    targets = Router(config, load_providers(config, keys)).route(name, decisions)
    return " ".join(target.name for target in targets), len(decisions)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("glm-5.2", ("deepseek/deepseek-flash", 0)),
        ("zhipu/org/new-model", ("zhipu/org/new-model", 0)),
        ("glm-5.3", ("zhipu/glm-5.3", 0)),
        ("gpt-5.5", ("deepseek/deepseek-v4-pro", 1)),
        ("codex-auto-review", ("deepseek/deepseek-v4-pro", 1)),
        (None, ("deepseek/deepseek-v4-pro", 1)),
        ("org/other", ("deepseek/org/other", 0)),
    ],
)
def test_the_first_rule_that_matches_wins(name, expected):
    assert route(name, **{"glm-5.2": "deepseek-flash"}) == expected


def test_short_names_of_a_backend_are_aliases_below_those_of_the_config():
    config = Config(models=Models({"fast": "glm-5.2", "chain": ["big", "zhipu/fast"]}), default_provider="zhipu")
    providers = load_providers(config, KEYS)
    providers["deepseek"].aliases = {"big": "deepseek-v4-pro", "both": "deepseek-flash"}
    providers["zhipu"].aliases = {"fast": "glm-5.3-flash", "both": "glm-5.4"}
    router = Router(config, providers)
    assert {
        name: " ".join(t.model_id for t in router.route(name, Decisions())) for name in [*router.listing()][:4]
    } == {
        "fast": "glm-5.2",
        "chain": "deepseek-v4-pro glm-5.3-flash",
        "both": "glm-5.4",
        "big": "deepseek-v4-pro",
    }


def test_a_model_may_be_named_like_a_host():
    assert route("qwen") == ("deepseek/qwen", 0)
    with pytest.raises(Fault, match="write deepseek/ before it"):
        route("qwen/qwen3-coder")


def test_the_star_alias_takes_every_name_that_no_provider_lists():
    star = {"*": ["zhipu/glm-5.2", "deepseek/deepseek-flash"]}
    assert route("gpt-5.5", **star) == ("zhipu/glm-5.2 deepseek/deepseek-flash", 1)
    assert route("glm-5.3", **star) == ("zhipu/glm-5.3", 0)


@pytest.mark.parametrize(
    ("name", "keys", "advice"), [("xiaomi/m", KEYS, "Set MIMO_API_KEY"), ("m", {}, "DEEPSEEK_API_KEY")]
)
def test_a_missing_provider_comes_with_the_way_to_configure_it(name, keys, advice):
    with pytest.raises(Fault, match=advice):
        route(name, keys)
