"""The real Codex, with a model that stalls or only seems to."""

import json
import os
import re
import subprocess

import pytest

from tests.support.codex import SETUPS, Codex
from tests.support.process import NO_RECOVERY, Gateway
from tests.support.simulator import Call, Reply, Simulator

MODEL = "deepseek-v4-pro"
ANNOUNCEMENT = "Now I will create the file."


def shell(command, **arguments):
    return Reply(calls=[Call("exec_command", {"cmd": command, **arguments})])


@pytest.fixture(scope="module")
def shared_provider():
    with Simulator("deepseek") as simulator:
        yield simulator


@pytest.fixture(scope="module")
def gateway(shared_provider, tmp_path_factory):
    entry = {"credentials": {"api_key": shared_provider.key}, "endpoint": {"base_url": shared_provider.url}}
    with Gateway({"providers": {"deepseek": entry}} | NO_RECOVERY, tmp_path_factory.mktemp("gateway")) as gateway:
        yield gateway


@pytest.fixture
def provider(shared_provider):
    shared_provider.reset()
    yield shared_provider
    assert shared_provider.refused == []


@pytest.fixture(params=SETUPS)
def codex(request, gateway, tmp_path):
    return Codex(gateway.url, request.param, tmp_path)


def test_an_announcement_leads_to_the_call(codex, provider):
    provider.script(Reply(ANNOUNCEMENT, "A file."), shell("touch made"), Reply("It is there."))
    turn = codex.run("Create a file.", MODEL)
    assert [message["text"] for message in turn.items("agent_message")] == [ANNOUNCEMENT, "It is there."]
    assert (codex.workspace / "made").exists()


def test_silence_leads_to_the_answer_or_to_a_quiet_end(codex, provider):
    provider.script(shell("true"), Reply(), Reply("It ran."))
    assert codex.run("Run it.", MODEL).answer == "It ran."

    provider.script(shell("true"), Reply(), Reply())
    turn = codex.resume("Again.", MODEL)
    assert turn.exit_code == 0
    assert turn.items("agent_message") == []


def test_a_loop_ends_and_the_next_message_starts_afresh(codex, provider):
    provider.script(*[shell("cat missing.txt")] * 21, Reply("The file does not exist."))
    turn = codex.run("Read it.", MODEL)
    assert "it called exec_command 20 times" in turn.failure
    assert "cat missing.txt" in turn.failure
    assert not any("Reconnecting" in str(event) for event in turn.events)
    told = ["times running" in str(request["messages"][-1]) for request in provider.requests]
    assert told == [False] * 4 + [True] * 16

    assert codex.resume("Try once more.", MODEL).answer == "The file does not exist."


def test_polling_a_command_is_no_loop(gateway, provider, tmp_path):
    """Codex makes an empty poll wait five seconds, so this model presses Enter, unless $POLL_SECONDS is set."""
    codex = Codex(gateway.url, "custom", tmp_path)
    seconds = os.environ.get("POLL_SECONDS")
    command = f"sleep {seconds}" if seconds else "for n in $(seq 24); do read line; done"

    def poll(request):
        running = re.search(r"Process running with session ID (\d+)", request["messages"][-1]["content"])
        if not running:
            return Reply("It has finished.")
        arguments = {"session_id": int(running[1]), "chars": "" if seconds else "\n", "yield_time_ms": 1}
        return Reply(calls=[Call("write_stdin", arguments)])

    provider.script(shell(command, tty=True, yield_time_ms=1), *[poll] * 200)
    assert codex.run("Build it.", MODEL).answer == "It has finished."
    assert len(provider.requests) > (int(seconds) // 5 if seconds else 24)
    assert "times running" not in json.dumps(provider.requests)


class Editor:
    """Drives one thread of `codex app-server`, as an editor does. `codex exec` has no plan mode."""

    def __init__(self, user, gateway):
        user.codex_config.write_text(
            SETUPS["custom"].format(url=gateway.url) + user.codex_config.read_text("utf-8"), "utf-8"
        )
        self._server = user.start("codex", "app-server", stdin=subprocess.PIPE)
        self._call(
            "initialize", clientInfo={"name": "an_editor", "version": "1"}, capabilities={"experimentalApi": True}
        )
        self._thread = self._call("thread/start", model=MODEL)["thread"]["id"]

    def say(self, text, mode):
        mode = {"mode": mode, "settings": {"model": MODEL, "developer_instructions": None}}
        self._run_turn("turn/start", input=[{"type": "text", "text": text}], collaborationMode=mode)

    def review(self):
        self._run_turn("review/start", target={"type": "custom", "instructions": "Review it."})

    def _run_turn(self, method, **parameters):
        self._call(method, threadId=self._thread, **parameters)
        self._wait_for("method", "turn/completed")

    def _call(self, method, **parameters):
        print(json.dumps({"id": method, "method": method, "params": parameters}), file=self._server.stdin, flush=True)
        return self._wait_for("id", method)["result"]

    def _wait_for(self, field, value):
        return next(message for message in map(json.loads, self._server.stdout) if message.get(field) == value)


def test_an_answer_in_plan_mode_is_left_alone_until_the_mode_ends(user, gateway, provider):
    editor = Editor(user, gateway)
    provider.script(Reply(ANNOUNCEMENT), Reply(ANNOUNCEMENT))
    editor.say("Plan a file.", "plan")
    editor.say("Plan it again.", "plan")
    assert len(provider.requests) == 2

    provider.script(Reply(ANNOUNCEMENT), shell("touch made"))
    editor.say("Do it.", "default")
    assert (user.workspace / "made").exists()


def test_a_review_is_left_alone(user, gateway, provider):
    provider.script(Reply(ANNOUNCEMENT))
    Editor(user, gateway).review()
    assert len(provider.requests) == 1
