// What a dry run answered.

import { h } from "../lib/dom.js";
import { dollars, gpusOf, hostOf, marketName, price, sizeOf } from "../lib/format.js";
import { facts } from "./basics.js";
import { bullets, notice } from "./notices.js";

/** A job's host and price, in one line. */
export const hostAndPrice = ({ placement, cost }) =>
  `${gpusOf(placement)} on ${hostOf(placement)} (${sizeOf(placement)}), ${price(cost.hourly_usd)} an hour`;

export const planWarnings = ({ plan }) =>
  plan?.warnings.length > 0 && notice("warn", { key: "warnings", role: "status" }, bullets(plan.warnings));

export function estimate({ plan, current }) {
  const { placement, fallback, cost, passed_over: passedOver, max_usd_after_moves: afterMoves } = plan;
  // A stack of an earlier release names only the fallback.
  const others = (plan.places ?? [fallback]).filter((one) => one && hostOf(one) !== hostOf(placement));
  const place = (one) => h("div", `${one.gpu ?? "CPU"} ${marketName(one.market)}, ${price(one.hourly_usd)}`);
  return h(
    "div",
    { class: current ? null : "stale" },
    h("p.rate", h("b", price(cost.hourly_usd)), h("span.muted", " an hour, estimated")),
    facts([
      ["GPU", gpusOf(placement)],
      ["Host", hostOf(placement)],
      ["Size", sizeOf(placement)],
      ["Fallback", others.length > 0 && others.map(place)],
      ["At most", [dollars(cost.max_usd), h("span.muted", " if every attempt runs to its timeout")]],
      ["After a move", afterMoves && `${dollars(afterMoves)} at most`],
    ]),
    passedOver.length > 0 &&
      h(
        "details.padded",
        h("summary", "Why this host"),
        bullets(passedOver.map((one) => `${hostOf(one)}, ${price(one.hourly_usd)}: ${one.reason}`)),
      ),
  );
}
