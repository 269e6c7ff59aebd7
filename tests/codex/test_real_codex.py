"""The real Codex binary, through a real `godex serve` process, to each simulated vendor, in both of Codex's set-ups."""

import base64
import json
import struct
import sys
import zlib

import pytest

from tests.support import mcp_server
from tests.support.codex import SETUPS, Codex
from tests.support.process import NO_RECOVERY, Gateway
from tests.support.simulator import VENDORS, VISION_MODEL, Call, Reply, Simulator

# MiniMax-M3 has reasoning forms of its own; the tests that use one of Codex's names cover each default model.
MODEL = {"deepseek": "deepseek-v4-pro", "zhipu": "glm-5.3", "minimax": "MiniMax-M3", "xiaomi": "mimo-v2.6-flash"}

# Codex declares apply_patch and tool_search only for a model name that it knows.
KNOWN_TO_CODEX = "gpt-5.5"


@pytest.fixture(scope="module", params=VENDORS)
def shared_simulator(request):
    with Simulator(request.param) as simulator:
        yield simulator


@pytest.fixture(scope="module")
def gateway(shared_simulator, tmp_path_factory):
    provider = {"credentials": {"api_key": shared_simulator.key}, "endpoint": {"base_url": shared_simulator.url}}
    config = {"default_provider": shared_simulator.vendor, "providers": {shared_simulator.vendor: provider}}
    with Gateway(config | NO_RECOVERY, tmp_path_factory.mktemp("gateway")) as gateway:
        yield gateway


@pytest.fixture
def simulator(shared_simulator):
    shared_simulator.reset()
    return shared_simulator


@pytest.fixture(params=SETUPS)
def codex(request, gateway, tmp_path):
    return Codex(gateway.url, request.param, tmp_path)


@pytest.fixture
def model(simulator):
    return f"{simulator.vendor}/{MODEL[simulator.vendor]}"


@pytest.fixture
def vision_model(simulator):
    return f"{simulator.vendor}/{VISION_MODEL[simulator.vendor]}"


