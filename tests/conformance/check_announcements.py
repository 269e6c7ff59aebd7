"""Measures the announcement check on recorded replies of live providers, in `recordings/` of the folder $SHARED.

Text in a reply that also makes a call counts as an announcement, and the text of any other finished reply as an ending.
Each distinct text counts once. `pytest -s` prints the figures.
"""

import gzip
import hashlib
import json
import os
import re
from pathlib import Path

import pytest

from godex_py.bridge.stalls.announcements import is_announcement

RECORDINGS = Path(os.environ["SHARED"]) / "recordings"
FINISHED = re.compile(r"stop(_sequence)?|eos|end_turn|tool_(calls?|use)|completed", re.IGNORECASE)
THINK_TAGS = re.compile(r"^\s*<think>.*?(</think>|$)", re.DOTALL)


def events_of(body):
    for text in re.findall(r"^data: ?(.+?)\r?$", body, re.MULTILINE) or [body]:
        try:
            event = json.loads(text)
        except ValueError:
            continue
        if isinstance(event, dict):
            yield event


# Each reader yields a reply's pieces as ("text", its text), ("call", its call) or ("stop", its reason), where present.


def read_chat(events):
    for event in events:
        for choice in (event.get("choices") or [])[:1]:
            said = choice.get("delta") or choice.get("message") or {}
            content = said.get("content")
            for part in content if isinstance(content, list) else [{"text": content}]:
                yield "text", part.get("text")
            yield "call", said.get("tool_calls")
            yield "stop", choice.get("finish_reason")


def read_anthropic(events):
    for event in events:
        for block in event.get("content") or [event.get("content_block") or event.get("delta") or {}]:
            yield "text", block.get("text")
            yield "call", block.get("type") == "tool_use"
            yield "stop", block.get("stop_reason") or event.get("stop_reason")


def read_gemini(events):
    for event in events:
        for candidate in (event.get("candidates") or [])[:1]:
            for part in (candidate.get("content") or {}).get("parts") or []:
                yield "text", None if part.get("thought") else part.get("text")
                yield "call", part.get("functionCall")
            yield "stop", candidate.get("finishReason")


def read_responses(events):
    last = events[-1] if events else {}
    response = last.get("response") or last
    finished_items = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
    for item in response.get("output") or finished_items:
        for part in item["content"] if item["type"] == "message" else []:
            yield "text", part.get("text")
        yield "call", item["type"] in ("function_call", "custom_tool_call")
    yield "stop", response.get("status")


READERS = {"chat": read_chat, "anthropic": read_anthropic, "gemini": read_gemini, "responses": read_responses}


@pytest.fixture(scope="module")
def texts():
    found = {"announcements": set(), "endings": set()}
    for path in RECORDINGS.glob("*.jsonl.gz"):
        for line in gzip.decompress(path.read_bytes()).splitlines():
            case = json.loads(line)
            if case["status"] != 200:
                continue
            pieces = {"text": [], "call": [], "stop": []}
            for kind, value in READERS[case["api"]](list(events_of(case["body"]))):
                if value:
                    pieces[kind].append(value)
            text = THINK_TAGS.sub("", "".join(map(str, pieces["text"]))).strip()
            if text and pieces["stop"] and FINISHED.fullmatch(pieces["stop"][-1]):
                found["announcements" if pieces["call"] else "endings"].add(text)
    return found


def part_of(text):
    """The rules were written with only the development part in view. Keep the other unread."""
    return "held out" if hashlib.sha256(text.encode()).digest()[0] % 2 else "development"


def share_found(texts, kind):
    for part in ("development", "held out"):
        verdicts = [is_announcement(text) for text in texts[kind] if part_of(text) == part]
        print(f"\n{kind}, {part}: {sum(verdicts)} of {len(verdicts)}, {sum(verdicts) / len(verdicts):.2%}", end="")
    return sum(map(is_announcement, texts[kind])) / len(texts[kind])


def test_most_announcements_are_found(texts):
    assert share_found(texts, "announcements") >= 0.85


def test_hardly_any_ending_is_taken_for_one(texts):
    assert share_found(texts, "endings") <= 0.005
