// Usage by day and by model.

import { get } from "./api.js";
import { usageCharts } from "./charts.js";
import { address, card, choices, empty, h } from "./dom.js";
import * as f from "./format.js";
import { table, totalColumns, totalTiles } from "./tables.js";

const DAY_MS = 86_400_000;
const PERIODS = [7, 30, 90, 365];

function beginningNotice(at, days) {
  const lead = h("strong", `The trace begins on ${f.time(at)}. `);
  return h(".notice.warning", h("p", lead, `Any earlier requests of these ${days} days are not in the totals.`));
}

export async function usagePage(given) {
  const length = PERIODS.find((days) => days === Number(given.days)) ?? 30;
  const dates = Array.from({ length }, (_, n) =>
    new Date(Date.now() - (length - 1 - n) * DAY_MS).toISOString().slice(0, 10),
  );
  const totals = (by) => get("usage", { by, since: dates[0] });
  const [days, models, total] = await Promise.all([totals("day"), totals("model"), totals()]);
  const periods = choices(PERIODS.map((n) => [`${n} days`, address("usage", { days: n }), n === length]));
  const heading = h(".heading.row", h("h1", "Usage"), periods);
  if (!days.length)
    return { title: "Usage", sections: [heading, h(".card", empty(`No requests in the last ${length} days.`))] };

  const points = dates.map((date) => {
    const row = days.find((each) => each.day === date);
    return { ...row, share: row?.cache_hit_rate, label: f.day(date) };
  });
  const figures = [
    ...totalColumns("Requests"),
    ["First token", ".number.wider", (row) => f.duration(row.first_token_ms)],
    ["Tokens/s", ".number.wider", (row) => f.number(row.tokens_per_second)],
  ];
  const byModel = table(
    [["Model", ".main", (row) => row.model ?? h("span.muted", "Not sent upstream")], ...figures],
    models.toSorted((one, other) => other.requests - one.requests),
  );
  const byDay = table([["Day (UTC)", ".main", (row) => row.day], ...figures], days);
  return {
    title: "Usage",
    sections: [
      heading,
      h(".notices", total.trace_begins_at && beginningNotice(total.trace_begins_at, length)),
      totalTiles(total, "Requests"),
      usageCharts(points, "day"),
      card("By model", null, byModel),
      card("By day", null, byDay),
    ],
  };
}
