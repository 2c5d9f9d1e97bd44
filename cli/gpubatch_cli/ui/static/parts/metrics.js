// A job's own metrics, and its use of the GPU, CPU and memory, live.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { brief, counted, duration, gpusOf, memorySize } from "../lib/format.js";
import { hasEnded } from "../lib/job.js";
import { poll } from "../lib/polling.js";
import { elapsed, fitted, linear, upTo } from "../lib/scales.js";
import { RESOURCES, ownNames, pointsOf, sinceStart } from "../lib/series.js";
import { card } from "./basics.js";
import { lineChart } from "./line-chart.js";

export const METRICS_SECONDS = 15; // as often as the runner writes them
const SHOWN_AT_FIRST = 4;

/** A stack from before metrics has no such route. */
export const readMetrics = (id) =>
  get(`/jobs/${id}/metrics`).then(
    (answer) => answer.series,
    (problem) => (problem.status === 404 ? {} : Promise.reject(problem)),
  );

const share = (value) => `${Math.round(value)}%`;
const sizeScale = (most) => {
  const unit = most < 1024 ? 1 : 1024;
  const scale = linear(0, most / unit, (size) => (size ? memorySize(size * unit) : "0"), 1, 3);
  return { ...scale, at: (mib) => scale.at(mib / unit) };
};
const loadScale = (most) => (most <= 100 ? upTo(100, 2, share) : linear(0, most, share, 100, 3));

const LOOKS = {
  gpu_percent: { title: "GPU", text: share, scale: loadScale },
  gpu_memory_mib: { title: "GPU memory", text: memorySize, scale: sizeScale },
  cpu_percent: { title: "CPU", text: share, scale: loadScale, note: "100% is one core" },
  memory_mib: { title: "Memory", text: memorySize, scale: sizeScale },
};

/** A job from before live metrics has only `gpu_use`, whose rows are [seconds, GPU %, MiB] of its last attempt. */
function withGpuUse(job, series) {
  const rows = job.gpu_use?.series ?? [];
  if (series.gpu_percent || !rows.length || !hasEnded(job)) return series;
  const start = Date.parse(job.attempts.at(-1)?.started_at ?? job.started_at) / 1000;
  const column = (index) => rows.map((row) => [start + row[0], row[index]]);
  return { ...series, gpu_percent: column(1), gpu_memory_mib: column(2) };
}

const gpuName = (use) =>
  use?.name &&
  h("span.muted", gpusOf({ gpu: use.name, count: use.count }), use.driver && `, driver ${use.driver}`);

/** Gives {own, resources}: a function that draws each panel. All share one axis of time. */
function panelsOf(job, series) {
  const names = [...ownNames(series), ...RESOURCES.filter((name) => series[name]?.length)];
  const lines = new Map(names.map((name) => [name, pointsOf(job, series[name], sinceStart(job))]));
  const time = elapsed(Math.max(...[...lines.values()].map((points) => points.at(-1).x)));

  function panel(name) {
    const points = lines.get(name);
    const numbers = points.map((point) => point.y).filter((y) => y !== undefined);
    const { title = name, text = brief, scale, note } = RESOURCES.includes(name) ? LOOKS[name] : {};
    const y = scale ? scale(Math.max(0, ...numbers)) : fitted(numbers, { decades: 3, parts: 3 });
    const plot = lineChart(title, time, y, [{ name, shade: scale ? "shade-2" : "shade-0", points }], {
      xText: (seconds) => `At ${duration(seconds * 1000)}`,
      yText: text,
    });
    const last = points.at(-1);
    const bad = points.length > numbers.length;
    const mean =
      name === "gpu_percent" && job.gpu_use?.samples && `mean ${share(job.gpu_use.utilization_mean)}`;
    const notes = [scale && numbers.length && `peak ${text(Math.max(...numbers))}`, mean, note, y.note];
    const caption = h(
      "p.caption",
      h("span.name", { title }, title),
      h(
        "b",
        { class: last.y === undefined ? "error" : null },
        last.y === undefined ? last.value : text(last.y),
      ),
      h("span.muted", notes.filter(Boolean).join(" · ")),
      bad && h("span.error", "not finite at the red marks"),
    );
    return () => h("div.panel", { key: name }, caption, plot());
  }
  const isResource = (name) => RESOURCES.includes(name);
  return {
    own: names.filter((name) => !isResource(name)).map(panel),
    resources: names.filter(isResource).map(panel),
    hasGpu: lines.has("gpu_percent"),
  };
}

/** `latest()` gives the job, once it is known. Call `refresh` whenever its status changes. */
export function jobMetrics(latest) {
  let showsAll = false;
  const reader = poll(
    async () => {
      const job = latest();
      return job?.started_at && panelsOf(job, withGpuUse(job, await readMetrics(job.id)));
    },
    () => (latest()?.status === "RUNNING" ? METRICS_SECONDS : null),
  );
  const grid = (panels) =>
    h(
      "div.padded.panels",
      panels.map((draw) => draw()),
    );

  function own() {
    const panels = reader.data?.own ?? [];
    const hidden = showsAll ? 0 : Math.max(0, panels.length - SHOWN_AT_FIRST);
    return (
      panels.length > 0 &&
      card(
        "Metrics",
        null,
        grid(panels.slice(0, panels.length - hidden)),
        hidden > 0 &&
          h("button.more", { onclick: () => (showsAll = true) }, `Show ${counted(hidden, "more metric")}`),
      )
    );
  }

  function resources(job) {
    const { resources: panels = [], hasGpu } = reader.data ?? {};
    const awaited =
      job.status === "RUNNING" && h("p.padded.muted", "The first readings come within half a minute.");
    return (
      (panels.length > 0 || awaited) &&
      card("Resource use", hasGpu && gpuName(job.gpu_use), panels.length ? grid(panels) : awaited)
    );
  }

  return { own, resources, refresh: () => reader.refresh() };
}
