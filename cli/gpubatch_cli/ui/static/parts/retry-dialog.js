// The question that Retry asks: what the job had, what to change, and what the retry would cost.

import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { dollars, duration, gpusOf, memorySize } from "../lib/format.js";
import { Quote } from "../lib/quote.js";
import { go } from "../lib/router.js";
import { facts } from "./basics.js";
import { hostAndPrice, planWarnings } from "./estimate.js";
import { Form, filledIn, requestedTexts, resourceFields } from "./fields.js";

const revisionField = (job) => ({
  name: "latest",
  label: "Code",
  help: "After you apply a fix, choose the latest.",
  options: [
    ["", `As before (revision ${job.revision})`],
    ["true", "The latest revision"],
  ],
});

/** What the job asked for, and where it left that to its workload, what it got. */
function resourcesOf(job) {
  const { placement, timeout_seconds: timeout } = job;
  const got = placement && {
    gpu: gpusOf(placement),
    vcpus: placement.vcpus,
    memory: memorySize(placement.memory_mib),
    timeout: timeout && duration(timeout * 1000),
  };
  const had = { ...got, ...Object.fromEntries(requestedTexts(job)) };
  return { ...had, market: had.market ? `Still ${had.market}` : "As before" };
}

export function retryQuestion(job) {
  // A stack from before `requested` knows no dry run of a retry, and would start a real one.
  const canPrice = "requested" in job;
  let key = crypto.randomUUID(); // the same until the form changes, so a lost reply makes no second job
  const form = new Form(() => {
    key = crypto.randomUUID();
    if (canPrice) quote.soon();
  });
  // The latest code of a job that `gpubatch run` started is in the user's folder, out of the page's reach.
  const code = job.source && !job.source.ad_hoc ? [revisionField(job)] : [];
  const fields = [...code, ...resourceFields(resourcesOf(job))];
  const request = () => ({ ...filledIn(form, fields), latest: form.text("latest") ? true : undefined });
  const quote = new Quote(
    () => post(`/jobs/${job.id}/retry?dry_run=true`, request()),
    (problem) => question.explain(problem),
  );

  function newPrice() {
    if (!quote.plan) return h("span.muted", question.problem || form.errors.length ? "No price" : "Pricing…");
    const most = h("span.muted", `, and ${dollars(quote.plan.cost.max_usd)} at most`);
    return h("span", { class: quote.current ? null : "stale" }, hostAndPrice(quote.plan), most);
  }

  const question = {
    title: "Retry this job",
    content: () => [
      h("p.muted", "A new job starts from this one's checkpoint. What you leave empty stays as it was."),
      job.source?.ad_hoc &&
        h("p.muted", "It runs the same code. For fixed code, run gpubatch retry --latest in its folder."),
      h(
        "div.fields",
        fields.map((field) => form.field(field)),
      ),
      facts([
        ["This job", job.cost && hostAndPrice(job)],
        ["The retry", canPrice && newPrice()],
      ]),
      planWarnings(quote),
    ],
    get confirm() {
      return !canPrice || quote.current ? "Start the retry" : "Check the price";
    },
    tone: "primary",
    dismiss: "Close",
    /** Gives true to keep the dialog open. */
    async act() {
      if (canPrice && !quote.current) return quote.now().then(() => true);
      go(`/jobs/${(await post(`/jobs/${job.id}/retry`, request(), key)).id}`);
    },
    explain(problem) {
      question.problem = form.takeErrors(problem, fields);
    },
  };
  if (canPrice) quote.soon(0);
  return question;
}
