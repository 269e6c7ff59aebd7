"""Writes the trace in the background, and keeps the file within its caps.

On the event loop, `recorder.py` queues records within the memory budget of `backlog.py`. In a worker thread,
`writer.py` has `packing.py` turn them into rows, and inserts those through `file.py`. `losses.py` reports whatever had
to be dropped on the way. `pruning.py` is the work behind `godex trace prune`.
"""
