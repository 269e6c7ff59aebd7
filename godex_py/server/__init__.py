"""The HTTP server.

`app.py` has the route table. An endpoint (`endpoints/`) moves the bytes of a request, and a front (`fronts/`) knows the
API that they are in. `process/` runs all that under uvicorn.
"""
