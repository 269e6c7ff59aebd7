// Shows the page that the address names, and keeps it up to date.

import { beginPage, beginRedraw, get } from "./api.js";
import { address, empty, h } from "./dom.js";
import { listenToKeys } from "./keys.js";
import { requestsPage, threadsPage } from "./lists.js";
import { place, show, update } from "./screen.js";
import { threadPage } from "./thread.js";
import { turnPage } from "./turn.js";
import { usagePage } from "./usage.js";

/*
 * A page is a function from the address's parameters to:
 *   title, sections  what to show
 *   key, up          its row in the page above, and that page's address
 *   within           its entry in the header, if that is not its own name
 *   isStill          new requests would only shift its rows, so it does not follow them
 */
const PAGES = { threads: threadsPage, requests: requestsPage, thread: threadPage, turn: turnPage, usage: usagePage };
const POLL_MS = 1000;

const follow = document.querySelector("#follow");
const places = new Map(); // by address
let shown = {};
let visit = 0;
let pageLoad; // the promise of the latest `open`
let version;
let nextFocus;
let isWaiting = false; // whether a redraw is held back, as it would take away selected text

async function load() {
  const hash = location.hash;
  const [, requested, query] = hash.match(/^#\/(\w+)\??(.*)/) ?? [];
  const name = Object.hasOwn(PAGES, requested) ? requested : "threads";
  try {
    return { hash, within: name, ...(await PAGES[name](Object.fromEntries(new URLSearchParams(query)))) };
  } catch (error) {
    const sections = [h(".card", { role: "alert" }, empty(error.message))];
    return { hash, within: name, title: "Nothing to show", up: address("threads"), sections };
  }
}

async function open() {
  const mine = ++visit;
  const left = place();
  isWaiting = false;
  places.set(shown.hash, left);
  beginPage(() => mine === visit && redraw(false));
  document.body.ariaBusy = "true";
  const page = await load();
  if (mine !== visit) return;
  document.body.ariaBusy = "false";
  // On the way back, the focus goes to the row of the page just left. Otherwise it stays on its tab or button.
  const known = places.get(page.hash);
  const isBack = shown.key && (page.hash === shown.up || known?.key === shown.key);
  show(page.sections, isBack ? { key: nextFocus ?? shown.key, top: known?.top } : { key: nextFocus ?? left.key });
  nextFocus = undefined;
  announce(page);
}

async function redraw(hasChanged) {
  const mine = visit;
  await pageLoad;
  if (mine !== visit) return false;
  beginRedraw(hasChanged);
  const page = await load();
  if (mine !== visit || page.hash !== shown.hash) return false;
  isWaiting = !update(page.sections);
  if (isWaiting) return false;
  announce(page);
  return true;
}

function announce(page) {
  shown = page;
  document.title = `${page.title} · godex trace`;
  for (const link of document.querySelectorAll("header nav a")) {
    link.ariaCurrent = link.hash === address(page.within) ? "page" : null;
  }
}

async function poll() {
  if (follow.ariaPressed === "true" && !document.hidden) {
    const now = await get("version").catch(() => null);
    if (now !== null && now !== version && !shown.isStill && (await redraw(true))) version = now;
    follow.textContent = now === null ? "Offline" : followLabel();
    follow.classList.toggle("offline", now === null);
  }
  setTimeout(poll, POLL_MS);
}

function followLabel() {
  if (follow.ariaPressed !== "true") return "Paused";
  return isWaiting ? "Waiting" : "Live";
}

function setUpHeader() {
  follow.onclick = () => {
    follow.ariaPressed = String(follow.ariaPressed !== "true");
    follow.textContent = followLabel();
  };
  const root = document.documentElement;
  root.style.colorScheme = localStorage.theme ?? "";
  document.querySelector("#theme").onclick = () => {
    const isDark = root.style.colorScheme
      ? root.style.colorScheme === "dark"
      : matchMedia("(prefers-color-scheme: dark)").matches;
    localStorage.theme = root.style.colorScheme = isDark ? "light" : "dark";
  };
  const help = document.querySelector("dialog");
  document.querySelector("#help").onclick = () => help.showModal();
  help.querySelector("button").onclick = () => help.close();
}

function goUp() {
  if (shown.up) location.hash = shown.up;
}

function goSearch() {
  const field = document.querySelector("input[name=text]");
  if (field) return field.focus();
  nextFocus = "text";
  location.hash = address("requests");
}

history.scrollRestoration = "manual";
setUpHeader();
listenToKeys({ goUp, goSearch });
version = await get("version").catch(() => null);
addEventListener("hashchange", () => (pageLoad = open()));
await (pageLoad = open());
setTimeout(poll, POLL_MS);
