"""Stored responses, which clients read back or continue with `previous_response_id`.

Each response is saved as a snapshot of its own items and the id of its parent, so a history is a chain of snapshots.

    store.py       the interface: `Store` and `Snapshot`
    snapshots.py   what the API needs from a store: a history, referenced items, a page of input
    base.py        the logic that the backends (sqlite.py, postgres.py, memory.py) share
    rows.py        the stored form of a snapshot, with repeated text in pieces.py and keys hidden by masking.py
"""
