// The pages that list all threads and all requests.

import { get, lines, once } from "./api.js";
import { address, card, choices, h } from "./dom.js";
import * as f from "./format.js";
import { endedIds, pager, requestTable, status, table, totalColumns } from "./tables.js";

const NOTHING_YET = "The trace has no requests yet. They appear here as a gateway serves them.";

export async function threadsPage(given) {
  const page = await get("threads", given);
  const titles = await lines(
    "titles",
    page.rows.filter((row) => row.thread).map((row) => row.last.id),
  );
  function name(row) {
    const title = row.thread ? titles.get(row.last.id) : "Requests without a thread";
    const state = row.last.status !== "completed" && status(row.last.status);
    return [h(".title", state, title || row.thread), h(".sub", f.joined(row.last.client, title && row.thread))];
  }
  const columns = [
    ["Thread", ".main", name],
    ["Last active", ".muted.wide", (row) => f.time(row.last_at)],
    ["Last model", ".muted.wider.name", (row) => f.target(row.last)],
    ...totalColumns("Turns"),
  ];
  const link = (row) => (row.thread ? address("thread", { id: row.thread }) : address("requests", { threadless: 1 }));
  const rows = table(columns, page.rows, { link, key: (row) => row.thread ?? "threadless", none: NOTHING_YET });
  return {
    title: "Threads",
    isStill: given.skip > 0,
    sections: [card("Threads", paging("threads", given, page), rows)],
  };
}

export async function requestsPage(given) {
  const page = await once("requests", given, Boolean(given.text));
  const gists = await lines("gists", endedIds(page.rows));
  const title = given.threadless ? "Requests without a thread" : "Requests";
  const none = Object.keys(given).length ? "No request matches." : NOTHING_YET;
  return {
    title,
    key: given.threadless && "threadless",
    up: address("threads"),
    isStill: given.skip > 0 || Boolean(given.text), // a search reads the whole file
    sections: [
      filters(given),
      card(title, paging("requests", given, page), requestTable([], page.rows, gists, { none })),
    ],
  };
}

function filters(given) {
  const changed = (change) => address("requests", { ...given, skip: null, ...change });
  const field = (name, label) =>
    h("input", { name, value: given[name], type: "search", placeholder: label, "aria-label": label, "data-key": name });
  function onsubmit(event) {
    event.preventDefault();
    location.hash = changed(Object.fromEntries(new FormData(event.target)));
  }
  return h(
    "form.filters",
    { onsubmit, role: "search" },
    field("text", "Text in a request, its reply or its error"),
    field("model", "Model or provider"),
    h("button", { "data-key": "search" }, "Search"),
    choices([
      ["All", changed({ failed: null }), !given.failed],
      ["Failed", changed({ failed: 1 }), given.failed],
    ]),
  );
}

function paging(name, given, { size, more }) {
  const skip = Number(given.skip ?? 0);
  const at = (to) => address(name, { ...given, skip: to > 0 ? to : null });
  return pager(more && at(skip + size), skip > 0 && at(skip - size));
}
