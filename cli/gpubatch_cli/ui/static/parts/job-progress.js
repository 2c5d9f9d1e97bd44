// How far a job is, with the time left and what it will have cost.

import { h } from "../lib/dom.js";
import { brief, dollars, duration } from "../lib/format.js";
import { numberOf } from "../lib/numbers.js";
import { meter } from "./basics.js";

const shareDone = ({ done, total }) => Math.min(1, numberOf(done) / numberOf(total)) || 0;
const amount = (value) =>
  Number.isSafeInteger(numberOf(value)) ? numberOf(value).toLocaleString("en-US") : brief(value);
const timeLeft = ({ eta_seconds: seconds }) => seconds != null && duration(numberOf(seconds) * 1000);

/** Rounded down, so that 100% means done. */
const percentDone = (progress) => `${Math.floor(100 * shareDone(progress) + 1e-9)}%`;

export const briefProgress = (progress) =>
  [percentDone(progress), timeLeft(progress) && `${timeLeft(progress)} left`].filter(Boolean).join(", ");

export function jobProgress({ progress, status }) {
  if (!progress?.total || status === "SUCCEEDED") return null;
  const { done, total, projected_usd: projected } = progress;
  const outlook = [
    timeLeft(progress) && h("li", "About ", h("b", timeLeft(progress)), " left"),
    projected != null && h("li", "About ", h("b", dollars(numberOf(projected))), " in all"),
  ];
  return h(
    "section.card.padded.progress",
    { "aria-label": "Progress" },
    h(
      "div.between",
      h("p", h("b", percentDone(progress)), " ", h("span.muted", `${amount(done)} of ${amount(total)} done`)),
      h("ul.legend", outlook),
    ),
    meter([status === "RUNNING" ? "busy" : "pending", shareDone(progress)]),
  );
}
