"""Turns records into rows, storing what repeats only once. The views in `schema.py` undo it.

A body is a small frame with up to three holes. Each hole is filled by a chain of links, and a link lists the
pieces (items, messages, tools) that one request added to the one before. The holes are control characters, which
JSON text never holds unescaped.

Pieces and links are named by the name of an API key and a digest. Collisions of that digest are easy to make, so
nothing is shared between keys.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import msgspec
from msgspec import Raw

from godex_py.protocol.deltas import Usage
from godex_py.protocol.item_list import ItemList
from godex_py.trace.event_buffer import NUL, WORTH_SHARING, EventBatch, as_utf8
from godex_py.trace.privacy.stored_texts import ContentFreeTexts, KeptTexts, kept_event_type
from godex_py.trace.record import Body, TraceRecord
from godex_py.trace.schema import as_stored
from godex_py.trace.write.losses import loss_decision
from godex_py.util.cache import PrefixCache
from godex_py.util.digests import DIGEST_SIZE, digest, item_digests
from godex_py.util.secrets import Secrets

Rows = dict[str, list[tuple[Any, ...]]]  # by table

_REPEATED_FIELDS = ("instructions", "tools", "input", "messages", "system", "systemInstruction", "contents")
_VOLATILE_PIECES = 2
_FEW_ITEMS = 16
_PIECES_AT_ONCE = 2_000_000  # bytes
_REMEMBERED_LINKS = 20_000
_encode = msgspec.json.Encoder().encode


class Packer:
    """Remembers which links the file holds, so make a new one whenever the file may have lost some."""

    def __init__(self, secrets: Secrets, settings: bytes, *, capture_payload: bool) -> None:
        self._secrets = secrets
        self._capture = capture_payload
        self._links: PrefixCache[str] = PrefixCache(_REMEMBERED_LINKS)
        self._rows: Rows = defaultdict(list)
        self._piece_bytes = 0
        self._settings_id = digest(settings).hex()[:12]
        self._rows["settings"].append((self._settings_id, self._text(settings)))

    def take_rows(self) -> Rows:
        rows, self._rows, self._piece_bytes = self._rows, defaultdict(list), 0
        return rows

    def take_pieces(self) -> Rows:
        """Once they are many. Written ahead of the other rows, their memory serves the next ones."""
        if self._piece_bytes < _PIECES_AT_ONCE:
            return {}
        self._piece_bytes = 0
        return {"pieces": self._rows.pop("pieces", [])}

    def pack(self, record: TraceRecord) -> None:
        rows, mask = self._rows, self._masked
        texts = KeptTexts(record, self._secrets) if self._capture else ContentFreeTexts(record, self._secrets)
        rows["requests"].append((
            *(record.id, record.response_id, mask(record.thread)),
            as_stored(record.started_at),
            *(record.client, texts.model(), record.provider, mask(record.upstream_model), record.status),
            *(_rounded(record.first_token_ms), _rounded(record.total_ms), *_counters(record.usage), record.cost_usd),
            *(record.front, record.key_name, self._settings_id),
        ))  # fmt: skip
        rows["attempts"] += [
            (
                *(record.id, a.number, a.purpose, a.provider, mask(a.upstream_model), mask(a.url), _rounded(a.at_ms)),
                *(
                    a.http_status,
                    a.finish_reason and texts.name(a.finish_reason),
                    *_counters(a.usage),
                    a.cost_usd,
                    a.miss_price,
                ),
                *((*texts.error(a.error), a.error.retry_after) if a.error else (None, None, None)),
            )
            for a in record.attempts
        ]
        if record.status != "in_progress":
            decisions = [*map(loss_decision, record.gaps[:1]), *texts.decisions()]
            rows["decisions"] += [(record.id, d.subject, d.action, d.reason, d.count) for d in decisions]
            rows["errors"] += [(record.id, error.stage, *texts.error(error)) for error in record.errors]
        rows["body_frames"] += [(record.id, b.attempt, b.side, *self._frame(record.owner, b)) for b in record.bodies]
        rows["event_batches"] += [self._batch(record, batch) for batch in record.batches]

    def _frame(self, owner: str, body: Body) -> tuple[str | None, ...]:
        if not self._capture:
            return None, None, None, None
        if isinstance(body.document, bytes):
            return self._text(body.document), None, None, None
        frame = dict(body.document)
        links: list[str] = []
        for name in _REPEATED_FIELDS:
            value, hole = frame.get(name), bytes([len(links) + 1])
            if len(links) == 3:
                break
            if isinstance(value, list) and value and isinstance(value[0], Raw):
                links.append(self._link(owner, value))
                frame[name] = Raw(b"[%b]" % hole)
            elif isinstance(value, Raw) and len(value) > WORTH_SHARING:
                links.append(self._link(owner, [value]))
                frame[name] = Raw(hole)
        return (self._text(_encode(frame)), *links, None, None, None)[:4]

    def _link(self, owner: str, pieces: Sequence[Raw]) -> str:
        digests = pieces.digests if isinstance(pieces, ItemList) else item_digests(pieces)
        stored, link = self._links.take(owner, digests)
        if link and stored < len(pieces):  # another request may go on from the same place
            self._links.put(owner, digests[: stored * DIGEST_SIZE], link, 1)
        # The last pieces get a link of their own, as a cache mark or a one-time instruction is gone by the next turn.
        for end in (len(pieces) - _VOLATILE_PIECES, len(pieces)) if link is None or stored < len(pieces) else ():
            if end > stored:
                groups = [*_groups(digests, stored, end)]
                names = [
                    _piece_name(owner, digests[start * DIGEST_SIZE : stop * DIGEST_SIZE]) for start, stop in groups
                ]
                texts = [as_utf8(self._secrets.mask_bytes(b",".join(pieces[start:stop]))) for start, stop in groups]
                self._rows["pieces"] += zip(names, texts, strict=True)
                self._piece_bytes += sum(map(len, texts))
                parent, link, stored = link, _name(owner, digest(digests[: end * DIGEST_SIZE])), end
                self._rows["links"].append((link, parent, _encode(names).decode()))
                self._links.put(owner, digests[: end * DIGEST_SIZE], link, 1)
        assert link
        self._links.put(owner, digests, link, 1)
        return link

    def _batch(self, record: TraceRecord, batch: EventBatch) -> tuple[Any, ...]:
        batch, mask = batch if self._capture else batch.without_payloads(kept_event_type), self._secrets.mask_bytes
        if batch.echo:
            self._link(record.owner, [Raw(batch.echo)])  # which stores the piece, unless that has been done
        return (
            *(record.id, batch.attempt, "raw" if batch.kind else "converted", batch.kind, batch.first_seq),
            *(self._capture, mask(batch.packed).replace(b"\0", NUL), *map(mask, batch.ends)),
            _name(record.owner, digest(batch.echo)) if batch.echo else None,
        )

    def _text(self, data: bytes | Raw) -> str:
        return self._secrets.mask_bytes(bytes(data)).decode(errors="backslashreplace")

    def _masked(self, text: str | None) -> str | None:
        return text and self._secrets.mask(text)


def _groups(digests: bytes, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Many new items share rows, as a row costs more than its bytes.

    Their digests decide where a group ends, so the same items make the same groups wherever they turn up again.
    """
    firsts = digests[(start + 1) * DIGEST_SIZE : end * DIGEST_SIZE : DIGEST_SIZE]
    below = 256 if end - start < _FEW_ITEMS else 256 // _FEW_ITEMS
    return pairwise([start, *[index for index, first in enumerate(firsts, start + 1) if first < below], end])


def _name(owner: str, content_digest: bytes) -> str:
    return f"{owner}/{content_digest.hex()}"


def _piece_name(owner: str, digests: bytes) -> str:
    return _name(owner, digests if len(digests) == DIGEST_SIZE else digest(digests))


def _counters(usage: Usage | None) -> tuple[int | None, ...]:
    return msgspec.structs.astuple(usage or Usage())


def _rounded(milliseconds: float | None) -> float | None:
    return milliseconds and round(milliseconds, 1)
