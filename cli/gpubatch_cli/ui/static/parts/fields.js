// A form's fields, each with its help and the API's errors beside it.

import { h } from "../lib/dom.js";
import { select } from "./basics.js";

/** What was typed in a form, by the API's names for its fields. A field that was not touched has no entry. */
export class Form {
  values = new Map();
  errors = [];
  #left = new Set();
  #showsAll = false;

  constructor(onChange = () => {}) {
    this.onChange = onChange;
  }

  text(name) {
    return this.values.get(name) ?? "";
  }

  set(name, text) {
    this.values.set(name, text);
    this.onChange();
  }

  /** Until then, an empty field that was never visited shows no error. */
  revealErrors() {
    this.#showsAll = true;
  }

  /** It moves the focus to the first, too. */
  showAllErrors() {
    this.revealErrors();
    setTimeout(() => document.querySelector("[aria-invalid=true]")?.focus());
  }

  /** Puts each of a problem's errors beside its field. Gives the problem back if that does not show all of it. */
  takeErrors(problem, fields) {
    this.errors = problem?.errors ?? [];
    const isPlaced = (error) => fields.some((field) => concerns(error, field.name));
    return this.errors.length && this.errors.every(isPlaced) ? null : problem;
  }

  /**
   * A field is {name, label, help, initial, placeholder, required, options, lines, code, wide, below}.
   * With `lines` it keeps line breaks, which an <input> drops. `below` is drawn under the control.
   */
  field({ name, label, help, initial, placeholder, required, options, lines, code, wide, below }) {
    const id = `field-${name}`;
    const text = this.values.get(name) ?? initial ?? "";
    const visited = this.#showsAll || this.#left.has(name) || text !== "";
    const errors = visited ? this.errors.filter((error) => concerns(error, name)) : [];
    const props = {
      id,
      value: text,
      "aria-required": Boolean(required),
      "aria-invalid": errors.length > 0,
      "aria-describedby": `${id}-notes`,
      onblur: () => this.#left.add(name),
      oninput: (event) => this.set(name, event.target.value),
    };
    const typed = { ...props, placeholder, autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
    const area = {
      rows: text.split("\n").length,
      class: code && "code",
      onkeydown: code ? null : submitOnEnter,
    };
    const wording = ({ field, message }) => `${field === name ? label : field} ${message}.`;
    return h(
      "div.field",
      { key: name, class: (wide || code || (lines && text.includes("\n"))) && "wide" },
      h("div", h("label", { for: id }, label), required && h("span.muted", " required")),
      options ? select(props, options) : lines ? h("textarea", { ...typed, ...area }) : h("input", typed),
      below,
      h(
        "div.notes",
        { id: `${id}-notes` },
        errors.map((error) => h("p.error", wording(error))),
        help && h("p.muted", help),
      ),
    );
  }
}

/** A field of one line acts as an <input> does, so that Enter leaves no stray line break. Shift-Enter adds one. */
function submitOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.target.value.includes("\n"))
    return;
  event.preventDefault();
  event.target.form.requestSubmit();
}

const concerns = (error, name) => error.field === name || error.field.startsWith(`${name}.`);

export function gpuText({ count, models, memory, compute_capability: capability }) {
  const kind = [...models, memory, capability && `sm_${Math.round(capability * 10)}`]
    .filter(Boolean)
    .join(",");
  return kind ? `${kind}:${count}` : String(count);
}

/** What a request or a retry may change. `usual` has the text that each stands for when it is left empty. */
export const resourceFields = (usual) => [
  { name: "gpu", label: "GPU", help: "T4, A10G:4, 24GB, or 0 for none.", placeholder: usual.gpu },
  {
    name: "market",
    label: "Market",
    options: [["", usual.market], ...["spot-first", "spot", "on-demand"].map((market) => [market, market])],
  },
  { name: "vcpus", label: "vCPUs", placeholder: usual.vcpus },
  { name: "memory", label: "Memory", help: "Such as 16GB.", placeholder: usual.memory },
  { name: "timeout", label: "Timeout", help: "For each attempt, such as 2h.", placeholder: usual.timeout },
];

/** What a job's request asked for in place of its workload's values, each as [field, text]. */
export const requestedTexts = (job) =>
  Object.entries(job.requested ?? {})
    .filter(([, value]) => value !== null)
    .map(([name, value]) => [name, name === "gpu" ? gpuText(value) : String(value)]);

/** The fields that are filled in, as part of a request. */
export function filledIn(form, fields) {
  const given = fields.map(({ name }) => [name, form.text(name).trim()]).filter(([, text]) => text);
  return Object.fromEntries(
    given.map(([name, text]) => [name, name === "vcpus" && /^\d+$/.test(text) ? Number(text) : text]),
  );
}
