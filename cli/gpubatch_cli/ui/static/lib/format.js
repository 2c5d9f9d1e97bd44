// Small values, in words.

import { asText } from "./json.js";
import { numberOf } from "./numbers.js";

export const NOTHING = "–";

const fixed = (value, digits) =>
  value.toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits });

export const counted = (count, noun) => `${fixed(count, 0)} ${noun}${count === 1 ? "" : "s"}`;
export const dollars = (usd) => (usd > 0 && usd < 0.005 ? "<$0.01" : `$${fixed(usd, 2)}`);
export const price = (usd) => (usd == null ? NOTHING : `$${fixed(usd, 3)}`);
export const percent = (fraction) => `${(fraction * 100).toFixed(3)}%`;
export const capitalised = (word) => word[0].toUpperCase() + word.slice(1).toLowerCase();
export const marketName = (market) => ({ spot: "Spot", "on-demand": "On-Demand" })[market] ?? market;
export const shortId = (id) => id.slice(0, 8);
export const memorySize = (mib) => (mib < 1024 ? `${Math.round(mib)} MiB` : bytes(mib * 1024 ** 2));

/** Each takes a placement, or anything with the same fields. */
export const hostOf = (one) => `${one.instance_type}, ${marketName(one.market)}`;
export const sizeOf = (one) => `${counted(one.vcpus, "vCPU")}, ${memorySize(one.memory_mib)}`;
export const gpusOf = ({ gpu, count }) => (gpu && count > 1 ? `${count} × ${gpu}` : gpu || "CPU");

/** The name at the end of an ARN. */
export const ownerName = (arn) => arn.split(/[/:]/).at(-1);

/** With an exponent where that is easier to read than many zeros. */
export const compact = (number) =>
  number && (Math.abs(number) >= 1e6 || Math.abs(number) < 1e-4)
    ? number.toExponential().replace("e+", "e")
    : String(number);

/** A line break would make a table's row, or a tip, as tall as the text. */
export const oneLine = (text) => text.replace(/\r\n?|\n/g, "↵");

/** For a table's cell: a float keeps five digits, and a whole number, which may be a seed, all of its own. */
export function brief(value) {
  const [number, text] = [numberOf(value), asText(value)];
  const isKept = number === undefined || /^-?\d+(\.0)?$/.test(text);
  return isKept ? oneLine(text) : compact(Number(number.toPrecision(5)));
}

export function duration(milliseconds) {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  if (seconds < 60) return milliseconds > 0 && !seconds ? "<1s" : `${seconds}s`;
  const [large, small, size, part] =
    seconds < 3600 ? ["m", "s", 60, 1] : seconds < 86400 ? ["h", "m", 3600, 60] : ["d", "h", 86400, 3600];
  const rest = Math.floor((seconds % size) / part);
  return `${Math.floor(seconds / size)}${large}${rest ? ` ${rest}${small}` : ""}`;
}

export function ago(when) {
  const elapsed = Date.now() - Date.parse(when);
  return elapsed < 60_000 ? "just now" : `${duration(elapsed).split(" ")[0]} ago`;
}

const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
export const date = (when) => DATE.format(new Date(when));
export const clock = (when) => CLOCK.format(new Date(when));

export function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log2(count || 1) / 10));
  return `${Number((count / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}
