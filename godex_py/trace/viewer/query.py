"""What a page can ask for."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

_Count = Annotated[int, Meta(ge=0, le=10**9)]


class Query(Struct, kw_only=True):
    id: str = ""  # of a request or a thread
    ids: Annotated[list[str], Meta(max_length=200)] = []
    skip: _Count = 0
    end: _Count | None = None  # of a page that is counted from the beginning, so that new rows do not move it
    index: _Count | None = None  # one entry or event, uncut
    side: Literal["client", "restored", "upstream", "raw", "converted"] = "client"
    attempt: _Count | None = None
    no_deltas: bool = False
    failed: bool = False
    threadless: bool = False
    model: str | None = None
    text: str | None = None
    by: Literal["day", "model"] | None = None
    since: str | None = None
