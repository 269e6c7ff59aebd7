"""The agy backend, against a fake program that follows its users' reports."""

import json

import pytest

from tests.providers.programs.support import result_event, text_event
from tests.support.items import IMAGE, user

MODEL = "agy/gemini-3.1-pro-high"
OLD_BUILD = {
    "flags": ["print", "sandbox"],
    "models": "Available models:\nGemini 3.1 Pro (High)\nGemini 3.5 Flash (Low)",
}


def test_the_chat_client_gets_each_delta(programs):
    init, echo = {"event": "init", "init": {"tools": ["run"]}}, text_event("Hi.", step_type="user_input")
    steps = [
        text_event("Grü"),
        text_event("ße", state="DONE"),
        text_event("More.", step_index=2),
        result_event(response="Grüße More."),
    ]
    programs.agy.script("A new version is out.", "{not json", init, echo, *steps)
    chunks = [chunk.choices[0] for chunk in programs.chat(MODEL, stream=True)]
    assert "".join(chunk.delta.content or "" for chunk in chunks) == "Grüße\n\nMore."
    assert chunks[-1].finish_reason == "stop"
    (run,) = programs.agy.runs
    assert json.loads(run["stdin"]) == {"event": "user", "message": {"content": "Hi."}}
    assert " ".join(run["arguments"]) == (
        "--sandbox --disable-slash-commands --print-timeout 610s"
        " --input-format stream-json --output-format stream-json --model gemini-3.1-pro-high"
    )


def test_instructions_are_labelled_and_what_it_lacks_is_a_recorded_decision(programs):
    fields = {"max_output_tokens": 9, "temperature": 0.5, "reasoning": {"effort": "low"}}
    reply = programs.post(model=MODEL, instructions="Be brief.", input=[user("See.", IMAGE)], **fields)
    assert "[System]\n\nBe brief.\n\n[User]\n\nSee." in json.loads(programs.agy.runs[0]["stdin"])["message"]["content"]
    assert set(programs.decisions(reply)) == {
        "max_output_tokens",
        "temperature",
        "reasoning.effort",
        "input.input_image",
    }


@pytest.mark.parametrize(("total", "expected"), [(130, (100, 30)), (150, (100, 50)), (190, (140, 50))])
def test_the_total_shows_which_parts_the_counts_hold(programs, total, expected):
    usage = {"input_tokens": 100, "cache_read_tokens": 40, "output_tokens": 30, "thinking_tokens": 20}
    programs.agy.script(result_event(response="Whole.", usage=usage | {"total_tokens": total}))
    completion = programs.chat(MODEL)
    assert completion.choices[0].message.content == "Whole."
    assert (completion.usage.prompt_tokens, completion.usage.completion_tokens) == expected


@pytest.mark.parametrize(("version", "prompt_flag"), [("1.0.14", ["-p", "-"]), ("1.1.5", [])])
def test_an_old_build_gives_plain_text_and_no_usage(programs, version, prompt_flag):
    text = '{"event": "世界"}\n\nBye.'.encode()
    programs.agy.script([*text[:12]], [*text[12:]], **OLD_BUILD, version=version)
    completion = programs.chat(MODEL, "/logout")
    assert completion.choices[0].message.content == text.decode()
    assert completion.usage is None
    (run,) = programs.agy.runs
    assert run["arguments"] == ["--sandbox", *prompt_flag, "--model", "Gemini 3.1 Pro (High)"]
    assert run["stdin"] == "[User]\n\n/logout"


@pytest.mark.parametrize(
    ("steps", "fields", "code", "excerpt"),
    [
        ([], OLD_BUILD, "upstream_error", "code 0 and no answer"),
        (["Half"], OLD_BUILD | {"code": 3, "stderr": "It broke."}, "upstream_error", "It broke."),
        ([], OLD_BUILD | {"code": 1, "stderr": "Rate limit hit."}, "rate_limit_exceeded", "Rate limit hit."),
        ([text_event("Half")], {}, "upstream_error", "code 0 and no answer"),
        (["Please sign in."], {}, "not_logged_in", "Run `agy` in a terminal"),
        ([result_event()], {}, "empty_reply", "neither text"),
        ([result_event(status="CANCELED")], {}, "upstream_error", "CANCELED"),
        ([result_event(status="ERROR", error="Quota reached.")], {}, "insufficient_quota", "Quota reached."),
        ([{"event": "result"}], {}, "upstream_error", "status None"),
        ([text_event("", step_type="tool"), "wait"], {}, "program_has_tools", "not allowed to use tools"),
    ],
)
def test_a_failure_is_never_an_empty_success(programs, steps, fields, code, excerpt):
    programs.agy.script(*steps, **fields)
    _, actual_code, message = programs.failure(MODEL)
    assert actual_code == code
    assert excerpt in message
