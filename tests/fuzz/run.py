"""Fuzz one target: `python -m tests.fuzz.run stream|markup|request SECONDS`. Needs `pip install atheris`.

An input that breaks the target is written to `fixtures/fuzz/`, where it is a test from then on.
"""

import json
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["godex_py"]):
    from tests.fuzz.targets import TARGETS

from tests.bridge.stream.test_markup import LEAKS
from tests.support import items

FIXTURES = Path(__file__).parents[2] / "fixtures"
HISTORY = [items.dev("a"), items.user("b", items.IMAGE), items.thought("c"), items.call("d"), items.out("d")]
TOOLS = [items.function("shell", strict=True), items.PATCH_TOOL, items.namespace("n", items.function("f"))]
FORMAT = {"format": {"type": "json_schema", "schema": {"type": "object", "minProperties": 1}}}
SEEDS = {
    "stream": [path.read_bytes() for path in (FIXTURES / "streams").glob("*.sse")],
    "markup": [markup.encode() for _, markup in LEAKS],
    "request": [
        json.dumps(request).encode()
        for request in (
            *({"input": [item]} for item in HISTORY),
            *({"input": "a", "tools": [tool], "tool_choice": "required"} for tool in TOOLS),
            {"input": HISTORY, "temperature": 0.5, "reasoning": {"effort": "low"}, "max_output_tokens": 9},
            {"input": "a", "instructions": "b", "text": FORMAT},
        )
    ],
}

if __name__ == "__main__":
    name, seconds = sys.argv[1:]
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(SEEDS[name]):
            Path(corpus, str(number)).write_bytes(seed)
        options = [f"-max_total_time={seconds}", "-max_len=2000", f"-artifact_prefix={FIXTURES}/fuzz/{name}-"]
        atheris.Setup([sys.argv[0], corpus, *options], TARGETS[name])
        atheris.Fuzz()
