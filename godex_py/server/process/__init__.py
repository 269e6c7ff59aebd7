"""The server process: uvicorn, the listening socket, workers, slow clients and shutdown."""
