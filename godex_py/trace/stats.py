"""Totals. What is unknown is left out of them, and counted."""

from godex_py.trace.reading import Filter, Reader, Row

GROUPS = {
    "day": "substr(started_at, 1, 10)",
    "model": "provider || '/' || upstream_model",
    "thread": "thread",
    "key": "key_name",
}
_CALLED = "EXISTS (SELECT 1 FROM attempts WHERE request_id = id)"  # a request that made no call lacks nothing
_FIGURES = f"""
    count(*) AS requests, count(*) FILTER (WHERE status = 'failed') AS failures,
    sum(input_tokens) AS input_tokens, sum(cached_tokens) AS cached_tokens, sum(output_tokens) AS output_tokens,
    1.0 * sum(cached_tokens) / sum(input_tokens) FILTER (WHERE cached_tokens NOT NULL) AS cache_hit_rate,
    sum(cost_usd) AS cost_usd, avg(first_token_ms) AS first_token_ms,
    1000.0 * sum(output_tokens) FILTER (WHERE total_ms > first_token_ms)
        / sum(total_ms - first_token_ms) FILTER (WHERE output_tokens NOT NULL) AS tokens_per_second,
    count(*) FILTER (WHERE input_tokens + output_tokens IS NULL AND {_CALLED}) AS without_usage,
    count(*) FILTER (WHERE cost_usd IS NULL AND {_CALLED}) AS without_cost,
    max(started_at) AS last_at"""


def totals(reader: Reader, wanted: Filter) -> Row:
    condition, values = wanted.sql()
    return reader.rows(f"SELECT {_FIGURES} FROM requests WHERE {condition}", values)[0]


def totals_by(reader: Reader, group: str, wanted: Filter, limit: int = -1) -> list[Row]:
    """The most recently used first."""
    condition, values = wanted.sql()
    query = f'SELECT {GROUPS[group]} AS "{group}", {_FIGURES} FROM requests WHERE {condition} GROUP BY 1'
    return reader.rows(f"{query} ORDER BY last_at DESC LIMIT :limit", values | {"limit": limit})
