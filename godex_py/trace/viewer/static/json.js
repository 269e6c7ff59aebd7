// JSON as a tree. A branch is made when it is opened, so a body of megabytes costs only what is shown.

import { fold, h, longText } from "./dom.js";
import * as f from "./format.js";

const PORTION = 100;
const LONGEST_INLINE = 100;

/** Small branches are open down to `levels`. Text that is no JSON is shown as it is. */
export function jsonView(text, key, levels = 1) {
  let value;
  try {
    value = JSON.parse(text, keepingDigits);
  } catch {
    return h(".json.text", longText(text));
  }
  return h(".json", isBranch(value) ? members(value, key, levels) : h(".text", longText(text)));
}

/** A number that JavaScript would round or reformat stays as it was written, in browsers that can tell. */
function keepingDigits(_, value, context) {
  return typeof value === "number" && context && String(value) !== context.source
    ? JSON.rawJSON(context.source)
    : value;
}

const isBranch = (value) => value !== null && typeof value === "object" && !JSON.isRawJSON?.(value);

function members(value, path, levels, start = 0) {
  const entries = Object.entries(value);
  const shown = entries
    .slice(start, start + PORTION)
    .map(([name, each]) => member(name, each, `${path}.${name}`, levels));
  const left = entries.length - start - PORTION;
  const onclick = ({ target }) => target.replaceWith(h("", members(value, path, levels, start + PORTION)));
  return [shown, left > 0 && h("button.more", { onclick }, `Show more (${f.number(left)})`)];
}

function member(name, value, key, levels) {
  const label = h("span.key", `${name}: `);
  if (typeof value === "string" && value.length > LONGEST_INLINE) {
    const summary = [label, h("span.string.gist", JSON.stringify(value.slice(0, 2 * LONGEST_INLINE)))];
    return fold("", { key }, summary, () => h(".text.string", longText(value)));
  }
  if (!isBranch(value) || !Object.keys(value).length) {
    return h(".leaf", label, h(typeof value === "string" ? "span.string" : "span.literal", JSON.stringify(value)));
  }
  const size = Object.keys(value).length;
  const summary = [
    label,
    h("span.muted", Array.isArray(value) ? `[${f.number(size)}] ` : "{} "),
    h("span.gist", hint(value)),
  ];
  return fold("", { key, open: levels > 0 && size <= 12 }, summary, () => members(value, key, levels - 1));
}

/** The first few strings inside a value, which mostly say what a message or a tool is. */
function hint(value) {
  const found = [];
  const visit = (each, depth) => {
    if (typeof each === "string" && each) found.push(each.slice(0, LONGEST_INLINE));
    else if (isBranch(each) && depth < 4) Object.values(each).some((inner) => visit(inner, depth + 1));
    return found.length >= 4;
  };
  visit(value, 0);
  return f.joined(...found);
}
