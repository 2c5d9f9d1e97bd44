// The controls that narrow the list of jobs. What is chosen is kept in the address.

import { h } from "../lib/dom.js";
import { capitalised, ownerName, shortId } from "../lib/format.js";
import { go, here } from "../lib/router.js";
import { STATUSES } from "../vocabulary.js";
import { labelled, select } from "./basics.js";
import { icon } from "./icons.js";

const ANOTHER = "?"; // no group can have this name
const LABEL_RULES = {
  required: true,
  pattern: "[A-Za-z0-9][A-Za-z0-9_.:\\/\\-]{0,62}=.{1,256}",
  title: "A label, as name=value",
};

const narrowed = (name, value) => here({ [name]: value, cursor: null });

/** Enter empties it, and hands its text to `use`. */
function textBox(label, placeholder, use, props) {
  function onsubmit(event) {
    event.preventDefault();
    const text = event.target.elements.text.value.trim();
    event.target.reset();
    use(text);
  }
  const input = h("input", { name: "text", "aria-label": label, placeholder, autocomplete: "off", ...props });
  return h("form.find", { key: label, onsubmit }, input);
}

/** Gives a function that draws it. `seen` has the workloads, groups and owners to offer. */
export function filterBar(filters, seen) {
  let typesGroup = false;

  function filter(name, values, wording = String, ...more) {
    const offered = [...new Set([...values, filters[name]])].filter(Boolean);
    const onchange = ({ target }) =>
      target.value === ANOTHER ? (typesGroup = true) : go(narrowed(name, target.value));
    const options = [["", "All"], ...offered.map((value) => [value, wording(value)]), ...more];
    return labelled(capitalised(name), select({ value: filters[name] ?? "", onchange }, options));
  }

  /** A new value takes the place of the same label's old one, since no job has both. */
  function addLabel(label) {
    const others = filters.label.filter((one) => one.split("=")[0] !== label.split("=")[0]);
    go(narrowed("label", [...others, label]));
  }

  const chooseGroup = (name) => go(narrowed("group", name));
  const openJob = (id) => id && go(`/jobs/${encodeURIComponent(id)}`);

  return () => [
    filter("status", STATUSES, capitalised),
    filter("workload", [...seen.workload].sort()),
    typesGroup
      ? textBox("Group", "Group's name…", chooseGroup, { mounted: (input) => input.focus() })
      : filter("group", [...seen.group].sort(), String, [ANOTHER, "Another…"]),
    filter("owner", [...seen.owner].sort(), ownerName),
    textBox("Filter by a label", "label=value", addLabel, LABEL_RULES),
    textBox("Go to a job by its id", "Go to id…", openJob),
  ];
}

/** The labels and the pipeline that the list is filtered by. A click takes one away. */
export function chosenFilters({ label: labels, pipeline }) {
  const tag = (text, href) =>
    h("a.tag", { key: text, href, "aria-label": `Stop filtering by ${text}` }, icon("cross"), text);
  const without = (label) => labels.filter((one) => one !== label);
  const tags = labels.map((label) => tag(label, narrowed("label", without(label))));
  if (pipeline) tags.push(tag(`pipeline ${shortId(pipeline)}`, narrowed("pipeline", null)));
  return tags.length > 0 && h("div.tags", tags);
}
