// One metric of a few of a group's jobs, laid over each other. Each job costs a call, so there are at most six.

import { h } from "../lib/dom.js";
import { brief, duration, shortId } from "../lib/format.js";
import { hasEnded } from "../lib/job.js";
import { ceilingOf } from "../lib/numbers.js";
import { poll } from "../lib/polling.js";
import { query, remember } from "../lib/router.js";
import { elapsed, fitted } from "../lib/scales.js";
import { COUNTERS, RESOURCES, counterAt, ownNames, pointsOf, timeRun } from "../lib/series.js";
import { card, legendItem, picker } from "./basics.js";
import { lineChart } from "./line-chart.js";
import { METRICS_SECONDS, readMetrics } from "./metrics.js";

const MOST_CURVES = 6;
const TIME = "time";

const hasMetrics = (job) => job.started_at && Object.keys(job.last_metrics ?? {}).length > 0;

/** Call `choose` with the group's jobs, best first, before each `view`. */
export function groupCurves() {
  const finished = new Map(); // id -> series, of jobs that have ended
  let chosen = [];
  let drawn = {};

  async function seriesOf(job) {
    const series = finished.get(job.id) ?? (await readMetrics(job.id));
    if (hasEnded(job)) finished.set(job.id, series);
    return [job.id, series];
  }
  const reader = poll(
    async () => new Map(await Promise.all(chosen.map(seriesOf))),
    () => (chosen.every(hasEnded) ? null : METRICS_SECONDS),
  );

  function choose(ranked) {
    const able = ranked.filter(hasMetrics);
    const asked = query().curves?.split(",");
    const wanted = asked ? asked.flatMap((id) => able.find((job) => shortId(job.id) === id) ?? []) : able;
    const identity = (jobs) => String(jobs.map((job) => job.id + hasEnded(job)).sort());
    const before = identity(chosen);
    chosen = wanted.slice(0, MOST_CURVES);
    if (identity(chosen) !== before) reader.refresh();
    return able;
  }

  /** For the job's row in the table. */
  function checkbox(job) {
    const checked = chosen.some((one) => one.id === job.id);
    function toggle() {
      const next = checked ? chosen.filter((one) => one.id !== job.id) : [...chosen, job];
      remember({ curves: next.map(({ id }) => shortId(id)).join(",") || "none" });
    }
    const disabled = !checked && chosen.length === MOST_CURVES;
    const title = disabled ? `At most ${MOST_CURVES} curves. Untick one first.` : null;
    const label = `Show the curve of ${shortId(job.id)}`;
    return (
      hasMetrics(job) &&
      h("input", { type: "checkbox", "aria-label": label, checked, disabled, title, onchange: toggle })
    );
  }

  function plot(jobs, metric, against, nameOf) {
    const lines = jobs.map((job, index) => {
      const series = reader.data.get(job.id);
      const points = Object.hasOwn(series, metric) ? series[metric] : [];
      const xOf = against === TIME ? timeRun(job) : counterAt(series[against], points);
      return { id: job.id, name: nameOf(job), shade: `shade-${index}`, points: pointsOf(job, points, xOf) };
    });
    const numbers = lines.map((line) => line.points.map((point) => point.y).filter((y) => y !== undefined));
    const ceiling = ceilingOf(
      numbers.filter((one) => one.length).map((one) => Math.max(...one.map(Math.abs))),
    );
    const onScale = numbers.flat().filter((y) => Math.abs(y) <= ceiling);
    const xs = lines.flatMap((line) => line.points.map((point) => point.x));
    const x = against === TIME ? elapsed(Math.max(0, ...xs)) : fitted(xs, { decades: Infinity });
    const y = fitted(onScale, { decades: 3 });
    const xText = (at) => (against === TIME ? `After ${duration(at * 1000)}` : `${against} ${brief(at)}`);
    const notes = [
      y.note,
      ceiling < Infinity && "values far beyond the rest are drawn at the edge",
      numbers.flat().length < xs.length && "a mark at the top is a value that is not finite",
    ];
    return { lines, notes, draw: lineChart(`${metric} over ${against}`, x, y, lines, { xText }) };
  }

  /** `measure` is the title of the column that the jobs are ranked by. `nameOf` tells a job from the others. */
  function view(able, measure, nameOf) {
    if (!able.length) return null;
    const jobs = chosen.filter((job) => reader.data?.has(job.id));
    const all = jobs.map((job) => reader.data.get(job.id));
    const used = RESOURCES.filter((name) => all.some((series) => series[name]));
    const metrics = [...new Set(all.flatMap(ownNames)), ...used];
    if (!metrics.length) {
      const why = !chosen.length
        ? "Tick a job in the table to see its curve."
        : jobs.length
          ? "These jobs have none."
          : "Reading…";
      return card("Curves", null, h("p.padded.muted", why));
    }
    const axes = [...COUNTERS.filter((name) => all.every((series) => series[name])), TIME];
    const metric = [query().curve, measure].find((name) => metrics.includes(name)) ?? metrics[0];
    const against = axes.includes(query().over) ? query().over : axes[0];
    const key = String([metric, against, jobs.map((job) => job.id)]);
    if (drawn.key !== key || drawn.data !== reader.data)
      drawn = { key, data: reader.data, ...plot(jobs, metric, against, nameOf) };

    const options = (names) => names.map((name) => [name, name]);
    const entry = ({ id, name, shade }) => legendItem(shade, h("a", { href: `/jobs/${id}` }, name));
    const some =
      able.length > jobs.length && `${jobs.length} of ${able.length} jobs: tick others in the table`;
    return card(
      "Curves",
      h(
        "div.actions",
        picker("Metric", "curve", metric, options(metrics)),
        picker("Over", "over", against, options(axes)),
      ),
      h(
        "div.padded.scatter",
        h("p.muted", [metric, ...drawn.notes, some].filter(Boolean).join(" · ")),
        drawn.draw(),
        h("p.muted.x-title", against === TIME ? "time running" : against),
        h("ul.legend", drawn.lines.map(entry)),
      ),
    );
  }

  return { choose, checkbox, view };
}
