"""The trace: a SQLite file with everything that is needed to explain a request afterwards.

A request is recorded in memory, written in the background, and then only read:

    record.py         what one request leaves behind, which the pipeline fills in as it runs
    event_buffer.py   the record's events, packed as they arrive
    write/            queues the records, turns them into rows, and keeps the file within its caps
    schema.py         the format of the file

These read the file:

    query/            the queries that the `godex trace` commands and the viewer share
    prompt_cache/     explains why turns missed the provider's prompt cache
    export/           one request as a JSON file that can be replayed
    viewer/           the web pages of `godex trace web`

`privacy/` keeps API keys, and on request all content, out of both the file and the exports.
"""
