// All jobs, newest first, under those that are stuck.

import { get, getAll } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { hasEnded, isStuck } from "../lib/job.js";
import { poll } from "../lib/polling.js";
import { here, query } from "../lib/router.js";
import { command, empty, heading, loading } from "../parts/basics.js";
import { icon } from "../parts/icons.js";
import { chosenFilters, filterBar } from "../parts/job-filters.js";
import { jobTable } from "../parts/job-table.js";
import { stuckCards } from "../parts/stuck.js";
import { ENDED, STATUSES } from "../vocabulary.js";

const PAGE = 50;
const WAITING = STATUSES.filter((status) => status !== "RUNNING" && !ENDED.includes(status));
const WAITING_PAGES = 10;
const WATCHDOG_MS = 60_000; // diagnoses change no faster
const RECENT_PAGES = 10;

// The filters offer every value seen so far, and keep them while a filtered list loads.
const seen = { workload: new Set(), group: new Set(), owner: new Set() };
let recentRead = false;

function note(jobs) {
  for (const job of jobs) for (const name in seen) if (job[name]) seen[name].add(job[name]);
}

/** The API has no list of groups or owners, so they are gathered from recent jobs, once, in the background. */
async function readRecent() {
  recentRead = true;
  try {
    note((await getAll("/jobs", "jobs", { limit: 100 }, RECENT_PAGES)).items);
    redraw();
  } catch {
    recentRead = false; // the list's own call reports what is wrong
  }
}

export function jobsScreen() {
  const { workload, status, group, owner, label, pipeline, cursor } = query();
  const filters = { workload, status, group, owner, label, pipeline };
  const isFiltered = Object.values(filters).flat().some(Boolean);
  const bar = filterBar(filters, seen);
  let waiting = { at: 0, jobs: [], more: false };

  /** A stuck job may be far older than the first page. */
  async function findWaiting() {
    const statuses = WAITING.filter((one) => !status || one === status);
    const found = await Promise.all(
      statuses.map((one) => getAll("/jobs", "jobs", { ...filters, status: one, limit: 100 }, WAITING_PAGES)),
    );
    return { at: Date.now(), jobs: found.flatMap((one) => one.items), more: found.some((one) => one.more) };
  }

  async function load(asked) {
    const page = await get("/jobs", { ...filters, cursor, limit: PAGE });
    const searches = page.cursor && !cursor;
    if (searches && (asked || Date.now() - waiting.at >= WATCHDOG_MS)) waiting = await findWaiting();
    if ((page.cursor || cursor || isFiltered) && (asked || !recentRead)) readRecent();
    const latest = new Map([...(searches ? waiting.jobs : []), ...page.jobs].map((job) => [job.id, job]));
    note(latest.values());
    return { ...page, stuck: [...latest.values()].filter(isStuck) };
  }

  const list = poll(load, (page) => (page.jobs.every(hasEnded) ? 20 : 5));
  if (!seen.workload.size) {
    poll(async () => (await get("/workloads")).workloads.forEach((one) => seen.workload.add(one.name)));
  }

  function content({ jobs, stuck, cursor: older }) {
    if (!jobs.length && !cursor && !older) return isFiltered ? noMatch() : noJobs();
    const others = jobs.filter((job) => !isStuck(job));
    return [
      stuckCards(stuck),
      waiting.more &&
        h("p.muted", "Too many jobs wait to look at them all. Filter to find older stuck ones."),
      others.length > 0 && h("section.card", jobTable("Jobs", others)),
      h(
        "div.pager",
        cursor && h("a.button", { href: here({ cursor: null }) }, icon("left"), "Newest"),
        older && h("a.button", { href: here({ cursor: older }) }, "Older", icon("right")),
      ),
    ];
  }

  return {
    ticks: true,
    title: () => (list.data?.stuck.length ? `Jobs (${list.data.stuck.length} stuck)` : "Jobs"),
    view: () => [
      heading("Jobs", null, bar()),
      chosenFilters(filters),
      list.data ? content(list.data) : loading(),
    ],
  };
}

const noMatch = () =>
  empty("No job matches these filters", h("a.button", { href: "/" }, "Clear the filters"));

const noJobs = () =>
  empty(
    "No jobs yet",
    h("p", "Jobs appear here as they start, from this page, the command line, an upload or a schedule."),
    command("gpubatch run --gpu T4 -- python train.py"),
  );
