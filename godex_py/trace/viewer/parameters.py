"""The URL parameters of the viewer's queries."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

_Count = Annotated[int, Meta(ge=0, le=10**9)]


class QueryParameters(Struct, kw_only=True):
    """Every parameter that a page can send. Each query reads only those that it needs."""

    id: str = ""  # of a request or a thread
    ids: Annotated[list[str], Meta(max_length=200)] = []  # of requests
    skip: _Count = 0  # the number of rows before the page
    end: _Count | None = None  # where a page ends, counted from the oldest row so that new rows do not move it
    index: _Count | None = None  # selects one entry or event, which is then returned whole
    side: Literal["client", "restored", "upstream", "raw", "converted"] = "client"  # of a body or an event
    attempt: _Count | None = None
    no_deltas: bool = False  # leave the delta events out of the timeline
    by: Literal["day", "model"] | None = None  # how to group usage

    # These select requests, like the fields of `RequestFilter` with the same names.
    failed: bool = False
    threadless: bool = False
    model: str | None = None
    text: str | None = None
    since: str | None = None
