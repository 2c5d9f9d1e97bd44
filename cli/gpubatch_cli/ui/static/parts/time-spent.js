// Where a finished job's time went, and what would help.

import { h } from "../lib/dom.js";
import { card, phaseBar } from "./basics.js";
import { bullets, withCode } from "./notices.js";

// Each is a field, its label, and the class that colours it.
const PHASES = [
  ["waiting", "Waiting", "waiting"],
  ["earlier_attempts", "Earlier attempts", "bad"],
  ["pulling", "Pulling", "starting"],
  ["fetching", "Fetching", "busy"],
  ["setup", "Setup", "setup"],
  ["gpu_check", "GPU check", "quiet"],
  ["command", "Command", "running"],
  ["saving", "Saving", "good"],
];

export function timeSpent({ time_spent: spent }) {
  if (!spent) return null;
  let end = 0;
  const phases = PHASES.filter(([field]) => spent[field] >= 1 || field === "command").map(
    ([field, label, tone]) => {
      const from = end;
      end += spent[field] * 1000;
      return { label, tone, from, to: end };
    },
  );
  return card(
    "Where the time went",
    null,
    h("div.padded.phases", phaseBar(phases, end || 1), bullets(spent.advice.map(withCode))),
  );
}
