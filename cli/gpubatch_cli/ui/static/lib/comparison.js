// A group's jobs as columns that can be sorted and plotted. A column is {key, kind, title, values: id -> value}.

import { asText, flattened, isObject } from "./json.js";
import { isNotFinite, isNumber, numberOf } from "./numbers.js";
import { COUNTERS } from "./series.js";

const MOST_OF_A_KIND = 40;
const TEXT_ORDER = new Intl.Collator(undefined, { numeric: true });
const LOWER_IS_BETTER =
  /loss|err|perplexity|latency|cost|time|seconds|(?<![a-z])(ppl|nll|[wc]er|r?mse|mae|fid|ms)(?![a-z])/i;

function columnsOf(kind, jobs, entriesOf) {
  const byTitle = new Map();
  for (const job of jobs) {
    for (const [title, value] of entriesOf(job)) {
      if (value === null) continue;
      if (!byTitle.has(title)) byTitle.set(title, new Map());
      byTitle.get(title).set(job.id, value);
    }
  }
  return [...byTitle].map(([title, values]) => ({
    key: `${kind}.${title}`,
    kind,
    title,
    values,
    // A result with a stray "failed" among its numbers is still a measure. A param's "auto" is a choice of its own.
    numeric: [...values.values()][kind === "result" ? "some" : "every"](isNumber),
    distinct: new Set([...values.values()].map(asText)).size,
  }));
}

/** A job with no result.json, such as one that still runs, is ranked by its last metrics. */
export const usesMetrics = (job) => job.result === null && Object.keys(job.last_metrics ?? {}).length > 0;

/** Its last metrics are of a run that did not finish, so they don't compare with the others'. */
const stoppedShort = (job) => usesMetrics(job) && ["FAILED", "CANCELLED"].includes(job.status);

function resultsOf(job) {
  if (usesMetrics(job)) return Object.entries(job.last_metrics);
  return isObject(job.result) ? flattened(job.result) : [["result", job.result]];
}

/** Params that are the same in every job are set apart as `shared`. */
export function compare(jobs) {
  const given = [
    ...columnsOf("params", jobs, (job) => flattened(job.params)),
    ...columnsOf("job", jobs, (job) => [["input", job.input_uri?.replace(/^s3:\/\/[^/]+\//, "") ?? null]]),
  ];
  const isShared = (column) => jobs.length > 1 && column.distinct === 1 && column.values.size === jobs.length;
  const results = columnsOf("result", jobs, resultsOf);
  const params = given.filter((column) => !isShared(column));
  return {
    shared: given.filter(isShared),
    params: params.slice(0, MOST_OF_A_KIND),
    results: results.slice(0, MOST_OF_A_KIND),
    leftOut: Math.max(0, params.length - MOST_OF_A_KIND) + Math.max(0, results.length - MOST_OF_A_KIND),
  };
}

/** Numbers by their size, then other values as text. */
export function order(a, b) {
  if (isNumber(a) && isNumber(b)) return Math.sign(numberOf(a) - numberOf(b));
  return isNumber(b) - isNumber(a) || TEXT_ORDER.compare(asText(a), asText(b));
}

/** Whichever way it runs, numbers come first, then other values, then NaN and the like, then jobs with no value. */
export function sortedBy(jobs, { kind, values }, descending) {
  const tier = (value) => (isNumber(value) ? 0 : value === undefined ? 3 : isNotFinite(value) ? 2 : 1);
  const late = (job) => kind === "result" && stoppedShort(job);
  return jobs.toSorted((one, other) => {
    const [a, b] = [values.get(one.id), values.get(other.id)];
    return tier(a) - tier(b) || late(one) - late(other) || order(a, b) * (descending ? -1 : 1);
  });
}

/** The jobs, best first, by the result that the address names as `y`. Its name suggests which end is `best`. */
export function rank(jobs, results, { y, best }) {
  const measures = results.filter((column) => column.numeric);
  const telling = measures.find((column) => column.distinct > 1 && !COUNTERS.includes(column.title));
  const measure = measures.find((column) => column.key === y) ?? telling ?? measures[0];
  if (!measure) return { measures, ranked: jobs };
  const lowest = best ? best === "lowest" : LOWER_IS_BETTER.test(measure.title);
  const ranked = sortedBy(jobs, measure, !lowest);
  const hasBest = measure.distinct > 1 && !stoppedShort(ranked[0]);
  return { measures, measure, lowest, ranked, best: hasBest ? ranked[0] : undefined };
}
