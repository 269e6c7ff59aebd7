// How figures look. What is unknown is blank, never 0.

const known = (format) => (value) => (value == null ? "" : format(value));
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const clock = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const moment = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", ...clock });
const date = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", timeZone: "UTC" });

export const number = known(whole.format);
export const compact = known(short.format);
export const percent = known((share) => `${Math.round(share * 100)}%`);
export const time = known((at) => moment.format(new Date(at)));
export const day = known((at) => date.format(new Date(at)));
export const duration = known((ms) => (ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`));
export const dollars = known((cost) => {
  const digits = cost >= 1 || cost === 0 ? 2 : cost >= 0.00005 ? 4 : 6;
  return `$${cost.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits })}`;
});

export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const share = (row) =>
  row.cached_tokens == null || !row.input_tokens ? null : row.cached_tokens / row.input_tokens;
export const target = (row) =>
  row.provider ? [row.provider, row.upstream_model].filter(Boolean).join("/") : row.model;
export const joined = (...parts) => parts.filter(Boolean).join(" · ");
