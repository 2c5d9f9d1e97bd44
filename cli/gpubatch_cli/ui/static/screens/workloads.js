// The workloads: what starts their jobs, what waits for a batch, and how each has changed.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, ownerName } from "../lib/format.js";
import { commandLine } from "../lib/job.js";
import { poll } from "../lib/polling.js";
import {
  card,
  command,
  empty,
  facts,
  heading,
  loading,
  pill,
  timeAgo,
  workloadLink,
} from "../parts/basics.js";
import { bullets, notice, withCode } from "../parts/notices.js";
import { hasBatches, triggerList } from "../parts/triggers.js";

export const noWorkloads = () =>
  empty(
    "No workloads yet",
    h("p", "A workload says what may run: an image, a command and its params. In your code's folder:"),
    command("gpubatch init\ngpubatch apply workload.yaml"),
  );

/** Each workload that `isWanted`, with the batches that wait for it. */
function pollWorkloads(isWanted) {
  async function withBatches(workload) {
    const waiting = hasBatches(workload) ? await get(`/workloads/${workload.name}/waiting`) : {};
    return { ...workload, batches: waiting.batches ?? [] };
  }
  return poll(
    async () => Promise.all((await get("/page/workloads")).workloads.filter(isWanted).map(withBatches)),
    () => 60,
  );
}

const links = ({ name }) => [
  h("a.button", { href: `/?workload=${name}` }, "Jobs"),
  h("a.button", { href: `/submit?workload=${name}` }, "Run it"),
];

function hardware({ gpu: { count, models, memory }, market }) {
  const kind = `${models.join(" or ") || "any GPU"}${memory ? ` with ${memory}` : ""}`;
  return `${count ? `${count} × ${kind}` : "CPU"}, ${market}`;
}

const summary = (workload) =>
  h(
    "section.card.workload",
    { key: workload.name, "aria-label": workload.name },
    h(
      "header",
      h(
        "div",
        h("h2", workloadLink(workload.name)),
        workload.description && h("p", withCode(workload.description)),
        h("p.muted", `${hardware(workload)} · revision ${workload.revision}, `, timeAgo(workload.applied_at)),
      ),
      h("div.actions", links(workload)),
    ),
    workload.triggers.length > 0 && triggerList(workload),
  );

export function workloadsScreen() {
  const listing = pollWorkloads(() => true);
  const page = (all) => (all.length ? all.map(summary) : noWorkloads());
  return {
    ticks: true,
    title: () => "Workloads",
    view: () => [
      heading("Workloads", listing.data?.length > 0 && counted(listing.data.length, "workload")),
      listing.data ? page(listing.data) : loading(),
    ],
  };
}

function changes(list) {
  if (!list?.length) return h("p.muted", list ? "The same fields, applied again." : "The first.");
  const change = ({ field, was, now }) =>
    h("div", h("dt", field), h("dd", was !== null && h("del", was), now !== null && h("ins", now)));
  return h("dl.changes", list.map(change));
}

function revision(one, isCurrent) {
  const origin = [
    one.restored_from && `a rollback to ${one.restored_from}`,
    one.git_commit && `from ${one.git_commit.slice(0, 8)}${one.git_dirty ? " with changes" : ""}`,
  ].filter(Boolean);
  return h(
    "li",
    { key: one.revision },
    h(
      "div.actions",
      h("b", `Revision ${one.revision}`),
      isCurrent && pill("good", "check", "Current"),
      h("span.muted", timeAgo(one.applied_at), [` by ${ownerName(one.applied_by)}`, ...origin].join(", ")),
    ),
    changes(one.changes),
  );
}

const revisions = (workload, { revisions: all, more }) =>
  card(
    "Revisions",
    more && h("span.muted", `The latest ${all.length}`),
    h(
      "ol.revisions",
      all.map((one) => revision(one, one.revision === workload.revision)),
    ),
    all.length > 1 &&
      h("div.padded.advice", h("p.muted", "To go back one:"), command(`gpubatch rollback ${workload.name}`)),
  );

const definition = (workload) =>
  card(
    "What it runs",
    null,
    facts([
      ["Image", h("code", workload.image)],
      ["Command", h("code.script", commandLine(workload.command))],
      ["Host", hardware(workload)],
      ["Timeout", workload.timeout],
      ["Stop if idle", workload.stop_if_idle],
      ["Params", Object.keys(workload.params).join(", ")],
      ["Metrics", Object.keys(workload.metrics ?? {}).join(", ")],
    ]),
  );

export function workloadScreen(name) {
  const listing = pollWorkloads((one) => one.name === name);
  const history = poll(
    () =>
      get(`/page/workloads/${name}/revisions`).catch((error) => {
        if (error.status !== 404) throw error;
        return null; // There is no such workload, which the screen says, or the stack keeps no revisions yet.
      }),
    () => 60,
  );
  const byHand = h("p.padded.muted", "None. Its jobs start only when they are submitted.");
  const page = (workload) => [
    heading(
      workload.name,
      workload.description && h("span", withCode(workload.description)),
      links(workload),
    ),
    workload.warnings.length > 0 && notice("warn", {}, bullets(workload.warnings)),
    h(
      "div.columns",
      h(
        "div.stacked",
        card("Triggers", null, workload.triggers.length ? triggerList(workload) : byHand),
        history.data === undefined ? loading() : history.data && revisions(workload, history.data),
      ),
      h("div.stacked", definition(workload)),
    ),
  ];
  const missing = () => empty("There is no such workload", h("a", { href: "/workloads" }, "See them all"));
  return {
    ticks: true,
    title: () => name,
    view: () => (listing.data ? (listing.data.map(page)[0] ?? missing()) : loading()),
  };
}
