// One job.

import { get, withQuery } from "../lib/api.js";
import { h } from "../lib/dom.js";
import {
  NOTHING,
  bytes,
  capitalised,
  counted,
  date,
  dollars,
  duration,
  gpusOf,
  hostOf,
  ownerName,
  price,
  shortId,
  sizeOf,
} from "../lib/format.js";
import { commandLine, hasEnded, isHealthy, sourceOf, timeRunning, timeWaiting } from "../lib/job.js";
import { asText, flattened, isObject } from "../lib/json.js";
import { poll } from "../lib/polling.js";
import {
  card,
  command,
  copyButton,
  facts,
  figures,
  groupLink,
  heading,
  jobLink,
  loading,
  statusPill,
} from "../parts/basics.js";
import { jobActions } from "../parts/job-actions.js";
import { jobProgress } from "../parts/job-progress.js";
import { labelLinks } from "../parts/labels.js";
import { jobLog } from "../parts/logs.js";
import { jobMetrics } from "../parts/metrics.js";
import { bullets, diagnosisText, notice } from "../parts/notices.js";
import { jobPipeline, mayBeChained } from "../parts/pipeline.js";
import { timeSpent } from "../parts/time-spent.js";
import { timeline } from "../parts/timeline.js";

const MOST_FACTS = 30;
const LINK_SECONDS = 600; // links to outputs expire, so they are fetched again
const TRIGGERS = { api: "API", upload: "Upload", schedule: "Schedule", after: "After another job" };

export function jobScreen(id) {
  let latest;

  /** The log, the metrics and the outputs are polled only while the job runs, so a change of status must refresh them. */
  function learn(news) {
    const changed = news.status !== latest?.status;
    latest = news;
    if (changed) for (const part of [log, metrics, outputs, pipeline]) part.refresh();
    return news;
  }

  const job = poll(
    () => get(`/jobs/${id}`).then(learn),
    (one) => (!hasEnded(one) ? 5 : one.webhook?.state === "pending" ? 15 : null),
    { eager: true },
  );
  const log = jobLog(() => latest);
  const metrics = jobMetrics(() => latest);
  const pipeline = jobPipeline(() => latest);
  const outputs = poll(
    async () => latest?.started_at && get(`/jobs/${latest.id}/outputs`),
    (page) => page && (hasEnded(latest) ? LINK_SECONDS : 60),
  );
  const actions = jobActions((cancelled) => job.accept(learn(cancelled)));

  const page = (one) => [
    heading(
      [one.workload, statusPill(one)],
      [h("span.id", one.id), copyButton(one.id, "Copy the id")],
      actions(one),
    ),
    logLeads(one) ? h("div.failure", explanation(one), log.view(one)) : explanation(one),
    one.warnings.length > 0 && notice("warn", { key: "warnings" }, bullets(one.warnings)),
    one.cost && summary(one),
    jobProgress(one),
    pipeline.view(one),
    h(
      "div.columns",
      h(
        "div.stacked",
        metrics.own(),
        one.started_at && !logLeads(one) && log.view(one),
        metrics.resources(one),
        timeline(one),
        timeSpent(one),
      ),
      h(
        "div.stacked",
        one.result !== null && valueCard("Result", one.result),
        Object.keys(one.params).length > 0 && valueCard("Params", one.params),
        one.started_at && outputsCard(one, outputs.data),
        one.source && sourceCard(one),
        details(one),
      ),
    ),
  ];

  return {
    ticks: true,
    title: () => (job.data ? `${job.data.workload} ${shortId(job.data.id)}` : "Job"),
    view: () => (job.data ? page(job.data) : loading()),
  };
}

/** The end of a failed job's log is what its owner came to see. */
const logLeads = (job) => job.status === "FAILED" && job.started_at;

function explanation(job) {
  const { diagnosis, reason, status } = job;
  const tone = hasEnded(job) ? "bad" : diagnosis && !isHealthy(diagnosis) ? "warn" : "busy";
  if (diagnosis) return notice(tone, {}, diagnosisText(diagnosis));
  return reason && status !== "CANCELLED" && notice(tone, {}, h("h2", reason));
}

