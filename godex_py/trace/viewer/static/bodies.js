// The client's request beside the one that went upstream.

import { once } from "./api.js";
import { NOT_TRACED } from "./conversation.js";
import { address, card, choices, empty, h, sideBySide } from "./dom.js";
import * as f from "./format.js";
import { jsonView } from "./json.js";

export async function bodiesTab(turn, given) {
  const upstream = turn.bodies.filter((body) => body.side === "upstream");
  const own = turn.bodies.filter((body) => body.side !== "upstream");
  const left = own.find((body) => body.side === given.side) ?? own[0];
  const right = upstream.find((body) => body.attempt === Number(given.attempt)) ?? upstream.at(-1);
  const link = (change) => address("turn", { ...given, ...change });
  const sides = own.map((b) => [
    b.side === "client" ? "As sent" : "With restored history",
    link({ side: b.side }),
    b === left,
  ]);
  const attempts = upstream.map((b) => [`Attempt ${b.attempt}`, link({ attempt: b.attempt }), b === right]);
  const panes = await Promise.all([
    pane(turn, "From the client", left, sides, NOT_TRACED),
    pane(turn, "Sent upstream", right, attempts, turn.attempts.length ? NOT_TRACED : "Nothing went upstream."),
  ]);
  return sideBySide(...panes);
}

async function pane(turn, title, body, links, none) {
  const text = body && (await once("body", { id: turn.id, ...body }, true));
  if (text == null) return card(title, null, empty(none));
  const file = new Blob([text], { type: "application/json" });
  function onclick() {
    const href = URL.createObjectURL(file);
    h("a", { href, download: `${[turn.id, body.side, body.attempt].filter(Boolean).join("-")}.json` }).click();
    setTimeout(URL.revokeObjectURL, 10_000, href);
  }
  const size = file.size < 1000 ? `${file.size} bytes` : `${f.number(file.size / 1000)} kB`;
  const save = h("button", { onclick, "data-key": `save ${body.side}` }, "Save");
  return card(
    title,
    h(".tools", links.length > 1 && choices(links), h("span.muted", size), save),
    jsonView(text, body.side),
  );
}
