// One request: its outcome first, then the tabs.

import { extra, get } from "./api.js";
import { bodiesTab } from "./bodies.js";
import { conversationTab } from "./conversation.js";
import { address, card, h, step } from "./dom.js";
import { eventsTab } from "./events.js";
import * as f from "./format.js";
import { status, table, tiles } from "./tables.js";
import { breakNotice, isBreak } from "./thread.js";

const TABS = { conversation: conversationTab, decisions: decisionsTab, bodies: bodiesTab, events: eventsTab };
const LONG_SILENCE_MS = 60_000;

export async function turnPage(given) {
  const turn = await get("turn", { id: given.id });
  const { id, thread } = turn;
  turn.hasEnded = turn.status !== "in_progress";
  const tab = Object.hasOwn(TABS, given.tab) ? given.tab : "conversation";
  const [content, repeats, breaks] = await Promise.all([
    TABS[tab](turn, given),
    extra("repeats", { id }, turn.hasEnded),
    thread && turn.hasEnded ? extra("breaks", { id: thread, ids: id }, true) : [],
  ]);
  const title = thread ? `Turn ${f.number(turn.number)} of ${f.number(turn.turns)}` : "Request";
  // The thread's newest page holds a hundred turns.
  const end = turn.turns - turn.number >= 100 ? turn.number + 50 : null;
  const up = thread ? address("thread", { id: thread, end }) : address("requests", { threadless: 1 });
  const neighbour = (other) => other && address("turn", { id: other, tab: given.tab });
  const heading = h(
    ".heading.row",
    h(
      "",
      h("a.up", { href: up, "data-key": "up" }, thread ? `Thread ${thread}` : "Requests without a thread"),
      h("h1", title, status(turn.status)),
      h(
        "p.muted",
        f.joined(f.time(turn.started_at), turn.client, turn.front, turn.key_name && `key ${turn.key_name}`, id),
      ),
    ),
    h(".tools", step("Previous", neighbour(turn.previous), "["), step("Next", neighbour(turn.next), "]")),
  );
  const notices = h(
    ".notices",
    problems(turn, repeats ?? []),
    breaks?.filter(isBreak).map((each) => breakNotice(each)),
  );
  return {
    title,
    key: id,
    within: "threads",
    up,
    sections: [heading, notices, figures(turn), tabs(turn, tab), ...content],
  };
}

function problems(turn, repeats) {
  const notice = (kind, lead, ...words) => h(`.notice.${kind}`, h("p", h("strong", lead), words));
  const isSilent = turn.silent_since && Date.now() - new Date(turn.silent_since) > LONG_SILENCE_MS;
  const silence = `Nothing has been recorded since ${f.time(turn.silent_since)}. `;
  return [
    isSilent && notice("warning", silence, "The request is waiting, or its gateway was killed."),
    turn.errors.map((error) => notice("error", `At stage ${error.stage}, ${error.code}. `, error.message)),
    turn.incomplete_reason && notice("warning", "The reply is incomplete: ", turn.incomplete_reason),
    repeats.map((repeat) => {
      const call = h("code", `${repeat.tool} ${repeat.arguments.slice(0, 200)}`);
      return notice("warning", "Repeated call. ", call, ` got the same result ${repeat.count} times.`);
    }),
  ];
}

function figures(turn) {
  const note = (figure, words) => figure && `${figure} ${words}`;
  return tiles([
    ["Model", h("span.words", turn.upstream_model ?? turn.model), turn.provider ?? "not sent upstream"],
    ["Tokens in", f.number(turn.input_tokens), note(f.percent(f.share(turn)), "cached")],
    ["Tokens out", f.number(turn.output_tokens), note(f.number(turn.reasoning_tokens), "reasoning")],
    ["Time", f.duration(turn.total_ms), note(f.duration(turn.first_token_ms), "to the first token")],
    ["Cost", f.dollars(turn.cost_usd), turn.attempts.length > 1 && `over ${turn.attempts.length} attempts`],
  ]);
}

function tabs(turn, current) {
  const link = (tab, index) =>
    h(
      "a",
      {
        href: address("turn", { id: turn.id, tab }),
        "aria-current": tab === current && "page",
        "data-key": `tab ${tab}`,
        "data-shortcut": index + 1,
      },
      tab[0].toUpperCase() + tab.slice(1),
      tab === "decisions" && turn.decisions.length > 0 && h("span.count", String(turn.decisions.length)),
    );
  return h("nav.tabs", { "aria-label": "Views of the turn" }, Object.keys(TABS).map(link));
}

function decisionsTab(turn) {
  const decisions = [
    ["Action", "", (row) => h(`span.status.${row.action}`, row.action)],
    ["Subject", ".name", (row) => h("code", { title: row.subject }, row.subject)],
    ["Reason", ".prose", (row) => row.reason],
    ["Times", ".number", (row) => f.number(row.count)],
  ];
  const reply = (row) => f.joined(row.http_status ? `HTTP ${row.http_status}` : "no reply", row.finish_reason);
  const attempts = [
    ["#", ".number.muted", (row) => String(row.attempt)],
    ["Purpose", "", (row) => row.purpose],
    ["Sent to", ".prose", (row) => [f.target(row), h(".sub", row.url), row.error && h(".bad", row.error)]],
    ["At", ".number.wide", (row) => f.duration(row.at_ms)],
    ["Reply", "", reply],
    ["In", ".number.wider", (row) => f.number(row.input_tokens)],
    ["Out", ".number.wider", (row) => f.number(row.output_tokens)],
    ["Cost", ".number.wide", (row) => f.dollars(row.cost_usd)],
  ];
  const none = turn.hasEnded ? "The gateway changed nothing." : "Decisions are written when the request ends.";
  const route = h("span.muted", `${turn.model ?? "no model"} → ${turn.provider ? f.target(turn) : "nowhere"}`);
  return [
    card("What the gateway changed", null, table(decisions, turn.decisions, { none })),
    card("Attempts", route, table(attempts, turn.attempts, { none: "Nothing went upstream." })),
  ];
}
