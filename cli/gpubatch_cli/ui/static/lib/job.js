// What follows from a job's fields.

import { ENDED, HEALTHY_CAUSES } from "../vocabulary.js";

export const hasEnded = (job) => ENDED.includes(job.status) || Boolean(job.finished_at);
export const isHealthy = (diagnosis) => HEALTHY_CAUSES.includes(diagnosis.cause);
/** What started the job. A stack from before `source` gives only `type`. */
export const sourceOf = ({ trigger }) => trigger.source || trigger.type;
/** Each as NAME=VALUE, which is how the form and the API's `label` filter take them. */
export const labelsOf = (job) => Object.entries(job.labels ?? {}).map((pair) => pair.join("="));
export const isStuck = (job) => !hasEnded(job) && Boolean(job.diagnosis) && !isHealthy(job.diagnosis);

/**
 * One row for each attempt, and one for a wait that has not become an attempt: {number, attempt, phases}.
 * A phase is {name, from, to}, in milliseconds. Only the history knows when a host began to start the job.
 */
export function attemptRows(job, now = Date.now()) {
  const end = job.finished_at ? Date.parse(job.finished_at) : now;
  const startings = job.history
    .filter((entry) => entry.status === "STARTING")
    .map((entry) => Date.parse(entry.at));
  const last = job.attempts.at(-1);
  const waitsAgain =
    job.status === "CANCELLED" ? last?.interrupted : !hasEnded(job) && job.status !== "RUNNING";
  const attempts = !last || waitsAgain ? [...job.attempts, null] : job.attempts;

  let from = Date.parse(job.created_at);
  return attempts.map((attempt, index) => {
    const to = Math.max(from, attempt?.stopped_at ? Date.parse(attempt.stopped_at) : end);
    const running = attempt?.started_at ? Math.min(to, Math.max(from, Date.parse(attempt.started_at))) : to;
    const starting = startings.find((at) => at >= from && at < running) ?? running;
    const phases = [
      { name: "waiting", from, to: starting },
      { name: "starting", from: starting, to: running },
      { name: "running", from: running, to },
    ];
    from = to;
    return { number: index + 1, attempt, phases: phases.filter((phase) => phase.to > phase.from) };
  });
}

function timeIn(job, ...names) {
  const phases = attemptRows(job).flatMap((row) => row.phases);
  return phases.reduce((sum, { name, from, to }) => sum + (names.includes(name) ? to - from : 0), 0);
}

export const timeRunning = (job) => timeIn(job, "running");
export const timeWaiting = (job) => timeIn(job, "waiting", "starting");

/** A command as a shell would take it. */
export const commandLine = (words) =>
  words
    .map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`))
    .join(" ");
