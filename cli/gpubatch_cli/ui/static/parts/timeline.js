// Where a job's time went, attempt by attempt, on one axis.

import { h } from "../lib/dom.js";
import { capitalised, clock, date, hostOf } from "../lib/format.js";
import { attemptRows, hasEnded } from "../lib/job.js";
import { card, phaseBar } from "./basics.js";

function outcome(job, attempt) {
  if (!attempt) return hasEnded(job) ? "Never started" : "Not started yet";
  const where = hostOf(attempt);
  if (attempt.interrupted) return `${where} · lost its host`;
  if (attempt.exit_code !== null) return `${where} · exit code ${attempt.exit_code}`;
  return attempt.reason ? `${where} · ${attempt.reason}` : where;
}

export function timeline(job) {
  const rows = attemptRows(job);
  const start = Date.parse(job.created_at);
  const span = Math.max(1, ...rows.flatMap((row) => row.phases.map((phase) => phase.to - start)));
  const phase = ({ name, from, to }) => ({
    label: capitalised(name),
    tone: name,
    from: from - start,
    to: to - start,
  });
  const row = ({ number, attempt, phases }) =>
    h(
      "div.attempt.phases",
      h("p", h("b", `Attempt ${number}`), " ", h("span.muted", outcome(job, attempt))),
      phaseBar(phases.map(phase), span),
    );
  const entry = ({ at, status, note }) =>
    h("li", h("time.muted", { title: date(at) }, clock(at)), h("b", capitalised(status)), h("span", note));
  return card(
    "Timeline",
    h("span.muted", `${clock(start)} to ${hasEnded(job) ? clock(start + span) : "now"}`),
    h(
      "div.padded",
      rows.map(row),
      h("details", h("summary", "History"), h("ol.history", job.history.map(entry))),
    ),
  );
}
