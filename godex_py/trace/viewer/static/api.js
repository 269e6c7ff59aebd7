// Asks the server, and remembers the answers for as long as they hold.

import { search } from "./dom.js";

const PATIENCE_MS = 150;
const token = new URLSearchParams(location.search).get("token") ?? "";
const lasting = new Map(); // answers that hold until the user leaves the page
const current = new Map(); // answers that hold until the trace changes
let whenLate = null;

export async function get(name, parameters = {}) {
  const headers = { authorization: `Bearer ${encodeURIComponent(token)}` };
  const reply = await fetch(`api/${name}?${search(parameters)}`, { headers }).catch(() => {
    throw new Error("The viewer has stopped. Run godex trace web again, and open its new address.");
  });
  const answer = await reply.json().catch(() => ({ error: `The viewer answered with HTTP ${reply.status}.` }));
  if (!reply.ok) throw new Error(answer.error);
  return answer;
}

/** Like `get`, but the answer is cached. `isFinal` says that no later write to the trace can change it. */
export function once(name, parameters, isFinal) {
  const answers = isFinal ? lasting : current;
  const key = `${name}?${search(parameters)}`;
  if (!answers.has(key)) answers.set(key, get(name, parameters));
  return answers.get(key);
}

/** Like `once`, for optional data. A slow answer gives undefined, and the page is drawn again when it comes. */
export async function extra(name, parameters, isFinal) {
  const answer = once(name, parameters, isFinal).catch(() => undefined);
  const redraw = whenLate;
  if (!redraw) return answer;
  const late = Symbol();
  const first = await Promise.race([answer, new Promise((resolve) => setTimeout(resolve, PATIENCE_MS, late))]);
  if (first !== late) return first;
  answer.then(redraw);
  return undefined;
}

/** A map from request ids to their titles or gists. Only the ids that the page has not seen yet are fetched. */
export async function lines(name, ids) {
  if (!lasting.has(name)) lasting.set(name, new Map());
  const known = lasting.get(name);
  const missing = ids.filter((id) => !known.has(id));
  const found = missing.length ? await extra(name, { ids: missing }) : undefined;
  if (found) for (const id of missing) known.set(id, found[id]);
  return known;
}

/** A set that lasts until the user leaves the page, for what they have chosen on it. */
export function pageSet(name) {
  if (!lasting.has(name)) lasting.set(name, new Set());
  return lasting.get(name);
}

export function beginPage(redraw) {
  lasting.clear();
  current.clear();
  whenLate = redraw;
}

/** Prepares to draw the current page again. As it is shown already, `extra` now waits for slow answers too. */
export function beginRedraw(hasChanged) {
  if (hasChanged) current.clear();
  whenLate = null;
}
