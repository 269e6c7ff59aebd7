// Puts a page's sections on the screen. What can have the focus has a `data-key`, by which it is found again.

const main = document.querySelector("main");
const asMade = new WeakMap(); // each section's markup before the user unfolded anything in it

const keyed = (root) => [...root.querySelectorAll("[data-key]")];
const withKey = (key, roots = [main]) => roots.flatMap(keyed).find((element) => element.dataset.key === key);
const focusedKey = () => document.activeElement?.dataset.key;

/** Where the user is on the page, for `show` to return to. */
export const place = () => ({ key: focusedKey(), top: scrollY });

export function show(sections, { key, top }) {
  for (const section of sections) asMade.set(section, section.outerHTML);
  main.replaceChildren(...sections);
  scrollTo(0, top ?? 0);
  const wanted = key && withKey(key);
  wanted?.focus();
  if (document.activeElement !== wanted) main.focus({ preventScroll: true });
}

/**
 * Replaces the sections that have changed, and keeps the focus, the folds and what is in view where they are.
 * Returns false, and does nothing, if that would take away selected text.
 */
export function update(sections) {
  const shown = [...main.children];
  if (shown.length !== sections.length) {
    show(sections, place());
    return true;
  }
  const changes = sections
    .map((fresh, n) => [shown[n], fresh])
    .filter(([old, fresh]) => asMade.get(old) !== fresh.outerHTML);
  const key = focusedKey();
  const losesFocus = changes.some(([old]) => old.contains(document.activeElement));
  const selection = getSelection();
  if (!selection.isCollapsed && changes.some(([old]) => selection.containsNode(old, true))) return false;

  const anchor =
    scrollY > 0 && [document.activeElement, ...keyed(main)].find((each) => each.dataset.key && isInView(each));
  const before = anchor && anchor.getBoundingClientRect().top;
  for (const [old, fresh] of changes) {
    asMade.set(fresh, fresh.outerHTML);
    copyFolds(old, fresh);
    old.replaceWith(fresh);
  }
  // If its row has left the list, the focus goes to no other row, which Enter would then open by surprise.
  if (losesFocus) ((key && withKey(key)) || main).focus({ preventScroll: true });
  const same = anchor && withKey(anchor.dataset.key);
  if (same) scrollBy(0, same.getBoundingClientRect().top - before);
  return true;
}

function isInView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

function copyFolds(old, fresh) {
  const folds = (root) => [...root.querySelectorAll("details")].map((each) => [each.firstChild.dataset.key, each]);
  const earlier = new Map(folds(old));
  for (const [key, details] of folds(fresh)) {
    if (!earlier.has(key)) continue;
    details.open = earlier.get(key).open;
    details.dispatchEvent(new Event("toggle")); // fills it now, before the page is measured
  }
}
