"""List prices, and what a reply cost by them."""

from datetime import date, datetime
from typing import NamedTuple

from msgspec import Struct

from godex_py.protocol.deltas import Usage


class LongContext(Struct):
    above_tokens: int
    factor: float


class OffPeak(Struct):
    factor: float
    peak_hours: list[int]  # UTC, Monday to Friday


class Rates(NamedTuple):
    """The prices that held for one call."""

    input: float
    cached_input: float
    cache_write: float
    output: float


class Price(Struct):
    """US dollars per million tokens."""

    input: float
    output: float
    cached_input: float | None = None
    cache_write: float | None = None
    as_of: date | None = None
    long_context: LongContext | None = None
    off_peak: OffPeak | None = None

    def rates(self, usage: Usage, at: datetime) -> Rates:
        factor = 1.0
        if self.long_context and (usage.input_tokens or 0) > self.long_context.above_tokens:
            factor *= self.long_context.factor
        if self.off_peak and (at.weekday() > 4 or at.hour not in self.off_peak.peak_hours):
            factor *= self.off_peak.factor
        listed = (self.input, self.cached_input, self.cache_write, self.output)
        return Rates(*((self.input if price is None else price) * factor for price in listed))

    def cost(self, usage: Usage, at: datetime) -> float | None:
        if usage.input_tokens is None or usage.output_tokens is None:
            return None
        cached = min(usage.cached_tokens or 0, usage.input_tokens)
        written = min(usage.cache_write_tokens or 0, usage.input_tokens - cached)
        counts = (usage.input_tokens - cached - written, cached, written, usage.output_tokens)
        return sum(count * rate for count, rate in zip(counts, self.rates(usage, at), strict=True)) / 1e6
