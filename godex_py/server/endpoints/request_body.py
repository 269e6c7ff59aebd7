"""Reads a request body, undoing its compression, within the size limit."""

import gzip
import io
import sys
import zlib

import anyio
from starlette.requests import Request

from godex_py.protocol.errors import refusal
from godex_py.protocol.limits import too_large

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_LARGEST_DECOMPRESSED_IN_PLACE = 32_000  # compressed bytes; more go to a thread


async def read_body(request: Request, limit_mb: float) -> bytes:
    limit = int(limit_mb * 2**20)
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large(limit_mb)
    reads, size = [], 0
    async for read in request.stream():
        reads.append(read)
        if (size := size + len(read)) > limit:
            raise too_large(limit_mb)
    body = b"".join(reads)
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if encoding and size > _LARGEST_DECOMPRESSED_IN_PLACE:
        body = await anyio.to_thread.run_sync(_decompressed, body, encoding, limit + 1)
    else:
        body = _decompressed(body, encoding, limit + 1)
    if len(body) > limit:
        raise too_large(limit_mb)
    return body.removeprefix(b"\xef\xbb\xbf")


def _decompressed(body: bytes, encoding: str, at_most: int) -> bytes:
    if encoding in ("", "identity"):
        return body
    if encoding not in ("gzip", "x-gzip", "zstd"):
        message = f"Content-Encoding {encoding} is not supported. Use gzip, zstd or none."
        raise refusal("request", "unsupported_encoding", message, status=415)
    try:
        with zstd.ZstdFile(io.BytesIO(body)) if encoding == "zstd" else gzip.GzipFile(fileobj=io.BytesIO(body)) as file:
            return file.read(at_most)
    except (OSError, EOFError, zlib.error, zstd.ZstdError) as error:
        raise refusal("request", "invalid_encoding", f"The body is not valid {encoding}: {error}.") from None