@pytest.fixture
def picture(codex):
    """One red pixel, as a PNG file in the workspace."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 2, 0, 0, 0))
    path = codex.workspace / "pixel.png"
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(b"\0\xff\0\0")) + chunk(b"IEND", b""))
    return path


def shell(command, id=None):
    return Call("exec_command", {"cmd": command}, id)


def messages_from(role, request):
    return [message for message in request["messages"] if message["role"] == role]


def text_of(message):
    content = message["content"]
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def reasoning_of(message):
    details = message.get("reasoning_details", [])
    return message.get("reasoning_content") or "".join(detail["text"] for detail in details)


def images_of(message):
    parts = message["content"] if isinstance(message["content"], list) else []
    return [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]


def calls_of(message):
    return [(call["function"]["name"], json.loads(call["function"]["arguments"])) for call in message["tool_calls"]]


def results_in(request):
    return {message["tool_call_id"]: text_of(message) for message in messages_from("tool", request)}


def tools_in(request):
    return {tool["function"]["name"]: tool["function"] for tool in request["tools"]}


def data_url(png):
    return f"data:image/png;base64,{base64.b64encode(png.read_bytes()).decode()}"


def test_a_shell_loop_passes_its_reasoning_back(codex, simulator, model):
    simulator.script(
        Reply(reasoning="Work it out first.", calls=[shell("echo $((6 * 7)) > answer.txt")]),
        Reply("Reading it back.", reasoning="再读一遍。", calls=[shell("cat answer.txt", id="read")]),
        Reply("It is 42.", reasoning="The file agrees."),
    )

    turn = codex.run("What is six times seven?", model)

    assert simulator.refused == []
    assert turn.answer == "It is 42.", turn
    assert [item["text"] for item in turn.items("reasoning")] == [
        "Work it out first.",
        "再读一遍。",
        "The file agrees.",
    ]
    *_, last = simulator.requests
    replies = messages_from("assistant", last)
    assert [(reasoning_of(reply), text_of(reply), calls_of(reply)) for reply in replies] == [
        ("Work it out first.", "", [("exec_command", {"cmd": "echo $((6 * 7)) > answer.txt"})]),
        ("再读一遍。", "Reading it back.", [("exec_command", {"cmd": "cat answer.txt"})]),
    ]
    assert "42" in results_in(last)["read"].splitlines()
    usage = turn.events[-1]["usage"]
    assert (usage["input_tokens"], usage["cached_input_tokens"], usage["output_tokens"]) == (3 * 900, 3 * 768, 3 * 40)


def test_parallel_calls_each_get_their_own_result(codex, simulator, model):
    simulator.script(
        Reply("Running both.", "They are independent.", [shell("echo port", id="a"), shell("echo starboard", id="b")]),
        Reply("Both ran."),
    )

    turn = codex.run("Check both sides.", model)

    assert simulator.refused == []
    assert turn.answer == "Both ran.", turn
    *_, calling, first, second = simulator.requests[-1]["messages"]
    assert [call["id"] for call in calling["tool_calls"]] == ["a", "b"]
    assert (first["tool_call_id"], text_of(first).split()[-1]) == ("a", "port")
    assert (second["tool_call_id"], text_of(second).split()[-1]) == ("b", "starboard")


def test_a_patch_lands_on_disk(codex, simulator):
    source = codex.workspace / "greet.py"
    source.write_text('print("hello")\n', encoding="utf-8")
    patch = '*** Begin Patch\n*** Update File: greet.py\n@@\n-print("hello")\n+print("你好\\n")\n*** End Patch\n'
    simulator.script(
        Reply(reasoning="One line changes.", calls=[Call("apply_patch", {"input": patch})]), Reply("Done.")
    )

    turn = codex.run("Greet in Chinese.", KNOWN_TO_CODEX)

    assert simulator.refused == []
    assert turn.answer == "Done.", turn
    assert source.read_text(encoding="utf-8") == 'print("你好\\n")\n'
    first, second = simulator.requests
    assert list(tools_in(first)["apply_patch"]["parameters"]["properties"]) == ["input"]
    assert calls_of(messages_from("assistant", second)[-1]) == [("apply_patch", {"input": patch})]


def test_an_mcp_tool_is_called(codex, simulator, model):
    codex.add_mcp_server("weather", sys.executable, mcp_server.__file__)
    simulator.script(Reply(calls=[Call("mcp__weather__forecast", {"city": "哈尔滨"}, id="ask")]), Reply("Take a coat."))

    turn = codex.run("What should I wear tomorrow?", model)

    assert simulator.refused == []
    assert turn.answer == "Take a coat.", turn
    first, second = simulator.requests
    assert tools_in(first)["mcp__weather__forecast"]["parameters"] == mcp_server.FORECAST["inputSchema"]
    assert "Snow in 哈尔滨." in results_in(second)["ask"]


def test_a_tool_found_by_search_is_declared_and_called(codex, simulator):
    codex.add_mcp_server("weather", sys.executable, mcp_server.__file__)
    simulator.script(
        Reply(reasoning="There may be a tool.", calls=[Call("tool_search", {"query": "weather forecast", "limit": 1})]),
        Reply(reasoning="There is.", calls=[Call("mcp__weather__forecast", {"city": "Oslo"}, id="ask")]),
        Reply("Take a coat."),
    )

    turn = codex.run("What should I wear tomorrow?", KNOWN_TO_CODEX)

    assert simulator.refused == []
    assert turn.answer == "Take a coat.", turn
    before_search, after_search, after_call = simulator.requests
    assert "tool_search" in tools_in(before_search)
    assert list(tools_in(after_search)) == [*tools_in(before_search), "mcp__weather__forecast"]
    assert "Snow in Oslo." in results_in(after_call)["ask"]


def test_code_mode_works_under_the_default_model_name(codex, simulator):
    script = 'const ran = await tools.exec_command({cmd: "echo $((6 * 7))"});\ntext(`computed ${ran.output}`);'
    simulator.script(Reply(reasoning="Script it.", calls=[Call("exec", {"input": script}, id="run")]), Reply("42."))

    turn = codex.run("What is six times seven?")

    assert simulator.refused == []
    assert turn.answer == "42.", turn
    first, second = simulator.requests
    assert "exec_command" in tools_in(first)["exec"]["description"]
    assert "computed 42" in results_in(second)["run"]


def test_an_attached_image_reaches_the_model(codex, simulator, vision_model, picture):
    simulator.script(Reply("Red."))

    turn = codex.run("What colour is this?", vision_model, image=picture)

    assert simulator.refused == []
    assert turn.answer == "Red.", turn
    [request] = simulator.requests
    assert "What colour is this?" in text_of(request["messages"][-1])
    assert images_of(request["messages"][-1]) == [data_url(picture)]


def test_a_viewed_image_follows_the_tool_results(codex, simulator, vision_model, picture):
    simulator.script(Reply(calls=[Call("view_image", {"path": str(picture)}), shell("ls")]), Reply("Red."))

    turn = codex.run("What colour is pixel.png?", vision_model)

    assert simulator.refused == []
    assert turn.answer == "Red.", turn
    assert [(message["role"], images_of(message)) for message in simulator.requests[-1]["messages"][-3:]] == [
        ("tool", []),
        ("tool", []),
        ("user", [data_url(picture)]),
    ]


def test_a_resumed_thread_extends_the_earlier_request(codex, simulator, model):
    simulator.script(
        Reply(reasoning="Write it down.", calls=[shell("echo plum > word.txt")]),
        Reply("Noted.", reasoning="That worked."),
        Reply("It was plum."),
    )

    first = codex.run("Remember the word plum.", model)
    resumed = codex.resume("What was the word?", model)

    assert simulator.refused == []
    assert first.answer == "Noted.", first
    assert resumed.answer == "It was plum.", resumed
    _, earlier, later = simulator.requests
    *repeated, answer, question = later["messages"]
    # Compared as text, because a provider's prompt cache also sees the order of keys.
    assert json.dumps([later["tools"], repeated]) == json.dumps([earlier["tools"], earlier["messages"]])
    assert (reasoning_of(answer), text_of(answer)) == ("That worked.", "Noted.")
    assert text_of(question) == "What was the word?"


def test_a_call_cut_by_the_token_limit_is_not_run(codex, simulator, model):
    # The arguments are whole, so only the finish reason shows that the reply was cut.
    simulator.script(Reply("Starting.", calls=[shell("touch ran.txt")], finish="length"))

    turn = codex.run("Make a file.", model)

    assert simulator.refused == []
    assert "max_output_tokens" in turn.failure, turn
    assert turn.items("command_execution") == []
    assert not (codex.workspace / "ran.txt").exists()


def test_a_wrong_key_stops_codex_after_one_request_and_shows_the_cause(codex, simulator, model, monkeypatch):
    gateways_key = simulator.key
    monkeypatch.setattr(simulator, "key", "sk-issued-since")

    turn = codex.run("Hello.", model)

    [(status, refusal)] = simulator.refused
    assert status == 401
    assert len(simulator.requests) == 1
    assert turn.exit_code == 1
    assert simulator.vendor in turn.failure.lower()
    assert refusal["error"]["message"] in turn.failure
    assert gateways_key not in repr(turn)


def test_an_output_schema_holds_beside_tools(codex, simulator, model):
    schema = {"type": "object", "properties": {"files": {"type": "integer"}}, "required": ["files"]}
    (codex.workspace / "schema.json").write_text(json.dumps(schema), encoding="utf-8")
    simulator.script(
        Reply("Counting.", calls=[shell("ls")]), Reply("There is one."), Reply('```json\n{"files": 1}\n```')
    )
    turn = codex.run("Count the files.", model, options=["--output-schema", "schema.json"])
    assert [item["text"] for item in turn.items("agent_message")] == ["Counting.", '{"files": 1}']
    assert turn.exit_code == 0
    assert len(simulator.requests) == 3
    assert simulator.refused == []
