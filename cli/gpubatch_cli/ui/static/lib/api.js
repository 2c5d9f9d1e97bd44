// Calls the API through the server that sent this page.

import { parseJson } from "./json.js";

const KEY = "gpubatch-key";

// The key arrives after the # of the printed link. Storage is per port, so other tabs can share it.
const offeredKey = () => new URLSearchParams(location.hash.slice(1)).get("key");
let offered = offeredKey();
if (offered) history.replaceState(null, "", location.pathname + location.search);
addEventListener("hashchange", () => offeredKey() && location.reload());

export class Problem extends Error {
  constructor(status, { detail, fix = "", errors = [], diagnosis = null, maybe_submitted = false }) {
    super(detail);
    Object.assign(this, { status, fix, errors, diagnosis, maybeSubmitted: maybe_submitted });
  }
}

/** A list is repeated, and what is empty is left out. */
export function withQuery(path, query) {
  const pairs = Object.entries(query).flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
  const text = new URLSearchParams(pairs.filter(([, value]) => value)).toString();
  return text ? `${path}?${text}` : path;
}

export const get = (path, query = {}) => call(withQuery(path, query), { method: "GET" });

export const post = (path, body, idempotencyKey) =>
  call(path, {
    method: "POST",
    body: JSON.stringify(body),
    headers: {
      "Content-Type": "application/json",
      ...(idempotencyKey && { "Idempotency-Key": idempotencyKey }),
    },
  }).catch((problem) => {
    throw idempotencyKey ? withAdvice(problem) : problem;
  });

const SEND_AGAIN =
  "Send it again from here with nothing changed, which can't make a second job. " +
  "Before you change it or leave this page, look for it at the top of Jobs.";

/** For a request that makes a job: with no answer, it may have worked. */
function withAdvice(problem) {
  if (problem.maybeSubmitted)
    return new Problem(problem.status, { detail: problem.message, fix: SEND_AGAIN });
  if (problem.status !== 0) return problem;
  const detail = `The job may exist. ${problem.message}`;
  return new Problem(0, { detail, fix: `${SEND_AGAIN}\n${problem.fix}` });
}

/** Follows the cursor for up to `pages` pages. `more` says that it stopped short. */
export async function getAll(path, field, query, pages) {
  const items = [];
  let cursor;
  do {
    const page = await get(path, { ...query, cursor });
    items.push(...page[field]);
    cursor = page.cursor;
  } while (cursor && --pages);
  return { items, more: Boolean(cursor) };
}

/** The browser streams it from disk. `progress` is told the bytes sent, which fetch() can't tell. */
export function sendFile(target, file, progress, signal) {
  signal.throwIfAborted();
  const request = new XMLHttpRequest();
  const abort = () => request.abort();
  signal.addEventListener("abort", abort);
  request.open("PUT", `/api${target}`);
  request.setRequestHeader("Gpubatch-Key", localStorage.getItem(KEY));
  request.responseType = "json";
  request.upload.onprogress = (event) => progress(event.loaded);
  request.send(file);
  return new Promise((resolve, reject) => {
    request.onloadend = () => {
      signal.removeEventListener("abort", abort);
      if (request.status === 200) return resolve();
      const detail = `${file.name} could not be read, or the command that serves this page does not answer.`;
      reject(new Problem(request.status, request.response ?? { detail }));
    };
  });
}

export async function call(target, options) {
  const key = offered ?? localStorage.getItem(KEY) ?? "";
  const headers = { ...options.headers, "Gpubatch-Key": key };
  let response, content;
  try {
    response = await fetch(`/api${target}`, { ...options, headers });
    content = parseJson(await response.text());
  } catch {
    const fix = "Run it again, and open the link that it prints:\n  gpubatch ui";
    throw new Problem(0, { detail: "The command that serves this page does not answer.", fix });
  }
  // Kept only once it has worked, so that a link with a wrong key can't displace the right one.
  if (offered && response.status !== 401) localStorage.setItem(KEY, key);
  offered = null;
  if (!response.ok) throw new Problem(response.status, content);
  return content;
}
