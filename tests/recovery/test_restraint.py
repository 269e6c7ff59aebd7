"""Recovery searches only when a simpler request can help, and one request's trouble costs no other anything."""

import json

import pytest

from godex_py.config import Models, Recovery, Upstream
from godex_py.protocol.client import SDK
from godex_py.protocol.errors import ErrorKind
from godex_py.util.clock import clock
from tests.recovery.providers import DEEPSEEK, GLM, GPT, Connected, refusing
from tests.recovery.rich_thread import FIELDS, HISTORY, WORDS
from tests.support.items import asst, chunk, data, user
from tests.support.pictures import image_part, png
from tests.support.simulator import Reply, Wire

PICTURES = [image_part(png(size, size)) for size in range(20, 32)]
RICH = {name: value for name, value in FIELDS.items() if name != "prompt_cache_key"}


@pytest.fixture
def provider(tmp_path):
    return Connected(DEEPSEEK, tmp_path)


def pictures_in(body):
    return [number for number, picture in enumerate(PICTURES) if picture["image_url"] in body]


def showing(*numbers):
    """A thread in which the user has shown these pictures, one in each turn."""
    return [item for number in numbers for item in (user("Look.", PICTURES[number]), asst("Seen."))][:-1]


# True refusals


def test_a_true_refusal_shows_the_first_words_teaches_nothing_and_is_searched_once(provider, tmp_path):
    words = iter(["This account may not use agents.", *["No."] * 40])
    provider.objection = lambda body: (400, next(words))

    first, again = provider.send(*HISTORY, **RICH), provider.send(*HISTORY, **RICH)

    assert len(first.bodies) == len(set(first.bodies)) == 16
    assert "This account may not use agents." in first.error.message
    assert "data:image" not in first.bodies[-1]
    assert [words for words in WORDS for body in first.bodies if words not in body] == []
    assert {len(json.loads(body)["tools"]) for body in first.bodies} == {7}
    assert again.bodies == first.bodies[:1]
    assert list(tmp_path.iterdir()) == []

    provider.objection = lambda body: None
    assert provider.send(*HISTORY, **RICH).bodies == first.bodies[:1]


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (401, "Authentication Fails"),
        (402, "Insufficient Balance"),
        (429, "Slow down"),
        (404, "No such route"),
        (500, "Internal error"),
        (503, "The tool server is overloaded"),
        (413, "Too large"),  # and the request has no image
        (400, "Invalid model: deepseek-flash"),
        (400, "The requested model 'deepseek-flash' does not exist."),
        (400, "Incorrect API key provided."),
        (400, "This model's maximum context length is 1048565 tokens."),
        (400, "The total length of all messages is too long."),
        (400, "tool call validation failed: parameters for tool add did not match schema"),
    ],
)
def test_an_error_whose_cause_lies_elsewhere_starts_no_search(provider, status, words):
    provider.objection = refusing(status=status, words=words)

    sent = provider.send(user("Hello."))

    assert len(sent.bodies) == 1
    assert words in sent.error.message


@pytest.mark.parametrize(
    "words",
    [
        "Invalid schema for function 'get_balance': array schema missing items.",
        "tools.3.input_schema.properties.api_key: not valid",
        "The value of 'unsafe' is case-sensitive.",
    ],
)
def test_a_name_that_an_error_quotes_is_not_taken_for_its_cause(provider, words):
    provider.objection = refusing("stream_options", words=words)

    assert provider.send(user("Hello.")).accepted


def test_a_server_error_that_names_a_part_of_the_request_is_searched_and_not_retried(tmp_path):
    provider = Connected(DEEPSEEK, tmp_path, upstream=Upstream(retries=2))
    provider.objection = refusing("data:image", status=500, words="image input is not supported")

    sent = provider.send(*showing(0), client=SDK)

    assert [pictures_in(body) for body in sent.bodies] == [[0], []]
    assert "could not be shown" in sent.accepted


