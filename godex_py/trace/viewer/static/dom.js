// Every element is made here. A child that is a string becomes a text node, so traced text is never markup.

/** `h("td.number", {title}, ...children)`. The attributes are optional, and empty children are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.className = classes.join(" ");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style")
      Object.assign(element.style, value); // the policy forbids the attribute
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

export function search(parameters) {
  const pairs = Object.entries(parameters).flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
  return new URLSearchParams(pairs.filter(([, value]) => value != null && value !== "")).toString();
}

export const address = (page, parameters = {}) => [`#/${page}`, search(parameters)].filter(Boolean).join("?");

/** A fold whose content is made when it is first opened. */
export function fold(selector, { key, open }, summary, content) {
  const details = h(`details${selector}`, { open }, h("summary", { "data-key": key }, summary));
  const fill = () => details.childElementCount === 1 && details.append(h(".inside", content()));
  details.addEventListener("toggle", fill);
  if (open) fill();
  return details;
}

/** A placeholder that the promised content replaces. */
export function awaited(promise) {
  const place = h("", h(".muted", "Loading…"));
  promise.then(
    (content) => place.replaceChildren(content),
    (error) => place.replaceChildren(h(".bad", error.message)),
  );
  return place;
}

/** Long text comes in portions, since laying out megabytes would freeze the page. */
export function longText(text, portion = 50_000) {
  const shown = h("span", text.slice(0, portion));
  if (text.length <= portion) return shown;
  const more = h("button.more", { onclick: extend }, "Show more");
  let end = portion;
  function extend() {
    shown.append(text.slice(end, (end *= 3)));
    if (end >= text.length) more.remove();
  }
  return h("span", shown, more);
}

export const card = (title, tools, ...content) => h("section.card", h(".card-head", h("h2", title), tools), content);

/** Two sections beside each other, where there is room. */
export function sideBySide(...sections) {
  for (const section of sections) section.classList.add("half");
  return sections;
}

export const empty = (...words) => h("p.empty", words);

/** A link that is inert without a target. `shortcut` is the key that follows it. */
export function step(label, href, shortcut) {
  const attributes = { href: href || null, "data-key": label, "data-shortcut": shortcut };
  return h("a.button", { ...attributes, "aria-disabled": !href && "true" }, label);
}

/** Links of which one is the current one. Each is `[label, href, isCurrent]`. */
export function choices(links) {
  const link = ([label, href, isCurrent]) =>
    h("a", { href, "data-key": label, "aria-current": Boolean(isCurrent) && "true" }, label);
  return h(".choices", links.map(link));
}
