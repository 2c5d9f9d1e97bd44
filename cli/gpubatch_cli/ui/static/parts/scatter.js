// A group's results against its params, one point a job.

import { order, usesMetrics } from "../lib/comparison.js";
import { h } from "../lib/dom.js";
import { brief, counted, percent, shortId } from "../lib/format.js";
import { asText } from "../lib/json.js";
import { ceilingOf, isNumber, numberOf } from "../lib/numbers.js";
import { query } from "../lib/router.js";
import { categories, fitted } from "../lib/scales.js";
import { card, jobLink, legendItem, picker } from "./basics.js";
import { chart, tip } from "./chart.js";

const COLOURS = 6;
const ENDS = [
  ["lowest", "Lowest"],
  ["highest", "Highest"],
];

const namesOf = (column) => [...new Set([...column.values.values()].sort(order).map(asText))];

/** A scale that also says which values it `takes`, and which of them are `beyond` its ends. */
function axisOf(column) {
  if (!column.numeric) {
    const named = categories(namesOf(column), 6);
    const takes = (value) => value !== undefined;
    return { ...named, at: (value) => named.at(asText(value)), takes, beyond: () => false };
  }
  const numbers = [...column.values.values()].filter(isNumber).map(numberOf);
  const ceiling = column.kind === "result" ? ceilingOf(numbers) : Infinity;
  const beyond = (value) => Math.abs(numberOf(value)) > ceiling;
  const scale = fitted(numbers.filter((number) => !beyond(number)));
  const at = (value) => (beyond(value) ? Number(numberOf(value) > 0) : scale.at(numberOf(value)));
  return { ...scale, at, takes: isNumber, beyond };
}

/** `ranking` is from `rank`. */
export function scatter(jobs, { params }, { measures, measure: y, lowest, best }) {
  if (!y) {
    const when = "A plot appears once a job reports a metric, or writes a number to result.json.";
    return card("Plot", null, h("p.padded.muted", when));
  }
  const asked = query();
  const chosen = (name, columns, fallback) =>
    columns.find((column) => column.key === asked[name]) ?? fallback;
  const across = [...params, ...measures];
  const varied = params.toSorted((a, b) => b.distinct - a.distinct);
  const x = chosen("x", across, varied[0] ?? measures.at(-1));
  const few = varied.filter((column) => column !== x && column.distinct <= COLOURS);
  const colour = asked.colour === "none" ? undefined : chosen("colour", few, few[0]);

  const [xAxis, yAxis] = [axisOf(x), axisOf(y)];
  const shades = colour ? namesOf(colour) : [];
  const shadeOf = (job) => `shade-${colour ? shades.indexOf(asText(colour.values.get(job.id))) : 0}`;
  const isBeyond = (job) => xAxis.beyond(x.values.get(job.id)) || yAxis.beyond(y.values.get(job.id));
  const valuesOf = (job) =>
    [...new Set([y, x, colour])]
      .filter((column) => column?.values.has(job.id))
      .map((column) => `${column.title} ${brief(column.values.get(job.id))}`);

  function point(job) {
    const left = xAxis.at(x.values.get(job.id));
    const style = { left: percent(left), bottom: percent(yAxis.at(y.values.get(job.id))) };
    const lines = valuesOf(job);
    const classes = [shadeOf(job), job === best && "best", isBeyond(job) && "beyond"]
      .filter(Boolean)
      .join(" ");
    // The table has the same links, and is the way through for a keyboard.
    const props = { key: job.id, href: `/jobs/${job.id}`, tabindex: -1, "aria-label": lines.join(", ") };
    const name = shortId(job.id) + (job === best ? ", the best" : "");
    return h("a.point", { ...props, class: classes, style }, tip(left, name, ...lines));
  }

  const titles = (columns) => columns.map((column) => [column.key, column.title]);
  const key = (name, index) => legendItem(`shade-${index}`, `${colour.title} ${name}`);
  const titled = (column, axis) => [column.title, axis.note].filter(Boolean).join(" · ");

  const reported = jobs.filter((job) => job.result !== null || usesMetrics(job));
  const plotted = reported.filter(
    (job) => xAxis.takes(x.values.get(job.id)) && yAxis.takes(y.values.get(job.id)),
  );
  plotted.sort((a, b) => (a === best) - (b === best)); // the best is drawn last, so that none covers it
  const [leftOut, atEdge] = [reported.length - plotted.length, plotted.filter(isBeyond).length];
  return card(
    "Plot",
    h(
      "div.actions",
      picker("Show", "y", y.key, titles(measures), { best: null }),
      picker("Best", "best", lowest ? "lowest" : "highest", ENDS),
      picker("Against", "x", x.key, titles(across)),
      few.length > 0 && picker("Colour", "colour", colour?.key ?? "none", [...titles(few), ["none", "None"]]),
    ),
    h(
      "div.padded.scatter",
      h("div.between", h("p.muted", titled(y, yAxis)), h("ul.legend", shades.map(key))),
      chart(`${y.title} against ${x.title}`, xAxis, yAxis, plotted.map(point)),
      h("p.muted.x-title", titled(x, xAxis)),
      h(
        "ul.legend",
        best && legendItem("best", ["Best: ", jobLink(best.id), ` with ${valuesOf(best).join(", ")}`]),
        atEdge > 0 &&
          legendItem("beyond", `Far off the scale, and drawn at its edge: ${counted(atEdge, "job")}`),
        leftOut > 0 &&
          h("li", `Not plotted: ${counted(leftOut, "job")} whose value is missing or not a number`),
      ),
    ),
  );
}
