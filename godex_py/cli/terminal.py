"""Printing. Text from clients and models stays text: it cannot move the cursor or forge a line."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from godex_py.protocol.decisions import Decision

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def print_json(value: Any) -> None:
    is_unicode = (sys.stdout.encoding or "").lower().startswith("utf")
    for line in json.dumps(value, indent=2, ensure_ascii=not is_unicode, default=str).split("\n"):
        print(printable(line))


def print_table(rows: Sequence[Sequence[object]], indent: str = "") -> None:
    cells = [["" if cell is None else printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print(indent + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def print_decisions(decisions: Iterable[Decision]) -> None:
    rows = [(d.action, d.subject, d.reason + (f" (x{d.count})" if d.count > 1 else "")) for d in decisions]
    print("\nDecisions" if rows else "\nDecisions: none")
    print_table(rows, "  ")
