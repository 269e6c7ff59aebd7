"""The tables of the PostgreSQL store, and their migration."""

from typing import Any

import psycopg

# The keys of advisory locks.
MIGRATION_LOCK = 0x60DE_0001
EXPIRY_LOCK = 0x60DE_0002
# Saves share this lock and deletions take it alone, so that no piece is erased while a save relies on it.
ERASE_LOCK = 0x60DE_0003

# Step N brings the tables to format N. Steps are only ever appended: a released one never changes.
MIGRATIONS = [
    """
    CREATE TABLE godex_responses (
        id text PRIMARY KEY, parent text, created_at bigint NOT NULL, status text NOT NULL,
        input bytea NOT NULL, output bytea NOT NULL, item_ids bytea NOT NULL, response bytea NOT NULL,
        owner text NOT NULL, item_digests bytea[] NOT NULL, position bigint GENERATED ALWAYS AS IDENTITY
    );
    CREATE INDEX ON godex_responses (created_at) INCLUDE (parent);
    CREATE INDEX ON godex_responses USING gin (item_digests) WITH (fastupdate = off)""",
    # Nodes of format 1 may still be running. Each of their reads names the renamed column, so it fails instead of
    # missing the shared text. Their writes stay correct, because triggers count the size and release the pieces.
    """
    ALTER TABLE godex_responses RENAME COLUMN output TO output_items;
    ALTER TABLE godex_responses ADD COLUMN shared bytea, ADD COLUMN pieces bytea[];
    CREATE INDEX ON godex_responses (parent) WHERE parent IS NOT NULL;
    CREATE INDEX ON godex_responses USING gin (pieces) WITH (fastupdate = off) WHERE pieces IS NOT NULL;

    -- position is that of the first row that held the piece.
    CREATE TABLE godex_pieces (
        digest bytea PRIMARY KEY, position bigint NOT NULL, item_key bytea, children bytea[], text bytea NOT NULL
    );
    CREATE INDEX ON godex_pieces (item_key, position) WHERE item_key IS NOT NULL;
    CREATE INDEX ON godex_pieces USING gin (children) WITH (fastupdate = off) WHERE children IS NOT NULL;

    -- The size is the sum of these rows. With one row, each commit would wait for the one before it.
    CREATE TABLE godex_size (slot integer PRIMARY KEY, bytes bigint NOT NULL);
    CREATE FUNCTION godex_row_size(input bytea, output bytea, item_ids bytea, response bytea) RETURNS bigint
    LANGUAGE sql IMMUTABLE AS $$
        SELECT 400::bigint + length(input) + length(output) + 3 * length(item_ids) + length(response)
    $$;
    INSERT INTO godex_size
    SELECT 0, coalesce(sum(godex_row_size(input, output_items, item_ids, response)), 0) FROM godex_responses;

    CREATE FUNCTION godex_count_size() RETURNS trigger LANGUAGE plpgsql AS $$
    DECLARE
        amount bigint;
    BEGIN
        IF TG_TABLE_NAME = 'godex_pieces' THEN
            SELECT sum(200 + length(text) + 64 * coalesce(cardinality(children), 0)) INTO amount FROM changed;
        ELSE
            SELECT sum(godex_row_size(input, output_items, item_ids, response)) INTO amount FROM changed;
        END IF;
        IF amount IS NOT NULL THEN
            INSERT INTO godex_size VALUES (pg_backend_pid() % 64, CASE TG_OP WHEN 'DELETE' THEN -amount ELSE amount END)
            ON CONFLICT (slot) DO UPDATE SET bytes = godex_size.bytes + excluded.bytes;
        END IF;
        RETURN NULL;
    END $$;
    CREATE TRIGGER count_inserted AFTER INSERT ON godex_responses REFERENCING NEW TABLE AS changed
        EXECUTE FUNCTION godex_count_size();
    CREATE TRIGGER count_deleted AFTER DELETE ON godex_responses REFERENCING OLD TABLE AS changed
        EXECUTE FUNCTION godex_count_size();
    CREATE TRIGGER count_inserted AFTER INSERT ON godex_pieces REFERENCING NEW TABLE AS changed
        EXECUTE FUNCTION godex_count_size();
    CREATE TRIGGER count_deleted AFTER DELETE ON godex_pieces REFERENCING OLD TABLE AS changed
        EXECUTE FUNCTION godex_count_size();

    CREATE FUNCTION godex_wait_for_saves() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM pg_advisory_xact_lock(x'60DE0003'::bigint);
        RETURN NULL;
    END $$;
    CREATE TRIGGER wait_for_saves BEFORE DELETE ON godex_responses EXECUTE FUNCTION godex_wait_for_saves();

    -- The planner expects to find a holder early in a table scan, but a piece that can go has none.
    CREATE FUNCTION godex_release_pieces() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
    DECLARE
        released bytea[] := ARRAY(SELECT DISTINCT unnest(pieces) FROM changed);
    BEGIN
        WHILE cardinality(released) > 0 LOOP
            WITH erased AS (
                DELETE FROM godex_pieces AS piece WHERE digest = ANY (released)
                    AND NOT EXISTS (SELECT FROM godex_responses WHERE pieces @> ARRAY[piece.digest] OFFSET 0)
                    AND NOT EXISTS (SELECT FROM godex_pieces WHERE children @> ARRAY[piece.digest] OFFSET 0)
                RETURNING children
            )
            SELECT ARRAY(SELECT DISTINCT unnest(children) FROM erased) INTO released;
        END LOOP;
        RETURN NULL;
    END $$;
    CREATE TRIGGER release_pieces AFTER DELETE ON godex_responses REFERENCING OLD TABLE AS changed
        EXECUTE FUNCTION godex_release_pieces();

    CREATE FUNCTION godex_release_all() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        DELETE FROM godex_pieces;
        UPDATE godex_size SET bytes = 0;
        RETURN NULL;
    END $$;
    CREATE TRIGGER release_all AFTER TRUNCATE ON godex_responses EXECUTE FUNCTION godex_release_all()""",
]


async def migrate(db: psycopg.AsyncConnection[Any], *, may_upgrade: bool) -> bool:
    """Create the tables or, if `may_upgrade`, upgrade older ones. Return whether they now have the newest format."""
    async with db.transaction():
        await db.execute("SELECT pg_advisory_xact_lock(%s)", (MIGRATION_LOCK,))  # several nodes may start at once
        await db.execute("CREATE TABLE IF NOT EXISTS godex_format (version integer PRIMARY KEY)")
        cursor = await db.execute("SELECT coalesce(max(version), 0) FROM godex_format")
        [(version,)] = await cursor.fetchall()
        if version > len(MIGRATIONS):
            raise psycopg.DataError(f"the tables have format {version}, from a newer godex-py; upgrade this node")
        if 0 < version < len(MIGRATIONS) and not may_upgrade:
            return False
        for number, step in enumerate(MIGRATIONS[version:], version + 1):
            await db.execute(step)
            await db.execute("INSERT INTO godex_format VALUES (%s)", (number,))
    return True
