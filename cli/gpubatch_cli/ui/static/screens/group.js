// A group: how far it is, and its jobs' params and results side by side.

import { get, getAll } from "../lib/api.js";
import { compare, rank, sortedBy, usesMetrics } from "../lib/comparison.js";
import { h } from "../lib/dom.js";
import { NOTHING, brief, capitalised, counted, dollars, duration, shortId } from "../lib/format.js";
import { hasEnded, isStuck, timeRunning } from "../lib/job.js";
import { poll } from "../lib/polling.js";
import { query, remember } from "../lib/router.js";
import {
  card,
  heading,
  jobLink,
  legendItem,
  loading,
  meter,
  pill,
  statusPill,
  table,
  toneOf,
} from "../parts/basics.js";
import { groupCurves } from "../parts/curves.js";
import { icon } from "../parts/icons.js";
import { scatter } from "../parts/scatter.js";
import { stuckCards } from "../parts/stuck.js";
import { ENDED } from "../vocabulary.js";

const MOST_PAGES = 20;
const PAGE = 100;

export function groupScreen(name) {
  async function load() {
    const summary = await get(`/groups/${name}`);
    const { items, more } = await getAll("/jobs", "jobs", { group: summary.name, limit: PAGE }, MOST_PAGES);
    const superseded = new Set(summary.superseded);
    // One job stands for itself and its retries, as in the summary. Oldest first, so that new rows move none.
    const jobs = items.filter((job) => !superseded.has(job.id)).reverse();
    return { summary, jobs, more, columns: compare(jobs) };
  }
  // A large group takes more calls to read, so it is read less often.
  const period = ({ jobs }) => (jobs.every(hasEnded) ? 60 : 10) * Math.max(1, Math.ceil(jobs.length / PAGE));
  const group = poll(load, period);
  const curves = groupCurves();

  return {
    title: () => group.data?.summary.name ?? "Group",
    view: () => (group.data ? page(group.data, curves) : loading()),
  };
}

function page({ summary, jobs, more, columns }, curves) {
  const ranking = rank(jobs, columns.results, query());
  const withCurves = curves.choose(ranking.ranked);
  const shared = columns.shared.map(
    ({ title, values }) => `${title}=${brief(values.get(jobs[0].id)).slice(0, 60)}`,
  );
  return [
    heading(
      summary.name,
      `A group of ${counted(summary.total, "job")} · estimated cost ${dollars(summary.spent_usd)}`,
      h("a.button", { href: `/?group=${encodeURIComponent(summary.name)}` }, "Show in Jobs"),
    ),
    progress(summary),
    stuckCards(jobs.filter(isStuck)),
    scatter(jobs, columns, ranking),
    curves.view(withCurves, ranking.measure?.title, (job) => nameOf(job, columns.params)),
    card(
      "Params and results",
      shared.length > 0 && h("span.muted", "In every job: ", h("code", shared.join(" "))),
      comparison(jobs, columns, ranking.best, withCurves.length > 0 && curves.checkbox),
    ),
    jobs.some(usesMetrics) &&
      h("p.muted", h("i", "In italics"), ": the last metrics of a job with no result.json."),
    more && h("p.muted", `Only the newest ${counted(jobs.length, "job")} are shown.`),
    columns.leftOut > 0 && h("p.muted", `Left out: ${counted(columns.leftOut, "more column")}.`),
  ];
}

/** Its id, and the first params that set it apart. */
function nameOf({ id }, params) {
  const own = params.filter(({ values }) => values.has(id)).slice(0, 2);
  return [
    shortId(id),
    ...own.map(({ title, values }) => `${title}=${brief(values.get(id))}`.slice(0, 30)),
  ].join(" ");
}

function progress({ counts, total }) {
  const parts = Object.entries(counts).reverse();
  const tone = (status) => (ENDED.includes(status) || status === "RUNNING" ? toneOf(status) : "pending");
  const key = ([status, count]) => legendItem(tone(status), capitalised(status), count);
  return h(
    "div.progress",
    meter(...parts.map(([status, count]) => [tone(status), count / total])),
    h("ul.legend", parts.map(key)),
  );
}

function comparison(jobs, { params, results }, best, checkbox) {
  const own = (key, title, valueOf, more) => {
    const values = new Map(jobs.map((job) => [job.id, valueOf(job)]).filter(([, value]) => value !== null));
    return { key, title, values, ...more };
  };
  const columns = [
    own("id", "Job", (job) => job.id, {
      cell: (job) => [jobLink(job.id), job === best && [" ", pill("good", "check", "Best")]],
    }),
    own("status", "Status", (job) => job.status, { cell: statusPill }),
    ...params,
    ...results,
    own("time", "Time", (job) => job.started_at && timeRunning(job), {
      numeric: true,
      wording: duration,
    }),
    own("cost", "Cost", (job) => job.started_at && job.cost.spent_usd, { numeric: true, wording: dollars }),
  ];
  const { sort = "" } = query();
  const descending = sort.startsWith("-");
  const sorted = columns.find((column) => column.key === sort.replace(/^-/, ""));

  function shown(column) {
    const { key, kind, title, values, numeric, wording = brief } = column;
    const active = column === sorted;
    const text = (job) => (values.has(job.id) ? wording(values.get(job.id)).slice(0, 200) : NOTHING);
    return {
      class: [numeric && "number", kind === "result" && "result"].filter(Boolean).join(" "),
      sort: active ? (descending ? "descending" : "ascending") : null,
      header: h(
        "button.sort",
        { onclick: () => remember({ sort: active && !descending ? `-${key}` : key }) },
        title,
        icon(active && descending ? "down" : "up"),
      ),
      cell: column.cell ?? ((job) => (kind === "result" && usesMetrics(job) ? h("i", text(job)) : text(job))),
    };
  }
  const ticks = checkbox ? [{ title: "Curve", class: "tick", cell: checkbox }] : [];
  const rows = sorted ? sortedBy(jobs, sorted, descending) : jobs;
  return h(
    "div.comparison",
    table("Params and results", [...columns.map(shown), ...ticks], rows, (job) => job.id),
  );
}
