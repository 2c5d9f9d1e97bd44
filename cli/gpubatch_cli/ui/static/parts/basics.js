// The small pieces that screens are made of.

import { h, redraw } from "../lib/dom.js";
import { ago, capitalised, date, duration, percent, shortId } from "../lib/format.js";
import { isStuck } from "../lib/job.js";
import { failure } from "../lib/polling.js";
import { remember } from "../lib/router.js";
import { icon } from "./icons.js";

const LOOKS = {
  RUNNING: ["busy", "running"],
  SUCCEEDED: ["good", "check"],
  FAILED: ["bad", "cross"],
  REJECTED: ["bad", "cross"],
  CANCELLED: ["quiet", "dash"],
};

const lookOf = (status) => LOOKS[status] ?? ["quiet", "clock"];
export const toneOf = (status) => lookOf(status)[0];
export const pill = (tone, iconName, text) => h("span.pill", { class: tone }, icon(iconName), text);

export function statusPill(job) {
  if (job.cancel_requested && !job.finished_at) return pill("quiet", "running", "Cancelling");
  return isStuck(job) ? pill("warn", "alert", "Stuck") : pill(...lookOf(job.status), capitalised(job.status));
}

export const jobLink = (id) => h("a.id", { href: `/jobs/${id}`, title: id }, shortId(id));
export const groupLink = (name) => h("a", { href: `/groups/${encodeURIComponent(name)}` }, name);
export const workloadLink = (name) => h("a", { href: `/workloads/${encodeURIComponent(name)}` }, name);
export const timeAgo = (at) => h("time", { datetime: at, title: date(at) }, ago(at));

export const heading = (title, subtitle, ...actions) =>
  h(
    "header.heading",
    h("div", h("h1", title), subtitle && h("p.muted", subtitle)),
    h("div.actions", actions),
  );

export const card = (title, aside, ...content) =>
  h("section.card", { key: title, "aria-label": title }, h("header", h("h2", title), aside), content);

export const empty = (title, ...content) => h("div.empty", h("h2", title), content);

export const loading = () =>
  !failure() && h("div.loading", { role: "status", "aria-label": "Loading" }, h("i"), h("i"), h("i"));

/** Large figures, each [label, value, note]. */
export const figures = (...items) =>
  h(
    "dl.figures",
    items.map(([label, value, note]) => h("div", h("dt", label), h("dd", value), note && h("dd.note", note))),
  );

/** Names and values, each [name, value]. Those with no value are left out. */
export const facts = (items) =>
  h(
    "dl.facts",
    items.map(([name, value]) => value && h("div", { key: name }, h("dt", name), h("dd", value))),
  );

/** A bar of parts, each [tone, share of the whole]. It repeats numbers that are in the text beside it. */
export const meter = (...parts) =>
  h(
    "div.meter",
    { "aria-hidden": true },
    parts.map(([tone, share]) => share > 0 && h("i", { class: tone, style: { width: percent(share) } })),
  );

/** One entry of a legend. `tone` is the class that colours its swatch. */
export const legendItem = (tone, label, value) =>
  h("li", h("i.swatch", { class: tone }), label, value !== undefined && [" ", h("b", value)]);

/** Phases on an axis of time from 0 to `span`, over their legend. Each is {label, tone, from, to}, in milliseconds. */
export function phaseBar(phases, span) {
  const bar = ({ label, tone, from, to }) =>
    h("i", {
      key: label,
      class: tone,
      style: { left: percent(from / span), width: percent((to - from) / span) },
    });
  const legend = ({ label, tone, from, to }) => legendItem(tone, label, duration(to - from));
  return [h("div.track", { "aria-hidden": true }, phases.map(bar)), h("ul.legend", phases.map(legend))];
}

/** A column is {title, cell(row), class, header}. `header` stands in for the title, and `sort` is aria-sort. */
export function table(label, columns, rows, keyOf) {
  const head = (column) =>
    h("th", { scope: "col", class: column.class, "aria-sort": column.sort }, column.header ?? column.title);
  const line = (row) =>
    h(
      "tr",
      { key: keyOf(row) },
      columns.map((column) => h("td", { class: column.class, "data-title": column.title }, column.cell(row))),
    );
  return h(
    "div.scroller",
    h("table", { "aria-label": label }, h("thead", h("tr", columns.map(head))), h("tbody", rows.map(line))),
  );
}

/** Options are [value, text]. */
export const select = (props, options) =>
  h(
    "select",
    props,
    options.map(([value, text]) => h("option", { key: value, value }, text)),
  );

export const labelled = (label, control) => h("label.labelled", { key: label }, h("span", label), control);

/** A choice that is kept in the address, under `name`. `resets` has the other names that a change clears. */
export const picker = (label, name, value, options, resets) =>
  labelled(
    label,
    select({ value, onchange: ({ target }) => remember({ ...resets, [name]: target.value }) }, options),
  );

let copied;

export function copyButton(text, label) {
  async function copy() {
    await navigator.clipboard.writeText(text);
    copied = text;
    setTimeout(() => {
      copied = undefined;
      redraw();
    }, 1500);
  }
  return iconButton(copied === text ? "check" : "copy", copied === text ? "Copied" : label, copy);
}

export const iconButton = (name, label, onclick) =>
  h("button.plain", { type: "button", "aria-label": label, title: label, onclick }, icon(name));

export const command = (text) => h("div.command", h("pre", text), copyButton(text, "Copy the command"));
