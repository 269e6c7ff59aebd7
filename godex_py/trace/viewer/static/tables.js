// Tables and tiles of figures, and the columns that several pages share.

import { address, empty, h, step } from "./dom.js";
import * as f from "./format.js";

/** A column is `[heading, classes, cell]`. With `link`, a row opens a page, and its `.main` cell is the link. */
export function table(columns, rows, { link, key, none } = {}) {
  if (!rows.length) return empty(none);
  const cell =
    (row) =>
    ([, classes, content]) => {
      const isLink = link && classes.includes(".main");
      return h(`td${classes}`, isLink ? h("a", { href: link(row), "data-key": key(row) }, content(row)) : content(row));
    };
  const head = h(
    "tr",
    columns.map(([heading, classes]) => h(`th${classes}`, { scope: "col" }, heading)),
  );
  return h(
    ".scroller",
    h(
      "table",
      h("thead", head),
      h(
        "tbody",
        rows.map((row) => h("tr", columns.map(cell(row)))),
      ),
    ),
  );
}

/** A row of tiles, each of which is given as `[label, value, note]`. */
export function tiles(figures) {
  const tile = ([label, value, note]) => h(".tile", h("dt", label), h("dd", value), h("dd.note", note));
  return h("dl.tiles", figures.map(tile));
}

export function totalTiles(total, noun) {
  const lacking = (what) => (total[`without_${what}`] ? `${f.number(total[`without_${what}`])} without ${what}` : "");
  const speed = total.tokens_per_second != null && `${f.number(total.tokens_per_second)} tokens a second`;
  return tiles([
    [noun, f.number(total.requests), total.failures > 0 && h("span.bad", `${f.number(total.failures)} failed`)],
    ["Tokens in", f.compact(total.input_tokens), lacking("usage")],
    [
      "Cached",
      f.percent(total.cache_hit_rate),
      total.cached_tokens != null && `${f.compact(total.cached_tokens)} tokens`,
    ],
    ["Tokens out", f.compact(total.output_tokens), speed],
    ["Cost", f.dollars(total.cost_usd), lacking("cost")],
  ]);
}

export const status = (name) => h(`span.status.${name}`, name.replace("_", " "));

function meter(share) {
  return share == null ? "" : [h("span.meter", h("i", { style: { width: f.percent(share) } })), f.percent(share)];
}

function partialCost(total) {
  const title = `${f.count(total.without_cost, "request")} without a known cost`;
  const isPartial = total.cost_usd != null && total.without_cost > 0;
  return h("span", { title: total.without_cost > 0 && title }, isPartial && "≥ ", f.dollars(total.cost_usd));
}

export const totalColumns = (noun) => [
  [noun, ".number", (row) => f.number(row.requests)],
  ["Failed", ".number.wide", (row) => h(row.failures ? "span.bad" : "span.muted", f.number(row.failures))],
  ["In", ".number.wide", (row) => f.compact(row.input_tokens)],
  ["Cached", ".number.wide", (row) => meter(row.cache_hit_rate)],
  ["Out", ".number.wider", (row) => f.compact(row.output_tokens)],
  ["Cost", ".number", partialCost],
];

/** Requests, each with its error or the last thing that the model did. `mark` may put something before that. */
export function requestTable(firstColumns, rows, gists, { mark = () => null, none } = {}) {
  function outcome(row) {
    if (row.error) return h("span.bad", `${row.error_stage}: ${row.error.slice(0, 300)}`);
    const gist = gists.get(row.id);
    return gist ? [gist.tool && h("code.tool", gist.tool), gist.text || row.id] : h("code.muted", row.id);
  }
  const columns = [
    ...firstColumns,
    ["Started", ".muted.wide", (row) => f.time(row.started_at)],
    ["Outcome", ".main", (row) => [row.status !== "completed" && status(row.status), mark(row), outcome(row)]],
    ["Model", ".muted.wider.name", f.target],
    ["In", ".number.wide", (row) => f.number(row.input_tokens)],
    ["Cached", ".number.wide", (row) => meter(f.share(row))],
    ["Out", ".number.wider", (row) => f.number(row.output_tokens)],
    ["Cost", ".number", (row) => f.dollars(row.cost_usd)],
    ["Time", ".number.wider", (row) => f.duration(row.total_ms)],
  ];
  return table(columns, rows, { link: (row) => address("turn", { id: row.id }), key: (row) => row.id, none });
}

export const endedIds = (rows) => rows.filter((row) => row.status !== "in_progress").map((row) => row.id);

export const pager = (older, newer) =>
  (older || newer) && h(".tools", step("Older", older, "["), step("Newer", newer, "]"));