function summary(job) {
  const { placement, cost, attempts } = job;
  const saved =
    cost.saved_usd >= 0.005
      ? `${dollars(cost.saved_usd)} saved by Spot`
      : `${price(cost.hourly_usd)} an hour`;
  return figures(
    ["GPU", gpusOf(placement), hostOf(placement)],
    ["Waited", duration(timeWaiting(job)), "for a host and image"],
    [
      "Ran",
      job.started_at ? duration(timeRunning(job)) : NOTHING,
      attempts.length > 0 && counted(attempts.length, "attempt"),
    ],
    [
      "Estimated cost",
      dollars(cost.spent_usd),
      hasEnded(job) ? saved : `${saved}, ${dollars(cost.max_usd)} at most`,
    ],
  );
}

function valueCard(title, value) {
  const json = JSON.stringify(value, null, 2);
  const entries = isObject(value) ? flattened(value).map(([name, one]) => [name, asText(one) || '""']) : [];
  const fits =
    entries.length > 0 && entries.length <= MOST_FACTS && entries.every(([, text]) => text.length < 200);
  return card(
    title,
    copyButton(json, `Copy the ${title.toLowerCase()} as JSON`),
    fits ? h("div.values", facts(entries)) : h("pre.json", { tabindex: 0 }, json),
  );
}

function outputsCard(job, page) {
  const files = page?.outputs ?? [];
  const file = ({ path, size, url }) =>
    h(
      "li",
      { key: path },
      h("a", { href: /^https?:/.test(url) ? url : null, target: "_blank", rel: "noreferrer" }, path),
      h("span.muted", bytes(size)),
    );
  const nothing = !page ? "Reading…" : hasEnded(job) ? "It wrote none." : "None saved yet.";
  return card(
    "Outputs",
    files.length > 0 && h("span.muted", `${page.cursor ? "The first " : ""}${counted(files.length, "file")}`),
    files.length
      ? [h("ul.files", files.map(file)), h("div.padded", command(`gpubatch download ${shortId(job.id)}`))]
      : h("p.padded.muted", nothing),
  );
}

const code = (text, shown = text) => text && h("code", { title: text }, shown);

function sourceCard({ id, source }) {
  return card(
    "Source",
    null,
    facts([
      ["Command", code(commandLine(source.command).slice(0, 2000))],
      ["Image", code(source.image)],
      ["Digest", code(source.image_digest, source.image_digest?.slice(0, 19))],
      ["Code", code(source.code_sha256, `sha256:${source.code_sha256?.slice(0, 12)}`)],
      [
        "Commit",
        source.git_commit && [
          code(source.git_commit, source.git_commit.slice(0, 12)),
          source.git_dirty && " with uncommitted changes",
        ],
      ],
    ]),
    source.code_sha256 && h("div.padded", command(`gpubatch download ${shortId(id)} --code`)),
  );
}

const delivery = ({ state, attempts, error }) => [
  capitalised(state),
  attempts > 0 && `, ${counted(attempts, "attempt")}`,
  state !== "delivered" && error && h("p.error", error),
];

function details(job) {
  const { trigger, placement } = job;
  const filtered = (name, text) =>
    h("a", { href: withQuery("/", { [name]: job[name] }), title: job[name] }, text);
  return card(
    "Details",
    null,
    facts([
      ["Workload", [filtered("workload", job.workload), job.revision && `, revision ${job.revision}`]],
      ["Group", job.group && groupLink(job.group)],
      ["Labels", labelLinks(job)],
      ["Person", job.submitted_by !== ownerName(job.owner) && job.submitted_by],
      [
        "Pipeline",
        job.pipeline && mayBeChained(job) && filtered("pipeline", h("span.id", shortId(job.pipeline))),
      ],
      ["Owner", filtered("owner", ownerName(job.owner))],
      [
        "Trigger",
        [TRIGGERS[sourceOf(job)] ?? sourceOf(job), trigger.schedule && [" ", code(trigger.schedule)]],
      ],
      ["Submitted", date(job.created_at)],
      ["Finished", job.finished_at && date(job.finished_at)],
      ["Webhook", job.webhook && delivery(job.webhook)],
      ["Size", placement && sizeOf(placement)],
      ["Depends on", job.depends_on.length > 0 && job.depends_on.map((id) => [jobLink(id), " "])],
      ["Retry of", job.retry_of && jobLink(job.retry_of)],
      ["Retried as", job.retried_by && jobLink(job.retried_by)],
      ["Resumes from", job.resume_from && jobLink(job.resume_from)],
      ["Input", code(job.input_uri)],
      ...Object.entries(job.inputs ?? {}).map(([name, uri]) => [`Input ${name}`, code(uri)]),
      ["Output", code(job.output_uri)],
      ["Batch job", code(job.batch_job_id)],
    ]),
  );
}
