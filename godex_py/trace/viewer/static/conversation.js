// A turn as a person reads it: the end of its history, then the reply.

import { get, once, pageSet } from "./api.js";
import { card, empty, fold, h, longText, sideBySide } from "./dom.js";
import * as f from "./format.js";

export const NOT_TRACED = "Not in the trace: trace.capture_payload was off, or the body was never read.";

export async function conversationTab(turn) {
  const { id } = turn;
  const [history, reply] = await Promise.all(["history", "reply"].map((name) => once(name, { id }, turn.hasEnded)));
  const isTraced = turn.bodies.length > 0;
  const preamble = history.opening.map((each, index) => entry(each, "history", { id, index }));
  const request = [preamble, items(id, history)].flat(2).filter(Boolean);
  const answered = await Promise.all(reply.map((each, index) => replyEntry(turn, each, index)));
  const noReply = !isTraced && turn.attempts.length ? NOT_TRACED : turn.hasEnded ? "No output." : "Nothing yet.";
  return sideBySide(
    card("Request", null, request.length ? h(".entries", request) : empty(isTraced ? "No input." : NOT_TRACED)),
    card("Reply", null, answered.length ? h(".entries", answered) : empty(noReply)),
  );
}

/** An entry that the user has expanded while the reply was running is loaded whole on every redraw. */
async function replyEntry(turn, cut, index) {
  const place = { id: turn.id, index };
  const followed = pageSet("followed entries");
  if (followed.has(index)) {
    const whole = await once("reply", place, turn.hasEnded);
    return entry(whole ?? cut, "reply", place, { portion: Infinity });
  }
  if (turn.hasEnded) return entry(cut, "reply", place);
  return entry(cut, "reply", place, { portion: Infinity, onExpand: () => followed.add(index) });
}

function items(id, { opening, start, entries }) {
  const shown = entries.map((each, n) => entry(each, "history", { id, index: opening.length + start + n }));
  const label = `Show earlier items (${f.number(start)})`;
  const earlier = async () => items(id, await get("history", { id, end: start })).filter(Boolean);
  return [start > 0 && replaceable("button.earlier", label, earlier), ...shown];
}

/** A button that is replaced by what it loads, which gets the focus. With `outdated`, that element is replaced. */
function replaceable(selector, label, load, outdated) {
  const button = h(selector, { onclick, "data-key": label }, label);
  async function onclick() {
    try {
      const holder = h(".loaded", { tabindex: -1 }, await load());
      (outdated ?? button).replaceWith(holder);
      holder.focus({ preventScroll: true });
    } catch (error) {
      button.textContent = error.message;
    }
  }
  return button;
}

function entry({ kind, label, gist, parts, is_cut, ending }, source, place, { portion, onExpand } = {}) {
  const open = ["user", "assistant", "other"].includes(kind) || source === "reply";
  const summary = [h("span.label", label), h("span.gist", gist)];
  const shown = (all) => all.map((each) => part(each, portion));
  return fold(`.entry.${kind}`, { key: `${source} ${place.index}`, open }, summary, () => {
    const content = h("", shown(parts));
    async function whole() {
      onExpand?.();
      return shown((await get(source, place)).parts);
    }
    if (is_cut) {
      const button = replaceable("button.more", "Show all", whole, content);
      if (ending) content.lastChild.append("…", button, `…${ending}`);
      else content.append(button);
    }
    return content;
  });
}

function part({ kind, value }, portion) {
  if (kind === "image") return h("img", { src: value, alt: "An image from the request" });
  if (kind === "address") return h(".address", h("span.muted", "Address, not fetched: "), h("code", longText(value)));
  return h(".text", longText(value, portion));
}
