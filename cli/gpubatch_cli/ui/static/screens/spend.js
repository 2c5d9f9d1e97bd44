// A month's spending by day, workload, person and owner, against the budget. Months and days are in UTC.

import { get, withQuery } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, dollars, ownerName, percent } from "../lib/format.js";
import { poll } from "../lib/polling.js";
import { here, query } from "../lib/router.js";
import { categories, linear } from "../lib/scales.js";
import { card, empty, figures, heading, legendItem, loading, meter, table } from "../parts/basics.js";
import { chart, tip } from "../parts/chart.js";
import { icon } from "../parts/icons.js";

const WARN_AT = 0.8;
const MONTH = new Intl.DateTimeFormat("en-US", { month: "long", year: "numeric", timeZone: "UTC" });

const thisMonth = () => new Date().toISOString().slice(0, 7);

function dayIn(month, monthsOn, day) {
  const [year, number] = month.split("-").map(Number);
  return new Date(Date.UTC(year, number - 1 + monthsOn, day));
}

const notAMonth = (text) =>
  empty(
    `${text.slice(0, 40)} is not a month`,
    h("p", `Write it like ${thisMonth()}.`),
    h("a.button", { href: "/spend" }, "Show this month"),
  );

export function spendScreen() {
  const asked = query().month;
  if (asked && !/^2\d{3}-(0[1-9]|1[0-2])$/.test(asked))
    return { title: () => "Spend", view: () => notAMonth(asked) };
  const month = asked || thisMonth();
  const costs = poll(
    () => get("/costs", { month: asked }),
    (answer) => (answer.month === thisMonth() ? 60 : null),
  );
  return {
    title: () => "Spend",
    view: () => [
      heading(
        "Spend",
        "Estimated from list and Spot prices, for the time that jobs ran.",
        monthPicker(month),
      ),
      costs.data ? page(costs.data) : loading(),
    ],
  };
}

function monthPicker(month) {
  const step = (by, name, label) => {
    const other = dayIn(month, by, 1).toISOString().slice(0, 7);
    const href = other <= thisMonth() ? here({ month: other }) : null;
    return h("a.button", { href, role: "link", "aria-label": label, "aria-disabled": !href }, icon(name));
  };
  return [
    step(-1, "left", "Earlier month"),
    h("b.month", MONTH.format(dayIn(month, 0, 1))),
    step(1, "right", "Later month"),
  ];
}

function page(costs) {
  const { budget, jobs, spent_usd: spent, saved_usd: saved } = costs;
  const left = budget && Math.max(0, budget.limit_usd - budget.spent_usd - budget.reserved_usd);
  return [
    figures(
      ["Spent", dollars(spent), `on ${counted(jobs, "job")}`],
      [
        "Saved by Spot",
        dollars(saved),
        saved > 0 ? `${Math.round((100 * saved) / (saved + spent))}% off On-Demand` : "against On-Demand",
      ],
      budget
        ? ["Left in the budget", dollars(left), `of ${dollars(budget.limit_usd)}`]
        : ["Budget", "None", ["set ", h("code", "MonthlyBudgetUsd"), " to have one"]],
    ),
    budget && budgetCard(budget),
    jobs
      ? [
          byDay(costs),
          h(
            "div.halves",
            shares("workload", costs.by_workload, String),
            costs.by_person?.length > 0 && shares("person", costs.by_person),
            shares("owner", costs.by_owner, ownerName),
          ),
        ]
      : empty("No job ran in this month"),
  ];
}

function budgetCard({ limit_usd: limit, spent_usd: spent, reserved_usd: reserved }) {
  const whole = Math.max(limit, spent + reserved);
  const tone = spent >= limit ? "bad" : spent >= limit * WARN_AT ? "warn" : "accent";
  return card(
    "Budget",
    h(
      "span.muted",
      `${Math.round((100 * (spent + reserved)) / limit)}% of ${dollars(limit)} spent or set aside`,
    ),
    h(
      "div.padded.progress",
      meter([tone, spent / whole], ["pending", reserved / whole]),
      h(
        "ul.legend",
        legendItem(tone, "Spent by ended jobs", dollars(spent)),
        legendItem("pending", "Set aside for live jobs, at their most", dollars(reserved)),
      ),
    ),
  );
}

function byDay({ month, by_day: days }) {
  const count = dayIn(month, 1, 0).getUTCDate();
  const x = categories(
    Array.from({ length: count }, (_, index) => index + 1),
    11,
  );
  const y = linear(0, Math.max(0.01, ...days.map((day) => day.spent_usd)), dollars, 0.01);
  function bar({ name, jobs, spent_usd: spent }) {
    const left = x.at(Number(name.slice(8)));
    const lines = [name, `${dollars(spent)} on ${counted(jobs, "job")}`];
    const style = {
      left: percent(left - 0.35 / count),
      width: percent(0.7 / count),
      height: percent(y.at(spent)),
    };
    return h(
      "div.bar.accent",
      { key: name, role: "img", tabindex: 0, "aria-label": lines.join(": "), style },
      tip(left, ...lines),
    );
  }
  return card(
    "By day",
    h("span.muted", "A job counts on the day that it ends"),
    h("div.padded", chart("Spend by day", x, y, days.map(bar))),
  );
}

/** With `wording`, each name links to its jobs. */
function shares(field, totals, wording) {
  const most = totals[0].spent_usd || 1;
  const columns = [
    {
      title: "Name",
      class: "payer",
      cell: ({ name }) =>
        wording ? h("a", { href: withQuery("/", { [field]: name }), title: name }, wording(name)) : name,
    },
    { title: "Share", class: "share optional", cell: (total) => meter(["accent", total.spent_usd / most]) },
    { title: "Jobs", class: "number", cell: (total) => total.jobs },
    { title: "Spent", class: "number", cell: (total) => dollars(total.spent_usd) },
  ];
  return card(
    `By ${field}`,
    null,
    table(`Spend by ${field}`, columns, totals, (total) => total.name),
  );
}