@pytest.mark.parametrize("settings", [{"compatibility": "strict"}, {"recovery": Recovery(enabled=False)}])
def test_recovery_can_be_turned_off_and_then_earlier_lessons_do_not_hold(tmp_path, provider, settings):
    provider.objection = refusing("stream_options")
    assert provider.send(user("Hello.")).accepted
    strict = Connected(DEEPSEEK, tmp_path, **settings)
    strict.objection = provider.objection

    sent = strict.send(user("Hello."))

    assert (len(sent.bodies), sent.error.kind) == (1, ErrorKind.REFUSED)


def test_a_reply_that_was_billed_is_not_asked_for_again_when_its_correction_is_refused(provider):
    provider.simulator.script(Reply("Not JSON."))
    provider.objection = refusing("Your last reply was refused")

    sent = provider.send(user("Hello."), text={"format": {"type": "json_object"}})

    assert (len(sent.bodies), len(provider.simulator.accepted), sent.error.kind) == (2, 1, ErrorKind.REFUSED)


def test_an_error_after_the_model_has_begun_a_call_starts_no_search(provider):
    begun = chunk(tool_calls=[{"index": 0, "id": "a", "function": {"name": "shell", "arguments": "{"}}])
    provider.simulator.script(Wire([begun, data({"error": {"code": 400, "message": "No."}})]))

    sent = provider.send(user("Hello."))

    assert (len(sent.bodies), sent.error.kind) == (1, ErrorKind.REFUSED)


def test_store_stays_false_unless_the_provider_names_that_field(tmp_path):
    provider = Connected(GPT, tmp_path)
    provider.objection = refusing()

    assert all('"store":false' in body for body in provider.send(user("Hello.")).bodies)


def test_a_users_own_policy_in_extra_body_is_never_left_out(tmp_path):
    provider = Connected(DEEPSEEK, tmp_path)
    provider.configure(extra_body={"provider": {"data_collection": "deny"}, "top_k": 5})
    provider.objection = refusing("data:image")

    sent = provider.send(*showing(0))

    assert all('"data_collection":"deny"' in body for body in sent.bodies)
    assert '"top_k":5' in sent.accepted


# Content filters


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (400, "Content Exists Risk"),
        (400, "Your prompt was flagged by our moderation."),
        (400, "Your request was rejected as a result of our safety system."),
        (400, "The request was rejected because it was considered high risk"),
        (451, "The content you provided or machine outputted is blocked."),
        (500, "input new_sensitive (1026)"),
    ],
)
def test_filtered_text_is_sent_once(tmp_path, status, words):
    provider = Connected(DEEPSEEK, tmp_path, upstream=Upstream(retries=2))
    provider.objection = refusing("forbidden", status=status, words=words)

    sent = provider.send(user("A forbidden word.", PICTURES[0]), client=SDK)

    assert len(sent.bodies) == 1
    assert words in sent.error.message


def test_a_filter_that_speaks_in_the_middle_of_a_search_ends_it(provider):
    provider.objection = lambda body: (400, "No." if "stream_options" in body else "Content Exists Risk")

    sent = provider.send(user("A forbidden word."))

    assert sent.error.kind is ErrorKind.FILTERED
    assert ["stream_options" in body for body in sent.bodies].count(False) == 1


def test_an_image_that_a_filter_refuses_is_left_out_and_nothing_else_changes(provider):
    provider.objection = refusing(PICTURES[1]["image_url"], status=500, words="input image is sensitive (1026)")

    first = provider.send(*showing(0, 1, 2))
    later = provider.send(*showing(0, 1, 2, 3))

    assert pictures_in(first.accepted) == [0, 2]
    assert len({json.dumps(json.loads(body) | {"messages": None}) for body in first.bodies}) == 1
    assert [pictures_in(body) for body in later.bodies] == [[0, 2, 3]]


# Images


@pytest.mark.parametrize("bad", [0, 1, 2])
def test_one_threads_bad_image_costs_another_thread_nothing(provider, bad):
    provider.objection = refusing(PICTURES[bad]["image_url"], "Seen.")
    good = [number for number in range(3) if number != bad]

    assert pictures_in(provider.send(*showing(0, 1, 2)).accepted)[-1] == good[-1]

    other = provider.send(user("Look.", *PICTURES[:3]), thread="two")
    assert [pictures_in(body) for body in other.bodies] == [[0, 1, 2]]


