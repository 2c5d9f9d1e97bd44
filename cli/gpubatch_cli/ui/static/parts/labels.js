// A job's labels.

import { withQuery } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { labelsOf } from "../lib/job.js";

/** Each links to the jobs that have it. Past `most`, the rest are counted. */
export function labelLinks(job, most = Infinity) {
  const pairs = labelsOf(job);
  const link = (label) => h("a.tag", { key: label, href: withQuery("/", { label }), title: label }, label);
  const rest = pairs.slice(most);
  return (
    pairs.length > 0 &&
    h(
      "div.tags",
      pairs.slice(0, most).map(link),
      rest.length > 0 && h("span.muted", { title: rest.join("\n") }, `+${rest.length}`),
    )
  );
}
