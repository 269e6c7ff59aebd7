"""Reads the body of an HTTP request and decompresses it, within the size limit."""

import gzip
import io
import sys
import zlib
from codecs import BOM_UTF8

import anyio
from starlette.requests import Request

from godex_py.protocol.errors import refusal
from godex_py.protocol.limits import too_large_error

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_LARGEST_DECOMPRESSED_ON_THE_LOOP = 32_000  # compressed bytes; a larger body is decompressed in a thread


async def read_body(request: Request, limit_mb: float) -> bytes:
    limit = int(limit_mb * 2**20)
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large_error(limit_mb)
    reads, size = [], 0
    async for read in request.stream():
        reads.append(read)
        size += len(read)
        if size > limit:
            raise too_large_error(limit_mb)
    body = b"".join(reads)
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if encoding and size > _LARGEST_DECOMPRESSED_ON_THE_LOOP:
        body = await anyio.to_thread.run_sync(_decompress, body, encoding, limit + 1)
    else:
        body = _decompress(body, encoding, limit + 1)
    if len(body) > limit:
        raise too_large_error(limit_mb)
    return body.removeprefix(BOM_UTF8)


def _decompress(body: bytes, encoding: str, at_most: int) -> bytes:
    """Only `at_most` bytes are made, since a small body can expand without limit."""
    if encoding in ("", "identity"):
        return body
    if encoding not in ("gzip", "x-gzip", "zstd"):
        message = f"Content-Encoding {encoding} is not supported. Use gzip, zstd or none."
        raise refusal("request", "unsupported_encoding", message, status=415)
    open_compressed = zstd.open if encoding == "zstd" else gzip.open
    try:
        with open_compressed(io.BytesIO(body), "rb") as file:
            return file.read(at_most)
    except (OSError, EOFError, zlib.error, zstd.ZstdError) as error:
        raise refusal("request", "invalid_encoding", f"The body is not valid {encoding}: {error}.") from None
