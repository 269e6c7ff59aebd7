// Raw events beside the converted ones, on one timeline.

import { get, once } from "./api.js";
import { address, awaited, card, choices, empty, fold, h, step } from "./dom.js";
import * as f from "./format.js";
import { jsonView } from "./json.js";

export async function eventsTab(turn, given) {
  const page = await once("events", { id: turn.id, skip: given.skip, no_deltas: given.no_deltas }, turn.hasEnded);
  const skip = Number(given.skip ?? 0);
  const link = (change) => address("turn", { ...given, skip: null, ...change });
  const last = Math.floor((page.count - 1) / page.size) * page.size;
  const paging = [
    h("span.muted", `Rows ${f.number(skip + 1)} to ${f.number(skip + page.rows.length)} of ${f.number(page.count)}`),
    step("Earlier", skip > 0 && link({ skip: Math.max(skip - page.size, 0) })),
    step("Later", skip < last && link({ skip: skip + page.size })),
    step("Last", skip < last && link({ skip: last })),
  ];
  const filter = choices([
    ["All", link({ no_deltas: null }), !given.no_deltas],
    ["Without deltas", link({ no_deltas: 1 }), given.no_deltas],
  ]);
  const tools = h(".tools", last > 0 && paging, filter);
  if (!page.rows.length) return [card("Events", tools, empty(turn.hasEnded ? "No events." : "Nothing yet."))];

  const head = h(
    ".event-row.head",
    h("span.at", "ms"),
    h("span", "Raw, from the provider"),
    h("span", "Converted, for the client"),
  );
  const rows = page.rows.map((pair) => {
    const at = (pair[0] ?? pair[1]).at_ms.toLocaleString("en", { minimumFractionDigits: 1 });
    return h(
      ".event-row",
      h("span.at", at),
      pair.map((each) => (each ? event(turn, each) : h("span"))),
    );
  });
  return [card("Events", tools, lanes(page), head, rows)];
}

/** A histogram for each side, of how many events came at each time. */
function lanes({ lanes: counts, span_ms }) {
  const lane = (side) => {
    const most = Math.max(...counts[side]);
    const bins = counts[side].map((n) => h("i", { style: { height: n ? `${25 + (75 * n) / most}%` : 0 } }));
    return [h("span", `${f.number(counts[side].reduce((sum, n) => sum + n))} ${side}`), h(`.lane.${side}`, bins)];
  };
  return h(".lanes", lane("raw"), lane("converted"), h(".ends", h("span", "0"), h("span", f.duration(span_ms))));
}

function event(turn, { attempt, seq, side, type, gist }) {
  const key = `${side} ${attempt} ${seq}`;
  const name = side === "raw" && turn.attempts.length > 1 ? `${type}, attempt ${attempt}` : type;
  const whole = async () => {
    const payload = await get("event", { id: turn.id, side, attempt, index: seq });
    return payload == null
      ? h(".muted", "Not in the trace: trace.capture_payload was off.")
      : jsonView(payload, key, 3);
  };
  return fold(`.event.${side}`, { key }, [h("span.type", name), h("span.gist", gist)], () => awaited(whole()));
}
