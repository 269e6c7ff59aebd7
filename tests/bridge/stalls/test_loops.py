"""Which histories end in a loop."""

import json
from itertools import count

import pytest
from msgspec import Raw

from godex_py.bridge.stalls.loops import Loop, find_loop
from godex_py.codex.agent import CODEX_AGENT
from tests.support.items import asst, call, dev, out, thought, user

NUMBERS = count(1)
RUNNING = "Process running with session ID 7"


def step(*commands, output="no such file", state="Process exited with code 1", tool="exec_command", seconds=0):
    """One reply's calls and their results, which have Codex's header. A command that is a dict is the arguments."""
    calls, results = [], []
    for command in commands:
        number = next(NUMBERS)
        arguments = command if isinstance(command, dict) else {"cmd": command}
        calls.append(call(f"c{number}", tool, json.dumps(arguments)))
        header = f"Chunk ID: {number:06x}\nWall time: {seconds}.0{number} seconds\n{state}\nOutput:\n"
        results.append(out(f"c{number}", header + output))
    return [*calls, *results]


def times(repeats, *commands, **options):
    """So many rounds of a cycle, which has one step for each command."""
    return [item for _ in range(repeats) for command in commands for item in step(command, **options)]


def script(source, printed, state="Script completed", seconds=0):
    """A call in Codex's code mode, with its result."""
    number = next(NUMBERS)
    texts = [f"{state}\nWall time {seconds}.0{number} seconds\nOutput:\n", printed.replace("NUMBER", str(number))]
    output = [{"type": "input_text", "text": text} for text in texts]
    return [
        {"type": "custom_tool_call", "call_id": f"c{number}", "name": "exec", "input": source},
        {"type": "custom_tool_call_output", "call_id": f"c{number}", "output": output},
    ]


def loop_in(*parts):
    items = [user("Fix it."), *(item for part in parts for item in part)]
    return find_loop([Raw(json.dumps(item).encode()) for item in items], CODEX_AGENT)


def test_a_call_with_the_same_result_is_a_loop_from_the_fourth_time():
    assert loop_in(times(3, "cat a")) is None
    assert loop_in(step("ls"), times(4, "cat a")) == Loop("exec_command", '{"cmd": "cat a"}', 4)


@pytest.mark.parametrize("cycle", ["ab", "abc", "aab", "abcd"])
def test_a_short_cycle_is_a_loop(cycle):
    assert loop_in(times(3, *cycle)) is None
    assert loop_in(times(6, *cycle)).repeats == 6


@pytest.mark.parametrize("cycle", ["a", "ab", "abc", "abcd"])
def test_every_cycle_is_counted_as_far_as_the_stop(cycle):
    assert loop_in(times(25, *cycle)).repeats == 20


def test_parallel_calls_count_as_one_step_in_any_order():
    assert loop_in(step(*["cat a"] * 25)) is None
    assert loop_in(step("a", "b"), step("b", "a"), step("a", "b"), step("b", "a")).repeats == 4


def test_talk_and_the_clients_notes_between_the_calls_do_not_hide_a_loop():
    steps = [[thought(f"Try {n}."), asst(f"Try {n}."), *step("cat a"), dev(f"{n} tokens used")] for n in range(5)]
    assert loop_in(*steps).repeats == 5


def test_the_order_of_arguments_and_a_test_runners_timing_do_not_hide_a_loop():
    orders = [{"cmd": "pytest", "tty": False}, {"tty": False, "cmd": "pytest"}] * 2
    assert loop_in(*(step(order, output=f"1 failed in 0.{n}s") for n, order in enumerate(orders))).repeats == 4


def test_a_loop_is_found_in_code_mode():
    printed = '{"chunk_id":"aNUMBER","wall_time_seconds":0.NUMBER,"exit_code":1,"output":""}'
    assert loop_in(*(script('text(await tools.exec_command({cmd:"false"}))', printed) for _ in range(4))).tool == "exec"


def test_a_result_that_changes_is_no_loop():
    assert loop_in(*(step("wc -l log", output=f"{n} log") for n in range(25))) is None


def test_the_same_failure_after_different_edits_is_no_loop():
    assert loop_in(*(step(f"edit {n}") + step("pytest") for n in range(25))) is None


def test_a_loop_that_the_model_has_left_is_over():
    assert loop_in(times(19, "cat a"), step("ls")) is None


def test_the_users_next_message_starts_afresh():
    assert loop_in(times(20, "cat a"), [user("Go on.")]) is None
    assert loop_in(times(20, "cat a"), [user("Go on.")], times(5, "cat a")).repeats == 5


