import { h } from "../lib/dom.js";
import {
  NOTHING,
  brief,
  dollars,
  duration,
  gpusOf,
  marketName,
  oneLine,
  ownerName,
  shortId,
} from "../lib/format.js";
import { commandLine, hasEnded, isStuck, sourceOf, timeRunning, timeWaiting } from "../lib/job.js";
import { groupLink, statusPill, table, timeAgo } from "./basics.js";
import { briefProgress } from "./job-progress.js";
import { labelLinks } from "./labels.js";

/** Why it waits or failed if that is known, else what sets it apart from its workload's other jobs. */
function detail(job) {
  const why = !isStuck(job) && job.status !== "CANCELLED" && (job.diagnosis?.summary ?? job.reason);
  const params = Object.entries(job.params).map(([name, value]) => `${name}=${brief(value)}`);
  const input = job.input_uri?.replace(/\/$/, "").split("/").at(-1);
  const command = job.source?.ad_hoc && commandLine(job.source.command);
  const text = (why || [command, input, ...params].filter(Boolean).join("  ")).slice(0, 300);
  return h("div.detail", { title: text, class: why && hasEnded(job) ? "error" : null }, oneLine(text));
}

const submitter = (job) =>
  job.submitted_by ?? (sourceOf(job) === "api" ? ownerName(job.owner) : sourceOf(job));

function timeTaken(job) {
  const progress = job.status === "RUNNING" && job.progress?.total && briefProgress(job.progress);
  if (job.started_at) return [duration(timeRunning(job)), progress && h("div.detail.optional", progress)];
  if (hasEnded(job)) return NOTHING;
  return [h("span.muted", duration(timeWaiting(job))), h("div.detail", "waiting")];
}

const COLUMNS = [
  { title: "Status", class: "status", cell: statusPill },
  {
    title: "Job",
    class: "name",
    cell: (job) => [
      h("a.row-link", { href: `/jobs/${job.id}` }, h("b", job.workload), " ", h("span.id", shortId(job.id))),
      detail(job),
      labelLinks(job, 3),
    ],
  },
  { title: "Group", class: "group optional", cell: (job) => job.group && groupLink(job.group) },
  {
    title: "GPU",
    class: "gpu optional",
    cell: ({ placement }) =>
      placement ? [gpusOf(placement), h("div.detail", marketName(placement.market))] : NOTHING,
  },
  {
    title: "Submitted",
    class: "when optional",
    cell: (job) => [timeAgo(job.created_at), h("div.detail", `by ${submitter(job)}`)],
  },
  { title: "Time", class: "time number", cell: timeTaken },
  {
    title: "Cost",
    class: "cost number optional",
    cell: (job) => (job.started_at ? dollars(job.cost.spent_usd) : NOTHING),
  },
];

export const jobTable = (label, jobs) =>
  h(
    "div.jobs",
    table(label, COLUMNS, jobs, (job) => job.id),
  );
