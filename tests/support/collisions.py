"""Two items that have the same xxh3-128 digest."""

ONE = b'{"role":"user","content":"......0AAAp' + b"." * 59 + b"ybwrq" + b"." * 325 + b'"}'
OTHER = b'{"role":"user","content":"......0AAAq' + b"." * 59 + b"ybwrp" + b"." * 325 + b'"}'