@pytest.mark.parametrize(
    ("tool", "arguments", "state"),
    [
        ("write_stdin", {"session_id": 7}, RUNNING),
        ("write_stdin", {"session_id": 7, "chars": ""}, RUNNING),
        ("write_stdin", {"session_id": 7, "chars": "\n"}, RUNNING),
        ("wait", {"cell_id": "2"}, "Script running with cell ID 2"),
        ("wait_agent", {"targets": ["a"]}, ""),
    ],
)
def test_waiting_is_no_loop(tool, arguments, state):
    assert loop_in(times(25, arguments, tool=tool, state=state)) is None


WAITS = [
    ("exec_command", "sleep 5; cat build.log"),
    ("exec_command", "until grep -q 'a; b' log; do sleep 2; done"),
    ("exec_command", "kubectl wait --for=condition=ready pod/x --timeout=30s"),
    ("exec_command", "timeout 60 gh run watch 5"),
    ("exec_command", "gh pr checks --watch"),
    ("exec_command", "timeout 30 docker logs -f web"),
    ("exec_command", "timeout /t 30 && type log"),
    ("exec_command", "Start-Sleep -Seconds 30"),
    ("exec_command", "python -c 'import time; time.sleep(30)'"),
    ("shell", {"command": ["bash", "-lc", "cat log\nsleep 30"]}),
    ("browser_wait_for", {"time": 30}),
    ("mcp__ci__pollJob", {"id": 5}),
    ("wait", {"seconds": 30}),
]


@pytest.mark.parametrize(("tool", "command"), WAITS)
def test_a_call_that_says_it_waits_is_a_loop_only_if_it_returns_at_once(tool, command):
    assert loop_in(times(25, command, tool=tool, seconds=30)) is None
    assert loop_in(times(25, command, tool=tool, seconds=0)).repeats == 20


def test_a_waiting_tool_is_believed_if_its_result_gives_no_time():
    assert loop_in(*([call(f"w{n}", "browser_wait_for"), out(f"w{n}", "Waited")] for n in range(25))) is None


@pytest.mark.parametrize(
    "source", ["await new Promise(r => setTimeout(r, 30000))", "await tools.mcp__web__browser_wait_for({time: 30})"]
)
def test_a_script_that_waits_is_no_loop(source):
    assert loop_in(*(script(source, "pending", seconds=30) for _ in range(25))) is None


@pytest.mark.parametrize(
    ("tool", "command"),
    [
        ("exec_command", "rg 'sleep 5' src"),
        ("exec_command", 'grep -rn "x; sleep 5" .'),
        ("exec_command", "timeout 60 pytest --timeout=30 -k wait"),
        ("exec_command", "python tests/wait/test_watch.py"),
        ("exec_command", {"cmd": "make test", "justification": "I must wait for the tests"}),
        ("mcp__aws__cloudwatch_query", {"text": "wait"}),
    ],
)
def test_a_slow_call_that_does_not_wait_is_a_loop(tool, command):
    assert loop_in(times(25, command, tool=tool, seconds=30)).repeats == 20


def test_looking_at_a_log_between_polls_is_no_loop():
    poll = {"session_id": 7}
    assert loop_in(*(step(poll, tool="write_stdin", state=RUNNING) + step("tail log") for _ in range(25))) is None


def test_polling_in_code_mode_is_no_loop_until_it_fails():
    poll = "text((await tools.write_stdin({session_id: 7})).output)"
    assert loop_in(*(script(poll, "") for _ in range(25))) is None
    assert loop_in(*(script(poll, "Unknown process id 7", "Script failed") for _ in range(4))).repeats == 4


def test_polling_a_command_that_has_gone_or_typing_the_same_answer_is_a_loop():
    assert loop_in(times(4, {"session_id": 7}, tool="write_stdin", state="Unknown process id 7")).repeats == 4
    assert loop_in(times(4, {"session_id": 7, "chars": "y\n"}, tool="write_stdin", state=RUNNING)).repeats == 4


@pytest.mark.parametrize("command", ["cat {}", "sleep 5"])
def test_a_history_without_a_loop_is_read_only_at_its_end(command):
    read = []

    class Watched(list):
        def __reversed__(self):
            for item in super().__reversed__():
                read.append(item)
                yield item

    items = Watched(Raw(json.dumps(item).encode()) for n in range(500) for item in step(command.format(n), seconds=5))
    assert find_loop(items, CODEX_AGENT) is None
    assert len(read) == 11


@pytest.mark.parametrize("odd_item", ["text", 7, {"type": 7}, {"type": "function_call_output", "call_id": []}])
def test_a_malformed_item_is_left_to_history_repair(odd_item):
    assert loop_in(times(4, "cat a"), [odd_item]) is None
