"""The pipeline that every request takes, whichever front it came through.

Start with `turn.py`, which runs one request from its body to its last event. It picks a job (`answer.py` or
`compaction.py`), and `retries.py` runs that job on the routed targets, with `recovery.py` after a refusal. A job
reaches a model through `model_call.py`.

All steps of a turn share a `TurnContext` (`context.py`). All turns share the `Gateway` (`gateway.py`).
"""
