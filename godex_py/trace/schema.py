"""The format of the trace file, as migrations. Steps are only ever appended: a released one never changes.

Bodies and events are stored packed, by `write/packing.py` and `event_buffer.py`, whose docstrings explain the tables
and the marker bytes. The views `bodies` and `events` undo that packing, in SQL that the stock sqlite3 shell can run.
The view `documents` is `bodies` with the restored requests too. `sweeps` counts how often shared rows were deleted.
"""

from datetime import UTC, datetime


def format_timestamp(at: datetime) -> str:
    """Format a time like the `started_at` column, so that the two can be compared as text."""
    return at.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _chain_sql(link: str) -> str:
    """An SQL expression that joins with commas all pieces of the chain whose last link is in the column `link`."""
    return f"""coalesce((
        WITH RECURSIVE chain(parent, pieces, depth) AS (
            SELECT parent, pieces, 0 FROM links WHERE digest = {link}
            UNION ALL
            SELECT links.parent, links.pieces, depth + 1 FROM chain JOIN links ON links.digest = chain.parent
        )
        SELECT group_concat(text, ',') FROM (
            SELECT pieces.text FROM chain, json_each(chain.pieces) AS each JOIN pieces ON pieces.digest = each.value
            ORDER BY depth DESC, each.key
        )), '')"""


MIGRATIONS = [
    [
        """CREATE TABLE requests (
            id TEXT PRIMARY KEY, response_id TEXT, thread TEXT, started_at TEXT NOT NULL, client TEXT,
            model TEXT, provider TEXT, upstream_model TEXT, status TEXT NOT NULL,
            first_token_ms REAL, total_ms REAL,
            input_tokens INTEGER, cached_tokens INTEGER, output_tokens INTEGER, reasoning_tokens INTEGER,
            cache_write_tokens INTEGER, cost_usd REAL, front TEXT, key_name TEXT, settings TEXT
        )""",
        "CREATE TABLE settings (id TEXT PRIMARY KEY, text TEXT NOT NULL)",
        "CREATE INDEX requests_by_time ON requests (started_at)",
        "CREATE INDEX requests_by_thread ON requests (thread, started_at)",
        "CREATE INDEX requests_by_response ON requests (response_id)",
        """CREATE TABLE attempts (
            request_id TEXT NOT NULL REFERENCES requests ON DELETE CASCADE, attempt INTEGER NOT NULL,
            purpose TEXT, provider TEXT, upstream_model TEXT, url TEXT, at_ms REAL,
            http_status INTEGER, finish_reason TEXT,
            input_tokens INTEGER, cached_tokens INTEGER, output_tokens INTEGER, reasoning_tokens INTEGER,
            cache_write_tokens INTEGER, cost_usd REAL, miss_price REAL,
            error_code TEXT, error TEXT, retry_after REAL, PRIMARY KEY (request_id, attempt)
        )""",
        """CREATE TABLE decisions (
            request_id TEXT NOT NULL REFERENCES requests ON DELETE CASCADE,
            subject TEXT NOT NULL, action TEXT NOT NULL, reason TEXT NOT NULL, count INTEGER NOT NULL
        )""",
        "CREATE INDEX decisions_by_request ON decisions (request_id)",
        """CREATE TABLE errors (
            request_id TEXT NOT NULL REFERENCES requests ON DELETE CASCADE,
            stage TEXT NOT NULL, code TEXT NOT NULL, message TEXT NOT NULL
        )""",
        "CREATE INDEX errors_by_request ON errors (request_id)",
        "CREATE TABLE pieces (digest TEXT NOT NULL UNIQUE, text TEXT NOT NULL)",
        "CREATE TABLE links (digest TEXT NOT NULL UNIQUE, parent TEXT, pieces TEXT NOT NULL)",
        "CREATE INDEX links_by_parent ON links (parent) WHERE parent NOT NULL",
        "CREATE TABLE sweeps (count INTEGER NOT NULL)",
        "INSERT INTO sweeps VALUES (0)",
        """CREATE TABLE body_frames (
            request_id TEXT NOT NULL REFERENCES requests ON DELETE CASCADE, attempt INTEGER, side TEXT NOT NULL,
            frame TEXT, link1 TEXT, link2 TEXT, link3 TEXT
        )""",
        "CREATE INDEX body_frames_by_request ON body_frames (request_id)",
        """CREATE TABLE event_batches (
            request_id TEXT NOT NULL REFERENCES requests ON DELETE CASCADE, attempt INTEGER, side TEXT NOT NULL,
            kind TEXT, first_seq INTEGER NOT NULL, has_payload INTEGER NOT NULL, events BLOB NOT NULL,
            head1 BLOB NOT NULL, tail1 BLOB NOT NULL, head2 BLOB NOT NULL, tail2 BLOB NOT NULL, echo TEXT
        )""",
        "CREATE INDEX event_batches_by_request ON event_batches (request_id)",
        f"""CREATE VIEW documents AS
            SELECT request_id, attempt, side,
                CASE WHEN link1 IS NULL THEN frame ELSE replace(replace(replace(frame,
                    char(1), {_chain_sql("link1")}), char(2), {_chain_sql("link2")}), char(3), {_chain_sql("link3")})
                END AS payload
            FROM body_frames""",
        "CREATE VIEW bodies AS SELECT * FROM documents WHERE side != 'restored'",
        """CREATE VIEW events AS
            SELECT request_id, attempt, seq, side, at_ms,
                coalesce(kind, substr(event, 10, instr(substr(event, 10, 200), '"') - 1)) AS type,
                CASE
                    WHEN NOT has_payload THEN NULL
                    WHEN kind NOT NULL THEN replace(event, x'f9', x'00')
                    WHEN echo IS NULL OR NOT instr(CAST(event AS BLOB), x'fb') THEN event
                    ELSE replace(event, x'fb', (SELECT text FROM pieces WHERE digest = echo))
                END AS payload
            FROM (
                SELECT request_id, attempt, first_seq + each.key AS seq, side, kind, has_payload, echo,
                    CAST(each.value AS REAL) AS at_ms,
                    CAST(substr(CAST(each.value AS BLOB), instr(each.value, ' ') + 1) AS TEXT) AS event
                FROM event_batches, json_each('[' || replace(json_quote(
                    replace(replace(replace(replace(events, x'fc', head1), x'fd', tail1), x'fe', head2), x'ff', tail2)
                ), x'fa', '","') || ']') AS each
            )""",
    ],
    ["ALTER TABLE attempts ADD COLUMN simplifications TEXT"],
]
