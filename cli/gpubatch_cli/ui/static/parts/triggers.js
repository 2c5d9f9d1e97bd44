// What starts a workload's jobs, and when it next will.

import { h } from "../lib/dom.js";
import { bytes, counted, date, duration } from "../lib/format.js";
import { meter, pill, workloadLink } from "./basics.js";

const isBatch = (trigger) => trigger.upload?.batch;
export const hasBatches = (workload) => workload.triggers.some(isBatch);

const fromNow = (at) => `in ${duration(Date.parse(at) - Date.now())}`;
const row = (kind, what, next) => h("li", h("b", kind), h("div", what), h("div", next));

function uploadRow({ bucket, prefix, suffix, marker, exclude, batch }, batches) {
  const endings = marker ? [`/${marker}`] : suffix;
  const ending = endings.length > 1 ? `{${endings.join(",")}}` : (endings[0] ?? "");
  const rule = batch
    ? `A job for ${counted(batch.files, "file")} or ${batch.size}, or ${batch.wait} after the first.`
    : `A job for each ${marker ? "folder" : "file"}.`;
  return row(
    batch ? "Batch" : "Upload",
    [
      h("code", `${bucket ? `s3://${bucket}/` : ""}${prefix}*${ending}`),
      !bucket && h("span.muted", " in the stack's bucket"),
      h("p.muted", rule, exclude?.length > 0 && ` Not ${exclude.join(", ")}.`),
    ],
    batch && !batches.length && h("span.muted", "No file waits."),
  );
}

function waitingRow({ input_uri: uri, files, size, more, starts_by: by, starts_at_files: full }) {
  const isDue = full === null || Date.parse(by) <= Date.now();
  return row(
    "Waiting",
    [h("p", `${more ? "Over " : ""}${counted(files, "file")}, ${bytes(size)}`), h("code.muted", uri)],
    h(
      "div.progress",
      h(
        "span",
        { title: date(by) },
        isDue ? "Starts within a minute" : `Starts ${fromNow(by)}, or at ${counted(full, "file")}`,
      ),
      full !== null && meter(["accent", Math.min(1, files / full)]),
    ),
  );
}

function nextFirings({ enabled }, firings) {
  if (!enabled) return pill("quiet", "dash", "Paused");
  if (!firings) return h("span.muted", "Counted from when it was first applied.");
  if (!firings.length) return h("span.muted", "It will not fire again.");
  return firings.map(({ at, text }, index) =>
    h(
      "p",
      { class: index ? "muted" : null },
      h("time", { datetime: at, title: `${date(at)} on your clock` }, text),
      !index && [" ", h("span.muted.countdown", fromNow(at))],
    ),
  );
}

function triggerRow({ upload, schedule, after, firings }, batches) {
  if (upload) return uploadRow(upload, batches);
  if (schedule) {
    const what = [h("code", schedule.cron), h("p.muted", schedule.timezone)];
    return row("Schedule", what, nextFirings(schedule, firings));
  }
  if (!after) return row("Other", h("span.muted", "A kind that a later release added."));
  const rule = "A job each time one of its jobs succeeds, with that job's outputs as the input.";
  return row("After", [workloadLink(after.workload), h("p.muted", rule)]);
}

/** Files that wait are listed right under the batch triggers. */
export function triggerList({ triggers, batches }) {
  const rows = triggers.map((trigger) => triggerRow(trigger, batches));
  const place = triggers.findLastIndex(isBatch) + 1;
  return h("ul.triggers", rows.toSpliced(place, 0, batches.map(waitingRow)));
}
