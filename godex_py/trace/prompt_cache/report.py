"""Finds the turns of a thread in which the prompt cache missed, and what that cost."""

from collections.abc import Container

from msgspec import Struct

from godex_py.trace.export.json_diff import Difference
from godex_py.trace.prompt_cache.causes import BLOCK_TOKENS, Bodies, Cause, Finding, Turn, why_missed
from godex_py.trace.query.reader import TraceReader

_NOTABLE_FALL = 0.1
_LOOK_BACK = 3  # a client's side requests, such as one for a title, come between the turns of its thread
# The first call of each request that has usage. A later one, after a search or a correction, extends it.
_TURNS = """
    SELECT id, started_at, min(attempt) AS attempt, purpose, a.provider || '/' || a.upstream_model AS target,
        a.input_tokens, a.cached_tokens, miss_price
    FROM requests JOIN attempts AS a ON request_id = id
    WHERE thread = ? AND a.input_tokens > 0 GROUP BY id ORDER BY started_at, requests.rowid"""


class Break(Struct, kw_only=True):
    request_id: str
    started_at: str
    share_before: float | None
    share: float
    missed_tokens: int  # sent before, and yet not cached
    cost_usd: float | None
    cause: Cause
    explanation: str
    difference: Difference | None = None


class CacheReport(Struct):
    thread: str
    turns: int
    turns_without_counts: int
    breaks: list[Break]


def recent_threads(reader: TraceReader) -> list[str]:
    """The latest few that have turns to compare, newest first."""
    query = """
        SELECT thread FROM (SELECT * FROM requests ORDER BY started_at DESC LIMIT 2000)
        WHERE thread NOT NULL AND input_tokens GROUP BY thread HAVING count(*) > 1
        ORDER BY max(started_at) DESC LIMIT 5"""
    return [row["thread"] for row in reader.rows(query)]


def cache_report(reader: TraceReader, thread: str, among: Container[str] | None = None) -> CacheReport:
    """Each break takes several bodies to explain, so `among` can name the requests that are of interest."""
    turns = [Turn(**row) for row in reader.rows(_TURNS, (thread,))]
    bodies = Bodies(reader, turns_kept=_LOOK_BACK + 1)
    breaks = []
    for index, turn in enumerate(turns):
        earlier = turns[max(index - _LOOK_BACK, 0) : index]
        if earlier and (among is None or turn.id in among) and (found := _break(earlier, turn, bodies)):
            breaks.append(found)
    return CacheReport(thread, len(turns), sum(turn.cached_tokens is None for turn in turns), breaks)


def _break(earlier: list[Turn], turn: Turn, bodies: Bodies) -> Break | None:
    if turn.share is None:
        return None
    if all(_was_cached(each, turn) for each in earlier) and not _share_fell(earlier[-1], turn):
        return None  # whichever of them it continues, so no body need be read
    before = _continued(earlier, turn, bodies)
    if not _was_cached(before, turn):
        finding = why_missed(before, turn, bodies)
    elif _share_fell(before, turn):
        new = turn.input_tokens - (turn.cached_tokens or 0)
        finding = Finding("growth", f"The earlier prompt was cached; {new:,} tokens are new.")
    else:
        return None
    missed = _missed_tokens(before, turn)
    return Break(
        request_id=turn.id,
        started_at=turn.started_at,
        share_before=before.share,
        share=turn.share,
        missed_tokens=missed,
        cost_usd=None if turn.miss_price is None else missed * turn.miss_price / 1e6,
        cause=finding.cause,
        explanation=finding.explanation,
        difference=finding.difference,
    )


def _continued(earlier: list[Turn], turn: Turn, bodies: Bodies) -> Turn:
    """The one that is most like this turn, and the latest of equals."""

    def likeness(before: Turn) -> int:
        old, new = bodies.sent(before), bodies.sent(turn)
        return old.shared_parts(new) if old and new else 0

    return earlier[-1] if earlier[-1].purpose == "summary" else max(reversed(earlier), key=likeness)


def _missed_tokens(before: Turn, turn: Turn) -> int:
    return max(min(before.input_tokens, turn.input_tokens) - (turn.cached_tokens or 0), 0)


def _was_cached(before: Turn, turn: Turn) -> bool:
    last_block = min(BLOCK_TOKENS, before.input_tokens / 4)
    return _missed_tokens(before, turn) <= max(last_block, before.input_tokens / 50)


def _share_fell(before: Turn, turn: Turn) -> bool:
    return (turn.share or 0) <= (before.share or 0) - _NOTABLE_FALL
