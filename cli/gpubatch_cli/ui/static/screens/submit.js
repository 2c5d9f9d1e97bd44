// Starts a job. The address names the draft, so Back and a reload find what was typed, and "New job" starts afresh.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { poll } from "../lib/polling.js";
import { query, remember } from "../lib/router.js";
import { empty, heading, labelled, loading, select } from "../parts/basics.js";
import { Draft, copyOf } from "../parts/draft.js";
import { withCode } from "../parts/notices.js";
import { noWorkloads } from "./workloads.js";

const drafts = new Map(); // they outlive the screen, and so do their uploads

export function submitScreen() {
  const asked = query();
  const id = asked.draft ?? crypto.randomUUID().slice(0, 8);
  let draft;

  const fetchAll = async () => (await get("/page/workloads")).workloads;
  const isShown = () => location.pathname === "/submit" && (query().draft ?? id) === id; // a load may outlast it

  async function load() {
    const [all, earlier] = await Promise.all([
      fetchAll(),
      asked.from && !draft ? get(`/page/jobs/${encodeURIComponent(asked.from)}`) : null,
    ]);
    const name = draft?.workload.name ?? earlier?.workload ?? asked.workload;
    open(name ? all.find((one) => one.name === name) : all[0], earlier);
    return all;
  }

  const workloads = poll(load);

  function open(workload, earlier) {
    draft = undefined;
    if (!workload) return;
    const key = `gpubatch-draft ${id} ${workload.name}`;
    if (!drafts.has(key)) {
      const copied = earlier ? copyOf(earlier, workload) : {};
      const kept = JSON.parse(sessionStorage.getItem(key));
      drafts.set(key, new Draft(workload, kept ?? copied, (state) => store(key, state)));
    }
    draft = drafts.get(key);
    draft.reload = reload;
    draft.follow(workload);
    if (isShown()) remember({ workload: workload.name, draft: id });
  }

  /** Says whether the workload has changed, and if so opens it again. */
  async function reload({ name, revision }) {
    const all = await fetchAll().catch(() => null); // then the refusal itself is shown
    const now = all?.find((one) => one.name === name);
    if (!all || now?.revision === revision || draft?.workload.name !== name) return false;
    workloads.accept(all);
    open(now);
    return true;
  }

  function choose(event) {
    remember({ from: null });
    open(workloads.data.find((one) => one.name === event.target.value));
  }

  function page(all) {
    if (!all.length) return noWorkloads();
    const options = [...(draft ? [] : [["", "Choose…"]]), ...all.map(({ name }) => [name, name])];
    return [
      h(
        "div.actions",
        labelled("Workload", select({ value: draft?.workload.name ?? "", onchange: choose }, options)),
        draft &&
          h(
            "p.muted",
            draft.workload.description
              ? withCode(draft.workload.description)
              : h("code", draft.workload.image),
          ),
      ),
      draft ? draft.view() : empty("There is no such workload", h("p", "Choose another above.")),
    ];
  }

  return {
    title: () => "New job",
    view: () => [heading("New job"), workloads.data ? page(workloads.data) : loading()],
  };
}

function store(key, state) {
  try {
    sessionStorage.setItem(key, JSON.stringify(state));
  } catch {
    sessionStorage.removeItem(key); // Storage is full. The draft is still in memory, for Back.
  }
}
