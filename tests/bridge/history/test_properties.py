"""Properties that history repair has for any input: it is accepted, append-only, and the same when resumed."""

import json

from hypothesis import given
from hypothesis import strategies as st

from tests.support.items import IMAGE, PATCH_TOOL, asst, call, dev, function, message, namespace, out, thought, user
from tests.support.offline import new_translator, translate
from tests.support.simulator import MODELS, refusal

models = st.sampled_from([f"{vendor}/{model}" for vendor, ids in MODELS.items() for model in ids])
texts = st.sampled_from(["", " ", "hello", "天气🙂", 'quote " and \\', "\ud83d", "\x00\n"])
ids = st.sampled_from(["a", "b", "c", "call_1", "", None, "x" * 80])
names = st.sampled_from(["shell", "find", "wiki__find", "a.b", "工具", "n" * 70])
namespaces = st.sampled_from(["wiki", "functions", "mcp__" + "s" * 40])
any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | texts,
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "text", "x"]), inner, max_size=2)
    ),
    max_leaves=4,
)
parts = st.lists(
    texts.map(lambda text: {"type": "input_text", "text": text})
    | st.sampled_from([IMAGE, IMAGE | {"detail": "original"}, {"type": "input_audio"}, {"type": "input_image"}]),
    max_size=3,
)
schemas = st.sampled_from([None, {}, {"type": None}, {"oneOf": [{"type": "object"}]}, {"type": "object"}, "text"])
functions = st.builds(function, names, parameters=schemas)
tools = st.lists(
    functions
    | st.builds(namespace, namespaces, functions)
    | st.sampled_from([PATCH_TOOL, {"type": "shell"}, {"type": "apply_patch"}, {"type": "web_search"}]),
    max_size=3,
)
model_items = st.one_of(
    st.builds(asst, texts),
    st.builds(thought, texts),
    st.builds(call, ids, names, st.sampled_from(["{}", "", '{"a":', "[]"]), namespace=st.none() | namespaces),
    st.builds(lambda id: {"type": "custom_tool_call", "call_id": id, "name": "apply_patch", "input": "x"}, ids),
    st.builds(lambda id, kind: {"type": f"{kind}_call", "call_id": id}, ids, st.sampled_from(["shell", "tool_search"])),
)
client_items = st.one_of(
    st.builds(lambda role, content: message(role, *content), st.sampled_from(["user", "developer", "tool"]), parts),
    st.builds(out, ids, texts | parts),
    st.builds(lambda found: {"type": "additional_tools", "tools": found}, tools),
    st.builds(lambda id, found: {"type": "tool_search_output", "call_id": id, "tools": found}, ids, tools),
    st.sampled_from([{"type": "web_search_call"}, {"type": "compaction", "encrypted_content": "x"}]),
)
valid_items = model_items | client_items
fields = st.sampled_from(["content", "output", "arguments", "call_id", "name", "role", "summary", "tools", "extra"])
damaged_items = st.builds(lambda item, field, value: item | {field: value}, valid_items, fields, any_json)
histories = st.lists(valid_items | damaged_items | any_json, max_size=12)


@given(histories, tools, models)
def test_any_history_becomes_a_request_that_the_vendor_accepts(history, declared, model):
    assert refusal(model.split("/")[0], translate(history, model, tools=declared).body) is None


@given(histories, st.lists(valid_items, max_size=8), tools, models)
def test_extending_a_finished_turn_extends_the_upstream_request(history, more, declared, model):
    finished = [dev("Be brief."), user("Start."), *history, user("Go on.")]
    before = translate(finished, model, tools=declared)
    after = translate([*finished, asst("Done."), *more], model, tools=declared)

    def decision_count_grew(phrase):
        counts = [
            sum(decision.count for decision in sent.decisions if phrase in decision.reason) for sent in (before, after)
        ]
        return counts[1] > counts[0]

    if not (decision_count_grew("was moved up") or decision_count_grew("several outputs")):
        encoded = json.dumps(before.messages, ensure_ascii=False, separators=(",", ":")).encode()
        assert encoded in before.raw
        assert encoded[:-1] + b"," in after.raw
    assert list(after.tools)[: len(before.tools)] == list(before.tools)
    if not decision_count_grew("redefined"):
        assert list(after.tools.values())[: len(before.tools)] == list(before.tools.values())


@given(histories, st.lists(st.integers(0, 12), max_size=5), tools, st.lists(models, min_size=1, max_size=2))
def test_resuming_from_the_cache_changes_neither_body_nor_decisions(history, cuts, declared, turn_models):
    warm = new_translator()
    for turn, cut in enumerate([*cuts, 12, 12]):
        model = turn_models[turn % len(turn_models)]
        resumed = translate(history[:cut], model, tools=declared, translator=warm)
        assert resumed == translate(history[:cut], model, tools=declared)
