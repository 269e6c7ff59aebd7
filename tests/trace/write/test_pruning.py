"""`godex trace prune` and `godex doctor` on a full disk, and with a damaged or locked file."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import pytest

from tests.cli.conftest import godex as godex
from tests.support.items import user
from tests.support.process import free_port
from tests.support.served import eventually, serving

IN_A_NAMESPACE = ["unshare", "--map-root-user", "--mount"]


def mount(*arguments):
    subprocess.run(["mount", *arguments], check=True)


@pytest.fixture
def on_small_disk(request, tmp_path):
    """Mounts a disk of 16 MB on the home, and returns whether the test should go on in this process.

    Mounting needs a mount namespace. Outside of one, this runs the whole test again inside one, and returns False.
    """
    if "GODEX_TEST_IN_NAMESPACE" in os.environ:
        mount("-t", "tmpfs", "-o", "size=16m,mode=700", "tmpfs", tmp_path)
        return True
    trial = [*IN_A_NAMESPACE, "mount", "-t", "tmpfs", "tmpfs", tmp_path]
    if not shutil.which("unshare") or subprocess.run(trial, capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    test = f"{request.path}::{request.node.name}"
    command = [*IN_A_NAMESPACE, sys.executable, "-m", "pytest", "-q", "--basetemp", tmp_path / "inner", test]
    rerun = subprocess.run(command, env=os.environ | {"GODEX_TEST_IN_NAMESPACE": "1"}, capture_output=True, text=True)
    assert rerun.returncode == 0, rerun.stdout
    return False


def fill_disk(home):
    with suppress(OSError), (home / "ballast").open("ab", buffering=0) as ballast:
        while True:
            ballast.write(bytes(4096))


def free_megabytes(home):
    return shutil.disk_usage(home).free / 1e6


def trace_bytes(home):
    return b"".join(path.read_bytes() for path in home.glob("trace.db*"))


def record_two_threads(served):
    served.post({"thread-id": "large"}, input=[user("private " * 250_000)], store=False)
    served.post({"thread-id": "small"}, input="kept", store=False)
    served.settled(2)


def empty_the_log(served):
    """Truncate the write-ahead log. SQLite answers "busy" while the gateway is at a checkpoint of its own."""
    assert eventually(lambda: served.gateway.query("PRAGMA wal_checkpoint(TRUNCATE)") == [(0, 0, 0)])


@pytest.fixture
def problems(godex, tmp_path_factory):
    """A function that returns what `godex doctor` finds wrong with the state. Its config is off the full disk."""
    config = tmp_path_factory.mktemp("doctor") / "godex.yaml"
    config.write_text(f"server: {{port: {free_port()}}}", encoding="utf-8")

    def ask_doctor():
        findings = godex("--config", config, "doctor", "--json", PATH="").json["findings"]
        about_state = [finding for finding in findings if finding["subject"] == "state"]
        state_problems = [finding for finding in about_state if finding["level"] == "problem"]
        return " ".join(f"{problem['message']} {problem['fix']}" for problem in state_problems)

    return ask_doctor


def test_everything_is_erased_on_a_full_disk_and_the_running_gateway_goes_on(godex, problems, tmp_path, on_small_disk):
    if not on_small_disk:
        return
    with serving(tmp_path) as served:
        record_two_threads(served)
        fill_disk(tmp_path)
        assert "No space left on device" in problems()
        assert godex("trace", "prune", "--all").out.startswith("Erased")
        assert free_megabytes(tmp_path) > 3
        assert problems() == ""
        later = served.post(store=False).headers["x-request-id"]
        assert served.settled(1) == [later]
    assert b"private" not in trace_bytes(tmp_path)


@pytest.mark.parametrize("selection", [["--all"], ["--thread", "large"]], ids=["all", "thread"])
def test_space_comes_back_on_a_full_disk_with_no_gateway(godex, tmp_path, on_small_disk, selection):
    if not on_small_disk:
        return
    with serving(tmp_path) as served:
        record_two_threads(served)
    fill_disk(tmp_path)
    assert godex("trace", "prune", *selection).out.startswith("Erased")
    assert free_megabytes(tmp_path) > 3
    assert b"private" not in trace_bytes(tmp_path)
    threads_left = [row["thread"] for row in godex("trace", "list", "--json").json]
    assert threads_left == ([] if selection == ["--all"] else ["small"])


def test_a_selection_on_a_full_disk_says_what_to_do_while_a_gateway_runs(godex, tmp_path, on_small_disk):
    if not on_small_disk:
        return
    with serving(tmp_path) as served:
        record_two_threads(served)
        empty_the_log(served)  # or the room in the log could be enough
        fill_disk(tmp_path)
        assert "or stop the gateway and free 2 MB" in godex("trace", "prune", "--thread", "large").error
    fill_disk(tmp_path)
    assert godex("trace", "prune", "--thread", "large").out.startswith("Erased 1 request.")


def test_a_read_only_disk_is_named(godex, problems, tmp_path, on_small_disk):
    if not on_small_disk:
        return
    with serving(tmp_path) as served:
        record_two_threads(served)
    mount("-o", "remount,ro", tmp_path)
    assert "not a folder that you can write" in problems()
    assert "cannot be written" in godex("trace", "prune", "--all").error


@pytest.mark.parametrize("start", [0, 16_384], ids=["its header", "its tables"])
def test_a_damaged_file_is_reported_and_replaced_while_a_gateway_runs(godex, problems, tmp_path, start):
    with serving(tmp_path) as served:
        record_two_threads(served)
    with (tmp_path / "trace.db").open("r+b") as file:
        file.seek(start)
        file.write(b"damage" * 30_000)
    with serving(tmp_path) as served:
        assert "`godex trace prune --all`" in problems()
        assert "`godex trace prune --all`" in godex("trace", "prune", "--older-than", "0s").error
        assert godex("trace", "prune", "--all").out.startswith("Erased everything.")
        assert b"private" not in trace_bytes(tmp_path)
        later = served.post().headers["x-request-id"]
        assert eventually(lambda: later in served.settled(1))
    assert problems() == ""


def test_doctor_finds_damage_deep_in_the_file(problems, tmp_path):
    with serving(tmp_path) as served:
        record_two_threads(served)
    with (tmp_path / "trace.db").open("r+b") as file:
        file.seek(2_000_000)
        file.write(b"damage" * 10_000)
    assert "trace.db is damaged" in problems()


@pytest.mark.parametrize("place", ["schema", "header"])
def test_damage_that_sqlite_does_not_call_damage_is_reported_and_replaced(godex, problems, tmp_path, place):
    with serving(tmp_path) as served:
        record_two_threads(served)
    content = (tmp_path / "trace.db").read_bytes()
    if place == "schema":
        content = content.replace(b"CREATE TABLE requests", b"CR\xff\xfeTE TABLE requests")
    else:
        content = content[:18] + b"\x09" + content[19:]  # the version that may write it
    (tmp_path / "trace.db").write_bytes(content)
    assert "trace prune --all" in problems()
    assert godex("trace", "prune", "--all").out.startswith("Erased")
    assert b"private" not in trace_bytes(tmp_path)


def test_the_file_of_a_newer_release_is_left_alone(godex, tmp_path):
    with closing(sqlite3.connect(tmp_path / "trace.db")) as trace:
        trace.execute("PRAGMA user_version = 999")
    assert "format 999" in godex("trace", "prune", "--all").error
