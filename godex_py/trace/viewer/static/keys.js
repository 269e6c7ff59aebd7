// The keyboard. Most keys press the link or button that names them in `data-shortcut`.

const STOPS = "main tbody a, main summary, main button.earlier";

export function listenToKeys({ goUp, goSearch }) {
  const actions = { j: () => move(1), k: () => move(-1), Escape: goUp, "/": goSearch };
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
    if (event.target.matches("input")) {
      if (event.key === "Escape") event.target.blur();
      return;
    }
    const pressed = document.querySelector(`[data-shortcut="${CSS.escape(event.key)}"]`);
    const action = actions[event.key] ?? (pressed && (() => pressed.click()));
    if (!action) return;
    event.preventDefault();
    action();
  });
}

function move(direction) {
  const stops = [...document.querySelectorAll(STOPS)].filter((stop) => stop.checkVisibility());
  const index = stops.indexOf(document.activeElement);
  const next = index < 0 ? stops.find((stop) => stop.getBoundingClientRect().top > 0) : stops[index + direction];
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "nearest" });
}
