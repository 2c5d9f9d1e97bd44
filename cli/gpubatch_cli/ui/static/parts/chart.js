// Axes and marks, placed in percentages so that a chart fits any width and its text keeps its size.

import { h } from "../lib/dom.js";
import { percent } from "../lib/format.js";

const longest = (ticks) => Math.max(5, ...ticks.map((tick) => tick.label.length));

export const chart = (label, x, y, ...marks) =>
  h(
    "div.chart",
    { role: "group", "aria-label": label, style: { "--labels": `${longest(y.ticks)}ch` } },
    h(
      "div.plot",
      y.ticks.map((tick) => h("div.y-tick", { style: { bottom: percent(tick.at) } }, h("span", tick.label))),
      x.ticks.map((tick) => h("span.x-tick", { style: { left: percent(tick.at) } }, tick.label)),
      marks,
    ),
  );

/** Shown while its mark, which is at `left`, is pointed at or focused. */
export const tip = (left, ...lines) =>
  h(
    "span.tip",
    { class: left > 0.5 ? "leftward" : null },
    lines.map((line) => h("span", line)),
  );
