"""Figures for Prometheus. Every label is one of our own words or a name from the settings, never a client's."""

import os
from collections.abc import Iterator, Mapping

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector

from godex_py.protocol.deltas import Usage
from godex_py.providers.registry.target import Provider
from godex_py.responses.state.counters import LOST_LOG_LINES, LOST_ROWS, OPEN_STREAMS, Counters
from godex_py.trace.record import TraceRecord

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"  # the library's own switch, which it reads on import
_TARGET = ("provider", "model")
_TOKEN_KINDS = [(name, name.removesuffix("_tokens")) for name in Usage.__struct_fields__]


class Metrics:
    """The counters and histograms behind `/metrics`."""

    def __init__(self, providers: Mapping[str, Provider], counters: Counters) -> None:
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        self._providers = providers
        self._tally = counters
        self._registry = own = prometheus.CollectorRegistry()
        self._requests = prometheus.Counter(
            "godex_requests", "Requests that have ended.", (*_TARGET, "status"), registry=own
        )
        self._errors = prometheus.Counter(
            "godex_errors", "Failed requests.", ("provider", "stage", "code"), registry=own
        )
        self._tokens = prometheus.Counter(
            "godex_tokens", "Tokens, as providers report them.", (*_TARGET, "kind"), registry=own
        )
        self._first_token = prometheus.Histogram(
            "godex_first_token_seconds",
            "From a request to its first token.",
            _TARGET,
            buckets=(0.1, 0.25, 0.5, 1, 2, 5, 10, 20, 60, 180),
            registry=own,
        )
        self._overhead = prometheus.Histogram(
            "godex_overhead_seconds",
            "The gateway's own time before the first upstream call and after the last.",
            buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1),
            registry=own,
        )

    def observe(self, record: TraceRecord) -> None:
        target = self._labels(record.provider, record.upstream_model)
        self._requests.labels(*target, record.status).inc()
        for error in record.errors[-1:]:
            self._errors.labels(target[0], error.stage, error.code).inc()
        if record.first_token_ms is not None:
            self._first_token.labels(*target).observe(record.first_token_ms / 1e3)
        if (overhead := record.overhead_ms) is not None:
            self._overhead.observe(overhead / 1e3)
        for attempt in record.attempts:
            for field, kind in _TOKEN_KINDS if attempt.usage else ():
                if tokens := getattr(attempt.usage, field):
                    self._tokens.labels(*self._labels(attempt.provider, attempt.upstream_model), kind).inc(tokens)

    def collect(self) -> Iterator[Metric]:
        is_shared = SHARED_FOLDER in os.environ
        yield from (MultiProcessCollector(None) if is_shared else self._registry).collect()  # type: ignore[no-untyped-call]
        yield GaugeMetricFamily("godex_open_streams", "Streams being answered.", self._tally.total(OPEN_STREAMS))
        yield CounterMetricFamily("godex_lost_trace_rows", "Rows that the trace lacks.", self._tally.total(LOST_ROWS))
        yield CounterMetricFamily(
            "godex_lost_log_lines", "Lines that the log lacks.", self._tally.total(LOST_LOG_LINES)
        )

    def page(self) -> bytes:
        return prometheus.generate_latest(self)

    def _labels(self, provider: str | None, model: str | None) -> tuple[str, str]:
        if provider is None or provider not in self._providers:
            return "none", "none"
        return provider, model if model in self._providers[provider].models else "other"
