"""The front for `POST /v1/chat/completions`. Start with `front.py`.

Coming in, `request.py`, `messages.py` and `tools.py` convert a Chat request to a Responses request. Going out,
`completion.py` and `chunks.py` convert the response. `details.py` and `recall.py` keep signed reasoning across turns.
"""
