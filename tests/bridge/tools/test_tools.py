"""Tools of every type are sent as plain functions, and the model's calls come back as the client declared them."""

import json
import re

import pytest

from godex_py.codex.profile import CODEX
from godex_py.protocol.errors import GatewayError
from tests.support.items import PATCH_TOOL, call, chunk, function, namespace, out, piece, user
from tests.support.offline import play, translate

PATCH = "*** Begin Patch\n*** Add File: a.md\n+*** bold ***\n*** End Patch"
SEARCH = {"type": "tool_search", "execution": "client"}


def restore_call(name, arguments, *tools, **more):
    """The item that a client gets when the model makes this call."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    (item,) = play(piece(0, "c1", name, text), chunk("tool_calls"), tools=list(tools), **more).response["output"]
    return item


def tool_search_items(call_id, *tools):
    """The items of a tool search that finds these tools."""
    return [
        {"type": "tool_search_call", "call_id": call_id, "execution": "client", "arguments": {"query": "q"}},
        {"type": "tool_search_output", "call_id": call_id, "tools": list(tools)},
    ]


@pytest.mark.parametrize("schema", [None, {}, {"type": None}, {"type": ["object", "null"], "required": None}])
def test_every_schema_has_an_object_at_its_root(schema):
    assert translate(tools=[function("f", parameters=schema)]).tools["f"]["parameters"] == {
        "type": "object",
        "properties": {},
    }


def test_a_union_at_the_root_keeps_its_meaning():
    schema = {"oneOf": [{"$ref": "#/$defs/add"}], "$defs": {"add": {"type": "object"}}}
    sent = translate(tools=[function("f", parameters=schema)])
    assert sent.tools["f"]["parameters"] == schema | {"type": "object", "properties": {}}
    assert ("tools.f", "repaired") in sent.changes


def test_a_namespace_is_flat_upstream_also_in_history_and_whole_again_downstream():
    wiki = namespace("mcp__wiki", function("find"), function("edit"), description="Our wiki.")
    sent = translate([user("go"), call("a", "find", namespace="mcp__wiki"), out("a")], tools=[wiki])
    assert {name: "Our wiki." in tool["description"] for name, tool in sent.tools.items()} == {
        "mcp__wiki__find": True,
        "mcp__wiki__edit": False,
    }
    assert sent.messages[1]["tool_calls"][0]["function"]["name"] == "mcp__wiki__find"
    item = restore_call("mcp__wiki__find", {}, wiki)
    assert (item["namespace"], item["name"]) == ("mcp__wiki", "find")


def test_awkward_names_get_unique_aliases_that_survive_reordering_and_come_back():
    tools = [
        namespace("n" * 40, function("t" * 34 + "a"), function("t" * 34 + "b")),
        function("a.b"),
        function("a_b"),
        namespace("wiki", function("find")),
        function("wiki__find"),
    ]
    aliases = list(translate(tools=tools).tools)
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", alias) for alias in aliases)
    assert set(translate(tools=tools[::-1]).tools) == set(aliases)
    items = [restore_call(alias, {}, *tools[::-1]) for alias in aliases]
    assert [(item.get("namespace"), item["name"]) for item in items] == [
        ("n" * 40, "t" * 34 + "a"),
        ("n" * 40, "t" * 34 + "b"),
        (None, "a.b"),
        (None, "a_b"),
        ("wiki", "find"),
        (None, "wiki__find"),
    ]


def test_tools_from_every_source_merge_and_the_latest_definition_wins():
    def additional(*tools):
        return {"type": "additional_tools", "role": "developer", "tools": [namespace("functions", *tools)]}

    history = [
        additional(function("exec", description="old")),
        user("go"),
        *tool_search_items("s", namespace("mcp__n", function("look"))),
    ]
    sent = translate([*history, additional(function("exec", description="new"), function("wait"))], tools=[SEARCH])
    assert list(sent.tools) == ["tool_search", "exec", "mcp__n__look", "wait"]
    assert sent.tools["exec"]["description"] == "new"
    assert sent.messages[-1]["content"] == "You can now call: mcp__n__look"


def test_a_tool_search_comes_back_with_object_arguments():
    item = restore_call("tool_search", '{\n"query": "notes", "limit": 3.0}', SEARCH, client=CODEX)
    assert (item["type"], item["execution"]) == ("tool_search_call", "client")
    assert json.dumps(item["arguments"]) == '{"query": "notes", "limit": 3}'


def test_too_many_tools_are_refused_but_old_search_results_are_evicted():
    with pytest.raises(GatewayError, match="accepts at most 128 tools and the request has 129"):
        translate(model="zhipu/glm-5.3", tools=[function(f"t{n}") for n in range(129)])
    searches = [item for n in range(130) for item in tool_search_items(f"s{n}", function(f"t{n}"))]
    sent = translate([user("go"), *searches], "zhipu/glm-5.3", tools=[SEARCH])
    assert list(sent.tools) == ["tool_search", *(f"t{n}" for n in range(3, 130))]


def test_hosted_and_unknown_tools_are_dropped_with_a_decision():
    sent = translate(
        tools=[{"type": "file_search"}, {"type": "teleport"}], tool_choice="auto", parallel_tool_calls=False
    )
    assert sent.changes == {("tools.file_search", "dropped"), ("tools.teleport", "dropped")}
    assert not {"tools", "tool_choice", "parallel_tool_calls"} & sent.body.keys()


def test_a_custom_tool_is_a_function_of_one_string_with_its_grammar():
    history = [user("go"), {"type": "custom_tool_call", "call_id": "a", "name": "apply_patch", "input": PATCH}]
    sent = translate(history, tools=[PATCH_TOOL])
    assert sent.tools["apply_patch"]["parameters"]["required"] == ["input"]
    assert PATCH_TOOL["format"]["definition"] in sent.tools["apply_patch"]["description"]
    assert json.loads(sent.messages[1]["tool_calls"][0]["function"]["arguments"]) == {"input": PATCH}


@pytest.mark.parametrize(
    "arguments",
    [
        {"input": PATCH},
        {"patch": PATCH},
        PATCH,
        json.dumps(PATCH),
        f'{{"input": "{PATCH}"}}',
        {"input": f"```diff\n{PATCH}\n```"},
        {"input": PATCH.replace("Patch", "Patch ***").replace("a.md", "a.md ***")},
    ],
)
def test_a_patch_comes_back_as_bare_text(arguments):
    item = restore_call("apply_patch", arguments, PATCH_TOOL)
    assert item["type"] == "custom_tool_call"
    assert item["input"] == PATCH
    assert item["id"].startswith("ctc_")


def test_a_fence_stays_in_the_input_of_a_tool_without_a_grammar():
    assert restore_call("note", {"input": "```\nx\n```"}, {"type": "custom", "name": "note"})["input"] == "```\nx\n```"


@pytest.mark.parametrize(
    ("kind", "field", "arguments", "result", "seen"),
    [
        ("shell", "action", {"commands": ["ls"]}, {"output": [{"stdout": "a.py"}]}, '[{"stdout":"a.py"}]'),
        ("local_shell", "action", {"command": ["ls"]}, {"output": "a.py"}, "a.py"),
        ("apply_patch", "operation", {"type": "delete_file", "path": "a"}, {"status": "failed"}, "Status: failed"),
    ],
)
def test_a_built_in_tool_makes_the_round_trip(kind, field, arguments, result, seen):
    item = restore_call(kind, arguments, {"type": kind})
    assert item["type"] == f"{kind}_call"
    assert item[field].items() >= arguments.items()
    link = {"id": "c1"} if kind == "local_shell" else {"call_id": "c1"}
    sent = translate([user("go"), item, {"type": f"{kind}_call_output", **link, **result}], tools=[{"type": kind}])
    assert arguments.keys() <= sent.tools[kind]["parameters"]["properties"].keys()
    assert sent.messages[1]["tool_calls"][0]["function"]["name"] == kind
    assert sent.messages[2] == {"role": "tool", "tool_call_id": "c1", "content": seen}


def test_a_built_in_call_that_does_not_fit_fails_with_no_call_emitted():
    calls = piece(0, "a", "shell", '{"commands":["ls"]}'), piece(1, "b", "shell", '{"cmd":"ls"}')
    played = play(*calls, chunk("tool_calls"), tools=[{"type": "shell"}], client=CODEX)
    assert played.response["output"] == []
    assert "commands" in played.response["error"]["message"]


def test_whole_floats_become_integers_only_for_the_tools_of_codex_itself():
    original = '{"ms":3000.0,"ratio":1.05,"big":1.0e3,"cmd":"sleep 2.0 \\" 3.0","list":[-1.00]}'
    repaired = '{"ms":3000,"ratio":1.05,"big":1.0e3,"cmd":"sleep 2.0 \\" 3.0","list":[-1]}'
    assert restore_call("run", original, function("run"), client=CODEX)["arguments"] == repaired
    assert (
        restore_call("mcp__m__run", original, namespace("mcp__m", function("run")), client=CODEX)["arguments"]
        == original
    )
    assert restore_call("run", original, function("run"))["arguments"] == original
    assert restore_call("run", original[:-20], function("run"), client=CODEX)["arguments"] == original[:-20]


def test_a_bare_name_finds_its_tool_unless_two_share_it():
    wiki, mail = namespace("wiki", function("find")), namespace("mail", function("find"))
    assert restore_call("find", {}, wiki)["namespace"] == "wiki"
    assert restore_call("find", {}, wiki, input=[user("go"), call("a", "find"), out("a")])["namespace"] == "wiki"
    assert "namespace" not in restore_call("find", {}, wiki, mail)


def test_an_undeclared_call_reaches_the_client_in_a_form_that_it_answers():
    item = restore_call("teleport", "", function("shell"), client=CODEX)
    assert (item["type"], item["name"], item["arguments"]) == ("function_call", "teleport", "{}")
    assert restore_call("apply_patch", {"input": PATCH}, function("shell"), client=CODEX)["input"] == PATCH
