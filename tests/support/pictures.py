"""Small images that a decoder would accept, of any size."""

import base64
import random
import struct
import zlib


def png(width, height, *, alpha=False, noisy=False):
    """A black PNG, or one of seeded noise, which does not compress."""
    noise, row_size = random.Random(0), width * (4 if alpha else 3)
    rows = b"".join(b"\0" + (noise.randbytes(row_size) if noisy else bytes(row_size)) for _ in range(height))
    header = struct.pack(">IIBBBBB", width, height, 8, 6 if alpha else 2, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = [struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks]
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def jpeg(width, height):
    """A grey baseline JPEG. Each Huffman table has one code, so a block of 8 by 8 pixels is two zero bits."""
    one_code = b"\x01" + bytes(16)
    segments = [
        (0xE0, b"JFIF\0\x01\x01\0\0\x01\0\x01\0\0"),
        (0xDB, b"\0" + b"\x01" * 64),
        (0xC0, struct.pack(">BHH", 8, height, width) + b"\x01\x01\x11\0"),
        (0xC4, b"\x00" + one_code),
        (0xC4, b"\x10" + one_code),
        (0xDA, b"\x01\x01\0\0\x3f\0"),
    ]
    headers = b"".join(struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body for marker, body in segments)
    blocks = ((width + 7) // 8) * ((height + 7) // 8)
    return b"\xff\xd8" + headers + bytes((blocks + 3) // 4) + b"\xff\xd9"


def image_part(data, **fields):
    """The Responses content part that holds this PNG or JPEG."""
    kind = "png" if data.startswith(b"\x89PNG") else "jpeg"
    return {"type": "input_image", "image_url": f"data:image/{kind};base64,{base64.b64encode(data).decode()}", **fields}
