// Bar charts, made of plain boxes so that they fit any width.

import { h } from "./dom.js";
import * as f from "./format.js";

/** The three charts of turns or days. A point has the token and cost columns, `share`, `label`, and perhaps `href`. */
export function usageCharts(points, noun) {
  const notCached = (p) => (p.input_tokens == null ? null : Math.max(p.input_tokens - (p.cached_tokens ?? 0), 0));
  const tokens = [
    ["cached", "Cached", (p) => p.cached_tokens],
    ["fresh", "Other input", notCached],
    ["output", "Output", (p) => p.output_tokens],
  ];
  return h(
    ".charts",
    chart(`Tokens per ${noun}`, points, tokens, f.compact),
    chart("Cached share", points, [["cached", "", (p) => p.share]], f.percent, 1),
    chart(`Cost per ${noun}`, points, [["cost", "", (p) => p.cost_usd]], f.dollars),
  );
}

/** One stacked bar chart. Each series is `[class, name, value]`, stacked from the bottom. */
function chart(title, points, series, format, fixedTop) {
  const values = points.map((point) => series.map(([, , value]) => value(point) ?? null));
  const isKnown = values.some((stack) => stack.some((value) => value != null));
  const top = fixedTop ?? roundUp(Math.max(...values.map((stack) => stack.reduce((sum, value) => sum + value, 0))));
  const legend = [
    ...series.filter(([, name]) => name).map(([kind, name]) => h("span", h(`i.${kind}`), name)),
    series.length === 1 && points.some((point) => point.broke) && h("span", h("i.broke"), "Cache break"),
  ];
  const readout = h(".readout");

  function column(point, index) {
    const figures = series.map(
      ([, name], n) => values[index][n] != null && `${name} ${format(values[index][n])}`.trim(),
    );
    const words = f.joined(point.label, ...figures);
    const bars = series.map(([kind], n) => values[index][n] > 0 && bar(kind, values[index][n] / top));
    const attributes = {
      href: point.href,
      tabindex: point.href && -1, // the table below has the same links
      title: [words, point.broke].filter(Boolean).join("\n"),
      onmouseenter: () => readout.replaceChildren(words),
      onmouseleave: () => readout.replaceChildren(),
    };
    return h(point.broke ? "a.column.marked" : "a.column", attributes, bars);
  }

  const plot = [
    h(
      ".scale",
      [top, top / 2, 0].map((value) => h("span", format(value).replace(/(\.\d\d\d*?)0+$/, "$1"))),
    ),
    h(points.length > 60 ? ".plot.dense" : ".plot", points.map(column)),
    h(".ends", h("span", points[0].label), points.length > 1 && h("span", points.at(-1).label)),
  ];
  return h(
    "figure.card",
    h("figcaption", h("h2", title), h(".legend", legend), readout),
    isKnown ? h(".graph", { role: "img", "aria-label": title }, plot) : h(".unknown", "Not known"),
  );
}

const bar = (kind, share) => h(`i.${kind}`, { style: { height: `${Math.min(share, 1) * 100}%` } });

function roundUp(value) {
  if (!(value > 0)) return 1;
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10].find((factor) => factor * unit >= value);
}
