"""The example queries in docs/trace.md give the right answers in the stock sqlite3 shell."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.caching import PromptCache
from tests.support.items import function
from tests.support.served import serving
from tests.support.simulator import Call, Failure, Reply

MANUAL = (Path(__file__).parents[3] / "docs" / "trace.md").read_text(encoding="utf-8")
QUERIES = re.search(r"```sql\n(.*?)```", MANUAL, re.DOTALL)[1].split("\n\n")
# What each answer must hold, in the manual's order.
ANSWERS = [
    "Bad role",
    "Busy",
    "temperature",
    "temperature",
    "Evening",
    "output_item.done",
    "upstream_error, deepseek answer",
    "|3|",
    "deepseek-v4-pro",
    "t|req_",
    "Morning",
    'shell|{"cmd":"ls"}|2',
]


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    home, cache = tmp_path_factory.mktemp("queries"), PromptCache()
    with serving(home, upstream={"retries": 1}) as served:
        shell_call = cache.answering(Reply(calls=[Call("shell", {"cmd": "ls"})]))
        served.deepseek.script(Failure(400, "Bad role"), Failure(503, "Busy"), shell_call, shell_call)
        served.post()
        for time in ("Morning", "Evening"):
            served.post({"thread-id": "t"}, input=f"{time}. " * 500, tools=[function("shell")], temperature=1)
    return home / "trace.db"


@pytest.mark.skipif(not shutil.which("sqlite3"), reason="needs the sqlite3 shell")
@pytest.mark.parametrize(("query", "answer"), list(zip(QUERIES, ANSWERS, strict=True)), ids=range(len(QUERIES)))
def test_a_query_gives_its_answer(trace, query, answer):
    shell = subprocess.run(["sqlite3", "-bail", trace], input=query, capture_output=True, encoding="utf-8", check=True)
    assert answer in shell.stdout
