"""Formats the trace's times, figures and output items for the terminal. An unknown figure (None) stays blank."""

from datetime import datetime
from typing import Any

from godex_py.protocol.items import part_texts
from godex_py.trace.query.reader import Row, call_input

_ROUNDS_TO_ZERO_DOLLARS = 0.00005  # a cost below this would show as $0.0000


def format_local_time(timestamp: str) -> str:
    return f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M:%S}"


def format_number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}"


def format_percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def format_dollars(cost: float | None) -> str:
    if cost is None:
        return ""
    if 0 < cost < _ROUNDS_TO_ZERO_DOLLARS:
        return f"${cost:.6f}"
    return f"${cost:,.4f}"


def format_duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return ""
    if milliseconds < 1000:
        return f"{milliseconds:.0f} ms"
    return f"{milliseconds / 1000:.1f} s"


def timing_and_usage_rows(request: Row) -> list[tuple[str, str]]:
    """Return the table rows "Timing", "Tokens" and "Cost" for one request."""
    input_tokens, cached_tokens = request["input_tokens"], request["cached_tokens"]
    cached_share = cached_tokens / input_tokens if cached_tokens and input_tokens else 0
    timing = {
        "to the first token": format_duration(request["first_token_ms"]),
        "in all": format_duration(request["total_ms"]),
    }
    usage = {
        "in": format_number(input_tokens),
        f"cached ({format_percent(cached_share)})": format_number(cached_tokens),
        "out": format_number(request["output_tokens"]),
        "of them reasoning": format_number(request["reasoning_tokens"]),
    }
    return [
        ("Timing", _join_known_figures(timing)),
        ("Tokens", _join_known_figures(usage)),
        ("Cost", format_dollars(request["cost_usd"])),
    ]


def _join_known_figures(figures: dict[str, str]) -> str:
    """Join figures and their labels, as in "900 in, 10 out". Blank figures are left out."""
    return ", ".join(f"{figure} {label}" for label, figure in figures.items() if figure)


def output_item_text(item: dict[str, Any]) -> str:
    """Return the text of a message or reasoning item, or the name and input of a tool call."""
    parts = item.get("summary") or item.get("content")
    if text := "".join(part_texts(parts)):
        return text
    return f"{item.get('name', '')} {call_input(item)}".strip()


def join_present(*details: str | None) -> str:
    """Join the details with commas, leaving out those that are None or empty."""
    return ", ".join(detail for detail in details if detail)
