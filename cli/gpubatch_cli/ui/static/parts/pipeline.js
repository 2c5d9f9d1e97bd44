// The pipeline that a job is a step of: a column for each link of the chain, with each step's state, time and cost.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, dollars, duration } from "../lib/format.js";
import { hasEnded, timeRunning, timeWaiting } from "../lib/job.js";
import { poll } from "../lib/polling.js";
import { card, statusPill } from "./basics.js";

const MOST_JOBS = 100;

/** Whether a job may belong to a chain. The retry of a first job may, and only its pipeline can tell. */
export const mayBeChained = (job) =>
  job.follows || job.followed_by?.length > 0 || job.retry_of || job.retried_by;

/** A success names its next jobs a moment before they exist. */
function goesOn({ jobs, cursor }) {
  const ids = new Set(jobs.map((job) => job.id));
  return jobs.some((job) => !hasEnded(job) || (!cursor && job.followed_by.some((id) => !ids.has(id))));
}

/** `current()` gives the job on the screen, once it has been read. */
export function jobPipeline(current) {
  const listing = poll(
    async () => {
      const job = current();
      if (!job?.pipeline || !mayBeChained(job)) return null;
      return get("/jobs", { pipeline: job.id, limit: MOST_JOBS });
    },
    (page) => (page && goesOn(page) ? 5 : null),
  );
  const view = (job) => listing.data && pipelineCard(job, listing.data);
  return { view, refresh: () => listing.refresh() };
}

function pipelineCard(shown, page) {
  const jobs = page.jobs.map((job) => (job.id === shown.id ? shown : job)).reverse();
  if (!jobs.some((job) => job.follows)) return null;
  const ids = new Set(jobs.map((job) => job.id));
  const following = (id) =>
    jobs
      .filter((job) => (ids.has(job.follows) ? job.follows : null) === id)
      .sort((one, other) => one.workload.localeCompare(other.workload));
  const branches = (id) => {
    const next = following(id);
    const branch = (job) => h("li", { key: job.id }, step(job, job.id === shown.id), branches(job.id));
    return next.length > 0 && h("ol", next.map(branch));
  };
  const spent = jobs.reduce((sum, job) => sum + (job.cost?.spent_usd ?? 0), 0);
  return card(
    "Pipeline",
    h("span.muted", `${page.cursor ? "The latest " : ""}${counted(jobs.length, "job")}, ${dollars(spent)}`),
    h("div.pipeline", branches(null)),
  );
}

function step(job, isShown) {
  const time = job.started_at
    ? `ran ${duration(timeRunning(job))}`
    : hasEnded(job)
      ? "never ran"
      : `waited ${duration(timeWaiting(job))}`;
  return h(
    "a.step",
    { href: `/jobs/${job.id}`, "aria-current": isShown ? "page" : null },
    h("b", { title: job.workload }, job.workload, job.retry_of && h("span.muted", " (retry)")),
    statusPill(job),
    h("span.muted", [time, job.started_at && dollars(job.cost.spent_usd)].filter(Boolean).join(" · ")),
  );
}
