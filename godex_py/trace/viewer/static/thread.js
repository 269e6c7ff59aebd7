// One thread: its totals, charts, cache breaks and turns.

import { extra, get, lines } from "./api.js";
import { usageCharts } from "./charts.js";
import { address, card, h } from "./dom.js";
import * as f from "./format.js";
import { endedIds, pager, requestTable, totalTiles } from "./tables.js";

const BREAKS_IN_FULL = 3;

export async function threadPage(given) {
  const thread = await get("thread", given);
  const { rows, thread: id } = thread;
  const [titles, gists, found] = await Promise.all([
    lines("titles", [thread.last.id]),
    lines("gists", endedIds(rows)),
    extra("breaks", { id, ids: endedIds(rows) }, true),
  ]);
  const breaks = new Map((found ?? []).filter(isBreak).map((each) => [each.request_id, each]));
  const title = titles.get(thread.last.id) || `Thread ${id}`;
  const [first, end] = [rows.at(-1).number, rows[0].number];

  const points = rows.toReversed().map((row) => ({
    ...row,
    share: f.share(row),
    label: `Turn ${f.number(row.number)}`,
    href: address("turn", { id: row.id }),
    broke: breaks.get(row.id)?.explanation,
  }));
  const broken = points.filter((point) => point.broke).reverse();
  const notices = broken.map((point) => breakNotice(breaks.get(point.id), point));
  const rest = notices.splice(BREAKS_IN_FULL);
  const more = h("summary", { "data-key": "breaks" }, f.count(rest.length, "earlier cache break"));

  const at = (to) => address("thread", { id, end: to < thread.requests ? to : null });
  const paging = pager(first > 1 && at(first - 1), end < thread.requests && at(end + thread.size));
  const range = paging ? `Turns ${f.number(first)} to ${f.number(end)} of ${f.number(thread.requests)}` : "Turns";
  const mark = (row) => breaks.has(row.id) && h("span.status.broke", "cache break");
  return {
    title,
    key: id,
    within: "threads",
    up: address("threads"),
    sections: [
      h(".heading", h("h1", title), h("p.muted", f.joined(thread.last.client, f.target(thread.last), id))),
      totalTiles(thread, "Turns"),
      usageCharts(points, "turn"),
      h(".notices", notices, rest.length > 0 && h("details.rest", more, h(".notices", rest))),
      card(range, paging, requestTable([["#", ".number.muted", (row) => f.number(row.number)]], rows, gists, { mark })),
    ],
  };
}

/** Whether a finding is a real miss. The cached share also falls when a prompt merely grows, which loses nothing. */
export const isBreak = (found) => found.cause !== "growth";

export function breakNotice(found, turn) {
  const price = found.cost_usd == null ? "" : `, which cost ${f.dollars(found.cost_usd)} more`;
  const fall = `${f.percent(found.share_before) || "unknown"} → ${f.percent(found.share)}`;
  const link = turn && h("a", { href: turn.href, "data-key": `break ${turn.id}` }, turn.label.toLowerCase());
  return h(
    ".notice.warning",
    h("p", h("strong", "Cache break", link && [" at ", link], ". "), found.explanation),
    h("p.muted", `Cached ${fall}. ${f.number(found.missed_tokens)} tokens missed the cache${price}.`),
    found.difference && difference(found.difference),
  );
}

function difference({ old, new: now }) {
  let shared = 0;
  while (shared < old.length && old[shared] === now[shared]) shared++;
  const line = (label, tag, text) => [h("dt", label), h("dd", text.slice(0, shared), h(tag, text.slice(shared)))];
  return h("dl.difference", line("was", "del", old), line("now", "ins", now));
}
