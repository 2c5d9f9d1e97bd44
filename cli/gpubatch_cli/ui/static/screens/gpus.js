// Each GPU model's price, zones and quotas, and whether a job could start on it.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { NOTHING, counted, price } from "../lib/format.js";
import { poll } from "../lib/polling.js";
import { card, heading, loading, meter, pill, table } from "../parts/basics.js";
import { bullets, fixText, notice } from "../parts/notices.js";

function quota({ name, code, vcpus, in_use: used }, needed) {
  if (vcpus === null) return h("span.muted", "Not checked");
  const full = vcpus - (used ?? 0) < needed;
  return h(
    "div.quota",
    { title: `${name} (${code})` },
    h("span", { class: full ? "error" : null }, `${used ?? "?"} of ${counted(vcpus, "vCPU")}`),
    meter([full ? "bad" : "accent", Math.min(1, (used ?? 0) / (vcpus || 1))]),
  );
}

function verdict({ can_start: canStart, enabled, why }) {
  if (canStart) return pill("good", "check", why.replace(/\.$/, ""));
  const no = enabled ? pill("warn", "alert", "Blocked") : pill("quiet", "dash", "Off");
  return [canStart === null ? pill("quiet", "clock", "Not known") : no, h("div.why.muted", why)];
}

function spot({ spot_usd: usd, on_demand_usd: full }) {
  return usd === null ? NOTHING : [price(usd), h("div.detail", `${Math.round(100 * (1 - usd / full))}% off`)];
}

/** Models share quotas, so one fix often serves several. */
function fixes(gpus) {
  const byFix = Map.groupBy(
    gpus.filter((offer) => offer.fix),
    (offer) => offer.fix,
  );
  const remedy = ([fix, offers]) =>
    h("div.padded.advice", h("h3", offers.map((offer) => offer.model).join(", ")), fixText(fix));
  return byFix.size > 0 && card("To use more of them", null, [...byFix].map(remedy));
}

const COLUMNS = [
  { title: "GPU", cell: (offer) => [h("b", offer.model), h("div.detail", `${offer.memory_gb} GB`)] },
  {
    title: "Smallest host",
    cell: (offer) => [
      offer.instance_type,
      h("div.detail", `${counted(offer.gpu_count, "GPU")}, ${counted(offer.needs_vcpus, "vCPU")}`),
    ],
  },
  { title: "Spot", class: "number", cell: spot },
  { title: "On-Demand", class: "number", cell: (offer) => price(offer.on_demand_usd) },
  {
    title: "Zones",
    class: "number zones",
    cell: ({ zones }) => (zones ? h("span", { title: zones.join(", ") }, zones.length) : NOTHING),
  },
  { title: "Spot quota", cell: (offer) => quota(offer.spot_quota, offer.needs_vcpus) },
  { title: "On-Demand quota", cell: (offer) => quota(offer.on_demand_quota, offer.needs_vcpus) },
  { title: "Can start", class: "verdict", cell: verdict },
];

export function gpusScreen() {
  const listing = poll(
    () => get("/gpus"),
    () => 300,
  );
  const page = ({ gpus, not_checked: notChecked }) => [
    notChecked.length > 0 && notice("warn", {}, h("h2", "Not checked"), bullets(notChecked)),
    h(
      "section.card.gpus",
      table("GPUs", COLUMNS, gpus, (offer) => offer.model),
    ),
    fixes(gpus),
    h(
      "p.muted",
      "Ready means that your account allows it. AWS does not say in advance whether it has a host to spare.",
    ),
  ];
  return {
    title: () => "GPUs",
    view: () => [
      heading(
        "GPUs",
        `Prices are for one host for an hour${listing.data ? `, in ${listing.data.region}` : ""}.`,
      ),
      listing.data ? page(listing.data) : loading(),
    ],
  };
}
