"""What a search tries first, what it learns, and for whom and how long that holds."""

import json
import time

import pytest
from msgspec.structs import replace

from godex_py.codex.profile import CODEX
from godex_py.config import Recovery
from tests.recovery.providers import DEEPSEEK, GLM, GPT, Connected, refusing
from tests.recovery.rich_thread import FIELDS, HISTORY
from tests.support.items import asst, call, out, user

RICH = {name: value for name, value in FIELDS.items() if name != "prompt_cache_key"}
HELLO = user("Hello.")


@pytest.fixture
def provider(tmp_path):
    return Connected(GLM, tmp_path)


@pytest.mark.parametrize(
    ("target", "fault", "words"),
    [
        (GLM, '"temperature"', "Invalid 'temperature': decimal above maximum value."),
        (DEEPSEEK, '"stream_options"', "Unrecognized request argument supplied: stream_options"),
        (GLM, '"tool_stream"', "Extra inputs are not permitted, field: 'tool_stream'"),
        (DEEPSEEK, '"max_tokens"', "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        (GLM, '"minimum"', "For 'integer' type, property 'minimum' is not supported"),
        (GLM, '"$top"', "Property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$'"),
        (GLM, "functions.exec_command:0", "Tool call id was x but must be a-z, A-Z, 0-9, with a length of 9."),
        (GLM, '"role":"system"', "System role not supported"),
        (DEEPSEEK, '"reasoning_effort"', "Model does not support parameter reasoning_effort."),
        (GPT, '"service_tier"', "Unknown parameter: 'service_tier'."),
        (GPT, '"summary":"auto"', "Your organization must be verified to generate reasoning summaries."),
        (GPT, '"store"', "Unknown parameter: 'store'."),
    ],
)
def test_what_the_providers_words_point_to_is_tried_first(tmp_path, target, fault, words):
    provider = Connected(target, tmp_path)
    provider.objection = refusing(fault, words=words)

    sent = provider.send(*HISTORY, **RICH)

    assert len(sent.bodies) == 2
    assert sent.accepted.count("data:image") == 4


def test_the_output_limit_that_an_error_states_is_used(provider):
    words = "Invalid max_tokens value, the valid range of max_tokens is [1, 16384]"
    provider.objection = lambda body: (400, words) if json.loads(body).get("max_tokens", 0) > 16384 else None

    sent = provider.send(HELLO, max_output_tokens=60_000)

    assert [json.loads(body)["max_tokens"] for body in sent.bodies] == [60_000, 16384]


def test_words_that_mislead_cost_the_thread_nothing(provider):
    provider.objection = refusing("functions.exec_command:0", words="The image or the temperature is invalid.")
    provider.send(*HISTORY, **RICH)

    (body,) = provider.send(*HISTORY, asst("Done."), HELLO, **RICH).bodies

    assert (body.count("data:image"), json.loads(body)["temperature"]) == (4, 0.65)


def test_what_is_new_in_a_turn_is_tried_by_itself_so_that_the_prefix_stays(provider):
    provider.objection = refusing("\\u001b")
    history = [user("<environment>"), HELLO, call("first:1"), out("first:1")]
    earlier = json.loads(provider.send(*history).accepted)["messages"]

    sent = provider.send(*history, call("second:2"), out("second:2", "\x1b[31mFAILED"))

    assert len(sent.bodies) == 2
    assert json.loads(sent.accepted)["messages"][: len(earlier)] == earlier


def test_a_lesson_that_loses_nothing_holds_for_every_thread_and_outlasts_a_restart(provider):
    provider.objection = refusing("tool_stream")
    provider.send(HELLO)
    provider.restart()

    assert len(provider.send(user("Something else."), thread="two").bodies) == 1
    assert ("recovery", "repaired") in {(decision.subject, decision.action) for decision in provider.decisions}


def test_a_lesson_that_loses_something_holds_for_its_thread_and_is_the_first_guess_for_another(provider):
    provider.objection = refusing("temperature", "Hello.")
    provider.send(HELLO, temperature=0.5)

    assert len(provider.send(HELLO, asst("Hi."), user("Go on."), temperature=0.5).bodies) == 1
    assert "temperature" in provider.send(user("Good day."), thread="two", temperature=0.5).accepted
    assert len(provider.send(HELLO, thread="three", temperature=0.5).bodies) == 2


def test_a_passing_error_teaches_other_threads_nothing_that_their_model_could_notice(provider):
    errors = [(400, "Provider returned error")]
    provider.objection = lambda body: errors.pop() if errors else None
    provider.send(*HISTORY, **RICH)

    body = provider.send(*HISTORY, thread="two", **RICH).accepted

    assert [text for text in ("<|endoftext|>", "$top", "set-notification-rule") if text not in body] == []


def test_a_summary_gets_past_a_rule_about_the_tools_that_the_gateway_adds_to_it(provider):
    provider.send(*HISTORY, **RICH)
    provider.objection = refusing("anyOf")
    summarising = replace(CODEX, asks_for_summary=lambda request: True)

    sent = provider.send(*HISTORY, user("Summarise."), client=summarising, **RICH | {"tools": []})

    assert len(json.loads(sent.accepted)["tools"]) == 7


def test_the_file_of_lessons_holds_nothing_that_a_client_wrote(provider, tmp_path):
    provider.objection = refusing("temperature")

    provider.send(user("ZEBRA"), thread="ZEBRA", temperature=0.5)

    assert "no_sampling" in (tmp_path / "lessons.json").read_text()
    assert "ZEBRA" not in (tmp_path / "lessons.json").read_text()


def test_a_thread_without_an_id_is_known_by_its_beginning(provider):
    provider.objection = refusing("temperature", "Hello.")
    provider.send(HELLO, thread=None, temperature=0.5)

    assert len(provider.send(HELLO, asst("Hi."), user("Go on."), thread=None, temperature=0.5).bodies) == 1
    assert "temperature" in provider.send(user("Good day."), thread=None, temperature=0.5).accepted


def test_a_lesson_expires(tmp_path, monkeypatch):
    provider = Connected(GLM, tmp_path, recovery=Recovery(lesson_days=2))
    provider.objection = refusing("tool_stream")
    provider.send(HELLO)
    provider.objection = lambda body: None
    learnt_at = time.time()

    monkeypatch.setattr(time, "time", lambda: learnt_at + 47 * 3600)
    assert "tool_stream" not in provider.send(HELLO).accepted
    monkeypatch.setattr(time, "time", lambda: learnt_at + 49 * 3600)
    assert "tool_stream" in provider.send(HELLO).accepted


def test_another_worker_has_a_lesson_at_once(provider, tmp_path):
    other_worker = Connected(GLM, tmp_path)
    other_worker.send(HELLO)
    provider.objection = other_worker.objection = refusing("tool_stream")
    provider.send(HELLO)

    assert len(other_worker.send(HELLO).bodies) == 1


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\xff\xfe{",
        b'{"format": 2, "lessons": []}',
        b'{"format": 1, "lessons": [{"owner": "", "target": "zhipu/glm-5.4", "learnt_at": 1e12,'
        b' "steps": "from_a_later_release output_limit:many"}]}',
    ],
)
def test_a_file_of_lessons_that_makes_no_sense_costs_only_a_search(provider, tmp_path, content):
    (tmp_path / "lessons.json").write_bytes(content)
    provider.objection = refusing("tool_stream")

    assert provider.send(HELLO).accepted
    provider.restart()
    assert len(provider.send(HELLO).bodies) == 1


def test_a_lesson_that_cannot_be_written_holds_until_the_gateway_stops(tmp_path, caplog):
    caplog.set_level("WARNING", "godex")
    (tmp_path / "file").touch()
    provider = Connected(GLM, tmp_path / "file" / "home")
    provider.objection = refusing("tool_stream")
    provider.send(HELLO)

    assert len(provider.send(HELLO).bodies) == 1
    assert "will not outlast a restart" in caplog.text