def test_a_bad_image_that_was_shown_twice_goes_both_times(provider):
    provider.objection = refusing(PICTURES[0]["image_url"])

    assert pictures_in(provider.send(*showing(0, 1, 0)).accepted) == [1]


def test_after_one_bad_image_the_thread_sees_the_next(provider):
    provider.objection = refusing(PICTURES[0]["image_url"])
    provider.send(*showing(0))

    assert [pictures_in(body) for body in provider.send(*showing(0, 1)).bodies] == [[1]]


def test_bad_images_in_requests_that_only_share_a_cache_key_do_not_add_up(provider):
    provider.objection = lambda body: (400, "No.") if set(pictures_in(body)) & {0, 1} else None

    assert [pictures_in(provider.send(*showing(number)).accepted) for number in range(3)] == [[], [], [2]]


def test_a_damaged_image_goes_before_any_sound_one(provider):
    damaged = {"type": "input_image", "image_url": "data:image/png;base64,bm90IGEgcGljdHVyZQ=="}
    provider.objection = refusing(damaged["image_url"])

    sent = provider.send(user(PICTURES[0], damaged, *PICTURES[1:]))

    assert pictures_in(sent.accepted) == list(range(12))


def test_after_two_refused_images_a_thread_sends_no_more(provider):
    provider.objection = refusing("data:image")

    calls = [len(provider.send(*showing(*range(count))).bodies) for count in (1, 2, 3, 4)]

    assert calls[2:] == [1, 1]


def test_a_body_that_is_too_large_loses_only_older_images(provider):
    provider.objection = lambda body: (413, "Request Entity Too Large") if body.count("data:image") > 8 else None

    sent = provider.send(*showing(*range(12)))

    assert [pictures_in(body) for body in sent.bodies] == [list(range(12)), list(range(6, 12))]


def test_of_equal_images_the_newest_stays(provider):
    provider.objection = lambda body: (400, "No.") if body.count("data:image") > 2 else None

    messages = json.loads(provider.send(*showing(0, 0, 0)).accepted)["messages"]

    assert "data:image" in json.dumps(messages[-1])


# The budget


def test_slow_refusals_make_for_larger_steps_and_end_in_time(provider, monkeypatch):
    now = [0]
    monkeypatch.setattr(clock, "now", lambda: now[0])

    def refuse_slowly(body):
        now[0] += 7
        return 400, "No."

    provider.objection = refuse_slowly

    sent = provider.send(*HISTORY, **RICH)

    assert len(sent.bodies) == 6  # the first, and those that begin within 30 seconds of its refusal
    assert "data:image" not in sent.bodies[-1]


def test_a_search_that_a_rate_limit_interrupts_goes_on_when_the_client_retries(provider):
    calls = []

    def four_calls_at_a_time(body):
        calls.append(body)
        return (429, "Slow down") if len(calls) % 5 == 0 else refusing("data:image")(body)

    provider.objection = four_calls_at_a_time

    errors = [provider.send(*showing(0), **RICH).error for _ in range(6)]

    assert errors[0].kind is ErrorKind.THROTTLED
    assert errors[-1] is None


def test_after_an_exhausted_search_the_next_target_gets_the_whole_request(tmp_path):
    aliases = {"coder": [GLM.name, "zhipu/glm-5.3"]}
    provider = Connected(GLM, tmp_path, models=Models(aliases), recovery=Recovery(max_refusals=4))
    provider.objection = refusing(f'"{GLM.model}"')

    sent = provider.send(user("Hello."), model="coder", instructions="Be brief.")

    assert [json.loads(body)["model"] for body in sent.bodies] == [GLM.model] * 4 + ["glm-5.3"]
    assert json.loads(sent.accepted)["messages"][0] == {"role": "system", "content": "Be brief."}
    assert [decision for decision in provider.decisions if decision.subject == "recovery"] == []
