// A turn as a person reads it: the end of its history, then the reply.

import { get, once } from "./api.js";
import { card, empty, fold, h, longText, sideBySide } from "./dom.js";
import * as f from "./format.js";

export const NOT_TRACED = "Not in the trace: trace.capture_payload was off, or the body was never read.";

export async function conversationTab(turn) {
  const { id } = turn;
  const [history, reply] = await Promise.all(["history", "reply"].map((name) => once(name, { id }, turn.hasEnded)));
  const isTraced = turn.bodies.length > 0;
  const opening = history.opening.map((each, index) => entry(each, "history", { id, index }));
  const asked = [opening, items(id, history)].flat(2).filter(Boolean);
  const answered = reply.map((each, index) => entry(each, "reply", { id, index }));
  const noReply = !isTraced && turn.attempts.length ? NOT_TRACED : turn.hasEnded ? "No output." : "Nothing yet.";
  return sideBySide(
    card("Request", null, asked.length ? h(".entries", asked) : empty(isTraced ? "No input." : NOT_TRACED)),
    card("Reply", null, answered.length ? h(".entries", answered) : empty(noReply)),
  );
}

function items(id, { opening, start, entries }) {
  const shown = entries.map((each, n) => entry(each, "history", { id, index: opening.length + start + n }));
  const label = `Show earlier items (${f.number(start)})`;
  const earlier = async () => items(id, await get("history", { id, end: start })).filter(Boolean);
  return [start > 0 && replaceable("button.earlier", label, earlier), ...shown];
}

/** A button that gives way to what it loads, and hands the focus on. */
function replaceable(selector, label, load) {
  const button = h(selector, { onclick, "data-key": label }, label);
  async function onclick() {
    try {
      const holder = h(".loaded", { tabindex: -1 }, await load());
      button.replaceWith(holder);
      holder.focus({ preventScroll: true });
    } catch (error) {
      button.textContent = error.message;
    }
  }
  return button;
}

function entry({ kind, label, gist, parts, is_cut }, source, place) {
  const open = ["user", "assistant", "other"].includes(kind) || source === "reply";
  const summary = [h("span.label", label), h("span.gist", gist)];
  return fold(`.entry.${kind}`, { key: `${source} ${place.index}`, open }, summary, () => {
    const beginning = h("", parts.map(part));
    async function whole() {
      const uncut = await get(source, place);
      beginning.remove();
      return uncut.parts.map(part);
    }
    return [beginning, is_cut && replaceable("button.more", "Show all", whole)];
  });
}

function part({ kind, value }) {
  if (kind === "image") return h("img", { src: value, alt: "An image from the request" });
  if (kind === "address") return h(".address", h("span.muted", "Address, not fetched: "), h("code", longText(value)));
  return h(".text", longText(value));
}
