// What went wrong, how we know, and what to do.

import { h } from "../lib/dom.js";
import { command } from "./basics.js";
import { icon } from "./icons.js";

export const notice = (tone, props, ...content) =>
  h(
    "div.notice",
    { ...props, class: tone },
    icon(tone === "busy" ? "clock" : "alert"),
    h("div.body", content),
  );

export const bullets = (lines) =>
  lines.length > 0 &&
  h(
    "ul",
    lines.map((line) => h("li", line)),
  );

/** What is between backticks is set as code. */
export const withCode = (text) =>
  text.split(/`([^`]+)`/).map((piece, index) => (index % 2 ? h("code", piece) : piece));

/** In a fix, lines that start with two spaces are commands. */
export function fixText(fix) {
  const blocks = fix.match(/(?:^ {2}.*\n?)+|^.+/gm) ?? [];
  return blocks.map((block) =>
    block.startsWith("  ") ? command(block.replace(/^ {2}/gm, "").trimEnd()) : h("p", withCode(block)),
  );
}

const finding = ({ cause, code, summary, evidence, fix }, lead) => [
  h("h2", lead, summary, " ", h("code.cause", code || cause)),
  h(
    "div.finding",
    evidence.length > 0 && h("div.evidence", h("h3", "Evidence"), bullets(evidence)),
    fix && h("div.fix", h("h3", "Fix"), fixText(fix)),
  ),
];

export const diagnosisText = (diagnosis) => [
  finding(diagnosis),
  diagnosis.others.map((other) => finding(other, "Also: ")),
  diagnosis.not_checked.length > 0 &&
    h("details", h("summary", "Not checked"), bullets(diagnosis.not_checked)),
];

export const problemNotice = (problem, ...more) =>
  notice(
    "bad",
    { role: "alert" },
    problem.diagnosis
      ? diagnosisText(problem.diagnosis)
      : [h("h2", problem.message), fixText(problem.fix ?? "")],
    more,
  );
